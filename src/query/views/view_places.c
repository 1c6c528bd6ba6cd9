/* The views that group by where a stack ends: addresses and lines. */
#include "query/table/table.h"

extern const struct view view_lines;

/* A row's number is its address. */
static struct row place_row(const struct query_engine *engine, uint32_t id, bool is_by_line)
{
    const struct tree_frame *frame = &engine->tree.frames.items[id];
    struct row row = table_function_row(
        engine, engine->tree.chains.items[frame->chain_start + frame->chain_count - 1]);

    row.file = frame->file;
    row.line = frame->line;
    row.number = is_by_line ? 0 : catalog_frame(&engine->profile->catalog, id)->offset;
    row.key = hash_mix(hash_mix(row.key, frame->file_hash), is_by_line ? row.line : row.number);
    return row;
}

/* Returns the id of the frame's row: its index, plus one, before any sorting. */
static uint32_t add_place(const struct query_engine *engine, struct table *table, uint32_t frame,
                          struct id_index *index)
{
    struct row row = place_row(engine, frame, table->view == &view_lines);
    size_t step = 0;

    for (uint32_t id; (id = id_index_next(index, (uint32_t)row.key, &step));)
        if (table->rows.items[id - 1].key == row.key)
            return id;
    row.id = (uint32_t)table->rows.count + 1;
    id_index_add(index, (uint32_t)row.key, row.id);
    vec_push(&table->rows, row);
    return row.id;
}

/* Gains and losses on one line can come to nothing. */
static void drop_cancelled(row_vec *rows)
{
    size_t kept = 0;

    for (size_t i = 0; i < rows->count; i++)
        if (rows->items[i].self && kept++ != i)
            rows->items[kept - 1] = rows->items[i];
    rows->count = kept;
}

/* The table's ids lead from a frame to its row. */
static void build_places(const struct query_engine *engine, struct table *table)
{
    size_t frame_count = engine->tree.frames.count;
    int64_t *values = memory_zeroed(frame_count, sizeof *values);
    struct id_index index = {0};

    for (uint32_t id = 1; id < engine->series_values.count; id++)
        cells_add_to(&values[engine->sums.frames.items[id]], engine->series_values.items[id]);
    vec_reset(&table->ids, frame_count);
    for (uint32_t frame = 1; frame < frame_count; frame++) {
        if (!values[frame])
            continue;
        table->ids.items[frame] = add_place(engine, table, frame, &index);

        struct row *row = &table->rows.items[table->ids.items[frame] - 1];

        row->total = row->self = cells_add(row->self, values[frame]);
    }
    free(values);
    drop_cancelled(&table->rows);
    id_index_free(&index);
}

static void mark_places(const struct query_engine *engine, const struct table *table,
                        struct row_marks *marks)
{
    AUTO_FREE uint64_t *bits = table_mark_ids(marks, table->ids.count + 1);

    vec_resize(&marks->by_series, engine->series_values.count);
    for (uint32_t id = 1; id < marks->by_series.count; id++)
        marks->by_series.items[id] = bits[table->ids.items[engine->sums.frames.items[id]]];
}

static const struct column column_address = {
    "address",      "ADDRESS",         "within the module, as objdump shows it",
    COLUMN_ADDRESS, column_get_number, NULL};

const struct view view_lines = {
    .name = "lines",
    .title = "Lines",
    .subject = "source line",
    .shown = {&column_self, &column_self_amount, &column_trend, &column_source, &column_function},
    .optional = {&column_self_amount, &column_trend},
    .exported = {&column_file, &column_line, &column_function, &column_self, &column_module},
    .naming = {&column_file, &column_line, &column_source, &column_function, &column_module},
    .build = build_places,
    .mark = mark_places,
    .is_by_position = true,
    .enter.action = ENTER_SOURCE,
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
    .naming = {&column_address, &column_function, &column_module},
    .build = build_places,
    .mark = mark_places,
    .ties = {&column_address},
    .is_by_position = true,
    .enter.action = ENTER_SOURCE,
};
