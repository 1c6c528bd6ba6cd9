/* Reports the programs that run without hooks. A hook announces most of them before their exec.
 * The rest, which a raw system call or another program without hooks has started, are found by
 * their mappings, and one notice stands for all of those. */
#ifndef DPROF_COLLECT_FEED_UNHOOKED_H
#define DPROF_COLLECT_FEED_UNHOOKED_H

#include "collect/feed/hook_feed.h"

/* A zeroed one is empty. */
struct unhooked {
    struct map announced; /* by the hashes of their names */
    VEC(struct unhooked_program {
        char name[PROCFS_NAME_BYTES];
        pid_t pid; /* 0 if it has ended */
    })
    suspects;
    unsigned tick_count;
    bool has_reported;
};

void unhooked_report(struct hook_feed *feed, const char *reason);
/* Applies the thread's HOOK_PROGRAM. */
void unhooked_announce(struct unhooked *unhooked, struct hook_feed *feed,
                       struct feed_thread *thread);
/* Once an exec has had time, lets go of the old program. Without `is_final`, it counts a tick. */
void unhooked_settle_exec(struct hook_feed *feed, struct feed_process *process, bool is_final);
/* For the end of each thread, where the sampler has followed its process's mappings. */
void unhooked_note_end(void *unhooked, const struct thread *thread);
/* Once a tick, after the hooks' records. */
void unhooked_review(struct unhooked *unhooked, struct hook_feed *feed);
void unhooked_free(struct unhooked *unhooked);

#endif
