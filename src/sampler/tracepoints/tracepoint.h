/* Finds a kernel tracepoint's id and the layout of its records. */
#ifndef DPROF_SAMPLER_TRACEPOINTS_TRACEPOINT_H
#define DPROF_SAMPLER_TRACEPOINTS_TRACEPOINT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    TRACEPOINT_MAX_FIELDS = 6,
};

struct tracepoint {
    uint64_t id;
    struct {
        uint32_t offset;
        uint32_t size_bytes;
    } fields[TRACEPOINT_MAX_FIELDS];
};

/* Opens tracefs. Where it isn't mounted, root gets a mount that nothing else can see. Returns -1 on
 * failure. */
int tracepoint_open_root(void);
/* `name` reads like "io_uring/io_uring_complete", and `fields` ends with NULL. It fails if any of
 * those is missing. */
bool tracepoint_find(struct tracepoint *point, int root_fd, const char *name,
                     const char *const *fields);
/* Returns 0 for a record that is too short. */
uint64_t tracepoint_read(const struct tracepoint *point, size_t field, const uint8_t *record,
                         size_t size_bytes);

#endif
