#include "store/snapshot/tick_writer.h"

#include "store/catalog_copy.h"
#include "store/snapshot/wire.h"

enum {
    RECORD_TARGET_BYTES = 64 * 1024,
    CELLS_PER_RECORD = 4096,
    TICKS_PER_RESTATEMENT = 100,
    EPOCH_TARGET_BYTES = 8 << 20,
    OLD_EPOCH_TICKS = 3000,
    OLD_EPOCH_BYTES = 1 << 20,
};

static void put_record(struct tick_writer *writer, unsigned type)
{
    wire_put_record(&writer->out, type, &writer->body);
}

/* Ends a record of repeated entries once it is large, or after the last entry. */
static void put_entries(struct tick_writer *writer, unsigned type, bool is_last)
{
    if (writer->body.count >= RECORD_TARGET_BYTES || (is_last && writer->body.count))
        put_record(writer, type);
}

static void put_property(struct tick_writer *writer, const char *key)
{
    wire_put_text(&writer->body, key);
    wire_put_text(&writer->body, session_get(&writer->session, key));
    put_record(writer, RECORD_PROPERTY);
}

static void put_notice(struct tick_writer *writer, const char *notice)
{
    wire_put_text(&writer->body, notice);
    put_record(writer, RECORD_NOTICE);
}

void tick_writer_keyframe(struct tick_writer *writer)
{
    struct catalog old = writer->catalog;
    struct catalog_copy copy = {.from = &old, .to = &writer->catalog};

    catalog_init(&writer->catalog);
    for (size_t i = 0; i < writer->levels.count; i++)
        writer->levels.items[i].series =
            catalog_copy_entry(&copy, TABLE_SERIES, writer->levels.items[i].series);
    catalog_copy_reset(&copy);
    catalog_free(&old);

    for (enum table_id table = 0; table < TABLE_COUNT; table++)
        writer->written[table] = 1;
    writer->changed_frames.count = writer->changed_threads.count = 0;
    writer->written_levels.count = 0;
    writer->epoch++;
    writer->epoch_start_tick = writer->tick_count;

    put_record(writer, RECORD_KEYFRAME);
    for (size_t i = 0; i < writer->session.properties.count; i++)
        put_property(writer, writer->session.properties.items[i].key);
    for (size_t i = 0; i < writer->session.notices.count; i++)
        put_notice(writer, writer->session.notices.items[i]);
}

void tick_writer_init(struct tick_writer *writer)
{
    *writer = (struct tick_writer){.epoch_limit_bytes = EPOCH_TARGET_BYTES};
    tick_writer_keyframe(writer);
}

void tick_writer_free(struct tick_writer *writer)
{
    catalog_free(&writer->catalog);
    session_free(&writer->session);
    vec_free(&writer->cells);
    vec_free(&writer->out);
    vec_free(&writer->body);
    vec_free(&writer->changed_frames);
    vec_free(&writer->changed_threads);
    vec_free(&writer->levels);
    vec_free(&writer->written_levels);
}

void tick_writer_set_property(struct tick_writer *writer, const char *key, const char *value)
{
    if (properties_set(&writer->session, key, value))
        put_property(writer, key);
}

void tick_writer_add_notice(struct tick_writer *writer, const char *notice)
{
    if (session_add_notice(&writer->session, notice))
        put_notice(writer, vec_last(&writer->session.notices));
}

/* Entries that are still to be encoded bring their symbol or name along anyway. */
void tick_writer_set_symbol(struct tick_writer *writer, uint32_t frame, enum symbol_rank rank,
                            uint32_t location)
{
    if (catalog_set_symbol(&writer->catalog, frame, rank, location) &&
        frame < writer->written[TABLE_FRAME])
        vec_push(&writer->changed_frames, frame);
}

void tick_writer_name_thread(struct tick_writer *writer, uint32_t thread, const char *name)
{
    uint32_t id = catalog_add_string(&writer->catalog, name);

    if (catalog_thread(&writer->catalog, thread)->name == id)
        return;
    catalog_set_thread_name(&writer->catalog, thread, id);
    if (thread < writer->written[TABLE_THREAD])
        vec_push(&writer->changed_threads, thread);
}

void tick_writer_describe_thread(struct tick_writer *writer, uint32_t thread,
                                 struct thread_facts facts)
{
    if (catalog_set_thread_facts(&writer->catalog, thread, facts) &&
        thread < writer->written[TABLE_THREAD])
        vec_push(&writer->changed_threads, thread);
}

