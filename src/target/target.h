/* The processes and threads being profiled, with their mappings and modules. Back ends keep it up
 * to date, from events or from /proc. One thread uses it at a time. */
#ifndef DPROF_TARGET_TARGET_H
#define DPROF_TARGET_TARGET_H

#include "procfs/maps.h"
#include "target/modules/table.h"

/* For unreaped.h. */
struct reaping {
    uint64_t faults;     /* of its reaped children */
    uint64_t changed_ns; /* when that was first read */
    uint64_t next_check_ns;
    bool autoreaps; /* its children's time doesn't go into its total */
};

struct process {
    pid_t pid;
    size_t index;           /* in the target's list */
    uint64_t known_boot_ns; /* it existed by then; a process that started later is a stranger */
    size_t thread_count;
    struct address_space space;
    uint64_t reloaded_ns;
    uint64_t next_reload_ns; /* reading its maps again before then would cost too much */
    uint64_t serial;         /* higher than that of any ancestor that was found first */
    pid_t parent;
    uint64_t total_ns;         /* its CPU time with that of its reaped children, as last read */
    bool ends_before_command;  /* it was gone when the end of a launched command was noticed */
    bool is_counted_by_parent; /* that goes into the total of a parent, which may no longer be
                                  listed */
    struct reaping reaping;

    /* For the ptrace back end: */
    uint64_t system_ns;    /* the part of `total_ns` in the kernel */
    uint64_t explained_ns; /* of its threads' time: recorded, or from before the start */
    ino_t program_inode;   /* of the one that was last judged */
    bool has_leak_checker;
};

struct perf_thread {
    uint32_t event_set;  /* the newest set of events that has sampled it */
    uint32_t generation; /* of the events that were opened on it directly */
    uint64_t touched_ns;
    bool has_tried_dummy;
    int dummy_fd; /* 0 for none */

    /* For perf_bursts.h: */
    uint32_t burst_set;    /* that it has, or 0 */
    uint64_t burst_set_ns; /* when that was opened on it; 0 if it was inherited */
    uint32_t sample_count;
    uint32_t burst_sample_count;
    uint64_t recorded_ns; /* by its usual samples */
};

struct ptrace_thread {
    /* Its clocks at the last look: */
    struct run_time time;
    uint64_t system_ns;
    /* How they have moved since the look before, and lately: */
    uint64_t gained_ns;
    uint64_t waited_ns;
    struct run_time recent;

    uint64_t visited_ns; /* the start of the last round that looked at it */
    uint64_t credit_ns;  /* what its next sample may weigh */
    uint64_t make_up_ns; /* what its last one gains if that burst proves to have been short */
    uint64_t voluntary_switches; /* as in struct task_status, when last read, and the stops since */
    uint64_t left_ns;            /* the user time that no sample had taken by then */
    bool has_not_slept;          /* between that reading and the one before */

    /* Its last sample outside a system call: */
    struct code_frame user_frame;
    size_t user_depth;
    uint64_t user_callers_hash;

    uint32_t stack_bytes;
    bool is_new;            /* it started during the recording */
    uint32_t poll_count;    /* of the rounds that have read its clocks */
    bool was_in_call;       /* at its last sample */
    uint32_t failure_count; /* in a row */
    bool is_requested;      /* of the tracer, which has yet to answer */
};

enum {
    STABLE_STACKS = 4,
};

/* For the watcher. */
struct offcpu_thread {
    struct run_time time;
    uint64_t polled_ns;         /* when `time` was read; 0 before the first look */
    uint64_t state_changed_ns;  /* when it was last seen to block or wake */
    uint64_t ran_ns;            /* when it was last seen to have run */
    uint64_t ptrace_timeslices; /* that a ptrace stop caused, and that are not to be counted */

    bool is_lingering; /* it is kept among the active threads, since there is room */
    bool is_blocked;
    bool is_provisional;         /* what it waits on may get a better name */
    bool has_old_maps;           /* as in struct blocked_reader */
    uint64_t recorded_until_ns;  /* the time up to which that wait is recorded */
    int64_t unrecorded_ns;       /* blocked, by the scheduler's figures, and not yet recorded */
    uint64_t voluntary_switches; /* as in struct task_status, when too much was last owed */

    uint64_t runnable_ns;  /* waiting for a CPU, and not yet recorded */
    uint64_t sampled_ns;   /* when a CPU sample last came */
    uint64_t unsampled_ns; /* run time since then */

