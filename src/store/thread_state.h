/* What a thread does with its time. A wait's object has the state's name as its kind, so the names
 * are part of the snapshot format. */
#ifndef DPROF_STORE_THREAD_STATE_H
#define DPROF_STORE_THREAD_STATE_H

enum thread_state {
    STATE_UNKNOWN, /* off a CPU, for a reason that wasn't seen */
    STATE_RUNNING,
    STATE_RUNNABLE,
    STATE_SLEEPING,
    STATE_DISK,
    STATE_IO_WAIT,
    STATE_LOCK_WAIT,
    STATE_STOPPED,
    STATE_COUNT,
};

const char *thread_state_name(enum thread_state state);
/* STATE_UNKNOWN for any other name. */
enum thread_state thread_state_find(const char *name);

#endif