void tick_writer_add(struct tick_writer *writer, struct series_def series, uint64_t detail,
                     int64_t value)
{
    tick_writer_add_to(writer, catalog_intern(&writer->catalog, TABLE_SERIES, &series), detail,
                       value);
}

void tick_writer_add_to(struct tick_writer *writer, uint32_t series, uint64_t detail, int64_t value)
{
    vec_push(&writer->cells, (struct cell){series, detail, value});
    if (writer->cells.count > writer->normalize_at + CELLS_PER_RECORD) {
        cells_normalize(&writer->cells, &writer->catalog);
        writer->normalize_at = writer->cells.count * 2;
    }
}

void tick_writer_set_level(struct tick_writer *writer, struct series_def series, int64_t value)
{
    struct cell level = {catalog_intern(&writer->catalog, TABLE_SERIES, &series), 0, value};

    for (size_t i = 0; i < writer->levels.count; i++) {
        if (writer->levels.items[i].series == level.series) {
            writer->levels.items[i] = level;
            return;
        }
    }
    vec_push(&writer->levels, level);
}

static void put_definition(struct tick_writer *writer, enum table_id table, uint32_t id)
{
    const struct schema *schema = catalog_schema(table);

    if (table == TABLE_STRING) {
        wire_put_text(&writer->body, catalog_string(&writer->catalog, id));
        return;
    }
    if (!writer->body.count)
        wire_put_number(&writer->body, schema->field_count);
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        uint64_t value = catalog_field_get(catalog_entry(&writer->catalog, table, id), field);

        /* A parent is most often the entry just before, so its distance compresses best. */
        wire_put_number(&writer->body, value && field->table == table ? id - value : value);
    }
}

static void put_symbols(struct tick_writer *writer)
{
    int64_t previous_frame = 0;
    int64_t previous_location = 0;

    for (size_t i = 0; i < writer->changed_frames.count; i++) {
        uint32_t id = writer->changed_frames.items[i];
        const struct frame_def *frame = catalog_frame(&writer->catalog, id);

        if (!writer->body.count)
            previous_frame = previous_location = 0;
        wire_put_signed(&writer->body, id - previous_frame);
        wire_put_signed(&writer->body, frame->location - previous_location);
        wire_put_number(&writer->body, frame->rank);
        previous_frame = id;
        previous_location = frame->location;
        put_entries(writer, RECORD_SYMBOLS, i + 1 == writer->changed_frames.count);
    }
    writer->changed_frames.count = 0;
}

static void put_thread_names(struct tick_writer *writer)
{
    for (size_t i = 0; i < writer->changed_threads.count; i++) {
        uint32_t id = writer->changed_threads.items[i];

        wire_put_number(&writer->body, id);
        wire_put_number(&writer->body, catalog_thread(&writer->catalog, id)->name);
        put_entries(writer, RECORD_THREAD_NAMES, i + 1 == writer->changed_threads.count);
    }
}

static void put_thread_facts(struct tick_writer *writer)
{
    for (size_t i = 0; i < writer->changed_threads.count; i++) {
        uint32_t id = writer->changed_threads.items[i];
        struct thread_facts facts = catalog_thread(&writer->catalog, id)->facts;

        if (facts.biased_priority || facts.end_ns) {
            wire_put_number(&writer->body, id);
            wire_put_number(&writer->body, facts.biased_priority);
            wire_put_number(&writer->body, facts.end_ns);
        }
        put_entries(writer, RECORD_THREAD_FACTS, i + 1 == writer->changed_threads.count);
    }
}

void tick_writer_flush_definitions(struct tick_writer *writer)
{
    for (enum table_id table = 0; table < TABLE_COUNT; table++) {
        size_t count = catalog_count(&writer->catalog, table);

        for (uint32_t id = (uint32_t)writer->written[table]; id < count; id++) {
            put_definition(writer, table, id);
            put_entries(writer, RECORD_DEFINITIONS + table, id + 1 == count);
            if (table == TABLE_FRAME && catalog_frame(&writer->catalog, id)->location)
                vec_push(&writer->changed_frames, id);
            if (table == TABLE_THREAD)
                vec_push(&writer->changed_threads, id);
        }
        writer->written[table] = count;
    }
    put_symbols(writer);
    put_thread_names(writer);
    put_thread_facts(writer);
    writer->changed_threads.count = 0;
}

static uint64_t common_divisor(uint64_t left, uint64_t right)
{
    while (right) {
        uint64_t rest = left % right;

        left = right;
        right = rest;
    }
    return left;
}

