/* pprof's gzipped protocol buffer. The numbers of its fields are those of profile.proto. */
#include "export/formats.h"

#include <libdeflate.h>

#include "base/map.h"
#include "base/text.h"
#include "query/overview.h"
#include "store/wire.h"

enum {
    COMPRESSION_LEVEL = 6,
    WIRE_TYPE_BITS = 3,
    WIRE_COUNTED = 2,
};

enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME = 9,
    PROFILE_DURATION = 10,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
    PROFILE_COMMENT = 13,
    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUE = 2,
    SAMPLE_LABEL = 3,
    LOCATION_LINE = 4,
};

struct mapping_facts {
    uint64_t limit; /* 0 if the module isn't used */
    bool has_lines;
};

/* Locations have the ids of the catalog's frames plus 1, and mappings those of its modules. */
struct encoder {
    const struct export_request *request;
    const struct query_engine *engine;
    const struct catalog *catalog;
    struct string_pool strings;
    struct map functions; /* from a name and a file to an id */
    bool *has_frame;
    struct mapping_facts *mappings;
    byte_vec out;
    byte_vec message;
    byte_vec inner;
};

static void put_number(byte_vec *out, unsigned field, uint64_t number)
{
    wire_put_number(out, field << WIRE_TYPE_BITS);
    wire_put_number(out, number);
}

/* Appends `message` as a field, and empties it. */
static void put_message(byte_vec *out, unsigned field, byte_vec *message)
{
    wire_put_record(out, field << WIRE_TYPE_BITS | WIRE_COUNTED, message);
}

/* For a message whose fields are all numbers, from the first on. */
static void put_numbers(byte_vec *out, unsigned field, const uint64_t *numbers, unsigned count)
{
    byte_vec message = {0};

    for (unsigned i = 0; i < count; i++)
        if (numbers[i])
            put_number(&message, i + 1, numbers[i]);
    put_message(out, field, &message);
    vec_free(&message);
}

#define PUT_NUMBERS(out, field, ...)                                                               \
    do {                                                                                           \
        const uint64_t numbers_[] = {__VA_ARGS__};                                                 \
                                                                                                   \
        put_numbers(out, field, numbers_, ARRAY_COUNT(numbers_));                                  \
    } while (0)

/* pprof prints names as they are, so they are escaped here. */
static uint32_t add_text(struct encoder *encoder, const char *text)
{
    char *escaped = text_escape(text, TEXT_FILE);
    uint32_t id = string_pool_intern(&encoder->strings, escaped);

    free(escaped);
    return id;
}

static uint32_t add_string(struct encoder *encoder, uint32_t id)
{
    return add_text(encoder, catalog_string(encoder->catalog, id));
}

static void put_label(struct encoder *encoder, const char *key, const char *text, uint64_t number)
{
    if (*text || number)
        PUT_NUMBERS(&encoder->message, SAMPLE_LABEL, add_text(encoder, key),
                    add_text(encoder, text), number);
}

static void put_labels(struct encoder *encoder, uint32_t id)
{
    const struct query_engine *engine = encoder->engine;
    const struct thread_def *thread =
        catalog_thread(encoder->catalog, catalog_series(encoder->catalog, id)->thread);

    put_label(encoder, "thread", catalog_string(encoder->catalog, thread->name), 0);
    put_label(encoder, "tid", "", thread->tid);
    put_label(encoder, "pid", "", thread->pid);
    put_label(encoder, "source", catalog_string(encoder->catalog, thread->source), 0);
    put_label(encoder, "object", query_subject_of(engine, id), 0);
    if (engine->query.metric == METRIC_WALL)
        put_label(encoder, "state", thread_state_name(query_state_of(engine, id)), 0);
    for (size_t i = 0; i < encoder->request->label_count; i++) {
        const char *label = encoder->request->labels[i];
        char *key = memory_format("%.*s", (int)strcspn(label, "="), label);

        put_label(encoder, key, label + strlen(key) + 1, 0);
        free(key);
    }
}

