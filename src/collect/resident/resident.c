#include "collect/resident/resident.h"

#include <unistd.h>

#include "collect/heap/heap_consumer.h"
#include "collect/record/symbol_records.h"
#include "collect/resident/anonymous_parts.h"
#include "collect/resident/proportional.h"

enum {
    READINGS_PER_TICK = 8, /* beside those of processes with sampled faults */
    FIRST_READINGS = 1024,
};

static const struct credit_terms follow_terms = {100, 100 * NS_PER_MS, 10 * NS_PER_MS};
static const struct credit_terms sweep_terms = {400, 50 * NS_PER_MS, 10 * NS_PER_MS};

struct resident {
    struct sampler *sampler;
    struct recorder *recorder;
    resident_process_vec processes; /* by their serials */
    struct map by_pid;
    struct totals totals;
    bool has_started;
    size_t next_read;
    size_t next_swept;
    struct credit follow_credit;
    struct credit sweep_credit;
    struct proportional proportional;
    struct anonymous_parts parts;
    int64_t overlap_bytes; /* as written; 0 or less */
};

struct resident *resident_create(struct sampler *sampler, struct recorder *recorder)
{
    struct resident *resident = memory_zeroed(1, sizeof *resident);

    resident->sampler = sampler;
    resident->recorder = recorder;
    return resident;
}

void resident_destroy(struct resident *resident)
{
    if (!resident)
        return;
    vec_for_each_value (struct resident_process *, process, &resident->processes) {
        page_survey_clear(&process->survey, &(struct survey_turn){0});
        free(process);
    }
    vec_free(&resident->processes);
    map_free(&resident->by_pid);
    totals_free(&resident->totals);
    anonymous_parts_free(&resident->parts);
    free(resident);
}

static void change_pages(void *context, uint32_t site, int64_t page_count)
{
    totals_add(&((struct resident *)context)->totals, METRIC_RSS, site, 0,
               page_count * getpagesize());
}

static struct survey_turn make_turn(struct resident *resident,
                                    const struct resident_process *process, uint64_t deadline_ns)
{
    return (struct survey_turn){process->tid, resident_bytes_sum(process->bytes), deadline_ns,
                                change_pages, resident};
}

static void set_balance(struct resident *resident, enum metric_id metric, uint32_t thread,
                        const char *marker, int64_t *written, int64_t bytes)
{
    struct persistent *persistent = &resident->recorder->persistent;

    if (bytes != *written)
        totals_add(&resident->totals, metric,
                   persistent_site(persistent, thread,
                                   symbol_records_marker(&persistent->catalog, 0, marker)),
                   0, bytes - *written);
    *written = bytes;
}

static void set_part(struct resident *resident, struct resident_process *process,
                     enum resident_part part, int64_t bytes)
{
    static const char *const markers[] = {[PART_OLD] = MARKER_OLD,
                                          [PART_UNSAMPLED] = MARKER_UNSAMPLED,
                                          [PART_FILES] = MARKER_FILES,
                                          [PART_PSS] = MARKER_PROCESS};

    set_balance(resident, part == PART_PSS ? METRIC_PSS : METRIC_RSS, process->thread,
                markers[part], &process->written[part], bytes);
}

static void release_all(struct resident *resident, struct resident_process *process)
{
    struct survey_turn turn = make_turn(resident, process, 0);

    page_survey_clear(&process->survey, &turn);
    for (enum resident_part part = 0; part < PART_COUNT; part++)
        set_part(resident, process, part, 0);
}

static struct resident_process *find_process(struct resident *resident,
                                             const struct process *process)
{
    struct resident_process *own = map_get_pointer(&resident->by_pid, (uint64_t)process->pid);

    if (own && own->serial == process->serial + 1)
        return own;
    own = memory_zeroed(1, sizeof *own);
    *own = (struct resident_process){
        .pid = process->pid, .serial = process->serial + 1, .is_forked = resident->has_started};
    map_put(&resident->by_pid, (uint64_t)own->pid, (uintptr_t)own);
    vec_push(&resident->processes, own);
    return own;
}

void resident_note_exec(struct resident *resident, const struct process *process)
{
    struct resident_process *own = find_process(resident, process);

    release_all(resident, own);
    *own = (struct resident_process){
        .pid = own->pid, .serial = own->serial, .survey = own->survey, .is_fresh = true};
}

