/* One source file, with the cost of each line. */

#include "base/map.h"
#include "query/views/views.h"

COLUMN_GETTER(get_self, .number = row->self, .is_missing = !row->self)
COLUMN_GETTER(get_total, .number = row->total, .is_missing = !row->total)

static const struct column column_line_total = {
    NULL, "TOTAL", "the part of the line with all that it calls", COLUMN_SHARE, get_total, NULL};
static const struct column column_line_self = {
    NULL, "SELF", "the part of the line itself", COLUMN_SHARE, get_self, NULL};
static const struct column column_number = {
    NULL, "LINE", "its number", COLUMN_NUMBER, column_get_number, NULL};
static const struct column column_text = {NULL,        "SOURCE",        "the file as it is now",
                                          COLUMN_NAME, column_get_name, NULL};

/* Returns the amount of the stacks that end at each, or with `is_total` that pass through it. */
static int64_t *weigh_stacks(const struct query_engine *engine, bool is_total)
{
    const struct catalog *catalog = &engine->profile->catalog;
    int64_t *weights = memory_zeroed(engine->tree.node_of_stack.count, sizeof *weights);

    for (uint32_t id = 1; id < engine->series_values.count; id++)
        cells_add_to(&weights[query_series(engine, id)->stack], engine->series_values.items[id]);
    for (uint32_t id = (uint32_t)engine->tree.node_of_stack.count - 1; is_total && id; id--)
        cells_add_to(&weights[catalog_stack(catalog, id)->parent], weights[id]);
    return weights;
}

static uint32_t location_of(const struct catalog *catalog, uint32_t stack)
{
    return catalog_frame(catalog, catalog_stack(catalog, stack)->frame)->location;
}

/* Returns, by frame, the innermost location in the function, or 0. The caller frees that. */
static uint32_t *find_locations(const struct query_engine *engine, uint32_t function)
{
    const struct call_tree *tree = &engine->tree;
    const struct catalog *catalog = &engine->profile->catalog;
    uint32_t name = string_pool_find(&catalog->strings, call_tree_function_name(tree, function));
    uint32_t path = tree->modules.items[tree->functions.items[function].module].path;
    uint32_t *locations = memory_zeroed(tree->frames.count, sizeof *locations);

    for (uint32_t id = 1; id < tree->frames.count; id++) {
        const struct frame_def *frame = catalog_frame(catalog, id);
        uint32_t next = catalog_module(catalog, frame->module)->path == path ? frame->location : 0;

        while (next && catalog_location(catalog, next)->function != name)
            next = catalog_location(catalog, next)->caller;
        locations[id] = catalog_location(catalog, next)->line ? next : 0;
    }
    return locations;
}

struct row view_source_locate(const struct query_engine *engine, uint32_t function)
{
    const struct catalog *catalog = &engine->profile->catalog;
    AUTO_FREE int64_t *totals = weigh_stacks(engine, true);
    AUTO_FREE uint32_t *locations = find_locations(engine, function);
    AUTO_FREE int64_t *sums = memory_zeroed(catalog_count(catalog, TABLE_LOCATION), sizeof *sums);
    struct row row = table_function_row(engine, function);
    uint32_t heaviest = 0;

    for (uint32_t id = 1; id < engine->tree.node_of_stack.count; id++) {
        uint32_t location = locations[catalog_stack(catalog, id)->frame];

        if (!location)
            continue;
        cells_add_to(&sums[location], totals[id]);
        heaviest = !heaviest || sums[location] > sums[heaviest] ? location : heaviest;
    }
    row.file = catalog_string(catalog, catalog_location(catalog, heaviest)->file);
    row.line = catalog_location(catalog, heaviest)->line;
    return row;
}

struct listing {
    const struct catalog *catalog;
    struct table *table;
    bool *is_in_file;         /* by location */
    struct map index_of_line; /* plus one */
};

static struct row *row_of_line(struct listing *listing, uint32_t line, const char *text)
{
    row_vec *rows = &listing->table->rows;

    if (!map_get(&listing->index_of_line, line)) {
        vec_push(rows, table_plain_row(line, text));
        vec_last(rows).number = vec_last(rows).line = line;
        map_put(&listing->index_of_line, line, rows->count);
    }
    return &rows->items[map_get(&listing->index_of_line, line) - 1];
}

/* Whether a stack is at that line further out than at one of its innermost frame's locations. */
static bool is_repeated(const struct listing *listing, uint32_t stack, uint32_t location)
{
    const struct catalog *catalog = listing->catalog;
    uint32_t line = catalog_location(catalog, location)->line;

    for (location = catalog_location(catalog, location)->caller; stack;) {
        for (; location; location = catalog_location(catalog, location)->caller)
            if (listing->is_in_file[location] && catalog_location(catalog, location)->line == line)
                return true;
        stack = catalog_stack(catalog, stack)->parent;
        location = location_of(catalog, stack);
    }
    return false;
}

static void add_stack(struct listing *listing, uint32_t stack, int64_t self, int64_t total)
{
    const struct catalog *catalog = listing->catalog;

    for (uint32_t id = location_of(catalog, stack); id;
         id = catalog_location(catalog, id)->caller, self = 0) {
        const struct location_def *location = catalog_location(catalog, id);

        if (!listing->is_in_file[id])
            continue;

        /* Where the file has no such line, the function's name stands in for its text. */
        struct row *row =
            row_of_line(listing, location->line, catalog_string(catalog, location->function));

        cells_add_to(&row->self, self);
        if (!is_repeated(listing, stack, id))
            cells_add_to(&row->total, total);
    }
}

static void build_source(const struct query_engine *engine, struct table *table)
{
    const struct catalog *catalog = &engine->profile->catalog;
    size_t location_count = catalog_count(catalog, TABLE_LOCATION);
    uint32_t file = string_pool_find(&catalog->strings, table->file);
    struct listing listing = {catalog, table, memory_zeroed(location_count, sizeof(bool)), {0}};
    AUTO_FREE bool *has_lines = memory_zeroed(engine->tree.frames.count + 1, sizeof *has_lines);
    AUTO_FREE int64_t *selves = weigh_stacks(engine, false);
    AUTO_FREE int64_t *totals = weigh_stacks(engine, true);

    for (uint32_t id = 1; file && id < location_count; id++)
        listing.is_in_file[id] =
            catalog_location(catalog, id)->file == file && catalog_location(catalog, id)->line;
    for (size_t i = 0; i < table->text.count; i++)
        row_of_line(&listing, (uint32_t)i + 1, table->text.lines[i]);
    for (uint32_t id = 1; id < engine->tree.frames.count; id++)
        for (uint32_t next = catalog_frame(catalog, id)->location; next;
             next = catalog_location(catalog, next)->caller)
            has_lines[id] |= listing.is_in_file[next];
    for (uint32_t id = 1; id < engine->tree.node_of_stack.count; id++)
        if (has_lines[catalog_stack(catalog, id)->frame] && totals[id])
            add_stack(&listing, id, selves[id], totals[id]);
    if (table->rows.count > table->text.count)
        vec_sort(&table->rows, vec_compare_leading_key);
    map_free(&listing.index_of_line);
    free(listing.is_in_file);
}

const struct view view_source = {
    .title = "Source",
    .has_fixed_order = true,
    .shown = {&column_line_total, &column_line_self, &column_number, &column_text},
    .build = build_source,
};
