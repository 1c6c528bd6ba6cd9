/* Views: the ways to group a query's result into rows. Most work for every metric. */
#ifndef DPROF_QUERY_TABLE_TABLE_H
#define DPROF_QUERY_TABLE_TABLE_H

#include "query/io/io_sums.h"
#include "query/locks/lock_sums.h"
#include "query/memory/live_sums.h"
#include "query/table/column.h"
#include "query/unseen/unseen.h"

enum {
    VIEW_MAX_COLUMNS = 22,
    VIEW_MAX_MARKED = 64,
    VIEW_MAX_NAMING = 7,
};

struct table;

/* Which of some rows each series counts toward, with a bit for each. A view fills in one of the two
 * and leaves the other empty. */
struct row_marks {
    const struct row *rows;
    size_t count;
    u64_vec by_node;
    u64_vec by_series;
    bool is_of_any_metric; /* of memory, and not of the query's alone */
};

struct view {
    const char *name;      /* for --view */
    const char *title;     /* on the screen */
    const char *subject;   /* completes "CPU time by ..." */
    enum metric_id metric; /* if set, the only one that it makes sense for */
    bool is_tree;          /* its rows come in pre-order */
    bool has_fixed_order;  /* its rows are never sorted */
    bool is_outline;       /* as in outline.h; each row says whether it starts open */
    bool is_opened;        /* by a key or from another view's row, so it has no tab */
    int bar_width;         /* on the screen, if it is not the usual */
    const char *emptiness; /* why it has no rows, where it knows better than the query */
    /* For finding what it can't see: */
    unsigned aspects; /* beyond those of the metric */
    bool has_no_stacks;
    bool is_about_all; /* that was collected, whatever the metric */
    /* Each ends with NULL. The first shown column is the one that it sorts by at first. */
    const struct column *shown[VIEW_MAX_COLUMNS];
    const struct column *optional[VIEW_MAX_COLUMNS]; /* in the order in which they give up room */
    const struct column *exported[VIEW_MAX_COLUMNS];
    /* For comparing: the columns that tell rows apart in any run, or none if it can't be compared,
     * and a row's amount if that isn't always its first column. */
    const struct column *naming[VIEW_MAX_NAMING];
    int64_t (*measure)(const struct row *row, enum metric_id metric);
    void (*build)(const struct query_engine *engine, struct table *table);
    /* For trends; may be NULL. */
    void (*mark)(const struct query_engine *engine, const struct table *table,
                 struct row_marks *marks);
};

typedef VEC(struct row) row_vec;

/* Which rows of a tree are listed. Zeroed, it lists them all. */
struct tree_shape {
    bool (*is_open)(void *context, const struct row *row, const struct scale *scale);
    void *context;
    double min_share;  /* of the whole, or of the focus */
    bool folds_chains; /* a row that has but one child, and nothing else, gives way to it */
    uint64_t kept_key; /* apart from this row */
    uint64_t hot_key;  /* this row is open, and so on down through the heaviest children */
    /* The keys of a path from the top. Beside it, nothing is listed. */
    const uint64_t *focus;
    size_t focus_count;
};

struct source_text {
    const char *const *lines;
    size_t count;
};

struct table {
    /* What is wanted: */
    const struct view *view;
    const struct column *sort; /* NULL for the view's own order */
    bool is_reversed;
    struct tree_shape shape;
    bool is_for_programs; /* as CSV and JSON are */
    uint64_t subject_key; /* of the function, module or object that the view is about, or 0 */
    const char *file;     /* for the source view, with its text */
    struct source_text text;
    /* At most this many rows, or 0 for all. A tree keeps its heaviest, and the history joins steps.
     */
    size_t limit;
    /* A whole tree can be far larger than its profile. If this is set, it takes the rows in parts,
     * apart from the last, which stays in the table. */
    void (*take_part)(void *context, const struct table *table);
    void *context;

    /* The result: */
    const struct view *layout; /* whose columns apply: the view's own, unless it is compared */
    row_vec rows;
    struct scale scale;
    bool is_limited; /* rows were left out */

    struct arena texts;    /* for rows whose names are made up */
    u32_vec ids;           /* the view's own */
    live_sum_vec holdings; /* that rows point to */
    io_sum_vec io_sums;    /* likewise */
    lock_sum_vec lock_sums;
    row_vec spare_rows;
};

extern const struct view view_functions, view_threads, view_waits, view_modules, view_tree,
    view_callers, view_flame, view_history, view_lines, view_addresses, view_stacks, view_summary,
    view_details, view_source, view_leaks, view_outstanding, view_sizes, view_rss, view_origin,
    view_io, view_latency, view_io_details, view_locks, view_lock_sites, view_deadlocks, view_blame,
    view_calls;
/* Those that --view offers, and then NULL. */
extern const struct view *const views[];

const struct view *view_find(const char *name);
/* Whether it needs no more than the names in stacks, which is all that folded stacks have. */
bool view_needs_only_names(const struct view *view);

/* Whether they have the same gaps, for one query. */
bool view_sees_alike(const struct view *left, const struct view *right);

/* Replaces the table's rows, from the engine's last query. */
void table_fill(struct table *table, const struct query_engine *engine);
void table_free(struct table *table);
/* The function with that key, or 0. */
uint32_t table_find_function(const struct query_engine *engine, uint64_t key);
/* The key of a tree's row, from its parent's, or 0, and its function's. */
uint64_t table_path_key(uint64_t parent_key, uint64_t function_key);
/* The file and line where a function's cost is highest. The file is "" if there are no lines. */
struct row view_source_locate(const struct query_engine *engine, uint32_t function);

/* The `subject_key` under which the origin view shows that stack of the catalog. */
uint64_t view_origin_key(const struct catalog *catalog, uint32_t stack);

/* For views: */
/* Sorts the rows from `first` on by the table's column. All of them have a name rank, or none. */
void table_sort(const struct table *table, row_vec *rows, size_t first, row_vec *spare);
/* Cuts a tree that has more rows to the limit. Returns the bulk of the lightest that stays. */
int64_t table_keep_heaviest(struct table *table);
struct row table_function_row(const struct query_engine *engine, uint32_t id);
struct row table_thread_row(const struct query_engine *engine, uint32_t id);
/* Adds a row for each call in a stack, the innermost first, below a thread's row or a zeroed one.
 */
void table_add_frames(struct table *table, const struct query_engine *engine, struct row thread,
                      uint32_t stack);
/* A row with that name, and no other text. */
struct row table_plain_row(uint64_t key, const char *name);
/* Returns the rows' bits by their `id`, which is below `id_count`. The caller frees that. */
uint64_t *table_mark_ids(const struct row_marks *marks, size_t id_count);
/* The `mark` of a view whose rows are functions. */
void view_code_mark(const struct query_engine *engine, const struct table *table,
                    struct row_marks *marks);
/* The `mark` of a view whose table's ids lead from a series to its row's id. */
void table_mark_by_ids(const struct query_engine *engine, const struct table *table,
                       struct row_marks *marks);

#endif
