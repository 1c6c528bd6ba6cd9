#include "collect/record/jit_names.h"

#include "base/clock.h"
#include "collect/record/symbol_records.h"

enum {
    WORK_PER_TICK = 20000,
    ALL_MAPS_BYTES = 64 << 20,
    MIN_MAP_BYTES = 4 << 20,
    MAX_SITES = 1 << 17,
};

#define SWEEP_INTERVAL_NS NS_PER_S

/* A sampled address, and the code that its latest samples were in. */
struct site {
    uint64_t address;
    const char *module_path;
    uint64_t name_hash; /* 0 while the map has no line for it */
    uint64_t first_ns;  /* of those samples */
    uint32_t version;
    uint32_t frame; /* in the catalog, if the epoch is the same */
    uint32_t epoch;
};

struct jit_process {
    pid_t pid;
    uint64_t known_boot_ns; /* as in struct process; it tells apart those that had the same id */
    enum runtime_id runtime;
    struct jit_file file;
    VEC(struct site) sites;
    struct map sites_by_address; /* to the index, plus one */
    struct string_pool module_paths;
    uint32_t first_version; /* for a new site */
    uint32_t last_version;
    uint64_t settled_read_count;
    bool has_ended;
};

static void free_process(struct jit_process *process)
{
    jit_file_free(&process->file);
    vec_free(&process->sites);
    map_free(&process->sites_by_address);
    string_pool_free(&process->module_paths);
    free(process);
}

void jit_names_free(struct jit_names *names)
{
    for (size_t i = 0; i < names->processes.count; i++)
        free_process(names->processes.items[i]);
    vec_free(&names->processes);
    map_free(&names->processes_by_pid);
}

static void read_map(struct jit_names *names, struct jit_process *process)
{
    struct jit_limits limits = {
        .work = WORK_PER_TICK - names->spent_work,
        .map_bytes = MAX(ALL_MAPS_BYTES / MAX(names->processes.count, 1), MIN_MAP_BYTES)};

    jit_file_read(&process->file, &limits);
    names->spent_work = WORK_PER_TICK - limits.work;
}

struct jit_process *jit_names_prepare(struct jit_names *names, const struct thread *thread)
{
    pid_t pid = thread->process->pid;
    struct jit_process *process = map_get_pointer(&names->processes_by_pid, (uint64_t)pid);

    if (!process || process->known_boot_ns != thread->process->known_boot_ns) {
        process = memory_zeroed(1, sizeof *process);
        process->pid = pid;
        process->known_boot_ns = thread->process->known_boot_ns;
        process->runtime = target_find_runtime(thread->process);
        jit_file_init(&process->file, thread);
        jit_file_find(&process->file);
        vec_push(&names->processes, process);
        map_put(&names->processes_by_pid, (uint64_t)pid, (uintptr_t)process);
    }
    read_map(names, process);
    return process;
}

static const struct jit_entry *find_entry(const struct jit_process *process, uint64_t address)
{
    return process->file.is_behind ? NULL : jit_map_find(&process->file.map, address);
}

static uint64_t hash_name(const struct jit_entry *entry)
{
    return entry ? hash_bytes(entry->name, strlen(entry->name)) | 1 : 0;
}

/* Variant 0 is left for frames that never get a name. */
static void define(const struct jit_process *process, struct tick_writer *ticks, struct site *site,
                   const struct jit_entry *entry)
{
    uint64_t variant =
        hash_mix(hash_mix(process->known_boot_ns, (uint64_t)process->pid), site->version);
    uint32_t module = catalog_add_module(&ticks->catalog, site->module_path, "",
                                         MODULE_KIND_ANONYMOUS, MAX((uint32_t)variant, 1));

    site->frame = catalog_add_frame(&ticks->catalog, module, site->address);
    site->epoch = ticks->epoch;
    site->name_hash = hash_name(entry);
    if (entry)
        symbol_records_set(
            ticks, site->frame,
            &(struct source_chain){SOURCE_NAME, 1, {{.function = entry->name, .file = ""}}});
}

/* Names the site's samples, if they came before their line and can't have been in other code. */
static void settle(const struct jit_process *process, struct tick_writer *ticks, struct site *site,
                   const struct jit_entry *entry)
{
    if (!site->name_hash && entry && entry->since_ns <= site->first_ns)
        define(process, ticks, site, entry);
}

