#include "sampler/blocked/call_places.h"

#include "procfs/remote_memory.h"
#include "sampler/core/stack_walk.h"

enum {
    MAX_PLACES = 16,
    REACH_BYTES = 32 * 1024, /* from the latest place; one that is further is on another stack */
};

static bool has_stack(const struct wait_site *site, const struct sample *stack)
{
    return &site->stack == stack || (site->stack.frame_count == stack->frame_count &&
                                     site->stack_hash == wait_sites_hash_stack(stack));
}

static bool is_same(const struct call_place *left, const struct call_place *right)
{
    return left->pc == right->pc && left->sp == right->sp &&
           has_stack(left->site, &right->site->stack);
}

static bool is_recognizable(const struct wait_site *site)
{
    return site->stack.is_whole && site->stack.frame_count >= 2;
}

void call_places_add(call_place_vec *places, struct call_place place)
{
    size_t index = 0;

    if (!is_recognizable(place.site))
        return;
    while (index < places->count && !is_same(&places->items[index], &place))
        index++;
    if (index < places->count &&
        (place.site->cause.kind == WAIT_CPU || place.site->cause.kind == WAIT_UNKNOWN))
        place = places->items[index];
    if (index == MAX_PLACES)
        index--;
    else if (index == places->count)
        vec_push(places, place);
    memmove(places->items + 1, places->items, index * sizeof place);
    places->items[0] = place;
}

/* It has no frames if the copy doesn't reach the place. */
static struct sample unwind_at(struct sampler *sampler, struct thread *thread,
                               const struct call_place *place, struct stack_copy copy)
{
    uint64_t skipped_bytes = place->sp - copy.address;

    if (skipped_bytes >= copy.size_bytes)
        return (struct sample){0};
    copy =
        (struct stack_copy){place->sp, copy.bytes + skipped_bytes, copy.size_bytes - skipped_bytes};
    return sampler_user_sample(sampler, thread,
                               sampler_unwind_from(sampler, thread, place->pc, copy));
}

/* The outermost frame that has changed is of a later call. Those within it may be left over. */
static struct sample find_callers(struct sample stack, const struct sample *known)
{
    size_t count = 1;

    while (count < MIN(stack.frame_count, known->frame_count) &&
           !memcmp(&stack.frames[stack.frame_count - count],
                   &known->frames[known->frame_count - count], sizeof *stack.frames))
        count++;
    if (!stack.is_whole || count == 1 || count >= stack.frame_count)
        return (struct sample){0};
    return (struct sample){.frames = &stack.frames[stack.frame_count - count],
                           .frame_count = count,
                           .leaf_marker = MARKER_UNSAMPLED,
                           .is_whole = true};
}

struct call_search call_places_search(call_place_vec *places, struct blocked_reader *reader,
                                      struct thread *thread)
{
    struct call_search search = {0};

    if (!places->count)
        return search;

    uint64_t latest_sp = places->items[0].sp;
    struct stack_copy copy = {latest_sp, NULL, 0};

    vec_for_each (const struct call_place, place, places)
        if (latest_sp - place->sp < REACH_BYTES)
            copy.address = MIN(copy.address, place->sp);
    copy.size_bytes = latest_sp - copy.address + REACH_BYTES;
    vec_reserve(&reader->stack, copy.size_bytes);
    copy.bytes = reader->stack.items;
    copy.size_bytes =
        remote_memory_read(thread->tid, copy.address, reader->stack.items, copy.size_bytes);
    search.has_run = reader->has_run(reader->context, thread, NULL);
    for (size_t i = 0; !search.has_run && i < places->count; i++) {
        struct call_place place = places->items[i];
        struct sample stack = unwind_at(reader->sampler, thread, &place, copy);

        if (has_stack(place.site, &stack)) {
            call_places_add(places, place);
            return (struct call_search){.site = place.site};
        }
        stack = find_callers(stack, &place.site->stack);
        if (stack.frame_count > (search.callers ? search.callers->stack.frame_count : 0))
            search.callers = wait_sites_add_running(&reader->sites, &stack);
    }
    return search;
}

bool call_places_include(const call_place_vec *places, const struct wait_site *site)
{
    vec_for_each (const struct call_place, place, places)
        if (has_stack(place->site, &site->stack))
            return true;
    return false;
}

bool call_places_is_new(const call_place_vec *places, const struct wait_site *site)
{
    return is_recognizable(site) && !call_places_include(places, site);
}

void call_places_mark(const call_place_vec *places)
{
    vec_for_each (const struct call_place, place, places)
        wait_sites_mark(place->site);
}
