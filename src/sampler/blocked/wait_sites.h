/* Keeps one copy of each wait site, for as long as its users mark it. A zeroed table is empty. */
#ifndef DPROF_SAMPLER_BLOCKED_WAIT_SITES_H
#define DPROF_SAMPLER_BLOCKED_WAIT_SITES_H

#include "sampler/core/wait_site.h"

struct wait_sites {
    struct map by_key;
    struct map by_sample_key;
};

void wait_sites_free(struct wait_sites *sites);

uint64_t wait_sites_hash_stack(const struct sample *stack);
struct wait_site *wait_sites_add(struct wait_sites *sites, const struct sample *stack,
                                 const struct wait_cause *cause, const char *subject);
/* For a thread that wasn't blocked. */
struct wait_site *wait_sites_add_running(struct wait_sites *sites, const struct sample *stack);
/* For time whose stack is unknown. */
struct wait_site *wait_sites_add_unsampled(struct wait_sites *sites, enum wait_kind kind);
/* For a wait of which only the stack is known, from a sample. */
struct wait_site *wait_sites_add_unexplained(struct wait_sites *sites, const struct sample *stack);
/* The same, if the sample shows the first argument of the call. */
struct wait_site *wait_sites_add_unexplained_call(struct wait_sites *sites,
                                                  const struct sample *stack, uint64_t argument);
struct wait_site *wait_sites_find_unexplained(const struct wait_sites *sites,
                                              const struct sample *stack);
/* For a wait that was found, with the first argument of its call. */
void wait_sites_note_sight(struct wait_sites *sites, struct wait_site *site, uint64_t argument);
/* The site for the unseen waits that are like one at that site. If its stack goes through many
 * descriptors, they were hardly on one that was seen only once. */
struct wait_site *wait_sites_stand_in(struct wait_sites *sites, struct wait_site *site);
void wait_sites_set_sample_key(struct wait_sites *sites, struct wait_site *site, uint64_t key);

/* The site may be NULL. */
void wait_sites_mark(struct wait_site *site);
/* Frees the sites that weren't marked since the last sweep, and keeps the others' modules. */
void wait_sites_sweep(struct wait_sites *sites);

#endif
