/* The places at which a thread has lately been in system calls.
 *
 * The kernel doesn't show the registers of a thread that waits for a CPU, but its stack stands
 * still. If the registers of a known place unwind to that place's stack again, the thread is in
 * that call, or hasn't made another since. A zeroed structure is empty. */
#ifndef DPROF_SAMPLER_BLOCKED_CALL_PLACES_H
#define DPROF_SAMPLER_BLOCKED_CALL_PLACES_H

#include "sampler/blocked/blocked_stack.h"

struct call_place {
    uint64_t pc;
    uint64_t sp;
    struct wait_site *site; /* of the kind WAIT_CPU if the call didn't block */
};

typedef VEC(struct call_place) call_place_vec; /* the latest first */

struct call_search {
    struct wait_site *site;    /* of the place that the thread is at, or NULL */
    struct wait_site *callers; /* failing that, those of its call, if one is also a place's */
    bool has_run;              /* so its stack tells nothing */
};

void call_places_add(call_place_vec *places, struct call_place place);
struct call_search call_places_search(call_place_vec *places, struct blocked_reader *reader,
                                      struct thread *thread);
bool call_places_include(const call_place_vec *places, const struct wait_site *site);
/* Whether a place with that site would be added, and be the first with its stack. */
bool call_places_is_new(const call_place_vec *places, const struct wait_site *site);
void call_places_mark(const call_place_vec *places);

#endif
