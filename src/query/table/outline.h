/* For views that are a list of sections, each with its lines. A line that stands for a stack opens
 * into its frames. The columns are the same for all of them. */
#ifndef DPROF_QUERY_TABLE_OUTLINE_H
#define DPROF_QUERY_TABLE_OUTLINE_H

#include "query/table/table.h"

struct outline {
    const struct query_engine *engine;
    struct table *table;
    const char *section;
    uint64_t section_key;
    bool is_open;
};

/* A figure that is 0 isn't shown. */
struct outline_line {
    uint64_t key; /* among the section's lines */
    int64_t time_ns;
    int64_t count;
    double share; /* of the section */
    uint32_t stack;
    uint32_t thread;
    bool is_open; /* until the user chooses */
    bool is_exact;
};

/* `section` is its word in CSV and JSON. */
void outline_start(struct outline *outline, const char *section, struct outline_line line,
                   const char *format, ...) __attribute__((format(printf, 4, 5)));
void outline_add(struct outline *outline, struct outline_line line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* "append < serve < main", for a line about that stack. It lasts as long as the rows. */
const char *outline_describe_path(struct outline *outline, uint32_t stack);

/* What some series come to at one stack, and perhaps on one object. */
struct stack_sum {
    uint64_t key;
    int64_t time_ns;
    int64_t count;
    uint32_t series; /* the heaviest */
    int64_t heaviest;
    enum metric_id metric; /* that is timed */
};

typedef VEC(struct stack_sum) stack_sum_vec;

/* Sums the series that `ids` has as `id`, the heaviest first. I/O within holds is told apart by its
 * object too. `counted` may be METRIC_NONE. */
stack_sum_vec outline_sum_stacks(const struct query_engine *engine, const u32_vec *ids, uint32_t id,
                                 enum metric_id timed, enum metric_id counted);
/* A whole section of those, unless there are none. It frees them. */
void outline_add_stacks(struct outline *outline, const char *section, const char *title,
                        stack_sum_vec sums, bool is_exact);

extern const struct column outline_share, outline_time, outline_count, outline_text,
    outline_section, outline_stack, outline_thread;

#define OUTLINE_VIEW                                                                               \
    .is_tree = true, .has_fixed_order = true, .is_outline = true, .enter.action = ENTER_SOURCE,    \
    .shown = {&outline_share, &outline_time, &outline_count, &outline_text},                       \
    .exported = {&outline_section, &column_depth,   &outline_text, &outline_time,                  \
                 &outline_count,   &outline_thread, &outline_stack}

#endif
