#include "store/catalog.h"

#define U32(type, member)                                                                          \
    {                                                                                              \
        offsetof(struct type, member), FIELD_U32, TABLE_COUNT                                      \
    }
#define U64(type, member)                                                                          \
    {                                                                                              \
        offsetof(struct type, member), FIELD_U64, TABLE_COUNT                                      \
    }
#define ID(type, member, table)                                                                    \
    {                                                                                              \
        offsetof(struct type, member), FIELD_ID, table                                             \
    }

static const struct schema schemas[TABLE_COUNT] = {
    [TABLE_STRING] = {.name = "string"},
    [TABLE_MODULE] = {.name = "module",
                      .entry_bytes = sizeof(struct module_def),
                      .key_bytes = sizeof(struct module_def),
                      .field_count = 4,
                      .fields = {ID(module_def, path, TABLE_STRING),
                                 ID(module_def, build_id, TABLE_STRING), U32(module_def, kind),
                                 U32(module_def, variant)}},
    [TABLE_LOCATION] = {.name = "location",
                        .entry_bytes = sizeof(struct location_def),
                        .key_bytes = offsetof(struct location_def, defined_in),
                        .field_count = 5,
                        .optional_count = 1,
                        .fields = {ID(location_def, caller, TABLE_LOCATION),
                                   ID(location_def, function, TABLE_STRING),
                                   ID(location_def, file, TABLE_STRING), U32(location_def, line),
                                   ID(location_def, defined_in, TABLE_STRING)},
                        .depth_offset = offsetof(struct location_def, depth),
                        .max_depth = CATALOG_MAX_INLINE_DEPTH},
    [TABLE_FRAME] = {.name = "frame",
                     .entry_bytes = sizeof(struct frame_def),
                     .key_bytes = offsetof(struct frame_def, location),
                     .field_count = 2,
                     .fields = {ID(frame_def, module, TABLE_MODULE), U64(frame_def, offset)}},
    [TABLE_STACK] = {.name = "stack",
                     .entry_bytes = sizeof(struct stack_def),
                     .key_bytes = offsetof(struct stack_def, depth),
                     .field_count = 2,
                     .fields = {ID(stack_def, parent, TABLE_STACK),
                                ID(stack_def, frame, TABLE_FRAME)},
                     .depth_offset = offsetof(struct stack_def, depth),
                     .max_depth = CATALOG_MAX_STACK_DEPTH},
    [TABLE_THREAD] = {.name = "thread",
                      .entry_bytes = sizeof(struct thread_def),
                      .key_bytes = offsetof(struct thread_def, name),
                      .field_count = 4,
                      .optional_count = 1,
                      .fields = {U32(thread_def, pid), U32(thread_def, tid),
                                 U64(thread_def, start_ns), ID(thread_def, source, TABLE_STRING)}},
    [TABLE_OBJECT] = {.name = "object",
                      .entry_bytes = sizeof(struct object_def),
                      .key_bytes = sizeof(struct object_def),
                      .field_count = 8,
                      .optional_count = 5,
                      .fields = {ID(object_def, kind, TABLE_STRING),
                                 ID(object_def, name, TABLE_STRING), U64(object_def, address),
                                 ID(object_def, call, TABLE_STRING), U32(object_def, pid),
                                 ID(object_def, stack, TABLE_STACK), U32(object_def, flags),
                                 ID(object_def, wake_up, TABLE_STACK)}},
    [TABLE_SERIES] = {.name = "series",
                      .entry_bytes = sizeof(struct series_def),
                      .key_bytes = sizeof(struct series_def),
                      .field_count = 4,
                      .fields = {U32(series_def, metric), ID(series_def, thread, TABLE_THREAD),
                                 ID(series_def, stack, TABLE_STACK),
                                 ID(series_def, object, TABLE_OBJECT)}},
};

const struct schema *catalog_schema(enum table_id table)
{
    return &schemas[table];
}

uint64_t catalog_field_get(const void *entry, const struct field *field)
{
    const void *place = (const char *)entry + field->offset;

    return field->type == FIELD_U64 ? *(const uint64_t *)place : *(const uint32_t *)place;
}

void catalog_field_set(void *entry, const struct field *field, uint64_t value)
{
    void *place = (char *)entry + field->offset;

    if (field->type == FIELD_U64)
        *(uint64_t *)place = value;
    else
        *(uint32_t *)place = (uint32_t)value;
}

static void *entry_at(const struct catalog *catalog, enum table_id table, size_t id)
{
    return catalog->tables[table].entries + id * schemas[table].entry_bytes;
}

static void *append_zeroed(struct catalog *catalog, enum table_id id)
{
    struct catalog_table *table = &catalog->tables[id];
    size_t entry_bytes = schemas[id].entry_bytes;

    table->entries = vec_grow(table->entries, &table->capacity, table->count + 1, entry_bytes);
    return memset(entry_at(catalog, id, table->count++), 0, entry_bytes);
}

void catalog_init(struct catalog *catalog)
{
    *catalog = (struct catalog){0};
    for (enum table_id table = TABLE_MODULE; table < TABLE_COUNT; table++)
        append_zeroed(catalog, table);
}

void catalog_free(struct catalog *catalog)
{
    string_pool_free(&catalog->strings);
    for (enum table_id table = TABLE_MODULE; table < TABLE_COUNT; table++) {
        free(catalog->tables[table].entries);
        id_index_free(&catalog->tables[table].index);
    }
    *catalog = (struct catalog){0};
}

