/* The one stack that a live allocation came from, the innermost frame first. */
#include "query/memory/live/live_sums.h"
#include "query/memory/parts.h"
#include "query/table/table.h"

/* Modules and offsets stay the same when symbols arrive, and when the catalog is rebuilt. */
static uint64_t frame_key(const struct catalog *catalog, uint32_t id)
{
    const struct frame_def *frame = catalog_frame(catalog, id);
    const char *path = catalog_string(catalog, catalog_module(catalog, frame->module)->path);

    return hash_mix(hash_bytes(path, strlen(path)), frame->offset);
}

static uint64_t stack_key(const struct catalog *catalog, uint32_t stack)
{
    AUTO_FREE u32_vec frames = {0};
    uint64_t key = 0;

    for (; stack; stack = catalog_stack(catalog, stack)->parent)
        vec_push(&frames, catalog_stack(catalog, stack)->frame);
    while (frames.count)
        key = table_path_key(key, frame_key(catalog, frames.items[--frames.count]));
    return key;
}

struct view_subject view_origin_find_subject(const struct query_engine *engine,
                                             const struct row *row)
{
    const struct live_sum *sum = row->data;
    struct view_subject subject = {.key = stack_key(&engine->profile->catalog, sum->stack)};

    for (uint32_t node = sum->leaf; node > sum->site; node = engine->tree.nodes.items[node].parent)
        subject.row_index++;
    return subject;
}

static uint32_t find_stack(const struct query_engine *engine, uint64_t key)
{
    const struct catalog *catalog = &engine->profile->catalog;
    size_t count = engine->tree.node_of_stack.count;
    AUTO_FREE uint64_t *keys = memory_zeroed(count, sizeof *keys);
    uint32_t found = 0;

    for (uint32_t id = 1; !found && id < count; id++) {
        const struct stack_def *stack = catalog_stack(catalog, id);

        keys[id] = table_path_key(keys[stack->parent], frame_key(catalog, stack->frame));
        found = keys[id] == key ? id : 0;
    }
    return found;
}

static void build_origin(const struct query_engine *engine, struct table *table)
{
    table_add_frames(table, engine, (struct row){0}, find_stack(engine, table->subject_key));
}

static const struct column column_frame = {
    NULL,        "STACK",         "where it was acquired, the innermost frame first",
    COLUMN_NAME, column_get_name, NULL};

const struct view view_origin = {
    .title = "Stack",
    .metric = METRIC_LIVE_BYTES,
    .spare_metric = METRIC_RSS,
    .has_fixed_order = true,
    .shown = {&column_frame, &column_source, &column_module},
    .build = build_origin,
    .enter.action = ENTER_SOURCE,
};
