#include "tracer/server/reply_queue.h"

#include <errno.h>
#include <sys/socket.h>

void outbox_add(byte_vec *outbox, const struct tracer_request *request, struct tracer_reply reply,
                const uint8_t *stack)
{
    reply.order = request->order;
    reply.serial = request->serial;
    reply.tid = request->tid;
    vec_append(outbox, &reply, sizeof reply);
    if (stack)
        vec_append(outbox, stack, reply.stack_bytes);
}

void outbox_flush(byte_vec *outbox, int fd)
{
    if (!outbox->count)
        return;

    ssize_t sent = send(fd, outbox->items, outbox->count, MSG_DONTWAIT | MSG_NOSIGNAL);

    if (sent < 0 && errno != EAGAIN) {
        outbox->count = 0;
    } else if (sent > 0) {
        outbox->count -= (size_t)sent;
        memmove(outbox->items, outbox->items + sent, outbox->count);
    }
}