static int compare_serials(const void *left, const void *right)
{
    return COMPARE((*(struct resident_process *const *)left)->serial,
                   (*(struct resident_process *const *)right)->serial);
}

static void list_processes(struct resident *resident)
{
    size_t kept = 0;

    vec_for_each_value (struct resident_process *, process, &resident->processes)
        process->tid = 0;
    vec_for_each_value (const struct thread *, thread, &resident->sampler->target.threads) {
        struct resident_process *own = find_process(resident, thread->process);

        own->tid = !own->tid || thread->tid == own->pid ? thread->tid : own->tid;
    }
    vec_for_each_value (struct resident_process *, process, &resident->processes) {
        if (process->tid) {
            resident->processes.items[kept++] = process;
            continue;
        }
        release_all(resident, process);
        if (map_get_pointer(&resident->by_pid, (uint64_t)process->pid) == process)
            map_remove(&resident->by_pid, (uint64_t)process->pid);
        free(process);
    }
    resident->processes.count = kept;
    vec_sort(&resident->processes, compare_serials);
}

/* What a forked child starts with counts in its parent's PSS until the next round. */
static void read_process(struct resident *resident, struct resident_process *process)
{
    struct thread *thread = target_thread(&resident->sampler->target, process->tid);

    if (!procfs_read_resident(process->tid, &process->bytes) || process->thread)
        return;
    process->thread = recorder_persistent_thread(resident->recorder, thread, process->pid,
                                                 thread->tid, thread->name);
    if (!process->is_fresh)
        set_part(resident, process, PART_OLD, process->bytes.anonymous);
    if (process->is_forked)
        process->pss_offset_bytes = process->next_pss_offset_bytes = -process->bytes.anonymous;
}

static int compare_faults(const void *left_item, const void *right_item)
{
    const struct sampled_fault *left = left_item;
    const struct sampled_fault *right = right_item;

    return left->pid != right->pid ? COMPARE(left->pid, right->pid)
                                   : COMPARE(left->address, right->address);
}

/* With the hooks on, a page's site also says which allocation the page is part of. */
static struct page_label make_label(struct resident *resident, const struct hook_feed *feed,
                                    const struct sampled_fault *fault)
{
    struct persistent *persistent = &resident->recorder->persistent;
    struct series_def site = *catalog_series(&persistent->catalog, fault->site);
    uint32_t object = feed ? heap_describe_address(feed, fault->pid, fault->address) : 0;

    return (struct page_label){
        fault->address / (uint64_t)getpagesize(),
        object ? persistent_object_site(persistent, site.thread, site.stack, object) : fault->site,
        fault->period};
}

static void follow_faults(struct resident *resident, const struct hook_feed *feed)
{
    sampled_fault_vec *faults = &resident->recorder->faults;
    AUTO_FREE VEC(struct page_label) labels = {0};
    uint64_t deadline_ns = credit_begin(&resident->follow_credit, follow_terms);

    vec_sort(faults, compare_faults);
    for (size_t i = 0; i < faults->count && clock_now_ns() < deadline_ns; labels.count = 0) {
        pid_t pid = faults->items[i].pid;
        struct resident_process *process = map_get_pointer(&resident->by_pid, (uint64_t)pid);

        for (; i < faults->count && faults->items[i].pid == pid; i++)
            vec_push(&labels, make_label(resident, feed, &faults->items[i]));
        if (!process)
            continue;

        struct survey_turn turn = make_turn(resident, process, deadline_ns);

        page_survey_follow(&process->survey, &turn, labels.items, labels.count);
        read_process(resident, process);
    }
    credit_end(&resident->follow_credit);
}

static void sweep(struct resident *resident)
{
    size_t count = resident->processes.count;
    uint64_t deadline_ns = credit_begin(&resident->sweep_credit, sweep_terms);

    for (size_t i = 0; i < count && clock_now_ns() < deadline_ns; i++) {
        struct resident_process *process =
            resident->processes.items[resident->next_swept++ % count];
        struct survey_turn turn = make_turn(resident, process, deadline_ns);

        if (process->thread && page_survey_wants_sweep(&process->survey, turn.rss_bytes))
            page_survey_sweep(&process->survey, &turn);
    }
    credit_end(&resident->sweep_credit);
}

