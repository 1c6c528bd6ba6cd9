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
 *   peak          0                                an amount       the set with the highest sum
 *   span          its start in ms                  length in ms    joining
 *
 * A list of cells is in normal form when it is sorted and nothing in it can be merged. */
#ifndef DPROF_STORE_CELLS_H
#define DPROF_STORE_CELLS_H

#include "store/catalog.h"
#include "store/metric.h"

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

int64_t cells_sum(const cell_vec *cells, enum metric_id metric, const struct catalog *catalog);

/* The histogram bucket of an observation. */
uint64_t cells_bucket_of(uint64_t value);
/* Appends the cells that record one observation in a distribution. */
void cells_observe(cell_vec *cells, uint32_t series, int64_t observation);

/* Brings cells of one interval into normal form. A level appears in them at most once. */
void cells_normalize(cell_vec *cells, const struct catalog *catalog);

/* Merges the cells of a later interval into those of an earlier one; both are in normal form. */
void cells_merge(cell_vec *earlier, const cell_vec *later, const struct catalog *catalog);

/* The same for more cells of the same interval, whose peaks are part of the same set. */
void cells_continue(cell_vec *cells, const cell_vec *more, const struct catalog *catalog);

/* Rounds the times within cells to `resolution_ms`, so that fewer cells remain. */
void cells_coarsen(cell_vec *cells, uint64_t resolution_ms, const struct catalog *catalog);

#endif
