#include "collect/scan/scanner.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/os/io.h"
#include "base/os/thread.h"
#include "collect/heap/heap_consumer.h"
#include "collect/scan/lost_sites.h"
#include "collect/scan/stop.h"

enum {
    MAX_PAUSES = 3, /* of one process, for one scan */
};

#define WAITING_NS (3 * NS_PER_S) /* for a moment at which it can be stopped */

enum step {
    STEP_IDLE,
    STEP_REHEARSING,
    STEP_STOPPING,
    STEP_DRAINING, /* the hooks' records, up to the pause */
    STEP_MARKING,
};

/* Of the processes since the last request: */
struct findings {
    size_t process_count;
    struct lost_amount lost;
    uint64_t heap_bytes;
    uint64_t longest_pause_ns;
};

struct scanner {
    struct sampler *sampler;
    struct recorder *recorder;
    int wake_fd;
    pid_vec queue;
    struct findings findings;
    struct lost_sites sites;
    bool is_requested;
    bool has_result; /* or a reason for none */

    enum step step;
    struct job job;
    char name[PROCFS_NAME_BYTES];
    uint32_t thread; /* in the persistent catalog */
    unsigned pause_count;
    uint64_t paused_ns; /* by all of them */
    uint64_t give_up_ns;

    pthread_t worker;
    bool has_worker;
    atomic_bool is_working;
};

struct scanner *scanner_create(struct sampler *sampler, struct recorder *recorder, int wake_fd)
{
    struct scanner *scanner = memory_zeroed(1, sizeof *scanner);

    scanner->sampler = sampler;
    scanner->recorder = recorder;
    scanner->wake_fd = wake_fd;
    return scanner;
}

static void join_worker(struct scanner *scanner)
{
    if (scanner->has_worker)
        pthread_join(scanner->worker, NULL);
    scanner->has_worker = false;
}

void scanner_destroy(struct scanner *scanner)
{
    if (!scanner)
        return;
    scanner->job.is_dropped = true;
    join_worker(scanner);
    job_free(&scanner->job);
    lost_sites_free(&scanner->sites);
    vec_free(&scanner->queue);
    free(scanner);
}

static void set_property(struct scanner *scanner, const char *key, const char *value)
{
    tick_writer_set_property(&scanner->recorder->ticks, key, value);
}

void scanner_request(struct scanner *scanner)
{
    if (!scanner->sampler->target.processes.count || scanner->queue.count ||
        (scanner->step && !scanner->job.exiting_tid))
        return;
    for (size_t i = scanner->sampler->target.processes.count; i--;)
        if (!scanner->step || scanner->sampler->target.processes.items[i]->pid != scanner->job.pid)
            vec_push(&scanner->queue, scanner->sampler->target.processes.items[i]->pid);
    /* What ended earlier, and was scanned then, stays part of the result. */
    if (*session_get(&scanner->recorder->ticks.session, "scanning"))
        scanner->findings = (struct findings){0};
    set_property(scanner, "scan_missed", "");
    set_property(scanner, "scanning", "on");
    scanner->is_requested = true;
}

bool scanner_is_busy(const struct scanner *scanner)
{
    return scanner->step || scanner->queue.count;
}

static void *work(void *argument)
{
    struct scanner *scanner = argument;

    (scanner->step == STEP_REHEARSING ? job_rehearse : job_mark)(&scanner->job);
    scanner->is_working = false;
    io_event_raise(scanner->wake_fd);
    return NULL;
}

static void start_step(struct scanner *scanner, enum step step)
{
    scanner->step = step;
    scanner->is_working = true;
    scanner->has_worker = thread_start(&scanner->worker, work, scanner);
    if (!scanner->has_worker)
        work(scanner);
}

/* The thread that waits at the exit of that process, or with 0 of any. */
static const struct feed_thread *find_exiting(const struct hook_feed *feed, pid_t pid)
{
    for (size_t i = 0; feed && i < feed->threads.count; i++) {
        const struct feed_thread *thread = feed->threads.items[i];

        if (!thread->has_ended && SHARED_ACQUIRE(thread->cursor.slot->awaits_scan) &&
            (!pid || (pid_t)thread->process->owner.pid == pid))
            return thread;
    }
    return NULL;
}

static struct thread *find_thread(const struct target *target, pid_t pid)
{
    vec_for_each_value (struct thread *, thread, &target->threads)
        if (thread->process->pid == pid)
            return target_thread(target, pid) ? target_thread(target, pid) : thread;
    return NULL;
}

