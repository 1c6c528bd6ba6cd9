/* The tracer's replies wait here while dprof doesn't read, so that the tracer never blocks. */
#ifndef DPROF_TRACER_SERVER_REPLY_QUEUE_H
#define DPROF_TRACER_SERVER_REPLY_QUEUE_H

#include "tracer/server/protocol.h"

/* Adds the reply to a request. `stack` may be NULL if the reply has no bytes of it. */
void reply_queue_add(byte_vec *replies, const struct tracer_request *request,
                     struct tracer_reply reply, const uint8_t *stack);
/* Sends what the socket takes. */
void reply_queue_flush(byte_vec *replies, int fd);

#endif
