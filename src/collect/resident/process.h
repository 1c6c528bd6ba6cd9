/* What is known of one process's resident memory. */
#ifndef DPROF_COLLECT_RESIDENT_PROCESS_H
#define DPROF_COLLECT_RESIDENT_PROCESS_H

#include "collect/resident/page_survey.h"
#include "procfs/memory/resident.h"

/* Its balances that have no real stack. */
enum resident_part {
    PART_OLD,       /* anonymous memory that it had when dprof met it, or less if it has shrunk */
    PART_UNSAMPLED, /* the rest of the anonymous memory without an owner */
    PART_FILES,     /* likewise for files and shared memory */
    PART_PSS,
    PART_COUNT,
};

struct resident_process {
    pid_t pid;
    pid_t tid;       /* a live thread, since a first thread that has exited shows no memory */
    uint64_t serial; /* one more than the target's */
    uint32_t thread; /* in the persistent catalog; 0 until it has been read */
    bool is_forked;  /* during the recording, and without an exec since */
    bool is_fresh;   /* it has called exec during the recording */
    struct resident_bytes bytes;
    int64_t written[PART_COUNT];
    struct page_survey survey;

    /* Its PSS is its anonymous memory plus the first. The second takes over after a round. */
    int64_t pss_offset_bytes;
    int64_t next_pss_offset_bytes;
    bool has_pss_reading;

    int64_t kept_bytes; /* by the allocator */
    int64_t stack_bytes;
    bool has_kept_bytes;
};

typedef VEC(struct resident_process *) resident_process_vec;

#endif
