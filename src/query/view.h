/* Views: the ways to group a query's result into rows. Each works for every metric. */
#ifndef DPROF_QUERY_VIEW_H
#define DPROF_QUERY_VIEW_H

#include "query/column.h"
#include "query/query.h"

enum {
    VIEW_MAX_COLUMNS = 8,
};

struct table;

struct view {
    const char *name;    /* for --view */
    const char *title;   /* on the screen; NULL if it has no tab */
    const char *subject; /* completes "CPU time by ..." */
    bool is_tree;        /* its rows come in pre-order */
    /* Both end with NULL. The first shown column is the one that it sorts by at first. */
    const struct column *shown[VIEW_MAX_COLUMNS];
    const struct column *exported[VIEW_MAX_COLUMNS];
    void (*build)(const struct query_engine *engine, const struct query *query,
                  struct table *table);
};

typedef VEC(struct row) row_vec;

struct table {
    /* What is wanted: */
    const struct view *view;
    const struct column *sort; /* NULL for the view's own order */
    bool is_reversed;
    /* In a tree, whether a row's children are listed. NULL lists them all. */
    bool (*is_open)(void *context, const struct row *row, const struct scale *scale);
    void *context;
    /* At most this many rows, or 0 for all. A tree keeps its heaviest, and the history joins steps.
     */
    size_t limit;
    /* A whole tree can be far larger than its profile. If this is set, it takes the rows in parts,
     * apart from the last, which stays in the table. */
    void (*take_part)(void *context, const struct table *table);

    /* The result: */
    row_vec rows;
    struct scale scale;
    bool is_limited; /* rows were left out */
};

extern const struct view view_functions, view_threads, view_modules, view_tree, view_callers,
    view_lines, view_addresses, view_history;
/* All of them, in the order of their tabs, and then NULL. */
extern const struct view *const views[];

const struct view *view_find(const char *name);

/* Runs the query, and replaces the table's rows. */
void table_fill(struct table *table, struct query_engine *engine, const struct query *query);

/* For views: */
/* Sorts items that start with a row. */
void table_sort(const struct table *table, void *items, size_t count, size_t item_bytes);
/* Cuts a tree that has more rows to the limit. Returns the total of the lightest that stays. */
int64_t table_keep_heaviest(struct table *table);
struct row table_function_row(const struct query_engine *engine, uint32_t function);

#endif