    uint32_t state_change_count;
    uint32_t stack_bytes;
    uint64_t stable_stacks[STABLE_STACKS]; /* hashes of stacks that stood still while being read */
};

struct thread {
    pid_t tid;
    struct process *process;
    size_t index;
    uint64_t start_ns; /* when it was first seen, on the monotonic clock */
    char name[PROCFS_NAME_BYTES];
    int priority; /* as in struct task_stat, if `has_priority` */
    bool has_priority;
    bool is_uncovered;         /* it can't be sampled */
    struct task_ids inner_ids; /* as in struct task_status; zeroes until they are needed */
    uint64_t outermost_sp;
    int fds[TASK_FILE_COUNT]; /* that the watcher keeps open in /proc; 0 for none */

    /* Reconciling samples with the scheduler's figure for the thread: */
    uint64_t accounted_ns; /* how much of its run time is recorded, or precedes the recording */
    uint64_t accounted_system_ns; /* the part of that in the kernel */
    uint64_t checked_ns;          /* when that was last compared */
    uint64_t active_ns;           /* when it was last seen to have run */

    union {
        struct perf_thread perf;
        struct ptrace_thread ptrace;
    };
    struct offcpu_thread offcpu;
    struct held_samples *held; /* may be NULL; the back end frees it */

    /* For whoever receives samples, as in struct module. */
    uint32_t catalog_id;
    uint32_t catalog_epoch;
    uint64_t catalog_start_ns;
    bool is_listed;
    uint32_t sample_stack;
    uint32_t sample_epoch;
    uint32_t wait_series;
    uint32_t wait_epoch;
};

struct target {
    VEC(struct process *) processes;
    VEC(struct thread *) threads;
    struct map processes_by_pid;
    struct map threads_by_tid;
    struct module_table modules;
    size_t kept_fd_count;                            /* of all the threads */
    uint64_t change_count;                           /* threads added and removed */
    char autoreaping_parent[PROCFS_NAME_BYTES + 16]; /* as unreaped.h finds it, or empty */

    /* Called as a thread is found in /proc, gets a new name or priority, and is removed. Any may be
     * NULL. The last two are called in turn: one is the back end's, and one the sampler's. */
    void (*on_found)(void *context, struct thread *thread);
    void (*on_renamed)(void *context, struct thread *thread);
    void (*on_removed)(void *context, struct thread *thread);
    void (*on_ended)(void *context, struct thread *thread);
    /* Called, unless NULL, for each process that a search comes across and the target lacks. */
    void (*on_unknown_process)(void *context, pid_t pid, const struct task_stat *stat);
    void *context;
};

void target_free(struct target *target);

struct process *target_process(const struct target *target, pid_t pid);
struct thread *target_thread(const struct target *target, pid_t tid);

/* Adds the thread, and its process, unless they are known. `time_ns` is when they existed. */
struct thread *target_add_thread(struct target *target, pid_t pid, pid_t tid, uint64_t time_ns);
/* Moves the last thread into its place in the list. A process goes with its last thread. */
void target_remove_thread(struct target *target, struct thread *thread);
void target_remove_process(struct target *target, struct process *process);
void target_name_thread(struct target *target, struct thread *thread, const char *name);
void target_map(struct target *target, struct process *process, const struct maps_line *line);

bool target_read_run_time(const struct thread *thread, struct run_time *time);
/* Reads the thread's stat line. Fails if it has ended, even if its id is in use again. */
bool target_check_thread(struct target *target, struct thread *thread, struct task_stat *stat);
/* The same, but removes a thread that has ended. It may add other threads of the process. */
bool target_keep_thread(struct target *target, struct thread *thread, struct task_stat *stat);
/* Adds a thread from /proc, with its process's mappings if that is new. NULL if it has ended. */
struct thread *target_find_thread(struct target *target, pid_t pid, pid_t tid);
/* Adds the live threads of a process. */
void target_find_threads(struct target *target, pid_t pid);
/* Drops threads that have ended, and adds new threads and descendants, from /proc. */
void target_refresh(struct target *target);
/* Reads the mappings of the thread's process again. Unless forced, it does so only as often as
 * keeps the cost near 1% of a core. */
void target_reload_maps(struct target *target, const struct thread *thread, bool is_forced);

/* Counts the time that the thread has run so far as accounted for. */
void target_rebase_thread(struct thread *thread);

/* Frees modules that no process has mapped for a few sweeps. */
void target_sweep_modules(struct target *target);

#endif
