/* The rule for each return address, learnt from the module's own tables and cached for all threads
 * without a lock. dprof is told of a module before any of its rules is used. */
#ifndef DPROF_HOOKS_UNWIND_MODULES_H
#define DPROF_HOOKS_UNWIND_MODULES_H

#include "abi/unwind_rule.h"
#include "hooks/pool/buffer.h"
#include "hooks/sys/byte_range.h"
#include "hooks/unwind/return_site.h"

bool modules_start(void);
/* For when their memory is about to be unmapped. */
void modules_stop(void);
/* Forgets every module, so that the next dprof is told of each. */
void modules_reset(void);
/* It changes when a module is unloaded, and rules from before then may be wrong. */
uint32_t modules_generation(void);
/* Where that is kept, for those who can't afford a call. */
const uint32_t *modules_generation_place(void);
/* All return false if the pool has no room to tell of the module. The first gives its extent. */
bool modules_announce(struct buffer *buffer, uintptr_t address, struct byte_range *range);
bool modules_find_rule(struct buffer *buffer, uintptr_t address, struct unwind_rule *rule);
bool modules_find_return_site(struct buffer *buffer, uintptr_t address, enum return_site *site);
/* The loader frees its entry for a module as it unloads it, so those entries are marked. */
void modules_note_free(const void *block, const void *caller);

#endif
