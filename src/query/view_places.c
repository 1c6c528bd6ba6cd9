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

/* Returns the id of the stack's row: its index, plus one, before any sorting. */
static uint32_t add_place(const struct query_engine *engine, struct table *table, uint32_t stack,
                          struct map *id_of_key)
{
    struct row row = place_row(engine, stack, table->view == &view_lines);

    row.id = (uint32_t)map_get(id_of_key, row.key);
    if (!row.id) {
        row.id = (uint32_t)table->rows.count + 1;
        vec_push(&table->rows, row);
        map_put(id_of_key, row.key, row.id);
    }
    return row.id;
}

static uint32_t leaf_frame(const struct catalog *catalog, uint32_t series)
{
    return catalog_stack(catalog, catalog_series(catalog, series)->stack)->frame;
}

/* The table's ids lead from a frame to its row. */
static void build_places(const struct query_engine *engine, struct table *table)
{
    const struct catalog *catalog = &engine->profile->catalog;
    size_t frame_count = catalog_count(catalog, TABLE_FRAME);
    struct leaf {
        int64_t value;
        uint32_t stack;
    } *leaves = memory_zeroed(frame_count, sizeof *leaves);
    struct map id_of_key = {0};

    for (uint32_t id = 1; id < engine->series_values.count; id++) {
        if (engine->series_values.items[id]) {
            struct leaf *leaf = &leaves[leaf_frame(catalog, id)];

            leaf->value = cells_add(leaf->value, engine->series_values.items[id]);
            leaf->stack = catalog_series(catalog, id)->stack;
        }
    }
    vec_reset(&table->ids, frame_count);
    for (size_t frame = 0; frame < frame_count; frame++) {
        if (!leaves[frame].stack)
            continue;
        table->ids.items[frame] = add_place(engine, table, leaves[frame].stack, &id_of_key);

        struct row *row = &table->rows.items[table->ids.items[frame] - 1];

        row->total = row->self = cells_add(row->self, leaves[frame].value);
    }
    free(leaves);
    map_free(&id_of_key);
}

static void mark_places(const struct query_engine *engine, const struct table *table,
                        struct row_marks *marks)
{
    uint64_t *bits = table_mark_ids(marks, table->ids.count + 1);

    vec_resize(&marks->by_series, engine->series_values.count);
    for (uint32_t id = 1; id < marks->by_series.count; id++)
        if (engine->series_flags.items[id] & PRESENT)
            marks->by_series.items[id] =
                bits[table->ids.items[leaf_frame(&engine->profile->catalog, id)]];
    free(bits);
}

const struct view view_lines = {
    .name = "lines",
    .title = "Lines",
    .subject = "source line",
    .shown = {&column_self, &column_self_amount, &column_trend, &column_source, &column_function},
    .optional = {&column_self_amount, &column_trend},
    .exported = {&column_file, &column_line, &column_function, &column_self, &column_module},
    .build = build_places,
    .mark = mark_places,
};

const struct view view_addresses = {
    .name = "addresses",
    .title = "Addresses",
    .subject = "address",
    .shown = {&column_self, &column_trend, &column_address, &column_function, &column_source,
              &column_module},
    .optional = {&column_trend},
    .exported = {&column_address, &column_function, &column_module, &column_file, &column_line,
                 &column_self},
    .build = build_places,
    .mark = mark_places,
};
