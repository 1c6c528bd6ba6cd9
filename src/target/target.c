#include "target/target.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "target/modules/copies.h"
#include "target/modules/source.h"

enum {
    RELOAD_COST_FACTOR = 100,
    LAST_THREAD_SEARCHES = 2,
    MIN_FD_LIMIT = 1024,
    FD_LIMIT_FRACTION = 4,
};

struct process *target_process(const struct target *target, pid_t pid)
{
    return map_get_pointer(&target->processes_by_pid, (uint64_t)pid);
}

struct thread *target_thread(const struct target *target, pid_t tid)
{
    return map_get_pointer(&target->threads_by_tid, (uint64_t)tid);
}

static uint64_t to_boot_time(uint64_t time_ns)
{
    uint64_t now_ns = clock_now_ns();

    return clock_read_ns(CLOCK_BOOTTIME) - (now_ns - MIN(time_ns, now_ns));
}

/* Returns a zeroed structure with its slots behind it. `slots_at` is the offset of its `slots`. */
static void *allocate(size_t own_bytes, size_t slots_at, const size_t slot_bytes[TARGET_SLOTS])
{
    size_t offsets[TARGET_SLOTS + 1] = {own_bytes};

    for (size_t i = 0; i < TARGET_SLOTS; i++)
        offsets[i + 1] = offsets[i] + roundup(slot_bytes[i], sizeof(uint64_t));

    char *block = memory_zeroed(1, offsets[TARGET_SLOTS]);
    void **slots = (void **)(block + slots_at);

    for (size_t i = 0; i < TARGET_SLOTS; i++)
        slots[i] = block + offsets[i];
    return block;
}

static struct process *add_process(struct target *target, pid_t pid, uint64_t time_ns)
{
    struct process *process =
        allocate(sizeof *process, offsetof(struct process, slots), target->process_slot_bytes);

    process->pid = pid;
    process->index = target->processes.count;
    process->serial = target->change_count;
    process->known_boot_ns = to_boot_time(time_ns);
    vec_push(&target->processes, process);
    map_put(&target->processes_by_pid, (uint64_t)pid, (uintptr_t)process);
    return process;
}

static void free_process(struct target *target, struct process *process)
{
    struct process *last = target->processes.items[--target->processes.count];

    target->processes.items[last->index = process->index] = last;
    map_remove(&target->processes_by_pid, (uint64_t)process->pid);
    address_space_clear(&process->space);
    free(process);
}

struct thread *target_add_thread(struct target *target, pid_t pid, pid_t tid, uint64_t time_ns)
{
    struct thread *thread = target_thread(target, tid);

    if (thread && thread->process->pid == pid)
        return thread;
    if (thread)
        target_remove_thread(target, thread);

    struct process *process = target_process(target, pid);

    thread = allocate(sizeof *thread, offsetof(struct thread, slots), target->thread_slot_bytes);
    thread->tid = tid;
    thread->process = process ? process : add_process(target, pid, time_ns);
    thread->process->thread_count++;
    thread->index = target->threads.count;
    thread->start_ns = thread->active_ns = time_ns;
    vec_push(&target->threads, thread);
    target->change_count++;
    map_put(&target->threads_by_tid, (uint64_t)tid, (uintptr_t)thread);
    return thread;
}

void target_remove_thread(struct target *target, struct thread *thread)
{
    if (target->on_removed)
        target->on_removed(target->context, thread);
    for (size_t i = 0; i < TASK_FILE_COUNT; i++) {
        if (thread->fds[i]) {
            close(thread->fds[i]);
            target->kept_fd_count--;
        }
    }

    struct thread *last = target->threads.items[--target->threads.count];

    target->threads.items[last->index = thread->index] = last;
    target->change_count++;
    map_remove(&target->threads_by_tid, (uint64_t)thread->tid);
    if (--thread->process->thread_count == 0)
        free_process(target, thread->process);
    free(thread);
}

void target_remove_process(struct target *target, struct process *process)
{
    size_t left = process->thread_count;

    for (size_t i = target->threads.count; left && i--;) {
        if (target->threads.items[i]->process == process) {
            left--;
            target_remove_thread(target, target->threads.items[i]);
        }
    }
}

void target_free(struct target *target)
{
    target->on_removed = NULL;
    while (target->threads.count)
        target_remove_thread(target, vec_last(&target->threads));
    vec_free(&target->threads);
    vec_free(&target->processes);
    map_free(&target->threads_by_tid);
    map_free(&target->processes_by_pid);
    module_table_free(&target->modules);
    *target = (struct target){0};
}

