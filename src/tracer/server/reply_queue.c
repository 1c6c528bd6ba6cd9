#include "tracer/server/reply_queue.h"

#include <errno.h>
#include <sys/socket.h>

void reply_queue_add(byte_vec *replies, const struct tracer_request *request,
                     struct tracer_reply reply, const uint8_t *stack)
{
    reply.type = request->type;
    reply.serial = request->serial;
    reply.tid = request->tid;
    vec_append(replies, &reply, sizeof reply);
    if (stack)
        vec_append(replies, stack, reply.stack_bytes);
}

void reply_queue_flush(byte_vec *replies, int fd)
{
    if (!replies->count)
        return;

    ssize_t sent = send(fd, replies->items, replies->count, MSG_DONTWAIT | MSG_NOSIGNAL);

    if (sent < 0 && errno != EAGAIN) {
        replies->count = 0;
    } else if (sent > 0) {
        replies->count -= (size_t)sent;
        memmove(replies->items, replies->items + sent, replies->count);
    }
}