static void start_job(struct scanner *scanner, const struct hook_feed *feed, pid_t pid)
{
    const struct feed_thread *exiting = find_exiting(feed, pid);
    struct thread *thread = find_thread(&scanner->sampler->target, pid);

    if (!thread) {
        if (exiting)
            SHARED_RELEASE(exiting->cursor.slot->awaits_scan, false);
        return;
    }
    scanner->job = (struct job){.pid = pid,
                                .tid = thread->tid,
                                .exiting_tid = exiting ? exiting->tid : 0,
                                .has_all_records = feed && feed_wants(feed, HOOK_IS_EXACT) &&
                                                   feed_wants(feed, COLLECTED_HEAP) &&
                                                   heap_find_blocks(feed, pid)};
    memcpy(scanner->name, thread->name, sizeof scanner->name);
    scanner->thread =
        recorder_persistent_thread(scanner->recorder, thread, pid, thread->tid, thread->name);
    scanner->pause_count = 0;
    scanner->paused_ns = 0;
    scanner->step = STEP_REHEARSING;
    if (thread->process->space.has_sanitizer)
        error_format(&scanner->job.failure, "it was built with a sanitizer, which has to trace it");
    else
        start_step(scanner, STEP_REHEARSING);
}

static void report_findings(struct scanner *scanner)
{
    const struct findings *findings = &scanner->findings;
    AUTO_FREE char *subject = findings->process_count == 1
                                  ? memory_copy_text(scanner->name)
                                  : memory_format("%zu processes", findings->process_count);
    AUTO_FREE char *text =
        memory_format("At %.1f s, a scan paused %s for %s%s, and found %s of %s unreachable, in %s",
                      (double)(clock_now_ns() - scanner->recorder->start_ns) / NS_PER_S, subject,
                      findings->process_count == 1 ? "" : "up to ",
                      units_format(UNIT_NS, (int64_t)findings->longest_pause_ns).text,
                      units_format(UNIT_BYTES, findings->lost.bytes).text,
                      units_format(UNIT_BYTES, (int64_t)findings->heap_bytes).text,
                      units_format_counted(findings->lost.count, "block").text);
    AUTO_FREE char *pause = memory_format("%" PRIu64, findings->longest_pause_ns);

    set_property(scanner, "scan", text);
    set_property(scanner, "scan_pause_ns", pause);
}

static void add_findings(struct scanner *scanner, const struct hook_feed *feed)
{
    const struct job *job = &scanner->job;
    struct findings *findings = &scanner->findings;
    struct lost_amount lost =
        lost_sites_charge(&scanner->sites, scanner->recorder, job,
                          feed ? heap_find_blocks(feed, job->pid) : NULL, scanner->thread);

    findings->process_count++;
    findings->lost.bytes += lost.bytes;
    findings->lost.count += lost.count;
    findings->heap_bytes += job->totals.block_bytes;
    findings->longest_pause_ns = MAX(findings->longest_pause_ns, scanner->paused_ns);
    report_findings(scanner);
}

static const char *explain_gap(const struct job *job, const struct hook_feed *feed)
{
    if (job->failure.message[0])
        return job->failure.message;
    if (job->is_partial)
        return "a part of its heap could not be read, and counts as referenced";
    if (job->image.has_request_ring && job->totals.lost_count)
        return "the kernel may still point to some of the blocks, from asynchronous requests";
    return !job->has_chunks && feed && feed->is_late
               ? "with its allocator, the blocks from before the attach count as referenced"
               : NULL;
}

static void finish_job(struct scanner *scanner, const struct hook_feed *feed)
{
    struct job *job = &scanner->job;
    const struct feed_thread *exiting = find_exiting(feed, job->pid);
    const char *reason = explain_gap(job, feed);

    if (!job->failure.message[0])
        add_findings(scanner, feed);
    if (reason) {
        AUTO_FREE char *text = memory_format("%s (%d): %s", scanner->name, job->pid, reason);

        recorder_note_missed(scanner->recorder, "scan_missed", text);
    }
    if (exiting && (job->exiting_tid || !job->failure.message[0]))
        SHARED_RELEASE(exiting->cursor.slot->awaits_scan, false);
    job_free(job);
    scanner->step = STEP_IDLE;
    scanner->has_result = true;
}