static void put_sample(struct encoder *encoder, uint32_t id)
{
    const struct catalog *catalog = encoder->catalog;

    for (uint32_t stack = catalog_series(catalog, id)->stack; stack;
         stack = catalog_stack(catalog, stack)->parent) {
        wire_put_number(&encoder->inner, catalog_stack(catalog, stack)->frame + 1);
        encoder->has_frame[catalog_stack(catalog, stack)->frame] = true;
    }
    put_message(&encoder->message, SAMPLE_LOCATIONS, &encoder->inner);
    put_number(&encoder->message, SAMPLE_VALUE, (uint64_t)encoder->engine->series_values.items[id]);
    put_labels(encoder, id);
    put_message(&encoder->out, PROFILE_SAMPLE, &encoder->message);
}

/* Without a system name, pprof leaves the name as it is. */
static uint64_t add_function(struct encoder *encoder, uint32_t function, uint32_t file)
{
    uint64_t name = add_text(encoder, call_tree_function_name(&encoder->engine->tree, function));
    uint64_t path = add_string(encoder, file);
    uint64_t id = map_get(&encoder->functions, name << 32 | path);

    if (!id) {
        id = encoder->functions.count + 1;
        map_put(&encoder->functions, name << 32 | path, id);
        PUT_NUMBERS(&encoder->out, PROFILE_FUNCTION, id, name, 0, path);
    }
    return id;
}

static void put_location(struct encoder *encoder, uint32_t id)
{
    const struct call_tree *tree = &encoder->engine->tree;
    const struct frame_def *frame = catalog_frame(encoder->catalog, id);
    struct mapping_facts *mapping = &encoder->mappings[frame->module];
    const uint64_t heads[] = {id + 1, frame->module + 1, frame->offset};
    uint32_t location = frame->location;

    for (unsigned i = 0; i < ARRAY_COUNT(heads); i++)
        put_number(&encoder->message, i + 1, heads[i]);
    for (uint32_t depth = tree->frames.items[id].chain_count; depth--;) {
        const struct location_def *place = catalog_location(encoder->catalog, location);
        uint32_t function = tree->chains.items[tree->frames.items[id].chain_start + depth];

        PUT_NUMBERS(&encoder->message, LOCATION_LINE, add_function(encoder, function, place->file),
                    place->line);
        location = place->caller;
    }
    put_message(&encoder->out, PROFILE_LOCATION, &encoder->message);
    mapping->limit = MAX(mapping->limit, frame->offset | 0xfff);
    mapping->has_lines |= frame->rank == RANK_LINES;
}

/* pprof takes the first for the program. */
static void put_mappings(struct encoder *encoder)
{
    const char *program = session_get(&encoder->engine->profile->session, "name");

    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t id = 0; id < catalog_count(encoder->catalog, TABLE_MODULE); id++) {
            const struct module_def *module = catalog_module(encoder->catalog, id);
            const struct mapping_facts *mapping = &encoder->mappings[id];
            const char *name = text_base_name(catalog_string(encoder->catalog, module->path));

            if (mapping->limit && text_starts_with(name, program) == !pass)
                PUT_NUMBERS(&encoder->out, PROFILE_MAPPING, id + 1, 0, mapping->limit, 0,
                            add_string(encoder, module->path),
                            add_string(encoder, module->build_id), true, mapping->has_lines,
                            mapping->has_lines, mapping->has_lines);
        }
    }
}

