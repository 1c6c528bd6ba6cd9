#include "collect/resident/proportional.h"

/* The kernel keeps a process from mapping memory for about 6 ms for each of these that it walks. */
#define LARGE_BYTES (INT64_C(1) << 30)
#define ROUND_INTERVAL_NS (NS_PER_S / 2)
#define IDLE_INTERVAL_NS (10 * NS_PER_S) /* a write after a fork changes PSS, and no other size */

static const struct credit_terms terms = {500, 50 * NS_PER_MS, 5 * NS_PER_MS};
/* Until the first round is over, there are only estimates, and their correction looks like a
 * change. */
static const struct credit_terms first_terms = {500, 50 * NS_PER_MS, 50 * NS_PER_MS};

/* Of all the processes: */
struct sharing {
    double sum_bytes; /* of files and shared memory */
    double most_bytes;
    size_t large_count;
    uint64_t key;
};

static bool is_large(const struct resident_process *process)
{
    return resident_bytes_sum(process->bytes) > LARGE_BYTES;
}

static struct sharing measure_sharing(const resident_process_vec *processes)
{
    struct sharing sharing = {0};

    vec_for_each_value (const struct resident_process *, process, processes) {
        int64_t bytes = process->bytes.files + process->bytes.shared;

        sharing.sum_bytes += (double)bytes;
        sharing.most_bytes = MAX(sharing.most_bytes, (double)bytes);
        sharing.large_count += is_large(process);
        sharing.key =
            hash_mix(hash_mix(sharing.key, process->serial + process->is_fresh), (uint64_t)bytes);
    }
    return sharing;
}

/* As if the process that has the most of files and shared memory had all that the others have. */
static int64_t estimate_offset(const struct resident_process *process,
                               const struct sharing *sharing)
{
    return (int64_t)((double)(process->bytes.files + process->bytes.shared) * sharing->most_bytes /
                     MAX(sharing->sum_bytes, 1));
}

static int64_t read_offset(const struct resident_process *process, const struct sharing *sharing)
{
    int64_t pss_bytes;
    int64_t anonymous_bytes;

    if (!is_large(process) && procfs_read_pss(process->tid, &pss_bytes, &anonymous_bytes))
        return pss_bytes - anonymous_bytes;

    double others_part = 1 - 1 / (double)MAX(sharing->large_count, 1);
    double shared_part =
        others_part > 0 ? page_survey_measure_sharing(&process->survey, process->tid) : 0;

    return estimate_offset(process, sharing) -
           (int64_t)((double)process->bytes.anonymous * shared_part * others_part);
}

/* A parent's share falls as its child's rises, so a round's readings take effect together. */
static void continue_round(struct proportional *proportional, const resident_process_vec *processes,
                           const struct sharing *sharing)
{
    uint64_t deadline_ns =
        credit_begin(&proportional->credit, proportional->round_ns ? terms : first_terms);

    proportional->is_in_round = false;
    vec_for_each_value (struct resident_process *, process, processes) {
        if (process->serial <= proportional->last_serial || !process->thread)
            continue;
        proportional->is_in_round = clock_now_ns() >= deadline_ns;
        if (proportional->is_in_round)
            break;
        process->next_pss_offset_bytes = read_offset(process, sharing);
        proportional->last_serial = process->serial;
    }
    credit_end(&proportional->credit);
    if (proportional->is_in_round)
        return;
    vec_for_each_value (struct resident_process *, process, processes) {
        process->has_pss_reading = process->thread != 0;
        process->pss_offset_bytes = process->next_pss_offset_bytes;
    }
    *proportional = (struct proportional){
        .credit = proportional->credit, .round_ns = clock_now_ns(), .round_key = sharing->key};
}

void proportional_advance(struct proportional *proportional, const resident_process_vec *processes)
{
    struct sharing sharing = measure_sharing(processes);
    uint64_t waited_ns = clock_now_ns() - proportional->round_ns;

    vec_for_each_value (struct resident_process *, process, processes)
        if (!process->has_pss_reading && !process->is_forked)
            process->pss_offset_bytes = estimate_offset(process, &sharing);
    if (proportional->is_in_round ||
        waited_ns >=
            (sharing.key == proportional->round_key ? IDLE_INTERVAL_NS : ROUND_INTERVAL_NS))
        continue_round(proportional, processes, &sharing);
}

int64_t proportional_bytes(const struct resident_process *process)
{
    return MIN(MAX(process->bytes.anonymous + process->pss_offset_bytes, 0),
               resident_bytes_sum(process->bytes));
}