static void stop_process(struct scanner *scanner, const struct hook_feed *feed)
{
    uint64_t pause_ns = 0;
    enum stop_outcome outcome = stop_and_copy(
        &scanner->job, scanner->sampler, feed && feed_wants(feed, HOOK_USES_COUNTER), &pause_ns);

    scanner->paused_ns += pause_ns;
    scanner->pause_count += pause_ns != 0;
    if (outcome == STOP_DONE) {
        scanner->step = STEP_DRAINING;
        io_event_raise(scanner->wake_fd);
    } else if (outcome == STOP_FAILED || scanner->pause_count >= MAX_PAUSES ||
               clock_now_ns() > scanner->give_up_ns) {
        finish_job(scanner, feed);
    }
}

/* A block of no bytes still has an address of its own. */
static void list_recorded(struct job *job, const struct allocation_table *blocks)
{
    uint64_t cursor = 0;

    for (struct allocation block; blocks && allocation_table_next(blocks, &cursor, &block);)
        if (block.timestamp <= job->timestamp)
            vec_push(&job->recorded,
                     (struct address_span){block.key - 1,
                                           block.key - 1 + MAX((uint64_t)block.bytes, 1)});
}

static void begin_stopping(struct scanner *scanner)
{
    scanner->step = STEP_STOPPING;
    scanner->give_up_ns = clock_now_ns() + WAITING_NS;
    pieces_free(&scanner->job.pieces);
}

/* Returns whether the next step can follow at once. A heap that made no sense was most likely
 * caught in the middle of a change. */
static bool take_step(struct scanner *scanner, const struct hook_feed *feed)
{
    struct job *job = &scanner->job;

    if (scanner->is_working)
        return false;
    join_worker(scanner);
    if (scanner->step == STEP_STOPPING) {
        stop_process(scanner, feed);
        return scanner->step != STEP_STOPPING;
    }
    if (scanner->step == STEP_DRAINING) {
        if (feed && job->image.other_allocator && feed->reached_timestamp < job->timestamp)
            return false;
        if (feed && job->image.other_allocator)
            list_recorded(job, heap_find_blocks(feed, job->pid));
        start_step(scanner, STEP_MARKING);
    } else if (!job->failure.message[0] &&
               (scanner->step == STEP_REHEARSING ||
                (job->is_partial && !job->exiting_tid && scanner->pause_count < MAX_PAUSES))) {
        begin_stopping(scanner);
    } else if (feed && !job->failure.message[0] && feed->reached_timestamp < job->timestamp) {
        return false;
    } else {
        finish_job(scanner, feed);
    }
    return true;
}

static void give_notice(struct scanner *scanner)
{
    const struct session *session = &scanner->recorder->ticks.session;
    const char *result = session_get(session, "scan");
    const char *missed = session_get(session, "scan_missed");

    if (scanner->findings.process_count)
        recorder_notice(scanner->recorder, NULL, "%c%s", tolower(*result), result + 1);
    if (*missed)
        recorder_notice(scanner->recorder, NULL, "the scan %s: %s",
                        scanner->findings.process_count ? "missed something" : "failed", missed);
}

void scanner_advance(struct scanner *scanner, const struct hook_feed *feed)
{
    for (bool goes_on = true; goes_on;) {
        const struct feed_thread *exiting = scanner->step ? NULL : find_exiting(feed, 0);

        if (scanner->step)
            goes_on = take_step(scanner, feed);
        else if (exiting)
            start_job(scanner, feed, (pid_t)exiting->process->owner.pid);
        else if (scanner->queue.count)
            start_job(scanner, feed, scanner->queue.items[--scanner->queue.count]);
        else
            goes_on = false;
    }
    if (!scanner_is_busy(scanner) && scanner->is_requested) {
        scanner->is_requested = false;
        set_property(scanner, "scanning", "off");
        give_notice(scanner);
        io_event_raise(scanner->wake_fd);
    }
}

void scanner_finish(struct scanner *scanner)
{
    if (!scanner->has_result)
        recorder_note_missed(scanner->recorder, "scan_missed",
                             scanner->sampler->target.threads.count
                                 ? "dprof was stopped first"
                                 : "the target ended by a signal or _exit, or had no hooks to hold "
                                   "it at its exit");
    give_notice(scanner);
}

void scanner_close_tick(struct scanner *scanner, uint64_t start_ns, uint64_t end_ns)
{
    lost_sites_flush(&scanner->sites, scanner->recorder, start_ns, end_ns);
}

void scanner_keep_ids(struct scanner *scanner, struct catalog_copy *copy)
{
    persistent_keep(copy, TABLE_THREAD, &scanner->thread);
    lost_sites_keep_ids(&scanner->sites, copy);
}