void target_name_thread(struct target *target, struct thread *thread, const char *name)
{
    if (!strncmp(thread->name, name, sizeof thread->name - 1))
        return;
    snprintf(thread->name, sizeof thread->name, "%s", name);
    if (target->on_renamed)
        target->on_renamed(target->context, thread);
}

static void map_line(struct target *target, pid_t pid, struct address_space *space,
                     const struct maps_line *line)
{
    struct error ignored;

    if (!line->is_executable)
        return;

    struct mapping mapping = {.start = line->start,
                              .end = line->end,
                              .file_offset = line->file_offset,
                              .mapped_ns = line->mapped_ns,
                              .module = module_table_get(&target->modules, pid, line)};

    address_space_map(space, mapping);
    /* Only a living process has the 32-bit vDSO, and its first sample there may be of its exit. */
    if (mapping.module->state == MODULE_UNOPENED && line->start <= UINT32_MAX &&
        !strcmp(line->path, MODULE_VDSO))
        module_table_resolve(&target->modules, pid, &mapping, &ignored);
}

void target_map(struct target *target, struct process *process, const struct maps_line *line)
{
    map_line(target, process->pid, &process->space, line);
}

struct reload {
    struct target *target;
    pid_t pid;
    struct address_space space;
};

static void reload_line(void *context, const struct maps_line *line)
{
    struct reload *reload = context;

    map_line(reload->target, reload->pid, &reload->space, line);
}

/* What was resolved stays so, or an unreadable module would be tried again at every reload. A copy
 * can't be found again once its process has ended. */
static void keep_resolved(pid_t tid, struct address_space *space, const struct address_space *old)
{
    for (size_t i = 0; i < space->mappings.count; i++) {
        struct mapping *mapping = &space->mappings.items[i];
        const struct mapping *same = address_space_find(old, mapping->start);

        if (same && same->start == mapping->start && same->end == mapping->end &&
            same->file_offset == mapping->file_offset &&
            (same->is_copy
                 ? !module_copies_has_changed(tid, same)
                 : same->module == mapping->module && same->module->state != MODULE_LOADED))
            *mapping = *same;
    }
}

void target_reload_maps(struct target *target, const struct thread *thread, bool is_forced)
{
    struct process *process = thread->process;
    struct reload reload = {.target = target, .pid = process->pid};
    uint64_t now_ns = clock_now_ns();

    if (!is_forced && now_ns < process->next_reload_ns)
        return;

    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

    if (procfs_read_maps(thread->tid, reload_line, &reload)) {
        keep_resolved(thread->tid, &reload.space, &process->space);
        address_space_clear(&process->space);
        process->space = reload.space;
    }
    process->reloaded_ns = now_ns;
    process->next_reload_ns =
        now_ns + (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) * RELOAD_COST_FACTOR;
}

/* The first thread's stat line stays readable, and keeps its start, until the process is reaped. */
static bool is_same_process(const struct process *process)
{
    struct task_stat stat;

    return procfs_read_stat(process->pid, process->pid, &stat) &&
           stat.start_boot_ns <= process->known_boot_ns;
}

static void describe_thread(struct target *target, struct thread *thread,
                            const struct task_stat *stat)
{
    bool has_changed = !thread->has_priority || thread->priority != stat->priority;

    thread->priority = stat->priority;
    thread->has_priority = true;
    target_name_thread(target, thread, stat->name);
    if (has_changed && target->on_renamed)
        target->on_renamed(target->context, thread);
}

void target_plan_kept_files(struct target *target)
{
    struct rlimit limit = {0};
    size_t claimed = target->threads.count * (size_t)sysconf(_SC_NPROCESSORS_ONLN);

    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_cur < MIN_FD_LIMIT + claimed)
        return;
    target->max_kept_fd_count = (limit.rlim_cur - claimed) / FD_LIMIT_FRACTION;
    target->crowded_fd = limit.rlim_cur - target->max_kept_fd_count;
}

void target_keep_file(struct target *target, struct thread *thread, enum task_file file)
{
    if (thread->fds[file] || target->kept_fd_count >= target->max_kept_fd_count)
        return;

    int fd = procfs_open_task_file(thread->process->pid, thread->tid, file);

    if (fd > 0 && (size_t)fd < target->crowded_fd) {
        thread->fds[file] = fd;
        target->kept_fd_count++;
    } else if (fd >= 0) {
        close(fd);
    }
}

