#include "sampler/blocked/wait_sites.h"

enum {
    MANY_SUBJECTS = 3,
};

void wait_sites_free(struct wait_sites *sites)
{
    for (size_t i = 0; i < sites->by_key.capacity; i++)
        free((void *)(uintptr_t)sites->by_key.slots[i].value);
    map_free(&sites->by_key);
    map_free(&sites->by_sample_key);
}

uint64_t wait_sites_hash_stack(const struct sample *stack)
{
    return hash_mix(hash_bytes(stack->frames, stack->frame_count * sizeof *stack->frames),
                    (uintptr_t)stack->leaf_marker * 2 + stack->is_whole);
}

/* The frames and the subject lie behind the site. */
static struct wait_site *copy_site(const struct sample *stack, const struct wait_cause *cause,
                                   const char *subject)
{
    size_t frame_bytes = stack->frame_count * sizeof *stack->frames;
    size_t subject_bytes = strlen(subject) + 1;
    struct wait_site *site = memory_zeroed(1, sizeof *site + frame_bytes + subject_bytes);
    struct code_frame *frames = (struct code_frame *)(site + 1);

    if (frame_bytes)
        memcpy(frames, stack->frames, frame_bytes);
    site->stack = (struct sample){.frames = frames,
                                  .frame_count = stack->frame_count,
                                  .leaf_marker = stack->leaf_marker,
                                  .is_whole = stack->is_whole};
    site->stack_hash = wait_sites_hash_stack(stack);
    site->cause = *cause;
    site->subject = memcpy(frames + stack->frame_count, subject, subject_bytes);
    return site;
}

static uint64_t key_of(const struct sample *stack, const struct wait_cause *cause,
                       const char *subject)
{
    return hash_mix(hash_mix(wait_sites_hash_stack(stack), hash_bytes(cause, sizeof *cause)),
                    hash_bytes(subject, strlen(subject)));
}

struct wait_site *wait_sites_add(struct wait_sites *sites, const struct sample *stack,
                                 const struct wait_cause *cause, const char *subject)
{
    uint64_t key = key_of(stack, cause, subject);
    struct wait_site *site = map_get_pointer(&sites->by_key, key);

    if (!site) {
        site = copy_site(stack, cause, subject);
        map_put(&sites->by_key, key, (uintptr_t)site);
    }
    site->is_used = true;
    return site;
}

struct wait_site *wait_sites_add_running(struct wait_sites *sites, const struct sample *stack)
{
    return wait_sites_add(sites, stack, &(struct wait_cause){.kind = WAIT_CPU}, "");
}

struct wait_site *wait_sites_add_unsampled(struct wait_sites *sites, enum wait_kind kind)
{
    return wait_sites_add(sites,
                          &(struct sample){.leaf_marker = MARKER_UNSAMPLED, .is_whole = true},
                          &(struct wait_cause){.kind = kind}, "");
}

struct wait_site *wait_sites_add_unexplained(struct wait_sites *sites, const struct sample *stack)
{
    return wait_sites_add(sites, stack, &(struct wait_cause){.kind = WAIT_UNKNOWN}, "");
}

struct wait_site *wait_sites_add_unexplained_call(struct wait_sites *sites,
                                                  const struct sample *stack, uint64_t argument)
{
    struct wait_site *site = wait_sites_add_unexplained(sites, stack);

    site->has_other_arguments |= site->has_argument && site->sampled_argument != argument;
    site->has_argument = true;
    site->sampled_argument = argument;
    return site;
}

struct wait_site *wait_sites_find_unexplained(const struct wait_sites *sites,
                                              const struct sample *stack)
{
    return map_get_pointer(&sites->by_key,
                           key_of(stack, &(struct wait_cause){.kind = WAIT_UNKNOWN}, ""));
}

static bool is_on_named_descriptor(const struct wait_site *site)
{
    return site->cause.medium == MEDIUM_DESCRIPTOR && site->cause.kind != WAIT_LOCK &&
           *site->subject;
}

static struct wait_site *add_nameless(struct wait_sites *sites, const struct wait_site *site)
{
    return wait_sites_add(sites, &site->stack, &site->cause, "");
}

/* One stack can wait on several descriptors, so a name holds only for samples of the same one. */
static void explain(struct wait_sites *sites, struct wait_site *unexplained, struct wait_site *site,
                    uint64_t argument)
{
    if (!is_on_named_descriptor(site) || !unexplained->has_argument ||
        (unexplained->sampled_argument == argument && !unexplained->has_other_arguments))
        unexplained->explanation = site;
    else if (!unexplained->explanation || unexplained->has_other_arguments)
        unexplained->explanation = add_nameless(sites, site);
}

void wait_sites_note_sight(struct wait_sites *sites, struct wait_site *site, uint64_t argument)
{
    struct wait_site *unexplained = wait_sites_find_unexplained(sites, &site->stack);

    if (unexplained && site->stack.frame_count && !wait_site_lacks_callers(site) &&
        site->cause.kind != WAIT_STOPPED)
        explain(sites, unexplained, site, argument);
    if (is_on_named_descriptor(site) && !site->sight_count++)
        add_nameless(sites, site)->sight_count++;
}

struct wait_site *wait_sites_stand_in(struct wait_sites *sites, struct wait_site *site)
{
    site = site->explanation ? site->explanation : site;
    if (!is_on_named_descriptor(site) || site->sight_count > 1)
        return site;

    struct wait_site *nameless = add_nameless(sites, site);

    return nameless->sight_count < MANY_SUBJECTS ? site : nameless;
}

void wait_sites_set_sample_key(struct wait_sites *sites, struct wait_site *site, uint64_t key)
{
    site->sample_key = key;
    map_put(&sites->by_sample_key, key, (uintptr_t)site);
}

void wait_sites_mark(struct wait_site *site)
{
    if (site)
        site->is_used = true;
}

static void keep_modules(const struct wait_site *site)
{
    for (size_t i = 0; i < site->stack.frame_count; i++)
        site->stack.frames[i].module->idle_sweeps = 0;
    if (site->cause.variable.module)
        site->cause.variable.module->idle_sweeps = 0;
}

void wait_sites_sweep(struct wait_sites *sites)
{
    struct wait_sites old = *sites;

    *sites = (struct wait_sites){0};
    /* These come first, since they have wakers of their own. */
    for (size_t i = 0; i < old.by_key.capacity; i++) {
        const struct wait_site *site = (void *)(uintptr_t)old.by_key.slots[i].value;

        if (site && site->is_used)
            wait_sites_mark(site->explanation);
    }
    for (size_t i = 0; i < old.by_key.capacity; i++) {
        const struct wait_site *site = (void *)(uintptr_t)old.by_key.slots[i].value;

        if (!site || !site->is_used)
            continue;
        for (size_t j = 0; j < ARRAY_COUNT(site->wakers); j++)
            wait_sites_mark(site->wakers[j].site);
        for (size_t j = 0; j < SAMPLED_WAKERS; j++)
            wait_sites_mark(site->sampled_wakers[j].site);
    }
    for (size_t i = 0; i < old.by_key.capacity; i++) {
        struct wait_site *site = (void *)(uintptr_t)old.by_key.slots[i].value;

        if (!site || !site->is_used) {
            free(site);
            continue;
        }
        site->is_used = false;
        keep_modules(site);
        map_put(&sites->by_key, old.by_key.slots[i].key, (uintptr_t)site);
        if (map_get_pointer(&old.by_sample_key, site->sample_key) == site)
            map_put(&sites->by_sample_key, site->sample_key, (uintptr_t)site);
    }
    map_free(&old.by_key);
    map_free(&old.by_sample_key);
}
