/* The system calls that the hooks make for their own needs, as a seccomp filter would see them. */
#ifndef DPROF_PREFLIGHT_OWN_CALLS_H
#define DPROF_PREFLIGHT_OWN_CALLS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "arch/raw_call.h"

enum {
    OWN_CALL_ARGUMENTS = 6,
};

struct own_call {
    long number;
    long arguments[OWN_CALL_ARGUMENTS];
    uint8_t fixed; /* a bit for each argument that always has that value */
    bool is_basic; /* nearly every program makes it, if only to be loaded */
};

/* There are at most 64, so that a word can have a bit for each. */
extern const struct own_call own_calls[];
extern const size_t own_call_count;

/* Returns its index, or `own_call_count` if it isn't listed. */
size_t own_calls_find(long number, const long arguments[OWN_CALL_ARGUMENTS]);
/* Whether a child lives through them all, under the caller's filters. It sends no signal when it
 * ends, so the program never hears of it. */
bool own_calls_rehearse(void);

#endif
