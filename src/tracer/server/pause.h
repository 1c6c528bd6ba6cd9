/* Keeps all the threads of one process stopped, so that its memory can be read at one moment.
 *
 * A pause ends on request, at its time limit, or when dprof does. Each thread then goes on as after
 * any other stop. */
#ifndef DPROF_TRACER_SERVER_PAUSE_H
#define DPROF_TRACER_SERVER_PAUSE_H

#include "tracer/server/tracees.h"

enum pause_state {
    PAUSE_NONE,
    PAUSE_STOPPING,
    PAUSE_HELD,
};

/* A zeroed one is ready. */
struct pause {
    enum pause_state state;
    struct tracer_request request;
    uint64_t start_ns;
    uint64_t expiry_ns;
};

/* For TRACER_PAUSE and TRACER_RESUME. */
void pause_handle_request(struct pause *pause, struct tracees *tracees,
                          const struct tracer_request *request);
/* To be called after tracees_poll, and at the time that pause_due_ns gives. */
void pause_poll(struct pause *pause, struct tracees *tracees);
uint64_t pause_due_ns(const struct pause *pause);
void pause_end(struct pause *pause, struct tracees *tracees);

#endif
