/* Rows, and the columns that read them. One descriptor drives the screen, text, sorting, CSV and
 * JSON. */
#ifndef DPROF_QUERY_TABLE_COLUMN_H
#define DPROF_QUERY_TABLE_COLUMN_H

#include "query/usage.h"

struct change;

/* Strings are unescaped, never NULL, and last until the profile's generation changes. */
struct row {
    uint64_t key; /* the same for the same row of a later query; it leads, for sorting */
    const char *name;
    const char *module;
    const char *file;
    int64_t self;
    int64_t total;
    int64_t bulk; /* in a tree: the total, with each stack counted without its sign */
    /* The view's own, for its columns: a number, or a pointer to the view's type of row. */
    union {
        uint64_t number;
        const void *data;
    };
    const struct change *change; /* in a comparison; it lasts as long as the row */
    uint32_t id;                 /* the view's own */
    uint32_t function;           /* in the call tree; 0 if the row is no function */
    uint32_t name_rank;          /* as in struct function, or 0 */
    uint32_t line;
    /* In a tree: */
    uint32_t depth;
    uint16_t chain_count; /* how many rows of a chain, above this one, it stands for too */
    bool has_children;
    bool is_open;
    bool is_hot;
    bool is_caller; /* its amount is that of what it called */
    bool absorbs_cycles;

    bool is_exact; /* even if the scale is of estimates */
};

typedef VEC(struct row) row_vec;

/* What a row's numbers are relative to. */
struct scale {
    enum unit unit;
    int64_t total;
    uint64_t duration_ns;
    int64_t bulk;        /* as in a row; a full bar stands for it */
    bool is_balance;     /* so there is no rate */
    bool is_timeless;    /* as folded stacks are */
    bool is_per_second;  /* in a comparison of rates */
    bool is_estimate;    /* from the hooks; amounts are then marked */
    bool is_total_exact; /* even then */
    bool is_by_site;     /* a row's own amount takes in that of the wrappers that it calls */
};

enum column_type {
    COLUMN_TEXT,
    COLUMN_NAME, /* text that is indented in a tree, and gets the spare width */
    COLUMN_WORD, /* text that is never cut */
    COLUMN_NUMBER,
    COLUMN_FLAG,
    COLUMN_EXACT_COUNT, /* never marked as an estimate */
    COLUMN_ADDRESS,
    COLUMN_TIME,           /* a moment in the recording */
    COLUMN_AMOUNT,         /* in the metric's unit */
    COLUMN_SHARE,          /* the same; time is shown as a share of the total */
    COLUMN_ALTERNATE_UNIT, /* a time beside COLUMN_SHARE's percentage, or else a percentage */
    COLUMN_RATE,           /* the same, per second; it needs a `format` */
    COLUMN_CORES,          /* time, shown as a share of one core */
    COLUMN_BYTES,          /* whatever the metric */
    COLUMN_COUNT,
    COLUMN_DURATION,
    /* The next five are blank for 0, and take no room while all that show are. */
    COLUMN_SPARSE_COUNT,
    COLUMN_SPARSE_BYTES,
    COLUMN_SPARSE_DURATION,
    COLUMN_BYTE_RATE, /* bytes, shown per second */
    COLUMN_PART,      /* of COLUMN_WHOLE_PART */
    COLUMN_GROWTH,    /* in thousandths per second; it needs a `format` */
    COLUMN_SIDE,      /* an amount or a rate in a comparison */
    COLUMN_DELTA,     /* the same, with its sign */
    COLUMN_RATIO,     /* a change in millionths; the limits of int64_t stand for new and gone */
    COLUMN_STACK,     /* a node of the call tree, which CSV and JSON give as its path */
    COLUMN_TREND,     /* drawn by the screen alone */
    COLUMN_SOURCE,    /* text, shown as its file name and the row's line */
};

enum {
    COLUMN_WHOLE_PART = 1000000,
};

struct datum {
    const char *text; /* NULL for a number */
    int64_t number;
    bool is_missing;
    bool is_estimate; /* even if the scale is exact */
    bool is_upper_bound;
    bool is_lower_bound;
};

/* Defines a column's `get` from the members of its datum, in which `row` is the row. */
#define COLUMN_GETTER(name, ...) static COLUMN_SHARED_GETTER(name, __VA_ARGS__)
#define COLUMN_SHARED_GETTER(name, ...)                                                            \
    struct datum name(const struct row *row)                                                       \
    {                                                                                              \
        return (struct datum){__VA_ARGS__};                                                        \
    }

struct column {
    const char *key;     /* in CSV and JSON */
    const char *heading; /* on the screen and in text */
    const char *help;
    enum column_type type;
    struct datum (*get)(const struct row *row);
    char *(*format)(const struct row *row, const struct scale *scale); /* NULL for the type's */
};

/* It is exported only if amounts go to their sites, since it is otherwise the same as `self`. */
extern const struct column column_own;
extern const struct column column_function, column_module, column_module_name, column_file,
    column_line, column_source, column_depth, column_self, column_total, column_share,
    column_path_share, column_self_amount, column_total_amount, column_trend;
/* For the rows of table_thread_row. */
extern const struct column column_pid, column_tid;

struct datum column_get_name(const struct row *row);
struct datum column_get_module(const struct row *row);
struct datum column_get_file(const struct row *row);
struct datum column_get_self(const struct row *row);
struct datum column_get_total(const struct row *row);
struct datum column_get_number(const struct row *row);
bool column_is_text(const struct column *column);
/* For CSV and JSON: the scale's unit if the column is in that, and otherwise a plain count. */
enum unit column_unit(const struct column *column, const struct scale *scale);
/* Whether it is blank for 0. */
bool column_is_sparse(const struct column *column);
/* How many of the list apply. `column_own` has to be its last. */
size_t column_count_exported(const struct column *const *columns, const struct scale *scale);
const char *column_heading(const struct column *column, const struct scale *scale);
/* Whether it has nothing to say on that scale. */
bool column_is_void(const struct column *column, const struct scale *scale);
/* The cell as people read it, still unescaped. The caller frees it. */
char *column_format(const struct column *column, const struct row *row, const struct scale *scale);
char *column_format_rate(int64_t amount, enum unit unit, uint64_t duration_ns);
/* Amounts sort with the largest first, and everything else with the smallest. */
bool column_sorts_descending(const struct column *column);
/* Orders rows as column_compare does. For a text it holds eight bytes, after the first `skipped`.
 */
uint64_t column_sort_key(const struct column *column, const struct row *row, size_t skipped);
int column_compare(const struct column *column, const struct row *left, const struct row *right);
/* Sorts the rows from `first` on by the column. `ties` ends with NULL, and orders those that are
 * equal otherwise. */
void column_sort(const struct column *column, const struct column *const *ties, bool is_reversed,
                 row_vec *rows, size_t first, row_vec *spare);

#endif
