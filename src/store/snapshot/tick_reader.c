#include "store/snapshot/tick_reader.h"

#include <inttypes.h>

#include "store/snapshot/wire.h"

enum {
    MAX_FIELDS = 64,
};

void tick_reader_init(struct tick_reader *reader, struct profile *profile)
{
    *reader = (struct tick_reader){
        .profile = profile,
        .copy = {.from = &reader->epoch, .to = &profile->catalog},
        .generation = profile->generation,
    };
    catalog_init(&reader->epoch);
}

void tick_reader_free(struct tick_reader *reader)
{
    catalog_copy_reset(&reader->copy);
    catalog_free(&reader->epoch);
    vec_free(&reader->cells);
}

static bool check_id(const struct tick_reader *reader, enum table_id table, uint64_t id,
                     struct error *error)
{
    return id < catalog_count(&reader->epoch, table) ||
           error_set(error, "a record refers to %s %" PRIu64 ", which is not defined",
                     catalog_schema(table)->name, id);
}

static bool read_text(struct byte_cursor *body, char text[CATALOG_MAX_STRING_BYTES + 1],
                      struct error *error)
{
    struct byte_cursor bytes = byte_cursor_block(body);
    size_t length = bytes.left_bytes;

    if (length > CATALOG_MAX_STRING_BYTES)
        return error_set(error, "a string of %zu bytes is over the limit of %d", length,
                         CATALOG_MAX_STRING_BYTES);
    if (length)
        memcpy(text, bytes.next, length);
    text[length] = '\0';
    return strlen(text) == length || error_set(error, "a string holds a zero byte");
}

static bool read_field(const struct tick_reader *reader, enum table_id table,
                       const struct field *field, uint64_t value, union catalog_entry *entry,
                       struct error *error)
{
    if (field->type != FIELD_U64 && value > UINT32_MAX)
        return error_set(error, "a field of a %s is over 32 bits", catalog_schema(table)->name);
    if (field->type == FIELD_ID && !check_id(reader, field->table, value, error))
        return false;
    if (value && field->table == table)
        value = catalog_count(&reader->epoch, table) - value;
    catalog_field_set(entry, field, value);
    return true;
}

static bool read_entry(struct tick_reader *reader, enum table_id table, struct byte_cursor *body,
                       uint64_t field_count, uint32_t *id, struct error *error)
{
    const struct schema *schema = catalog_schema(table);
    union catalog_entry entry = {0};
    char text[CATALOG_MAX_STRING_BYTES + 1];

    if (table == TABLE_STRING) {
        if (!read_text(body, text, error))
            return false;
        *id = catalog_add_string(&reader->epoch, text);
        return true;
    }
    for (size_t i = 0; i < field_count; i++) {
        uint64_t value = byte_cursor_leb128(body);

        if (i < schema->field_count &&
            !read_field(reader, table, &schema->fields[i], value, &entry, error))
            return false;
    }
    *id = catalog_intern(&reader->epoch, table, &entry);
    return *id || error_set(error, "a %s is deeper than the limit of %" PRIu32, schema->name,
                            schema->max_depth);
}

static bool read_definitions(struct tick_reader *reader, enum table_id table,
                             struct byte_cursor *body, struct error *error)
{
    const struct schema *schema = catalog_schema(table);
    uint64_t field_count = table == TABLE_STRING ? 0 : byte_cursor_leb128(body);

    if (field_count + schema->optional_count < schema->field_count || field_count > MAX_FIELDS)
        return error_set(error, "a %s has %" PRIu64 " fields", schema->name, field_count);
    while (body->left_bytes) {
        size_t expected = catalog_count(&reader->epoch, table);
        uint32_t id;

        if (!read_entry(reader, table, body, field_count, &id, error))
            return false;
        if (id != expected && !body->has_failed)
            return error_set(error, "a %s is defined twice", schema->name);
    }
    return catalog_bytes(&reader->epoch) <= WIRE_MAX_EPOCH_BYTES ||
           error_set(error, "the definitions of one epoch are over the limit of %d MiB",
                     WIRE_MAX_EPOCH_BYTES >> 20);
}

