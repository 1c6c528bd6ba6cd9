/* Finds the programs that run without hooks although no hook has said so: those that a raw system
 * call or a program without hooks has started. One notice stands for all of them. */
#ifndef DPROF_COLLECT_FEED_UNHOOKED_H
#define DPROF_COLLECT_FEED_UNHOOKED_H

#include "target/target.h"

/* A zeroed one is empty. */
struct unhooked {
    struct map explained; /* by the hashes of their names */
    VEC(struct unhooked_program {
        char name[PROCFS_NAME_BYTES];
        pid_t pid; /* 0 if it has ended */
    })
    suspects;
    unsigned tick_count;
    bool has_reported;
};

struct hook_feed;

/* For a program that a hook has told of. */
void unhooked_explain(struct unhooked *unhooked, const char *name);
/* For the end of each thread, where the sampler has followed its process's mappings. */
void unhooked_note_end(void *unhooked, const struct thread *thread);
/* Once a tick, after the hooks' records. */
void unhooked_review(struct hook_feed *feed);
void unhooked_free(struct unhooked *unhooked);

#endif
