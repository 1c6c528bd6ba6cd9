/* Runs a sampler on a thread of its own, and pushes a tick to each queue every 100 ms. It never
 * waits for a queue's reader. The functions here are for one other thread. */
#ifndef DPROF_COLLECT_COLLECTOR_H
#define DPROF_COLLECT_COLLECTOR_H

#include "collect/config.h"
#include "store/session.h"
#include "store/snapshot/tick_queue.h"

/* Sets up sampling. What the config points to must outlive the collector. */
struct collector *collector_create(const struct collector_config *config, struct error *error);
/* The properties and notices so far. Only valid until the collector is started. */
const struct session *collector_session(const struct collector *collector);
/* As lineage_note_launch, and before the collector is started. */
void collector_note_launch(struct collector *collector, char *const *environment);

/* Each queue is closed after the last record. They must outlive the collector. */
bool collector_start(struct collector *collector, struct tick_queue *const *queues,
                     size_t queue_count, struct error *error);
/* Asks it to finish. A second call gives up on symbols that are still being read. */
void collector_stop(struct collector *collector);
/* Ticks go on while it is paused, and say so. */
void collector_set_paused(struct collector *collector, bool is_paused);
/* Attaches the hooks, or switches them off. The property "hooks" tells how that stands. */
void collector_toggle_hooks(struct collector *collector);
/* Scans every process's heap. The property "scanning" tells how that stands. */
void collector_scan(struct collector *collector);
/* Marks this moment in the recording. Returns the mark's number, from 1. */
unsigned collector_mark(struct collector *collector);
/* Whether the launched command has ended, and may be reaped, while collection goes on. The first
 * queue turns urgent at that moment. */
bool collector_has_outlived_command(struct collector *collector);
/* Signals the processes that are outside the group, unless collection has ended. */
void collector_signal_others(struct collector *collector, pid_t group, int number);
/* Returns once the collector is between rounds, and keeps it so until it is released. */
void collector_hold(struct collector *collector);
void collector_release(struct collector *collector);
void collector_destroy(struct collector *collector);

#endif