static bool read_symbols(struct tick_reader *reader, struct byte_cursor *body, struct error *error)
{
    uint64_t frame = 0;
    uint64_t location = 0;

    while (body->left_bytes) {
        frame += (uint64_t)wire_get_signed(body);
        location += (uint64_t)wire_get_signed(body);

        uint64_t rank = byte_cursor_leb128(body);

        if (!check_id(reader, TABLE_FRAME, frame, error) ||
            !check_id(reader, TABLE_LOCATION, location, error))
            return false;
        if (catalog_set_symbol(&reader->epoch, (uint32_t)frame, MIN(rank, RANK_LINES),
                               (uint32_t)location))
            catalog_copy_refresh(&reader->copy, TABLE_FRAME, (uint32_t)frame);
    }
    return true;
}

static bool read_thread_names(struct tick_reader *reader, struct byte_cursor *body,
                              struct error *error)
{
    while (body->left_bytes) {
        uint64_t thread = byte_cursor_leb128(body);
        uint64_t name = byte_cursor_leb128(body);

        if (!check_id(reader, TABLE_THREAD, thread, error) ||
            !check_id(reader, TABLE_STRING, name, error))
            return false;
        catalog_set_thread_name(&reader->epoch, (uint32_t)thread, (uint32_t)name);
        catalog_copy_refresh(&reader->copy, TABLE_THREAD, (uint32_t)thread);
    }
    return true;
}

static bool read_thread_facts(struct tick_reader *reader, struct byte_cursor *body,
                              struct error *error)
{
    while (body->left_bytes) {
        uint64_t thread = byte_cursor_leb128(body);
        struct thread_facts facts = {.biased_priority = (uint32_t)byte_cursor_leb128(body)};

        facts.end_ns = byte_cursor_leb128(body);
        if (!check_id(reader, TABLE_THREAD, thread, error))
            return false;
        if (catalog_set_thread_facts(&reader->epoch, (uint32_t)thread, facts))
            catalog_copy_refresh(&reader->copy, TABLE_THREAD, (uint32_t)thread);
    }
    return true;
}

static bool read_cells(struct tick_reader *reader, struct byte_cursor *body, struct error *error)
{
    uint64_t scale = byte_cursor_leb128(body);
    bool has_details = byte_cursor_leb128(body) != 0;
    uint64_t series = 0;

    while (body->left_bytes) {
        series += byte_cursor_leb128(body);

        uint64_t detail = has_details ? byte_cursor_leb128(body) : 0;
        int64_t value;

        if (__builtin_mul_overflow(wire_get_signed(body), scale, &value) ||
            detail >> CELL_DETAIL_BITS)
            return error_set(error, "a measurement is too large");
        if (!check_id(reader, TABLE_SERIES, series, error))
            return false;
        if (reader->cells.count == WIRE_MAX_TICK_CELLS)
            return error_set(error, "a tick is over the limit of %d cells", WIRE_MAX_TICK_CELLS);
        vec_push(&reader->cells, (struct cell){series, detail, value});
    }
    return true;
}

/* Gives the open tick's cells their ids in the profile, and drops those that it doesn't want. */
static void translate_cells(struct tick_reader *reader)
{
    size_t kept = 0;

    for (size_t i = 0; i < reader->cells.count; i++) {
        struct cell cell = reader->cells.items[i];
        uint32_t metric = catalog_series(&reader->epoch, cell.series)->metric;

        if (profile_wants(reader->profile, metric, reader->tick_start_ns)) {
            cell.series = catalog_copy_entry(&reader->copy, TABLE_SERIES, cell.series);
            reader->cells.items[kept++] = cell;
        }
    }
    reader->cells.count = kept;
}

static bool read_tick(struct tick_reader *reader, struct byte_cursor *body, struct error *error)
{
    uint64_t start_ns = byte_cursor_leb128(body);
    uint64_t length_ns = byte_cursor_leb128(body);

    if (body->has_failed || !length_ns || start_ns >= WIRE_MAX_TIME_NS ||
        length_ns >= WIRE_MAX_TIME_NS - start_ns)
        return error_set(error, "a tick has an impossible time");

    bool continues =
        start_ns == reader->tick_start_ns && start_ns + length_ns == reader->tick_end_ns;

    if (start_ns < reader->tick_end_ns && !continues)
        return error_set(error, "time runs backwards");
    reader->tick_start_ns = start_ns;
    reader->tick_end_ns = start_ns + length_ns;
    translate_cells(reader);
    profile_add_tick(reader->profile, start_ns, reader->tick_end_ns, &reader->cells);
    reader->cells.count = 0;
    return true;
}