size_t catalog_bytes(const struct catalog *catalog)
{
    size_t bytes = string_pool_bytes(&catalog->strings);

    for (enum table_id table = TABLE_MODULE; table < TABLE_COUNT; table++)
        bytes += catalog->tables[table].capacity * schemas[table].entry_bytes +
                 id_index_bytes(&catalog->tables[table].index);
    return bytes;
}

size_t catalog_count(const struct catalog *catalog, enum table_id table)
{
    return table == TABLE_STRING ? string_pool_count(&catalog->strings)
                                 : catalog->tables[table].count;
}

const void *catalog_entry(const struct catalog *catalog, enum table_id table, uint32_t id)
{
    return entry_at(catalog, table, id);
}

uint32_t catalog_find(const struct catalog *catalog, enum table_id table, const void *entry)
{
    const struct catalog_table *stored = &catalog->tables[table];

    return id_index_find(&stored->index, stored->entries, schemas[table].entry_bytes, entry,
                         schemas[table].key_bytes);
}

/* Inlined into callers that name their table, so that the key's size is a constant there. */
static inline __attribute__((always_inline)) uint32_t intern(struct catalog *catalog,
                                                             enum table_id table, const void *entry)
{
    const struct schema *schema = &schemas[table];
    const struct field depth_field = {.offset = schema->depth_offset, .type = FIELD_U32};
    struct catalog_table *stored = &catalog->tables[table];
    uint64_t depth = 0;

    if (schema->max_depth) {
        uint64_t parent = catalog_field_get(entry, &schema->fields[0]);

        depth = catalog_field_get(entry_at(catalog, table, parent), &depth_field) + 1;
        if (depth > schema->max_depth)
            return 0;
    }

    uint32_t id = id_index_intern(&stored->index, stored->entries, schema->entry_bytes, entry,
                                  schema->key_bytes, stored->count);

    if (id == stored->count) {
        void *added = memcpy(append_zeroed(catalog, table), entry, schema->key_bytes);

        if (table == TABLE_LOCATION)
            ((struct location_def *)added)->defined_in =
                ((const struct location_def *)entry)->defined_in;
        if (depth)
            catalog_field_set(added, &depth_field, depth);
    }
    return id;
}

uint32_t catalog_intern(struct catalog *catalog, enum table_id table, const void *entry)
{
    return intern(catalog, table, entry);
}

uint32_t catalog_add_string(struct catalog *catalog, const char *text)
{
    return string_pool_intern_bytes(&catalog->strings, text,
                                    strnlen(text, CATALOG_MAX_STRING_BYTES));
}

uint32_t catalog_add_module(struct catalog *catalog, const char *path, const char *build_id,
                            enum module_kind kind, uint32_t variant)
{
    struct module_def module = {
        .path = catalog_add_string(catalog, path), .kind = kind, .variant = variant};

    module.build_id = catalog_add_string(catalog, build_id);
    return catalog_intern(catalog, TABLE_MODULE, &module);
}

uint32_t catalog_add_frame(struct catalog *catalog, uint32_t module, uint64_t offset)
{
    return intern(catalog, TABLE_FRAME, &(struct frame_def){.offset = offset, .module = module});
}

uint32_t catalog_add_marker_frame(struct catalog *catalog, const char *marker)
{
    return catalog_add_frame(catalog,
                             catalog_add_module(catalog, marker, "", MODULE_KIND_MARKER, 0), 0);
}

uint32_t catalog_add_stack(struct catalog *catalog, uint32_t parent, uint32_t frame)
{
    return intern(catalog, TABLE_STACK, &(struct stack_def){.parent = parent, .frame = frame});
}

bool catalog_set_symbol(struct catalog *catalog, uint32_t frame, enum symbol_rank rank,
                        uint32_t location)
{
    struct frame_def *def = entry_at(catalog, TABLE_FRAME, frame);

    if (!frame || !location || rank < def->rank || (rank == def->rank && location == def->location))
        return false;
    def->rank = rank;
    def->location = location;
    def->symbol_serial = ++catalog->symbol_serial;
    return true;
}

void catalog_set_thread_name(struct catalog *catalog, uint32_t thread, uint32_t name)
{
    if (thread)
        ((struct thread_def *)entry_at(catalog, TABLE_THREAD, thread))->name = name;
}

bool catalog_set_thread_facts(struct catalog *catalog, uint32_t thread, struct thread_facts facts)
{
    struct thread_facts *known =
        &((struct thread_def *)entry_at(catalog, TABLE_THREAD, thread))->facts;

    facts.end_ns = facts.end_ns ? facts.end_ns : known->end_ns;
    facts.biased_priority = facts.biased_priority ? facts.biased_priority : known->biased_priority;
    if (!thread ||
        (facts.end_ns == known->end_ns && facts.biased_priority == known->biased_priority))
        return false;
    *known = facts;
    return true;
}

static uint32_t add_marker_thread(struct catalog *catalog, uint64_t number, const char *marker)
{
    uint32_t id = catalog_intern(catalog, TABLE_THREAD, &(struct thread_def){.start_ns = number});

    catalog_set_thread_name(catalog, id, catalog_add_string(catalog, marker));
    return id;
}

uint32_t catalog_add_other_thread(struct catalog *catalog)
{
    return add_marker_thread(catalog, 1, MARKER_OTHER);
}

uint32_t catalog_add_overlap_thread(struct catalog *catalog)
{
    return add_marker_thread(catalog, 2, MARKER_OVERLAP);
}
