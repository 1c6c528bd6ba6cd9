/* A snapshot being read from a file or a pipe, as the options filter it and add symbols to it. */
#ifndef DPROF_CLI_FILES_SNAPSHOT_SOURCE_H
#define DPROF_CLI_FILES_SNAPSHOT_SOURCE_H

#include "cli/options.h"
#include "collect/resymbolize.h"
#include "store/snapshot/snapshot_load.h"

#define SNAPSHOT_SOURCE_BASELINE_NAME "the first column"

struct snapshot_source {
    const struct options *options; /* the next, which are those given as they apply to this input */
    struct options adapted;
    int fd;
    uint64_t size_bytes; /* 0 unless it is a regular file */
    struct profile profile;
    struct snapshot_load load;

    /* For folded stacks that have two weights each: */
    struct profile old_profile;
    struct baseline baseline;

    /* If set, snapshot_source_read_all passes each sound block on. */
    bool (*on_block)(void *context, const byte_vec *records, struct error *error);
    void *context;

    /* For --symbols: */
    struct resymbolizer resymbolizer;
    struct tick_reader symbol_reader;
    size_t resymbolized_frames;
    uint32_t resymbolized_generation;
};

/* It reads the options' `file`. The source must stay at its address, and be freed even after a
 * failure. A zeroed one may be freed too. */
bool snapshot_source_open(struct snapshot_source *source, const struct options *options,
                          struct error *error);
void snapshot_source_free(struct snapshot_source *source);

/* One block, without blocking. The error names the file. */
enum load_status snapshot_source_step(struct snapshot_source *source, struct error *error);
void snapshot_source_wait(const struct snapshot_source *source);
unsigned snapshot_source_percent(const struct snapshot_source *source);
/* Applies --symbols to the frames that have arrived. */
void snapshot_source_add_symbols(struct snapshot_source *source);
/* The old side if the input holds a comparison, and otherwise NULL. */
const struct baseline *snapshot_source_baseline(const struct snapshot_source *source);
/* Whether what was read has what the options ask for. */
bool snapshot_source_check(const struct snapshot_source *source, struct error *error);

/* Reads to the end, showing progress if it takes long, and checks that the range holds data. */
bool snapshot_source_read_all(struct snapshot_source *source, struct error *error);
bool snapshot_source_check_range(const struct snapshot_source *source, struct error *error);

/* Opens and reads it, applies --symbols, and prints its notices. */
bool snapshot_source_load(struct snapshot_source *source, const struct options *options,
                          struct error *error);
/* Loads it, and returns what `use` returns, or a failure. */
int snapshot_source_use(const struct options *options,
                        int (*use)(const struct snapshot_source *source));

#endif
