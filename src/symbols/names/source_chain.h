/* Where an instruction is in the source: the function, and the calls that were inlined into it. */
#ifndef DPROF_SYMBOLS_NAMES_SOURCE_CHAIN_H
#define DPROF_SYMBOLS_NAMES_SOURCE_CHAIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    SOURCE_CHAIN_MAX = 32,
};

enum source_quality {
    SOURCE_UNKNOWN,
    SOURCE_RANGE, /* only where the function starts: "module+0xSTART" */
    SOURCE_NAME,
    SOURCE_LINES,
};

/* The strings last as long as the module. */
struct source_place {
    const char *function;
    const char *file; /* "" if unknown */
    uint32_t line;    /* 0 if unknown */
    /* What tells the function from others of its name, if known: */
    bool is_global;
    const char *defined_in; /* for a static one, its file's name; or NULL */
};

struct source_chain {
    enum source_quality quality;
    size_t count;
    struct source_place places[SOURCE_CHAIN_MAX]; /* the outermost first */
};

#endif
