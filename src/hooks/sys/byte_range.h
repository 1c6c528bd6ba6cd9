/* A range of this process's memory. */
#ifndef DPROF_HOOKS_SYS_BYTE_RANGE_H
#define DPROF_HOOKS_SYS_BYTE_RANGE_H

#include <stdint.h>

struct byte_range {
    const uint8_t *start;
    const uint8_t *end;
};

#endif
