/* Carries encoded ticks from the collector's thread to one reader. Pushing never blocks: while
 * the queue is backed up, the collector makes longer ticks instead. */
#ifndef DPROF_STORE_SNAPSHOT_TICK_QUEUE_H
#define DPROF_STORE_SNAPSHOT_TICK_QUEUE_H

#include <pthread.h>
#include <stdbool.h>

#include "base/vec.h"

struct tick_queue {
    pthread_mutex_t lock;
    byte_vec records;
    bool is_closed;
    /* Readable once the queue is closed or backed up. Otherwise the reader takes at its own pace,
     * which spares it a wake-up for every tick. */
    int urgent_fd;
};

void tick_queue_init(struct tick_queue *queue);
void tick_queue_free(struct tick_queue *queue);

void tick_queue_push(struct tick_queue *queue, const byte_vec *records);
void tick_queue_close(struct tick_queue *queue);
bool tick_queue_is_backed_up(struct tick_queue *queue);

/* Replaces `records` with all that is queued. Returns false if nothing will follow it. */
bool tick_queue_take(struct tick_queue *queue, byte_vec *records);

#endif
