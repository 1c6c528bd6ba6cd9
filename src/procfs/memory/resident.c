#include "procfs/memory/resident.h"

#include "base/os/io.h"
#include "procfs/files.h"

enum {
    TEXT_BYTES = 4096,
    FIELDS_BEFORE_FAULTS = 7, /* in a stat line, after the name */
};

#define MAX_KIB (UINT64_C(1) << 48)

static int64_t bytes_after(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    uint64_t kib = found ? strtoull(found + strlen(key), NULL, 10) : 0;

    return (int64_t)MIN(kib, MAX_KIB) * 1024;
}

bool procfs_parse_resident(const char *status, struct resident_bytes *bytes)
{
    if (!strstr(status, "\nRssAnon:"))
        return false;
    *bytes = (struct resident_bytes){.anonymous = bytes_after(status, "\nRssAnon:") +
                                                  bytes_after(status, "\nHugetlbPages:"),
                                     .files = bytes_after(status, "\nRssFile:"),
                                     .shared = bytes_after(status, "\nRssShmem:")};
    return true;
}

bool procfs_read_resident(pid_t tid, struct resident_bytes *bytes)
{
    AUTO_FREE byte_vec text = {0};

    return procfs_read_file(PROCFS_PATH("%d/status", tid), &text) &&
           procfs_parse_resident((const char *)text.items, bytes);
}

/* The kernel doesn't say how many processes share a page of hugetlbfs. */
bool procfs_read_pss(pid_t tid, int64_t *pss_bytes, int64_t *anonymous_bytes)
{
    char text[TEXT_BYTES];

    if (io_read_text(PROCFS_PATH("%d/smaps_rollup", tid), text, sizeof text) <= 0 ||
        bytes_after(text, "\nShared_Hugetlb:"))
        return false;
    *pss_bytes = bytes_after(text, "\nPss:") + bytes_after(text, "\nPrivate_Hugetlb:");
    *anonymous_bytes = bytes_after(text, "\nAnonymous:") + bytes_after(text, "\nPrivate_Hugetlb:");
    return *pss_bytes != 0;
}

uint64_t procfs_read_available_bytes(void)
{
    char text[TEXT_BYTES];

    return io_read_text("/proc/meminfo", text, sizeof text) > 0
               ? (uint64_t)bytes_after(text, "\nMemAvailable:")
               : 0;
}

/* They come as own minor, reaped minor, own major and reaped major faults. */
bool procfs_parse_faults(const char *stat, struct fault_counts *counts)
{
    const char *next = strrchr(stat, ')');

    *counts = (struct fault_counts){0};
    for (size_t i = 0; next && i < FIELDS_BEFORE_FAULTS + 4; i++) {
        next = strchr(next + 1, ' ');
        if (next && i >= FIELDS_BEFORE_FAULTS)
            *((i - FIELDS_BEFORE_FAULTS) % 2 ? &counts->reaped : &counts->own) +=
                strtoull(next, NULL, 10);
    }
    return next != NULL;
}

bool procfs_read_faults(pid_t pid, pid_t tid, struct fault_counts *counts)
{
    char text[TEXT_BYTES];

    return io_read_text(tid ? PROCFS_PATH("%d/task/%d/stat", pid, tid)
                            : PROCFS_PATH("%d/stat", pid),
                        text, sizeof text) > 0 &&
           procfs_parse_faults(text, counts);
}
