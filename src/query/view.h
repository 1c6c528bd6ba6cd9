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
    size_t max_steps; /* for the history: joins steps to stay within this many; 0 for no limit */

    /* The result: */
    row_vec rows;
    struct scale scale;
};

extern const struct view view_functions, view_threads, view_modules, view_tree, view_callers,
    view_lines, view_addresses, view_history;
/* All of them, in the order of their tabs, and then NULL. */
extern const struct view *const views[];

const struct view *view_find(const char *name);

/* Runs the query, and replaces the table's rows. */
void table_fill(struct table *table, struct query_engine *engine, const struct query *query);
/* Keeps the first rows, or in a tree the heaviest. */
void table_limit(struct table *table, size_t limit);

/* For views: */
/* Sorts items that start with a row. */
void table_sort(const struct table *table, void *items, size_t count, size_t item_bytes);
struct row table_function_row(const struct query_engine *engine, uint32_t function);

#endif
