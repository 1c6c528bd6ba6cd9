/* The kernel's counts of a process's resident memory and page faults. */
#ifndef DPROF_PROCFS_MEMORY_RESIDENT_H
#define DPROF_PROCFS_MEMORY_RESIDENT_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct resident_bytes {
    int64_t anonymous; /* with the pages of hugetlbfs, which the kernel's own RSS leaves out */
    int64_t files;
    int64_t shared;
};

struct fault_counts {
    uint64_t own;
    uint64_t reaped; /* of the children that the process has waited for */
};

static inline int64_t resident_bytes_sum(struct resident_bytes bytes)
{
    return bytes.anonymous + bytes.files + bytes.shared;
}

/* Each fails for a task that has no memory any more. */
bool procfs_parse_resident(const char *status, struct resident_bytes *bytes);
bool procfs_read_resident(pid_t tid, struct resident_bytes *bytes);
/* The kernel walks every page for this, and the process can't map or unmap memory meanwhile. */
bool procfs_read_pss(pid_t tid, int64_t *pss_bytes, int64_t *anonymous_bytes);
/* The machine's memory that could be used without swapping, or 0 if that is unknown. */
uint64_t procfs_read_available_bytes(void);

bool procfs_parse_faults(const char *stat, struct fault_counts *counts);
/* With a `tid` of 0, those of all its threads, living and dead. */
bool procfs_read_faults(pid_t pid, pid_t tid, struct fault_counts *counts);

#endif
