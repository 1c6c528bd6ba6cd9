#include "store/snapshot/tick_queue.h"

#include "base/os/io.h"

enum {
    BACKED_UP_BYTES = 4 << 20,
};

void tick_queue_init(struct tick_queue *queue)
{
    *queue = (struct tick_queue){.lock = PTHREAD_MUTEX_INITIALIZER, .urgent_fd = io_event_create()};
}

void tick_queue_free(struct tick_queue *queue)
{
    vec_free(&queue->records);
    io_close(&queue->urgent_fd);
}

void tick_queue_push(struct tick_queue *queue, const byte_vec *records)
{
    pthread_mutex_lock(&queue->lock);
    vec_append(&queue->records, records->items, records->count);
    if (queue->records.count >= BACKED_UP_BYTES)
        io_event_raise(queue->urgent_fd);
    pthread_mutex_unlock(&queue->lock);
}

void tick_queue_close(struct tick_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->is_closed = true;
    io_event_raise(queue->urgent_fd);
    pthread_mutex_unlock(&queue->lock);
}

bool tick_queue_is_backed_up(struct tick_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    bool is_backed_up = queue->records.count >= BACKED_UP_BYTES;
    pthread_mutex_unlock(&queue->lock);
    return is_backed_up;
}

bool tick_queue_take(struct tick_queue *queue, byte_vec *records)
{
    byte_vec spare = *records;

    spare.count = 0;
    pthread_mutex_lock(&queue->lock);
    bool is_open = !queue->is_closed;
    *records = queue->records;
    queue->records = spare;
    if (is_open && records->count >= BACKED_UP_BYTES)
        io_event_clear(queue->urgent_fd);
    pthread_mutex_unlock(&queue->lock);
    return is_open;
}