/* Profile stores know the heap's metrics by Go's names for them. */
static void put_types(struct encoder *encoder)
{
    static const char *const types[METRIC_COUNT] = {[METRIC_ALLOC_BYTES] = "alloc_space",
                                                    [METRIC_ALLOC_COUNT] = "alloc_objects",
                                                    [METRIC_LIVE_BYTES] = "inuse_space",
                                                    [METRIC_LIVE_COUNT] = "inuse_objects"};
    static const char *const units[] = {
        [UNIT_COUNT] = "count", [UNIT_NS] = "nanoseconds", [UNIT_BYTES] = "bytes"};
    const struct query *query = &encoder->engine->query;
    const struct metric *metric = metric_get(query->metric);
    int64_t rate_hz = overview_measure(encoder->engine->profile, query->range).rate_hz;
    char *name = memory_copy_text(types[query->metric] ? types[query->metric] : metric->name);
    bool is_heap = types[query->metric] != NULL;

    for (char *next = name; (next = strchr(next, '-'));)
        *next = '_';
    PUT_NUMBERS(&encoder->out, PROFILE_SAMPLE_TYPE, add_text(encoder, name),
                add_text(encoder, units[metric->unit]));
    PUT_NUMBERS(&encoder->out, PROFILE_PERIOD_TYPE, add_text(encoder, is_heap ? "space" : name),
                add_text(encoder, units[is_heap ? UNIT_BYTES : metric->unit]));
    put_number(&encoder->out, PROFILE_PERIOD,
               metric->is_sampled && rate_hz > 0 ? NS_PER_S / (uint64_t)rate_hz : 1);
    free(name);
}

static void put_facts(struct encoder *encoder)
{
    const struct profile *profile = encoder->engine->profile;
    struct time_range covered = profile_covered(profile, encoder->engine->query.range);
    uint64_t started_ns = strtoull(session_get(&profile->session, "started_ns"), NULL, 10);
    char *title = export_title(encoder->engine);

    put_number(&encoder->out, PROFILE_TIME, started_ns ? started_ns + covered.from_ns : 0);
    if (!session_is_folded(&profile->session))
        put_number(&encoder->out, PROFILE_DURATION, covered.to_ns - covered.from_ns);
    put_number(&encoder->out, PROFILE_COMMENT, add_text(encoder, title));
    for (size_t i = 0; i < profile->session.notices.count; i++)
        put_number(&encoder->out, PROFILE_COMMENT,
                   add_text(encoder, profile->session.notices.items[i]));
    free(title);
}

static void write_compressed(FILE *out, const byte_vec *bytes)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(COMPRESSION_LEVEL);

    if (!compressor)
        abort();

    size_t room_bytes = libdeflate_gzip_compress_bound(compressor, bytes->count);
    void *room = memory_resize(NULL, room_bytes, 1);

    fwrite(room, 1,
           libdeflate_gzip_compress(compressor, bytes->items, bytes->count, room, room_bytes), out);
    free(room);
    libdeflate_free_compressor(compressor);
}

void pprof_write(FILE *out, const struct export_request *request)
{
    const struct catalog *catalog = &request->engine->profile->catalog;
    struct encoder encoder = {
        .request = request,
        .engine = request->engine,
        .catalog = catalog,
        .has_frame = memory_zeroed(catalog_count(catalog, TABLE_FRAME), sizeof(bool)),
        .mappings =
            memory_zeroed(catalog_count(catalog, TABLE_MODULE), sizeof(struct mapping_facts))};

    query_run(request->engine, &request->query);
    put_types(&encoder);
    put_facts(&encoder);
    for (uint32_t id = 1; id < request->engine->series_values.count; id++)
        if (request->engine->series_values.items[id])
            put_sample(&encoder, id);
    for (uint32_t id = 0; id < catalog_count(catalog, TABLE_FRAME); id++)
        if (encoder.has_frame[id])
            put_location(&encoder, id);
    put_mappings(&encoder);
    for (uint32_t id = 0; id < string_pool_count(&encoder.strings); id++) {
        wire_put_number(&encoder.out, PROFILE_STRING << WIRE_TYPE_BITS | WIRE_COUNTED);
        wire_put_text(&encoder.out, string_pool_text(&encoder.strings, id));
    }
    write_compressed(out, &encoder.out);
    string_pool_free(&encoder.strings);
    map_free(&encoder.functions);
    free(encoder.has_frame);
    free(encoder.mappings);
    vec_free(&encoder.out);
    vec_free(&encoder.message);
    vec_free(&encoder.inner);
}
