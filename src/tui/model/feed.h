/* What the screen pulls from at its own pace, and acts through. An operation that is NULL has no
 * key. */
#ifndef DPROF_TUI_MODEL_FEED_H
#define DPROF_TUI_MODEL_FEED_H

#include "base/os/signals.h"
#include "query/diff/comparison.h"

enum feed_state {
    FEED_LIVE,
    FEED_LOADING, /* a file is being read */
    FEED_ENDED,   /* nothing more will come */
};

struct feed_status {
    enum feed_state state;
    unsigned loaded_percent;
    const char *label;     /* for an ended feed: "EXITED", "REPLAY" */
    const char *message;   /* something to tell the user once, or NULL */
    bool may_have_written; /* another program may have written to the terminal */
    bool is_paused;
};

/* A source file to find, and the module whose code came from it. */
struct source_request {
    const char *file;
    const char *module_path;
    const char *build_id;
    const struct session *session;
    const text_vec *folders; /* to look in first */
};

/* What the screen shows, and the file that it is to go to. */
struct screen_export {
    const char *path;
    const struct query_engine *engine;
    const struct table *table;
    const struct comparison *comparison; /* that filled the table, or NULL */
};

struct feed {
    const struct profile *profile;
    const struct baseline *baseline; /* to compare it with, or NULL */
    const char *baseline_name;
    void *context;

    /* Adds what has arrived to the profile, without blocking. It is called at each refresh, and
     * whenever `ready_fd` is readable. */
    struct feed_status (*pull)(void *context);
    int ready_fd;

    struct signals *signals;
    /* In place of signals_suspend, for a feed that has more to do. */
    void (*suspend)(void *context);

    /* Save a snapshot, and export. Either way, each says what happened. */
    void (*save)(const struct profile *profile, struct error *outcome);
    bool (*export)(const struct screen_export *shown, struct error *outcome);
    /* Returns the text, which the caller frees, or NULL. Either way it may have a note. */
    char *(*read_source)(const struct source_request *request, struct error *note);
    const text_vec *source_folders;
    /* While collecting: */
    void (*set_paused)(void *context, bool is_paused);
    void (*toggle_hooks)(void *context);
    void (*scan)(void *context);
    unsigned (*mark)(void *context); /* returns the mark's number */
    /* For a launched command: */
    void (*read_output)(void *context, byte_vec *output); /* its latest part */
    bool (*is_command_running)(void *context);
    void (*end_command)(void *context);
};

#endif
