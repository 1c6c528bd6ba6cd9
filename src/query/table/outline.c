#include "query/table/outline.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/map.h"
#include "base/text.h"
#include "query/tree/wrappers.h"
#include "store/io_object.h"

enum {
    SHOWN_STACKS = 4, /* in a section; the rest are behind one more line */
    PATH_FUNCTIONS = 8,
};

static bool is_open(const struct outline *outline, const struct row *row)
{
    const struct tree_shape *shape = &outline->table->shape;

    return shape->is_open ? shape->is_open(shape->context, row, &outline->table->scale)
                          : row->is_open;
}

static void add_frames(struct outline *outline, struct row row, uint32_t stack)
{
    row_vec *rows = &outline->table->rows;
    size_t first = rows->count;

    table_add_frames(outline->table, outline->engine, row, stack);
    for (size_t i = first; i < rows->count; i++) {
        struct row *frame = &rows->items[i];

        if (frame->line)
            frame->name = table_keep_text(outline->table,
                                          memory_format("%s at %s:%" PRIu32, frame->name,
                                                        text_base_name(frame->file), frame->line));
        frame->depth = row.depth + 1;
        frame->id = 0;
        frame->module = row.module;
    }
}

/* A row's module holds its section, its id the node of its stack, and its number a thread's id. */
static struct row make_row(const struct outline *outline, struct outline_line line,
                           const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

static struct row make_row(const struct outline *outline, struct outline_line line,
                           const char *format, va_list arguments)
{
    char text[1024];

    vsnprintf(text, sizeof text, format, arguments);

    struct row row = table_plain_row(table_path_key(outline->section_key, line.key),
                                     arena_copy_text(&outline->table->texts, text, strlen(text)));

    row.module = outline->section;
    row.id = line.stack ? outline->engine->tree.node_of_stack.items[line.stack] : 0;
    row.number = catalog_thread(&outline->engine->profile->catalog, line.thread)->tid;
    row.total = line.time_ns;
    row.self = line.count;
    row.bulk = (int64_t)(MAX(MIN(line.share, 1), 0) * COLUMN_WHOLE_PART + 0.5);
    row.is_exact = line.is_exact;
    row.is_open = line.is_open;
    return row;
}

void outline_start(struct outline *outline, const char *section, struct outline_line line,
                   const char *format, ...)
{
    va_list arguments;

    outline->section = section;
    outline->section_key = hash_mix(hash_bytes(section, strlen(section)), line.key);
    va_start(arguments, format);

    struct row row = make_row(outline, line, format, arguments);

    va_end(arguments);
    row.has_children = true;
    row.is_open = outline->is_open = is_open(outline, &row);
    vec_push(&outline->table->rows, row);
    outline->table->scale.bulk = COLUMN_WHOLE_PART;
}

/* Only the screen opens a stack unasked, since CSV and JSON have it in a column. */
void outline_add(struct outline *outline, struct outline_line line, const char *format, ...)
{
    va_list arguments;

    if (!outline->is_open)
        return;
    va_start(arguments, format);

    struct row row = make_row(outline, line, format, arguments);

    va_end(arguments);
    row.key += 1;
    row.depth = 1;
    row.has_children = line.stack != 0;
    row.is_open = row.has_children && !outline->table->is_for_programs && is_open(outline, &row);
    vec_push(&outline->table->rows, row);
    if (row.is_open)
        add_frames(outline, row, line.stack);
}

const char *outline_describe_path(struct outline *outline, uint32_t stack)
{
    const struct call_tree *tree = &outline->engine->tree;

    return table_keep_text(
        outline->table,
        wrappers_describe_path(tree, tree->node_of_stack.items[stack], PATH_FUNCTIONS));
}

static uint64_t key_of(const struct query_engine *engine, uint32_t id, enum metric_id timed)
{
    const struct catalog *catalog = &engine->profile->catalog;
    const struct series_def *series = query_series(engine, id);
    const char *file = lock_names_file_of(catalog, series->object);
    const struct metric *metric = metric_get(timed);
    uint64_t key = metric->has_operation && metric->has_lock ? hash_bytes(file, strlen(file)) : 0;

    if (metric->has_operation)
        key = hash_mix(key, io_operation_of(catalog, id));
    if (timed == METRIC_WAKER_WAIT)
        key =
            hash_mix(hash_bytes(query_subject_of(engine, id), strlen(query_subject_of(engine, id))),
                     query_state_of(engine, id));
    for (uint32_t node = engine->series_nodes.items[id]; node;
         node = engine->tree.nodes.items[node].parent)
        key = table_path_key(key, call_tree_function_of(&engine->tree, node)->key);
    return key;
}

static int compare_sums(const void *left_item, const void *right_item)
{
    const struct stack_sum *left = left_item;
    const struct stack_sum *right = right_item;

    return left->time_ns != right->time_ns ? COMPARE(right->time_ns, left->time_ns)
                                           : COMPARE(left->key, right->key);
}

stack_sum_vec outline_sum_stacks(const struct query_engine *engine, const u32_vec *ids, uint32_t id,
                                 enum metric_id timed, enum metric_id counted)
{
    struct map index_of_key = {0};
    stack_sum_vec sums = {0};

    for (uint32_t series = 1; series < ids->count; series++) {
        if (ids->items[series] != id)
            continue;

        enum metric_id metric =
            query_counts(engine, series, timed) ? timed : query_metric_of(engine, series);
        int64_t value = engine->sums.values.items[series];

        if (!value || (metric != timed && (!counted || metric != counted)))
            continue;

        uint64_t key = key_of(engine, series, timed);

        if (!map_get(&index_of_key, key)) {
            vec_push(&sums, (struct stack_sum){.key = key, .series = series, .metric = timed});
            map_put(&index_of_key, key, sums.count);
        }

        struct stack_sum *sum = &sums.items[map_get(&index_of_key, key) - 1];
        int64_t *place = metric == timed ? &sum->time_ns : &sum->count;

        cells_add_to(place, value);
        if (metric == timed && value > sum->heaviest) {
            sum->heaviest = value;
            sum->series = series;
        }
    }
    map_free(&index_of_key);
    vec_sort(&sums, compare_sums);
    return sums;
}

/* The screen has no room for a whole path beside a stack. */
static const char *shorten(const struct outline *outline, const char *file)
{
    return file[0] == '/' && outline->table->shape.is_open ? text_base_name(file) : file;
}

static void add_stack(struct outline *outline, struct stack_sum sum, struct outline_line all)
{
    const struct query_engine *engine = outline->engine;
    const struct catalog *catalog = &engine->profile->catalog;
    const struct series_def *series = query_series(engine, sum.series);
    const struct metric *metric = metric_get(sum.metric);
    const char *operation = io_operation_name(io_operation_of(catalog, sum.series));
    const char *file = lock_names_file_of(catalog, series->object);
    const char *subject = query_subject_of(engine, sum.series);
    bool is_named = *subject && !query_is_vague(subject);
    const char *path = outline_describe_path(outline, series->stack);
    struct outline_line line = {.key = sum.key,
                                .time_ns = sum.time_ns,
                                .count = sum.count,
                                .share =
                                    all.time_ns > 0 ? (double)sum.time_ns / (double)all.time_ns : 0,
                                .stack = series->stack,
                                .is_exact = all.is_exact};

    if (metric->has_operation && metric->has_lock)
        outline_add(outline, line, "%s %s in %s", operation, shorten(outline, file), path);
    else if (metric->has_operation)
        outline_add(outline, line, "%s in %s", operation, path);
    else if (sum.metric == METRIC_WAKER_WAIT)
        outline_add(outline, line, "%s%s%s in %s",
                    thread_state_name(query_state_of(engine, sum.series)), is_named ? " on " : "",
                    is_named ? shorten(outline, subject) : "", path);
    else
        outline_add(outline, line, "%s", path);
}

static struct outline_line sum_from(const stack_sum_vec *sums, size_t first, bool is_exact)
{
    struct outline_line line = {.key = first, .is_open = !first, .is_exact = is_exact};

    for (size_t i = first; i < sums->count; i++) {
        cells_add_to(&line.time_ns, sums->items[i].time_ns);
        cells_add_to(&line.count, sums->items[i].count);
    }
    return line;
}

void outline_add_stacks(struct outline *outline, const char *section, const char *title,
                        stack_sum_vec sums, bool is_exact)
{
    struct outline_line all = sum_from(&sums, 0, is_exact);

    for (size_t i = 0; i < sums.count; i++) {
        if (!i)
            outline_start(outline, section, all, "%s", title);
        else if (i == SHOWN_STACKS && sums.count > i + 1 && !outline->table->is_for_programs)
            outline_start(outline, section, sum_from(&sums, i, is_exact), "%s more",
                          units_format(UNIT_COUNT, (int64_t)(sums.count - i)).text);
        if (outline->is_open)
            add_stack(outline, sums.items[i], all);
    }
    vec_free(&sums);
}

COLUMN_GETTER(get_share, .number = row->bulk, .is_missing = !row->bulk)
COLUMN_GETTER(get_time, .number = row->total, .is_missing = !row->total)
COLUMN_GETTER(get_count, .number = row->self, .is_missing = !row->self)
COLUMN_GETTER(get_stack, .number = row->id, .is_missing = !row->id)
COLUMN_GETTER(get_thread, .number = (int64_t)row->number, .is_missing = !row->number)

const struct column outline_share = {NULL, "SHARE", "of its section", COLUMN_PART, get_share, NULL};
const struct column outline_time = {"time_ns", "TIME", "spent there", COLUMN_SPARSE_DURATION,
                                    get_time,  NULL};
const struct column outline_count = {"count",   "COUNT", "of calls", COLUMN_SPARSE_COUNT,
                                     get_count, NULL};
const struct column outline_text = {
    "text",      "DETAILS",       "a < b is a, called from b; Enter lists all the frames",
    COLUMN_NAME, column_get_name, NULL};
const struct column outline_section = {
    .key = "section", .type = COLUMN_TEXT, .get = column_get_module};
const struct column outline_stack = {.key = "stack", .type = COLUMN_STACK, .get = get_stack};
const struct column outline_thread = {.key = "tid", .type = COLUMN_NUMBER, .get = get_thread};
