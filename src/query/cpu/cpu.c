#include "query/cpu/parts.h"

const struct resource resource_cpu = {
    .title = "CPU",
    .collected = COLLECTED_CPU,
    .is_always_offered = true,
    .metrics = {{METRIC_CPU,
                 .emptiness =
                     "The target used no CPU time in this range: it was idle or waiting."}},
    .summarize = cpu_summarize,
    .summarize_quality = cpu_summarize_quality,
    .check = cpu_find_gaps,
    .check_rank = 2,
};
