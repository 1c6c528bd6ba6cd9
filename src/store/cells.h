/* Measurements, and the rules by which they merge.
 *
 * A cell belongs to a series and to an interval. Its metric's kind gives it a meaning:
 *
 *   kind          detail                           value           merges by
 *   sum           0, or for a release, 1 + the     an amount       adding
 *                 time of the acquisition in ms
 *   distribution  a histogram bucket               a count         adding
 *                 DETAIL_MINIMUM, DETAIL_LARGEST   an observation  the least; the largest few
 *   level         0                                a reading       the latest
 *   span          its start in ms                  length in ms    joining
 *
 * Cells of heap growth also say on which side of the interval's highest point they lie. Merging
 * keeps that true for the higher of the two points, or of equal ones for the earlier.
 *
 * A list of cells is in normal form when it is sorted and nothing in it can be merged. */
#ifndef DPROF_STORE_CELLS_H
#define DPROF_STORE_CELLS_H

#include "base/clock.h"
#include "store/catalog.h"
#include "store/metric.h"

#define TICK_NS UINT64_C(100000000) /* the usual interval */

enum {
    CELL_SERIES_BITS = 26,
    CELL_DETAIL_BITS = 38,
    DETAIL_MINIMUM = 1024,
    DETAIL_LARGEST = 1025,
    CELLS_LARGEST_KEPT = 3,
};

/* In the detail of a cell of heap growth: it came after the interval's highest point. */
#define DETAIL_AFTER_PEAK (UINT64_C(1) << (CELL_DETAIL_BITS - 1))

struct cell {
    __extension__ uint64_t series : CELL_SERIES_BITS;
    __extension__ uint64_t detail : CELL_DETAIL_BITS;
    int64_t value;
};

typedef VEC(struct cell) cell_vec;

/* Sums wrap around, so that no file can cause undefined behaviour. */
static inline int64_t cells_add(int64_t left, int64_t right)
{
    return (int64_t)((uint64_t)left + (uint64_t)right);
}

static inline void cells_add_to(int64_t *sum, int64_t value)
{
    *sum = cells_add(*sum, value);
}

static inline int64_t cells_subtract(int64_t left, int64_t right)
{
    return (int64_t)((uint64_t)left - (uint64_t)right);
}

static inline int64_t cells_magnitude(int64_t value)
{
    return value < 0 ? cells_subtract(0, value) : value;
}

static inline bool cells_is_after_peak(struct cell cell)
{
    return (cell.detail & DETAIL_AFTER_PEAK) != 0;
}

/* For a sum: when its amount was acquired, given the start of the cell's own interval. */
static inline uint64_t cells_birth_ms(struct cell cell, uint64_t start_ms)
{
    uint64_t detail = cell.detail & ~DETAIL_AFTER_PEAK;

    return detail ? detail - 1 : start_ms;
}

static inline uint64_t cells_span_end_ms(struct cell span)
{
    return span.detail + (uint64_t)span.value;
}

/* Whether a span lasts until that time or beyond. */
static inline bool cells_span_reaches(struct cell span, uint64_t time_ns)
{
    return cells_span_end_ms(span) >= time_ns / NS_PER_MS;
}

/* How the whole heap changed from the start of an interval. */
struct heap_change {
    int64_t to_peak_bytes;
    int64_t to_end_bytes;
};

struct heap_change cells_measure_heap(const cell_vec *cells, const struct catalog *catalog);

/* The histogram bucket of an observation. */
uint64_t cells_bucket_of(uint64_t value);
/* How many bits the observations in a bucket have. */
uint64_t cells_bucket_bits(uint64_t bucket);
/* The least observation that a bucket can have. */
double cells_bucket_start(uint64_t bucket);

/* Brings cells of one interval into normal form. A level appears in them at most once. */
void cells_normalize(cell_vec *cells, const struct catalog *catalog);

/* Gives back the room that they don't use. */
void cells_trim(cell_vec *cells);

/* A cell of that series among cells in normal form, or NULL. */
struct cell *cells_find(const cell_vec *cells, uint32_t series);

/* Merges the cells of a later interval into those of an earlier one; both are in normal form. */
void cells_merge(cell_vec *earlier, const cell_vec *later, const struct catalog *catalog);

/* The same for more cells of the same interval, which share its highest point. */
void cells_continue(cell_vec *cells, const cell_vec *more, const struct catalog *catalog);

/* The last millisecond of a birth's step. The slice that holds that time holds the birth too, which
 * isn't so for the first: a long tick can reach into the step. */
static inline uint64_t cells_round_birth_ms(uint64_t birth_ms, uint64_t resolution_ms)
{
    return MIN(birth_ms - birth_ms % resolution_ms + resolution_ms - 1, DETAIL_AFTER_PEAK - 2);
}

/* Rounds the times within cells to `resolution_ms`, so that fewer cells remain. */
void cells_coarsen(cell_vec *cells, uint64_t resolution_ms, const struct catalog *catalog);

#endif
