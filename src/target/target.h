/* The processes and threads being profiled, with their mappings and modules. Its user keeps it up
 * to date, from events or from /proc. One thread uses it at a time.
 *
 * Other code keeps its own state of a process or a thread in a slot: zeroed memory that is
 * allocated and freed together with that structure. */
#ifndef DPROF_TARGET_TARGET_H
#define DPROF_TARGET_TARGET_H

#include "base/runtime.h"
#include "procfs/maps.h"
#include "target/modules/table.h"

enum {
    TARGET_SLOTS = 5,
};

struct process {
    pid_t pid;
    size_t index;           /* in the target's list */
    uint64_t known_boot_ns; /* it existed by then; one that started later has reused its id */
    size_t thread_count;
    struct address_space space;
    uint64_t reloaded_ns;
    uint64_t next_reload_ns; /* reading its maps again before then would cost too much */
    uint64_t serial;         /* higher than that of any ancestor that was found first */
    pid_t parent;
    void *slots[TARGET_SLOTS];
};

struct thread {
    pid_t tid;
    struct process *process;
    size_t index;
    uint64_t start_ns;  /* when it was first seen, on the monotonic clock */
    uint64_t end_ns;    /* set before it is removed, if it is known when it ended; else 0 */
    uint64_t active_ns; /* when it was last seen to have run */
    char name[PROCFS_NAME_BYTES];
    int priority; /* as in struct task_stat, if `has_priority` */
    bool has_priority;
    struct task_ids inner_ids; /* as in struct task_status; zeroes until they are needed */
    uint64_t outermost_sp;     /* where its stack ended when it was last unwound */
    int fds[TASK_FILE_COUNT];  /* its files in /proc that are kept open; 0 for none */
    void *slots[TARGET_SLOTS];
};

struct target {
    VEC(struct process *) processes;
    VEC(struct thread *) threads;
    struct map processes_by_pid;
    struct map threads_by_tid;
    struct module_table modules;
    size_t kept_fd_count; /* of all the threads */
    size_t max_kept_fd_count;
    size_t crowded_fd;     /* being given one this high means that the rest are needed */
    uint64_t change_count; /* threads added and removed */
    /* The size of each slot. They are set before anything is added. */
    size_t process_slot_bytes[TARGET_SLOTS];
    size_t thread_slot_bytes[TARGET_SLOTS];

    /* Any of these may be NULL. The first three are called as a thread is found in /proc, gets a
     * new name or priority, and is removed. */
    void (*on_found)(void *context, struct thread *thread);
    void (*on_renamed)(void *context, struct thread *thread);
    void (*on_removed)(void *context, struct thread *thread);
    /* Called for each process that a search comes across and the target lacks. */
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

/* Keeping threads' files in /proc open makes a reading three times cheaper. The plan allows only
 * descriptors that are to spare: perf events and modules have the first claim. */
void target_plan_kept_files(struct target *target);
/* Sets that one of the thread's `fds`, if the plan allows. It is closed with the thread. */
void target_keep_file(struct target *target, struct thread *thread, enum task_file file);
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

/* Frees modules that no process has mapped for a few sweeps. */
void target_sweep_modules(struct target *target);
/* The language runtime that the process's modules show. Of several, one that makes JIT code comes
 * first. Go shows only once its module has been opened. The process may be NULL. */
enum runtime_id target_find_runtime(const struct process *process);

#endif
