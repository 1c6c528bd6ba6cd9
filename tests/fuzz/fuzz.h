/* The libFuzzer targets, one for each kind of input that dprof parses. */
#ifndef DPROF_TESTS_FUZZ_H
#define DPROF_TESTS_FUZZ_H

#include <stddef.h>
#include <stdint.h>

typedef void fuzz_target(const uint8_t *data, size_t size_bytes);

fuzz_target fuzz_snapshot, fuzz_folded, fuzz_jit_map, fuzz_proc, fuzz_elf, fuzz_pool, fuzz_filter,
    fuzz_pattern, fuzz_code, fuzz_frames, fuzz_heap;

struct cfi_table;

/* Finds the compact rule for the address, and makes a full step from it. */
void fuzz_unwind_at(const struct cfi_table *table, uint64_t address);
/* A file in memory with those bytes, to be read from its start. */
int fuzz_open(const uint8_t *data, size_t size_bytes);

#endif
