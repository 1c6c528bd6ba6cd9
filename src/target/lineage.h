/* Recognises the descendants of a launched command whose parents have ended between two rounds of
 * the ptrace back end, as those of a daemon do. Nothing in /proc leads from an orphan to its
 * ancestors, and the command would notice a subreaper or a mark. So an orphan is taken in only on
 * evidence: this dprof's hooks, the random layout of a known process, which a fork keeps, or the
 * very arguments and environment of a command that has only just started. */
#ifndef DPROF_TARGET_LINEAGE_H
#define DPROF_TARGET_LINEAGE_H

#include "base/map.h"
#include "target/target.h"

/* A zeroed one follows nothing, and can be given to each function. */
struct lineage {
    /* Set before it is started: */
    struct target *target;
    pid_t tracer_pid; /* dprof's own child, which is no orphan */
    void (*notice)(void *context, const char *notice);
    void *context;

    pid_vec ancestors;       /* dprof and its own, among which is the one that adopts orphans */
    uint64_t start_boot_ns;  /* of the command */
    uint64_t launch_boot_ns; /* of its exec */
    uint64_t own_layout;     /* which the command has until its exec */
    byte_vec arguments;      /* the command's, as /proc shows them */
    byte_vec environment;
    bool has_random_layouts;
    struct map layouts;

    const char *hook_setting; /* if the command starts with hooks, as in its environment */
    bool lacks_hooks;         /* some process has gone without them since */
    pid_vec hooked;           /* that they have reported since the last review */

    pid_vec orphans; /* too young to be judged */
    pid_vec named;   /* in a notice */
};

void lineage_start(struct lineage *lineage, pid_t command);
/* To be called as soon as the command has been executed: it may be gone by the first round. */
void lineage_note_launch(struct lineage *lineage, pid_t command, char *const *arguments,
                         char *const *environment);
void lineage_free(struct lineage *lineage);

/* For a process of the target. */
void lineage_note(struct lineage *lineage, const struct task_stat *stat);
/* For one that the hooks report. */
void lineage_note_hooked(struct lineage *lineage, pid_t pid);
/* For one that has started since the command, and that the target lacks. */
void lineage_note_unknown(struct lineage *lineage, pid_t pid, pid_t parent);

/* Adds those to the target for which there is proof, and gives notice of those that leave a doubt.
 * Returns whether any is still open. */
bool lineage_review(struct lineage *lineage);

#endif
