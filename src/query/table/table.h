/* A table: the rows that a view makes of a query's result. */
#ifndef DPROF_QUERY_TABLE_TABLE_H
#define DPROF_QUERY_TABLE_TABLE_H

#include "base/arena.h"
#include "query/table/view.h"

enum {
    TABLE_MAX_MARKED = 64,
};

/* Which of some rows each series counts toward, with a bit for each. A view fills in one of the two
 * and leaves the other empty. */
struct row_marks {
    const struct row *rows;
    size_t count;
    u64_vec by_node;
    u64_vec by_series;
    bool is_of_any_metric; /* of memory, and not of the query's alone */
};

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

    struct arena texts; /* for rows whose names are made up */
    u32_vec ids;        /* the view's own */
    void *data;         /* the view's own, that rows point into; the table frees it */
    row_vec spare_rows;
};

/* Both take the scale of the engine's last query. The second also has the view make its rows. */
void table_clear(struct table *table, const struct query_engine *engine);
void table_fill(struct table *table, const struct query_engine *engine);
void table_free(struct table *table);
/* The function with that key, or 0. */
uint32_t table_find_function(const struct query_engine *engine, uint64_t key);
/* The key of a tree's row, from its parent's, or 0, and its function's. */
uint64_t table_path_key(uint64_t parent_key, uint64_t function_key);

/* For views: */
/* Sorts the rows from `first` on by the table's column. All of them have a name rank, or none. */
void table_sort(const struct table *table, row_vec *rows, size_t first, row_vec *spare);
/* Cuts a tree that has more rows to the limit. Returns the bulk of the lightest that stays. */
int64_t table_keep_heaviest(struct table *table);
struct row table_function_row(const struct query_engine *engine, uint32_t id);
/* Its data is the thread's usage, which lasts until the next query. */
struct row table_thread_row(const struct query_engine *engine, uint32_t id);
/* Adds a row for each call in a stack, the innermost first, below a thread's row or a zeroed one.
 */
void table_add_frames(struct table *table, const struct query_engine *engine, struct row thread,
                      uint32_t stack);
/* A copy of the text that lasts as long as the rows. It frees the original. */
const char *table_keep_text(struct table *table, char *text);
/* A row with that name, and no other text. */
struct row table_plain_row(uint64_t key, const char *name);
/* Returns the rows' bits by their `id`, which is below `id_count`. The caller frees that. */
uint64_t *table_mark_ids(const struct row_marks *marks, size_t id_count);
/* The `mark` of a view whose table's ids lead from a series to its row's id. */
void table_mark_by_ids(const struct query_engine *engine, const struct table *table,
                       struct row_marks *marks);

#endif
