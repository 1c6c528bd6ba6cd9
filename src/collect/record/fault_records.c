#include "collect/record/fault_records.h"

#include "collect/record/recorder.h"
#include "collect/record/symbol_records.h"

enum {
    MAX_KEPT = 1 << 16, /* a tick stays open for as long as a reader is stalled */
};

void fault_records_add(void *context, const struct sample *sample, uint64_t address, uint64_t count)
{
    struct recorder *recorder = context;
    struct series_def series = {.metric = METRIC_PAGE_FAULTS};

    if (tick_writer_is_full(&recorder->ticks))
        return;
    series.thread = sample ? recorder_thread_id(recorder, sample->thread) : 0;
    series.stack = sample ? recorder_stack_id(recorder, sample)
                          : symbol_records_marker(&recorder->ticks.catalog, 0, MARKER_UNSAMPLED);
    tick_writer_add(&recorder->ticks, series, 0, (int64_t)count);
    if (sample && recorder->faults.count < MAX_KEPT)
        vec_push(&recorder->faults,
                 (struct sampled_fault){
                     address, persistent_import(&recorder->persistent, &recorder->ticks, series),
                     (uint32_t)count, sample->thread->process->pid});
}
