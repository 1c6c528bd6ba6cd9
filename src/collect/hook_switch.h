/* Whether the hooks are on. A launched command may start with them; otherwise they are attached,
 * and they can be switched off and on again. It runs on the collector's thread, and its times count
 * from the start of the recording. */
#ifndef DPROF_COLLECT_HOOK_SWITCH_H
#define DPROF_COLLECT_HOOK_SWITCH_H

#include "collect/feed/feed_reader.h"
#include "inject/attacher.h"

enum switch_state {
    SWITCH_OFF,
    SWITCH_STARTING, /* no process has the hooks yet */
    SWITCH_ON,
    SWITCH_STOPPING, /* the feed's last cells are still to be added */
};

struct hook_switch {
    struct hook_host *host;
    struct recorder *recorder;
    struct sampler *sampler;
    pid_t only_pid; /* if just one process was named or launched */

    enum switch_state state;
    struct feed_reader *feed;  /* it stays when they are off, until they are on again */
    struct attacher *attacher; /* NULL for those that a command started with */
    uint64_t attacher_due_ns;
    uint64_t tick_start_ns;
    uint64_t counted_ns; /* the time with hooks is recorded up to then */
};

/* The caller sets the first five fields, and keeps the switch at its address. If `is_wanted`, it
 * takes up a host that is open, gives notice of `lack` unless that is NULL, or else attaches. */
void hook_switch_start(struct hook_switch *hooks, bool is_wanted, const char *lack);
void hook_switch_free(struct hook_switch *hooks);

/* Returns false if that has to wait for the end of the tick. */
bool hook_switch_toggle(struct hook_switch *hooks);
/* Switches them off, and leaves the target as it was. */
void hook_switch_stop(struct hook_switch *hooks, uint64_t end_ns);
/* Must come just before a pause starts or ends. */
void hook_switch_catch_up(struct hook_switch *hooks);
void hook_switch_close_tick(struct hook_switch *hooks, uint64_t end_ns);

/* NULL unless they are on. */
const struct hook_feed *hook_switch_feed(const struct hook_switch *hooks);

#endif
