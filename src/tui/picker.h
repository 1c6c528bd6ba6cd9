/* The screen that lists processes, the busiest first, for the user to pick one. */
#ifndef DPROF_TUI_PICKER_H
#define DPROF_TUI_PICKER_H

#include "base/os/signals.h"
#include "base/vec.h"

struct picker_process {
    uint32_t pid;
    const char *user;
    const char *command;
    int64_t cpu_ns; /* in the last second, or as much as that at its latest rate */
};

typedef VEC(struct picker_process) picker_process_vec;

struct picker_feed {
    void *context;
    /* Replaces the list. Its strings last until the next call. */
    void (*list)(void *context, picker_process_vec *processes);
    struct signals *signals;
};

/* Sets `pid`, to 0 if the user quits, and restores the terminal. */
bool picker_run(const struct picker_feed *feed, uint32_t *pid, struct error *error);

#endif