static void write_process(struct resident *resident, struct resident_process *process)
{
    const struct page_owners *owners = &process->survey.owners;
    int64_t rest_bytes = process->bytes.anonymous - owners->anonymous_count * getpagesize();

    set_part(resident, process, PART_OLD, MAX(MIN(process->written[PART_OLD], rest_bytes), 0));
    set_part(resident, process, PART_UNSAMPLED, rest_bytes - process->written[PART_OLD]);
    set_part(resident, process, PART_FILES,
             process->bytes.files + process->bytes.shared - owners->file_count * getpagesize());
    set_part(resident, process, PART_PSS, proportional_bytes(process));
}

/* Processes outside the target share its libraries too, and so lower its PSS. With the largest RSS
 * as the least, the sum doesn't fall when a lone process starts a child. */
static void write_sums(struct resident *resident)
{
    struct catalog *catalog = &resident->recorder->persistent.catalog;
    struct resident_process sum = {0};
    int64_t largest_bytes = 0;

    vec_for_each_value (const struct resident_process *, process, &resident->processes) {
        sum.bytes.anonymous += process->bytes.anonymous;
        sum.bytes.files += process->bytes.files;
        sum.bytes.shared += process->bytes.shared;
        sum.written[PART_PSS] += process->written[PART_PSS];
        sum.kept_bytes += MIN(process->kept_bytes, process->bytes.anonymous);
        sum.has_kept_bytes |= process->has_kept_bytes;
        sum.stack_bytes += process->stack_bytes;
        largest_bytes = MAX(largest_bytes, resident_bytes_sum(process->bytes));
    }

    int64_t overlap_bytes =
        MAX(sum.written[PART_PSS], largest_bytes) - resident_bytes_sum(sum.bytes);

    if (overlap_bytes != resident->overlap_bytes)
        set_balance(resident, METRIC_RSS, catalog_add_overlap_thread(catalog), MARKER_OVERLAP,
                    &resident->overlap_bytes, overlap_bytes);
    if (!largest_bytes)
        return;
    recorder_set_level(resident->recorder, METRIC_RSS_ANONYMOUS, sum.bytes.anonymous);
    recorder_set_level(resident->recorder, METRIC_RSS_FILES, sum.bytes.files);
    recorder_set_level(resident->recorder, METRIC_RSS_SHARED, sum.bytes.shared);
    recorder_set_level(resident->recorder, METRIC_RSS_STACKS, sum.stack_bytes);
    if (sum.has_kept_bytes)
        recorder_set_level(resident->recorder, METRIC_RSS_KEPT, sum.kept_bytes);
}

static void measure(struct resident *resident, const struct hook_feed *feed)
{
    list_processes(resident);

    size_t count = resident->processes.count;

    for (size_t i = 0; i < MIN(count, resident->has_started ? READINGS_PER_TICK : FIRST_READINGS);
         i++)
        read_process(resident, resident->processes.items[resident->next_read++ % count]);
    resident->has_started = true;
    follow_faults(resident, feed);
    if (resident->sampler->samples_faults)
        sweep(resident);
    proportional_advance(&resident->proportional, &resident->processes);
    anonymous_parts_advance(&resident->parts, &resident->processes, &resident->sampler->target);
    vec_for_each_value (struct resident_process *, process, &resident->processes)
        if (process->thread)
            write_process(resident, process);
    write_sums(resident);
}

/* What the last processes have as they end stays, since the recording ends there. */
void resident_close_tick(struct resident *resident, const struct hook_feed *feed, uint64_t start_ns,
                         uint64_t end_ns)
{
    struct recorder *recorder = resident->recorder;
    const struct sampler *sampler = resident->sampler;

    if (!sampler->is_paused && sampler->target.threads.count)
        measure(resident, feed);
    recorder->faults.count = 0;
    totals_flush(&resident->totals, &recorder->persistent, &recorder->ticks, start_ns, end_ns);
    if (sampler->samples_faults)
        recorder_declare(recorder, METRIC_PAGE_FAULTS);
    if (sampler->lack_of_faults)
        recorder_note_missed(recorder, "faults_missed", sampler->lack_of_faults);
}

static void keep_site(void *context, uint32_t *site)
{
    persistent_keep(context, TABLE_SERIES, site);
}

void resident_keep_ids(struct resident *resident, struct catalog_copy *copy)
{
    vec_for_each_value (struct resident_process *, process, &resident->processes) {
        persistent_keep(copy, TABLE_THREAD, &process->thread);
        page_owners_renumber(&process->survey.owners, keep_site, copy);
    }
}