/* Sampled times are multiples of the sampling period, so dividing makes most of them 1. */
static void put_cells(struct tick_writer *writer, const struct cell *cells, size_t count)
{
    uint64_t scale = 0;
    uint64_t previous = 0;
    bool has_details = false;

    for (size_t i = 0; i < count; i++) {
        scale = cells[i].value < 0 ? 1 : common_divisor((uint64_t)cells[i].value, scale);
        has_details |= cells[i].detail != 0;
    }
    scale = MAX(scale, 1);
    wire_put_number(&writer->body, scale);
    wire_put_number(&writer->body, has_details);
    for (size_t i = 0; i < count; i++) {
        wire_put_number(&writer->body, cells[i].series - previous);
        if (has_details)
            wire_put_number(&writer->body, cells[i].detail);
        wire_put_signed(&writer->body, cells[i].value / (int64_t)scale);
        previous = cells[i].series;
    }
    put_record(writer, RECORD_CELLS);
}

/* Cells share a record if their values are likely to have a large common divisor. */
enum cell_group {
    GROUP_COUNTS,
    GROUP_CPU,
    GROUP_TIMES,
    GROUP_BYTES,
    GROUP_END,
};

static enum cell_group group_of(uint32_t metric)
{
    static const enum cell_group groups[] = {
        [UNIT_COUNT] = GROUP_COUNTS, [UNIT_NS] = GROUP_TIMES, [UNIT_BYTES] = GROUP_BYTES};

    return metric == METRIC_CPU ? GROUP_CPU : groups[metric_get(metric)->unit];
}

static void put_group(struct tick_writer *writer, enum cell_group group)
{
    AUTO_FREE cell_vec batch = {0};

    for (size_t i = 0; i < writer->cells.count; i++) {
        struct cell cell = writer->cells.items[i];

        if (group_of(catalog_series(&writer->catalog, cell.series)->metric) == group)
            vec_push(&batch, cell);
        if (batch.count == CELLS_PER_RECORD || (batch.count && i + 1 == writer->cells.count)) {
            put_cells(writer, batch.items, batch.count);
            batch.count = 0;
        }
    }
}

/* Now and then all are written, so that a reader never has to look far back for one. */
static void add_changed_levels(struct tick_writer *writer)
{
    if (++writer->tick_count % TICKS_PER_RESTATEMENT == 0)
        writer->written_levels.count = 0;
    for (size_t i = 0; i < writer->levels.count; i++)
        if (i >= writer->written_levels.count ||
            writer->levels.items[i].value != writer->written_levels.items[i].value)
            vec_push(&writer->cells, writer->levels.items[i]);
    writer->written_levels.count = 0;
    vec_append(&writer->written_levels, writer->levels.items, writer->levels.count);
}

static void put_all_cells(struct tick_writer *writer)
{
    tick_writer_flush_definitions(writer);
    cells_normalize(&writer->cells, &writer->catalog);
    for (enum cell_group group = 0; group < GROUP_END; group++)
        put_group(writer, group);
    writer->cells.count = writer->normalize_at = 0;
}

void tick_writer_close_carried(struct tick_writer *writer)
{
    put_all_cells(writer);
    put_record(writer, RECORD_CARRIED);
}

void tick_writer_close_tick(struct tick_writer *writer, uint64_t start_ns, uint64_t end_ns)
{
    add_changed_levels(writer);
    put_all_cells(writer);
    wire_put_number(&writer->body, start_ns);
    wire_put_number(&writer->body, end_ns - start_ns);
    put_record(writer, RECORD_TICK);
}

void tick_writer_end(struct tick_writer *writer)
{
    tick_writer_flush_definitions(writer);
    put_record(writer, RECORD_END);
}

/* With a slow turnover of threads, memory would otherwise climb for hours before it levelled. */
bool tick_writer_wants_keyframe(const struct tick_writer *writer)
{
    bool is_old = writer->tick_count - writer->epoch_start_tick >= OLD_EPOCH_TICKS;

    return catalog_bytes(&writer->catalog) >
           MIN(writer->epoch_limit_bytes, is_old ? OLD_EPOCH_BYTES : SIZE_MAX);
}

bool tick_writer_is_full(const struct tick_writer *writer)
{
    return catalog_bytes(&writer->catalog) > WIRE_MAX_EPOCH_BYTES / 3 ||
           writer->cells.count > WIRE_MAX_TICK_CELLS / 2;
}
