/* Turns the records of blocks, mappings, descriptors and threads into counts and balances. */
#ifndef DPROF_COLLECT_HEAP_HEAP_CONSUMER_H
#define DPROF_COLLECT_HEAP_HEAP_CONSUMER_H

#include "collect/feed/hook_feed.h"
#include "collect/heap/allocation_table.h"

extern const struct consumer_ops heap_consumer;

/* Gives notice of a heap that can't be seen. `is_total` says that the recording has no other. */
void heap_report_unseen(struct recorder *recorder, const char *reason, bool is_total);

/* The recorded blocks of a process, or NULL if it has no hooks. */
const struct allocation_table *heap_find_blocks(const struct hook_feed *feed, pid_t pid);
/* The object, in the persistent catalog, that says what the address is part of; 0 if unknown. */
uint32_t heap_describe_address(const struct hook_feed *feed, pid_t pid, uint64_t address);

#endif
