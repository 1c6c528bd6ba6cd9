/* A collection in progress, as `top` and `record` share it: the launched command if any, the
 * collector, the profile that it feeds, and the snapshot that it writes if any. */
#ifndef DPROF_CLI_LIVE_LIVE_H
#define DPROF_CLI_LIVE_LIVE_H

#include "base/os/signals.h"
#include "cli/live/file_sink.h"
#include "cli/options.h"
#include "collect/collector.h"
#include "store/snapshot/tick_reader.h"
#include "tracer/launch.h"

struct live_config {
    bool writes_file;   /* to the options' output, or under the default name */
    bool is_stats_only; /* as in struct profile */
    uint64_t duration_ns;
    int save_signal;    /* as for signals_open */
    int command_fds[3]; /* as in struct launch_config, as is the next */
    bool command_has_own_session;
};

struct live {
    const struct options *options;
    struct signals signals;
    struct tracer tracer;
    struct launch launch;
    struct hook_host hooks;
    struct error lack_of_hooks; /* why the command starts without them */
    struct collector *collector;
    struct file_sink sink;
    struct tick_queue queue;
    struct tick_reader reader;
    struct profile profile;
    byte_vec records;
    size_t printed_notices;
    bool has_ended; /* the profile has the last tick */
    bool has_failed;
    bool has_seen_sink_end;
    bool is_asked_to_save;   /* by that signal; the user clears it */
    unsigned passed_signals; /* to the command */
};

/* On failure it prints why, frees everything, and returns the status to exit with; otherwise 0. The
 * structure must stay at its address. */
int live_start(struct live *live, const struct options *options, const struct live_config *config);
/* Adds what has been collected to the profile. */
void live_pull(struct live *live);
/* Sends SIGTERM to a command that has its own session, and to its descendants. */
void live_end_command(struct live *live);
void live_suspend(struct live *live);

/* Waits that long, or for a signal or the end, and then pulls. */
void live_step(struct live *live, uint64_t patience_ns);
/* Runs without a screen until collection ends. A signal, or a failure to write, ends it early. */
void live_wait(struct live *live, bool shows_status);
/* Waits for the snapshot to be written, and says how that went. */
void live_finish_file(struct live *live);
/* Waits for the launched command, if there is one. Returns its status, or 0. */
int live_wait_for_command(struct live *live);
void live_free(struct live *live);

#endif
