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

static bool is_at(struct sampler *sampler, struct thread *thread, const struct call_place *place,
                  struct stack_copy copy)
{
    uint64_t skipped_bytes = place->sp - copy.address;

    if (skipped_bytes >= copy.size_bytes)
        return false;
    copy =
        (struct stack_copy){place->sp, copy.bytes + skipped_bytes, copy.size_bytes - skipped_bytes};

    struct sample stack =
        sampler_user_sample(sampler, thread, sampler_unwind_from(sampler, thread, place->pc, copy));

    return has_stack(place->site, &stack);
}

struct wait_site *call_places_recognize(call_place_vec *places, struct blocked_reader *reader,
                                        struct thread *thread, bool *has_run)
{
    *has_run = false;
    if (!places->count)
        return NULL;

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
    *has_run = reader->has_run(reader->context, thread, NULL);
    for (size_t i = 0; !*has_run && i < places->count; i++) {
        struct call_place place = places->items[i];

        if (is_at(reader->sampler, thread, &place, copy)) {
            call_places_add(places, place);
            return place.site;
        }
    }
    return NULL;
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
