/* Follows the /tmp/perf-PID.map that a process writes, as the process itself would name it, and
 * keeps a jit_map up to date with it. One thread uses it. */
#ifndef DPROF_TARGET_JIT_FILE_H
#define DPROF_TARGET_JIT_FILE_H

#include "symbols/jit_map.h"
#include "target/target.h"

enum jit_file_state {
    JIT_FILE_HIDDEN, /* the process is gone, or its root is closed to dprof */
    JIT_FILE_ABSENT,
    JIT_FILE_UNREADABLE,
    JIT_FILE_FOREIGN, /* another user's, or not a regular file */
    JIT_FILE_STALE,   /* not written to since the process started */
    JIT_FILE_FOLLOWED,
};

struct jit_file {
    enum jit_file_state state;
    char path[32];
    struct jit_map map;
    bool is_behind;      /* there are lines still to read, which may replace any entry */
    bool has_overflowed; /* entries were dropped, to stay within the limit */
    uint64_t read_count; /* goes up whenever the map may have changed */

    uid_t users[3];
    gid_t group;
    uint64_t start_real_ns; /* of the process */
    int root_fd;
    int fd;
    struct stat status; /* when it was last read */
    uint64_t position;
    uint64_t tail_hash; /* of the bytes before the position, to notice a file that was rewritten */
    bool is_in_long_line;
};

struct jit_limits {
    size_t work; /* what is left, in ordinary lines */
    size_t map_bytes;
};

void jit_file_init(struct jit_file *file, const struct thread *thread);
void jit_file_free(struct jit_file *file);

/* Opens the file, if it has appeared or was replaced. */
void jit_file_find(struct jit_file *file);
/* Reads what was added to the open file. If that is nothing, it costs one system call. */
void jit_file_read(struct jit_file *file, struct jit_limits *limits);

#endif
