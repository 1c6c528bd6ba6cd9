/* The view by what threads were doing: each state, and each file, socket or event in it. */

#include "base/map.h"
#include "query/views/views.h"

COLUMN_GETTER(get_state, .text = thread_state_name((enum thread_state)row->number))

static const struct column column_state = {"state",     "STATE",   "what the threads were doing",
                                           COLUMN_TEXT, get_state, NULL};
static const struct column column_subject = {
    "waits_on", "WAITS ON", "the file, socket or event", COLUMN_NAME, column_get_name, NULL};

static size_t slot_of(const struct query_engine *engine, uint32_t series)
{
    return (size_t)query_series(engine, series)->object * STATE_COUNT +
           query_state_of(engine, series);
}

static uint32_t add_wait(const struct query_engine *engine, struct table *table, uint32_t series,
                         struct map *index_of_key)
{
    enum thread_state state = query_state_of(engine, series);
    const char *subject = query_subject_of(engine, series);
    struct row row =
        table_plain_row(hash_mix(hash_bytes(subject, strlen(subject)), state), subject);

    row.number = state;
    row.id = (uint32_t)map_get(index_of_key, row.key);
    if (!row.id) {
        row.id = (uint32_t)table->rows.count + 1;
        vec_push(&table->rows, row);
        map_put(index_of_key, row.key, row.id);
    }
    return row.id;
}

/* The table's ids lead from a series to its row. Two objects can share one, since a lock may be
 * known by its call or by its name. */
static void build_waits(const struct query_engine *engine, struct table *table)
{
    AUTO_FREE uint32_t *known = memory_zeroed(
        catalog_count(&engine->profile->catalog, TABLE_OBJECT) * STATE_COUNT, sizeof *known);
    struct map index_of_key = {0};

    vec_reset(&table->ids, engine->series_values.count);
    for (uint32_t series = 1; series < table->ids.count; series++) {
        if (!engine->series_values.items[series])
            continue;

        uint32_t *id = &known[slot_of(engine, series)];

        if (!*id)
            *id = add_wait(engine, table, series, &index_of_key);
        table->ids.items[series] = *id;

        struct row *row = &table->rows.items[*id - 1];

        row->self = row->total = cells_add(row->total, engine->series_values.items[series]);
    }
    map_free(&index_of_key);
}

const struct view view_waits = {
    .name = "waits",
    .title = "Waits",
    .subject = "state",
    .metric = METRIC_WALL,
    .has_no_stacks = true,
    .shown = {&column_share, &column_total_amount, &column_trend, &column_state, &column_subject},
    .optional = {&column_total_amount, &column_trend},
    .exported = {&column_state, &column_subject, &column_share},
    .naming = {&column_state, &column_subject},
    .build = build_waits,
    .mark = table_mark_by_ids,
    .enter = {ENTER_PICK_WAIT, "stacks", .view = &view_tree},
    .follows = &view_threads,
};