bool target_read_run_time(const struct thread *thread, struct run_time *time)
{
    return procfs_reread_run_time(thread->fds[TASK_RUN_TIME], time) ||
           procfs_read_run_time(thread->process->pid, thread->tid, time);
}

bool target_check_thread(struct target *target, struct thread *thread, struct task_stat *stat)
{
    bool is_there = procfs_reread_stat(thread->fds[TASK_STAT], stat) ||
                    procfs_read_stat(thread->process->pid, thread->tid, stat);

    if (!is_there || stat->state == 'Z' || stat->state == 'X' ||
        stat->start_boot_ns > to_boot_time(thread->start_ns))
        return false;
    describe_thread(target, thread, stat);
    return true;
}

struct thread *target_find_thread(struct target *target, pid_t pid, pid_t tid)
{
    struct thread *thread = target_thread(target, tid);
    const struct process *process = target_process(target, pid);
    struct task_stat stat;

    if (thread && thread->process == process)
        return thread;
    if (!procfs_read_stat(pid, tid, &stat) || stat.is_exiting ||
        (process && !is_same_process(process)))
        return NULL;
    thread = target_add_thread(target, pid, tid, clock_now_ns());
    describe_thread(target, thread, &stat);
    if (thread->process->thread_count == 1)
        target_reload_maps(target, thread, true);
    if (target->on_found)
        target->on_found(target->context, thread);
    return thread;
}

void target_find_threads(struct target *target, pid_t pid)
{
    AUTO_FREE pid_vec tids = {0};

    procfs_list_threads(pid, &tids);
    for (size_t i = 0; i < tids.count; i++)
        target_find_thread(target, pid, tids.items[i]);
}

/* While another thread calls exec, the first is a zombie, and then the other vanishes into its
 * place. A process is therefore searched again before it goes with its last known thread. */
bool target_keep_thread(struct target *target, struct thread *thread, struct task_stat *stat)
{
    for (int search = 0; !target_check_thread(target, thread, stat); search++) {
        if (thread->process->thread_count > 1 || search == LAST_THREAD_SEARCHES) {
            target_remove_thread(target, thread);
            return false;
        }
        target_find_threads(target, thread->process->pid);
    }
    return true;
}

/* dprof is left out when it profiles the shell that started it. */
static void find_descendants(struct target *target)
{
    AUTO_FREE pid_vec pids = {0};
    AUTO_FREE pid_vec parents = {0};
    struct task_stat stat;
    size_t known_count;

    procfs_list_processes(&pids);
    for (size_t i = 0; i < pids.count; i++) {
        pid_t pid = pids.items[i];
        bool is_candidate =
            pid != getpid() && !target_process(target, pid) && procfs_read_stat(pid, pid, &stat);

        if (is_candidate && target->on_unknown_process)
            target->on_unknown_process(target->context, pid, &stat);
        vec_push(&parents, is_candidate ? stat.parent : 0);
    }
    do {
        known_count = target->processes.count;
        for (size_t i = 0; i < pids.count; i++) {
            if (parents.items[i] && target_process(target, parents.items[i])) {
                target_find_threads(target, pids.items[i]);
                parents.items[i] = 0;
            }
        }
    } while (target->processes.count > known_count);
}

void target_refresh(struct target *target)
{
    struct task_stat stat;

    for (size_t i = 0; i < target->processes.count; i++)
        target_find_threads(target, target->processes.items[i]->pid);
    for (size_t i = target->threads.count; i--;)
        target_keep_thread(target, target->threads.items[i], &stat);
    find_descendants(target);
}

void target_sweep_modules(struct target *target)
{
    for (size_t i = 0; i < target->processes.count; i++) {
        const struct address_space *space = &target->processes.items[i]->space;

        for (size_t j = 0; j < space->mappings.count; j++)
            space->mappings.items[j].module->idle_sweeps = 0;
    }
    module_table_sweep(&target->modules);
}

enum runtime_id target_find_runtime(const struct process *process)
{
    enum runtime_id found = RUNTIME_NONE;

    for (size_t i = 0; process && i < process->space.mappings.count; i++) {
        const struct module *module = process->space.mappings.items[i].module;
        enum runtime_id id = runtime_of_module(module->path, module->go_table.function_count != 0);

        if (runtime_get(id)->perf_map_advice)
            return id;
        found = found ? found : id;
    }
    return found;
}
