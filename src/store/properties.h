/* The properties of a recording that code decides by, as typed values. */
#ifndef DPROF_STORE_PROPERTIES_H
#define DPROF_STORE_PROPERTIES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/os/account.h"
#include "store/collected.h"

enum recording_mode {
    MODE_LAUNCHED,
    MODE_ATTACHED,
    MODE_MERGED,
    MODE_FOLDED,
};

enum recorded_hooks {
    RECORDED_HOOKS_NONE,
    RECORDED_HOOKS_STARTING,
    RECORDED_HOOKS_ON,
    RECORDED_HOOKS_OFF,
};

/* Zeroed, it is that of a recording without properties. */
struct properties {
    enum recording_mode mode;
    enum recorded_hooks hooks;
    unsigned collected;        /* by any of the recordings that were merged */
    unsigned partly_collected; /* by only some of them, as far as is known */
    bool has_exited;
    bool has_signal;
    bool has_user;
    struct account user;
    int64_t started_s; /* since 1970, as is the next; each is 0 if it is unknown */
    int64_t started_ns;
    int64_t attached_ns; /* 0 unless the hooks were attached to a running process */
    int64_t attach_pause_ns;
    int64_t scan_pause_ns;
    int64_t frequency_hz;
    int64_t cpus;
};

#endif
