#include "query/memory/live_rows.h"

#include "query/resources/overview.h"

/* A row goes by its site. */
static struct row make_row(const struct live_sum *sum, const struct query_engine *engine)
{
    const struct catalog *catalog = &engine->profile->catalog;
    struct row row = table_plain_row(0, "[unexplained]");

    if (sum->kind != LIVE_UNEXPLAINED) {
        const struct location_def *location = catalog_location(
            catalog, call_tree_locate(&engine->tree, catalog, sum->stack, sum->site));

        row = table_function_row(engine, engine->tree.nodes.items[sum->site].function);
        row.file = catalog_string(catalog, location->file);
        row.line = location->line;
    }
    row.key = sum->key;
    row.id = sum->id;
    row.total = sum->bytes;
    row.self = sum->count;
    row.data = sum;
    row.is_exact = sum->kind == LIVE_TOUCHED || (sum->kind >= LIVE_MAPPING && !engine->has_drops);
    return row;
}

void live_rows_add(const struct query_engine *engine, struct table *table, live_sum_vec sums)
{
    table->data = sums.items;
    if (overview_lacks(engine->profile, engine->query.metric))
        return;
    vec_for_each (const struct live_sum, sum, &sums)
        if (sum->count || sum->bytes || sum->kind == LIVE_UNEXPLAINED)
            vec_push(&table->rows, make_row(sum, engine));
}

static const char *name_briefly(const struct live_sum *sum)
{
    return sum->kind == LIVE_UNEXPLAINED               ? ""
           : sum->has_exited && sum->kind == LIVE_HEAP ? "exited"
                                                       : live_sum_kind_name(sum->kind);
}

COLUMN_GETTER(get_kind, .text = live_sum_kind_name(live_rows_sum(row)->kind))
COLUMN_GETTER(get_short_kind, .text = name_briefly(row->data))
COLUMN_GETTER(get_shown_bytes, .number = row->total,
              .is_missing = live_sum_unit(row->data) != UNIT_BYTES ||
                            live_rows_sum(row)->kind == LIVE_UNEXPLAINED)
COLUMN_GETTER(get_stack, .number = live_rows_sum(row)->leaf)
COLUMN_GETTER(get_unreachable, .number = live_rows_sum(row)->unreachable_bytes,
              .is_missing = !live_rows_sum(row)->is_scanned)
COLUMN_GETTER(get_lost, .number = MAX(live_rows_sum(row)->unreachable_bytes, 1),
              .is_missing = !live_rows_sum(row)->is_scanned)

static char *format_lost(const struct row *row, const struct scale *scale)
{
    int64_t bytes = live_rows_sum(row)->unreachable_bytes;

    return bytes ? memory_format("%s%s", scale->is_estimate ? "~" : "",
                                 units_format(UNIT_BYTES, bytes).text)
                 : memory_copy_text("none");
}

const struct column column_kind = {"kind",      "KIND",   "heap, touched, mapping, fd or thread",
                                   COLUMN_TEXT, get_kind, NULL};
const struct column column_short_kind = {
    NULL,
    "KIND",
    "heap, mapping, fd or thread; touched is pages that it wrote first, runtime is the C library's "
    "own heap, and exited is heap that a process left",
    COLUMN_WORD,
    get_short_kind,
    NULL};
const struct column column_bytes = {.key = "bytes", .type = COLUMN_BYTES, .get = column_get_total};
const struct column column_held_bytes = {
    NULL, "BYTES", "how much is held, at the size requested", COLUMN_BYTES, get_shown_bytes, NULL};
const struct column column_held_count = {
    "count",
    "COUNT",
    "how many blocks, mappings, descriptors or threads are held",
    COLUMN_SPARSE_COUNT,
    column_get_self,
    NULL};
const struct column column_lost = {NULL,
                                   "LOST",
                                   "how much of that nothing pointed to, at the last scan",
                                   COLUMN_SPARSE_BYTES,
                                   get_lost,
                                   format_lost};
const struct column column_unreachable = {
    .key = "unreachable_bytes", .type = COLUMN_BYTES, .get = get_unreachable};
const struct column column_stack = {.key = "stack", .type = COLUMN_STACK, .get = get_stack};
