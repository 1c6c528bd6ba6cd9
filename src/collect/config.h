/* What to record, and for how long. */
#ifndef DPROF_COLLECT_CONFIG_H
#define DPROF_COLLECT_CONFIG_H

#include "inject/hook_host.h"
#include "sampler/sampler.h"

struct collector_config {
    struct sampler_config sampler;
    char *const *command;      /* if launched */
    struct hook_host *hooks;   /* open if the command starts with them */
    bool wants_hooks;          /* from the start */
    const char *lack_of_hooks; /* if the command was to start with them and can't: why */
    uint64_t duration_ns;      /* 0 for no limit */
    bool is_watched;           /* on a screen, so orphans are followed even without a limit */
    bool starts_paused;
    bool scans_at_end;
    const char *const *symbol_places;
    size_t symbol_place_count;
};

#endif