static struct site *site_of(struct jit_process *process, struct code_frame frame,
                            uint64_t sampled_ns)
{
    uint64_t number = map_get(&process->sites_by_address, frame.offset);

    if (number)
        return &process->sites.items[number - 1];
    if (process->sites.count == MAX_SITES) {
        process->sites.count = 0;
        map_free(&process->sites_by_address);
        process->first_version = ++process->last_version;
    }

    uint32_t path = string_pool_intern(&process->module_paths, frame.module->path);

    vec_push(&process->sites,
             (struct site){.address = frame.offset,
                           .module_path = string_pool_text(&process->module_paths, path),
                           .first_ns = sampled_ns,
                           .version = process->first_version});
    map_put(&process->sites_by_address, frame.offset, process->sites.count);
    return &vec_last(&process->sites);
}

uint32_t jit_names_frame(struct jit_process *process, struct tick_writer *ticks,
                         struct code_frame frame, uint64_t sampled_ns)
{
    const struct jit_entry *entry = find_entry(process, frame.offset);

    /* Lines carry no time, so a sample from around a change could be in the old code or the new. */
    if (entry && entry->since_ns > sampled_ns)
        return symbol_records_frame(ticks, frame);

    struct site *site = site_of(process, frame, sampled_ns);

    site->first_ns = MIN(site->first_ns, sampled_ns);
    settle(process, ticks, site, entry);
    if (site->name_hash != hash_name(entry)) {
        site->version++;
        site->first_ns = sampled_ns;
        site->epoch = 0;
        process->last_version = MAX(process->last_version, site->version);
    }
    if (site->epoch != ticks->epoch)
        define(process, ticks, site, entry);
    return site->frame;
}

static void settle_all(struct jit_process *process, struct tick_writer *ticks)
{
    if (process->file.is_behind || process->settled_read_count == process->file.read_count)
        return;
    process->settled_read_count = process->file.read_count;
    vec_for_each (struct site, site, &process->sites)
        if (!site->name_hash)
            settle(process, ticks, site, find_entry(process, site->address));
}

/* The texts name no process, so that each is given once. */
static void give_notices(const struct jit_process *process, struct tick_writer *ticks)
{
    static const char *const notices[JIT_FILE_FOLLOWED + 1] = {
        [JIT_FILE_ABSENT] = "JIT code has no names until its process writes /tmp/perf-PID.map",
        [JIT_FILE_UNREADABLE] = "some JIT code has no names: its /tmp/perf-PID.map can't be read",
        [JIT_FILE_FOREIGN] = "a /tmp/perf-PID.map is ignored: it must be a regular file that "
                             "belongs to the process's user or to root",
        [JIT_FILE_STALE] = "the lines of a /tmp/perf-PID.map are ignored: they are older than the "
                           "process",
    };
    const struct jit_file *file = &process->file;
    const char *advice = file->state == JIT_FILE_ABSENT || file->state == JIT_FILE_STALE
                             ? runtime_get(process->runtime)->perf_map_advice
                             : NULL;

    if (notices[file->state]) {
        AUTO_FREE char *notice =
            memory_format("%s%s%s", notices[file->state], advice ? "; " : "", advice ? advice : "");

        tick_writer_add_notice(ticks, notice);
    }
    if (file->has_overflowed)
        tick_writer_add_notice(ticks, "a /tmp/perf-PID.map is too large to keep, so code from its "
                                      "earlier lines has no names");
}

/* A process is kept for one sweep after its end, for its last samples and lines. */
static void sweep(struct jit_names *names)
{
    for (size_t i = names->processes.count; i--;) {
        struct jit_process *process = names->processes.items[i];
        struct task_stat stat;

        if (!process->has_ended || process->file.is_behind) {
            process->has_ended = !procfs_read_stat(process->pid, process->pid, &stat) ||
                                 stat.start_boot_ns > process->known_boot_ns;
            continue;
        }
        if (map_get_pointer(&names->processes_by_pid, (uint64_t)process->pid) == process)
            map_remove(&names->processes_by_pid, (uint64_t)process->pid);
        names->processes.items[i] = names->processes.items[--names->processes.count];
        free_process(process);
    }
}

bool jit_names_update(struct jit_names *names, struct tick_writer *ticks)
{
    bool is_up_to_date = true;

    vec_for_each_value (struct jit_process *, process, &names->processes) {
        jit_file_find(&process->file);
        read_map(names, process);
        settle_all(process, ticks);
        give_notices(process, ticks);
        is_up_to_date &= !process->file.is_behind;
    }
    names->spent_work = 0;
    if (names->processes.count && clock_now_ns() >= names->next_sweep_ns) {
        sweep(names);
        names->next_sweep_ns = clock_now_ns() + SWEEP_INTERVAL_NS;
    }
    return is_up_to_date;
}
