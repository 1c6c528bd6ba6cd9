/* The views that group by where a stack ends: addresses and lines. */
#include "query/view.h"

#include "base/map.h"

static struct row place_row(const struct query_engine *engine, uint32_t stack, bool is_by_line)
{
    const struct catalog *catalog = &engine->profile->catalog;
    const struct frame_def *frame = catalog_frame(catalog, catalog_stack(catalog, stack)->frame);
    const struct location_def *location = catalog_location(catalog, frame->location);
    uint32_t node = engine->tree.node_of_stack.items[stack];
    struct row row = table_function_row(engine, engine->tree.nodes.items[node].function);

    row.file = catalog_string(catalog, location->file);
    row.line = location->line;
    row.address = is_by_line ? 0 : frame->offset;
    row.key = hash_mix(hash_mix(row.key, hash_bytes(row.file, strlen(row.file))),
                       is_by_line ? row.line : row.address);
    return row;
}

static void build_places(const struct query_engine *engine, struct table *table, bool is_by_line)
{
    const struct catalog *catalog = &engine->profile->catalog;
    uint32_t *row_of_frame =
        memory_zeroed(catalog_count(catalog, TABLE_FRAME), sizeof *row_of_frame);
    struct map row_of_key = {0}; /* both hold an index plus one */

    for (uint32_t id = 1; id < engine->series_values.count; id++) {
        uint32_t stack = catalog_series(catalog, id)->stack;
        uint32_t *index = &row_of_frame[catalog_stack(catalog, stack)->frame];

        if (!engine->series_values.items[id] || !stack)
            continue;
        if (!*index) {
            struct row row = place_row(engine, stack, is_by_line);

            if (!map_get(&row_of_key, row.key)) {
                vec_push(&table->rows, row);
                map_put(&row_of_key, row.key, table->rows.count);
            }
            *index = (uint32_t)map_get(&row_of_key, row.key);
        }

        struct row *row = &table->rows.items[*index - 1];

        row->total = row->self = cells_add(row->self, engine->series_values.items[id]);
    }
    free(row_of_frame);
    map_free(&row_of_key);
}

static void build_lines(const struct query_engine *engine, const struct query *query,
                        struct table *table)
{
    (void)query;
    build_places(engine, table, true);
}

static void build_addresses(const struct query_engine *engine, const struct query *query,
                            struct table *table)
{
    (void)query;
    build_places(engine, table, false);
}

const struct view view_lines = {
    .name = "lines",
    .title = "Lines",
    .subject = "source line",
    .shown = {&column_self, &column_self_amount, &column_source, &column_function},
    .exported = {&column_file, &column_line, &column_function, &column_self, &column_module},
    .build = build_lines,
};

const struct view view_addresses = {
    .name = "addresses",
    .title = "Addresses",
    .subject = "address",
    .shown = {&column_self, &column_address, &column_function, &column_source, &column_module},
    .exported = {&column_address, &column_function, &column_module, &column_file, &column_line,
                 &column_self},
    .build = build_addresses,
};