/* What was held before the first tick. Anywhere else it would count twice. */
static void read_carried(struct tick_reader *reader)
{
    size_t kept = 0;

    for (size_t i = 0; i < reader->cells.count && !reader->profile->tick_count; i++)
        if (metric_carries_over(
                catalog_series(&reader->epoch, reader->cells.items[i].series)->metric))
            reader->cells.items[kept++] = reader->cells.items[i];
    reader->cells.count = kept;
    translate_cells(reader);
    if (reader->cells.count)
        profile_carry(reader->profile, 0, &reader->cells);
    reader->cells.count = 0;
}

/* Cells that no tick has closed come from a recording that was cut, and then given symbols. */
static void read_keyframe(struct tick_reader *reader)
{
    if (reader->on_epoch_end)
        reader->on_epoch_end(reader->context, &reader->epoch);
    reader->cells.count = 0;
    catalog_copy_reset(&reader->copy);
    catalog_free(&reader->epoch);
    catalog_init(&reader->epoch);
    reader->has_keyframe = true;
}

static bool read_session(struct session *session, uint64_t type, struct byte_cursor *body,
                         struct error *error)
{
    char first[CATALOG_MAX_STRING_BYTES + 1];
    char second[CATALOG_MAX_STRING_BYTES + 1];

    if (!read_text(body, first, error) ||
        (type == RECORD_PROPERTY && !read_text(body, second, error)))
        return false;
    if (body->has_failed)
        return true;
    if (type == RECORD_PROPERTY)
        properties_set(session, first, second);
    else
        session_add_notice(session, first);
    return true;
}

static bool read_record(struct tick_reader *reader, uint64_t type, struct byte_cursor *body,
                        struct error *error)
{
    if (type >= RECORD_DEFINITIONS && type < RECORD_DEFINITIONS + TABLE_COUNT)
        return read_definitions(reader, (enum table_id)(type - RECORD_DEFINITIONS), body, error);
    switch (type) {
    case RECORD_KEYFRAME:
        read_keyframe(reader);
        return true;
    case RECORD_PROPERTY:
    case RECORD_NOTICE:
        return read_session(&reader->profile->session, type, body, error);
    case RECORD_SYMBOLS:
        return read_symbols(reader, body, error);
    case RECORD_THREAD_NAMES:
        return read_thread_names(reader, body, error);
    case RECORD_THREAD_FACTS:
        return read_thread_facts(reader, body, error);
    case RECORD_CELLS:
        return read_cells(reader, body, error);
    case RECORD_TICK:
        return read_tick(reader, body, error);
    case RECORD_CARRIED:
        read_carried(reader);
        return true;
    case RECORD_END:
        reader->profile->is_complete = true;
        return true;
    default:
        return true; /* from a later release */
    }
}

bool tick_reader_apply(struct tick_reader *reader, const uint8_t *records, size_t size_bytes,
                       struct error *error)
{
    if (!size_bytes)
        return true;

    struct byte_cursor wire = {.next = records, .left_bytes = size_bytes};

    while (wire.left_bytes) {
        uint64_t type = byte_cursor_leb128(&wire);
        struct byte_cursor body = byte_cursor_block(&wire);

        if (wire.has_failed)
            return error_set(error, "a record is longer than its block");
        if (body.left_bytes > WIRE_MAX_RECORD_BYTES)
            return error_set(error, "a record of %" PRIu64 " bytes is over the limit of %d MiB",
                             body.left_bytes, WIRE_MAX_RECORD_BYTES >> 20);
        if (!reader->has_keyframe && type != RECORD_KEYFRAME)
            return error_set(error, "the first record is not a keyframe");
        if (reader->generation != reader->profile->generation) {
            catalog_copy_reset(&reader->copy);
            reader->generation = reader->profile->generation;
        }
        if (!read_record(reader, type, &body, error))
            return false;
        if (body.has_failed)
            return error_set(error, "a record of type %" PRIu64 " ends inside a field", type);
        if (type == RECORD_TICK || type == RECORD_KEYFRAME)
            profile_fit(reader->profile);
    }
    return true;
}
