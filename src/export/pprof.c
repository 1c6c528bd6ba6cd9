/* pprof's gzipped protocol buffer. The numbers of its fields are those of profile.proto. */
#include "export/formats.h"

#include <libdeflate.h>

#include "base/map.h"
#include "base/text.h"
#include "export/pyroscope.h"
#include "query/resources/overview.h"
#include "store/import/folded_weights.h"
#include "store/snapshot/wire.h"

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

/* A frame, or where stacks are of functions, a function; with neither, it is "[other]". */
struct place {
    uint32_t frame;
    uint32_t function;
};

struct mapping {
    uint32_t module; /* in the call tree */
    uint64_t limit;
    bool has_lines;
};

/* Parca wants the entries of each table numbered from 1, in the order of the file. */
struct encoder {
    const struct export_request *request;
    const struct query_engine *engine;
    const struct catalog *catalog;
    bool is_for_store;
    struct string_pool strings;
    struct map functions; /* from a name and a file to an id */
    struct map place_ids;
    VEC(struct place) places;
    struct map mapping_ids;
    VEC(struct mapping) mappings;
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
    AUTO_FREE byte_vec message = {0};

    for (unsigned i = 0; i < count; i++)
        if (numbers[i])
            put_number(&message, i + 1, numbers[i]);
    put_message(out, field, &message);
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
    AUTO_FREE char *escaped = text_escape(text, TEXT_FILE);
    return string_pool_intern(&encoder->strings, escaped);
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

/* A store drops numbers, and keeps a series for each set of labels, which objects would flood. */
static void put_series_labels(struct encoder *encoder, uint32_t id)
{
    const struct query_engine *engine = encoder->engine;
    const struct thread_def *thread =
        catalog_thread(encoder->catalog, catalog_series(encoder->catalog, id)->thread);

    put_label(encoder, "thread", catalog_string(encoder->catalog, thread->name), 0);
    put_label(encoder, "source", catalog_string(encoder->catalog, thread->source), 0);
    if (!encoder->is_for_store) {
        put_label(encoder, "tid", "", thread->tid);
        put_label(encoder, "pid", "", thread->pid);
        put_label(encoder, "object", query_subject_of(engine, id), 0);
    }
    if (metric_get(engine->query.metric)->has_states)
        put_label(encoder, "state", thread_state_name(query_state_of(engine, id)), 0);
}

/* Follows the sample's places, and its own labels. */
static void finish_sample(struct encoder *encoder, int64_t value)
{
    put_message(&encoder->message, SAMPLE_LOCATIONS, &encoder->inner);
    put_number(&encoder->message, SAMPLE_VALUE, (uint64_t)value);
    for (size_t i = 0; i < encoder->request->label_count; i++) {
        const char *label = encoder->request->labels[i];
        AUTO_FREE char *key = memory_format("%.*s", (int)strcspn(label, "="), label);

        put_label(encoder, key, label + strlen(key) + 1, 0);
    }
    put_message(&encoder->out, PROFILE_SAMPLE, &encoder->message);
}

static void put_place(struct encoder *encoder, struct place place)
{
    uint64_t key = (uint64_t)place.frame << 32 | place.function;

    if (!map_get(&encoder->place_ids, key)) {
        vec_push(&encoder->places, place);
        map_put(&encoder->place_ids, key, encoder->places.count);
    }
    wire_put_number(&encoder->inner, map_get(&encoder->place_ids, key));
}

static void put_series(struct encoder *encoder, uint32_t id)
{
    const struct catalog *catalog = encoder->catalog;

    for (uint32_t stack = catalog_series(catalog, id)->stack; stack;
         stack = catalog_stack(catalog, stack)->parent)
        put_place(encoder, (struct place){.frame = catalog_stack(catalog, stack)->frame});
    put_series_labels(encoder, id);
    finish_sample(encoder, encoder->engine->series_values.items[id]);
}

/* A stack that is too deep loses its middle. Returns whether it is whole. */
static bool put_store_sample(struct encoder *encoder, const struct store_sample *sample)
{
    const size_t half = PYROSCOPE_MAX_DEPTH / 2;
    AUTO_FREE u32_vec path = {0};

    call_tree_trace(&encoder->engine->tree, sample->node, &path);
    if (sample->detail != SAMPLE_OF_STACK) {
        path.count = MIN(path.count, sample->detail == SAMPLE_OF_FUNCTION);
        vec_push(&path, 0);
    }

    bool is_cut = path.count > PYROSCOPE_MAX_DEPTH;

    for (size_t i = 0; i < path.count; i++) {
        bool is_gap = is_cut && i == half;

        put_place(encoder, (struct place){.function = is_gap ? 0 : path.items[i]});
        i = is_gap ? path.count - half : i;
    }
    if (sample->detail == SAMPLE_OF_STACK)
        put_series_labels(encoder, sample->series);
    else
        put_label(encoder, "thread", MARKER_OTHER, 0);
    finish_sample(encoder, sample->value);
    return sample->detail == SAMPLE_OF_STACK && !is_cut;
}

/* Without a system name, pprof leaves the name as it is. */
static uint64_t add_function(struct encoder *encoder, uint32_t function, uint32_t file)
{
    uint64_t name =
        add_text(encoder, function ? call_tree_function_name(&encoder->engine->tree, function)
                                   : MARKER_OTHER);
    uint64_t path = add_string(encoder, file);
    uint64_t id = map_get(&encoder->functions, name << 32 | path);

    if (!id) {
        id = encoder->functions.count + 1;
        map_put(&encoder->functions, name << 32 | path, id);
        PUT_NUMBERS(&encoder->out, PROFILE_FUNCTION, id, name, 0, path);
    }
    return id;
}

/* The call tree's id for it. */
static uint32_t module_of(const struct encoder *encoder, struct place place)
{
    const struct call_tree *tree = &encoder->engine->tree;
    const struct tree_frame *frame = &tree->frames.items[place.frame];
    uint32_t function =
        frame->chain_count ? tree->chains.items[frame->chain_start] : place.function;

    return tree->functions.items[function].module;
}

/* Returns the id of the place's mapping. */
static uint64_t add_mapping(struct encoder *encoder, struct place place)
{
    const struct frame_def *frame = catalog_frame(encoder->catalog, place.frame);
    uint32_t key = module_of(encoder, place);

    if (!map_get(&encoder->mapping_ids, key)) {
        vec_push(&encoder->mappings, (struct mapping){.module = key});
        map_put(&encoder->mapping_ids, key, encoder->mappings.count);
    }

    uint64_t id = map_get(&encoder->mapping_ids, key);
    struct mapping *mapping = &encoder->mappings.items[id - 1];

    mapping->limit = MAX(mapping->limit, frame->offset | 0xfff);
    mapping->has_lines |= frame->rank == RANK_LINES;
    return id;
}

static void put_lines(struct encoder *encoder, uint32_t frame)
{
    const struct call_tree *tree = &encoder->engine->tree;
    uint32_t location = catalog_frame(encoder->catalog, frame)->location;

    for (uint32_t depth = tree->frames.items[frame].chain_count; depth--;) {
        const struct location_def *source = catalog_location(encoder->catalog, location);
        uint32_t function = tree->chains.items[tree->frames.items[frame].chain_start + depth];

        PUT_NUMBERS(&encoder->message, LOCATION_LINE, add_function(encoder, function, source->file),
                    source->line);
        location = source->caller;
    }
}

static void put_location(struct encoder *encoder, size_t index)
{
    struct place place = encoder->places.items[index];
    const uint64_t heads[] = {index + 1, add_mapping(encoder, place),
                              catalog_frame(encoder->catalog, place.frame)->offset};

    for (unsigned i = 0; i < ARRAY_COUNT(heads); i++)
        put_number(&encoder->message, i + 1, heads[i]);
    if (place.frame)
        put_lines(encoder, place.frame);
    else
        PUT_NUMBERS(&encoder->message, LOCATION_LINE, add_function(encoder, place.function, 0));
    put_message(&encoder->out, PROFILE_LOCATION, &encoder->message);
}

static bool is_in_program(const struct encoder *encoder, struct place place)
{
    uint32_t path = encoder->engine->tree.modules.items[module_of(encoder, place)].path;

    return text_starts_with(text_base_name(catalog_string(encoder->catalog, path)),
                            session_get(&encoder->engine->profile->session, "name"));
}

/* pprof takes the first mapping for the program. */
static void put_tables(struct encoder *encoder)
{
    for (size_t i = 0; i < encoder->places.count && !encoder->mappings.count; i++)
        if (is_in_program(encoder, encoder->places.items[i]))
            add_mapping(encoder, encoder->places.items[i]);
    for (size_t i = 0; i < encoder->places.count; i++)
        put_location(encoder, i);
    for (size_t i = 0; i < encoder->mappings.count; i++) {
        const struct mapping *mapping = &encoder->mappings.items[i];
        const struct tree_module *module = &encoder->engine->tree.modules.items[mapping->module];

        PUT_NUMBERS(&encoder->out, PROFILE_MAPPING, i + 1, 0, mapping->limit, 0,
                    add_string(encoder, module->path), add_string(encoder, module->build_id), true,
                    mapping->has_lines, mapping->has_lines, mapping->has_lines);
    }
    for (uint32_t id = 0; id < string_pool_count(&encoder->strings); id++) {
        wire_put_number(&encoder->out, PROFILE_STRING << WIRE_TYPE_BITS | WIRE_COUNTED);
        wire_put_text(&encoder->out, string_pool_text(&encoder->strings, id));
    }
}

/* Profile stores know the heap's metrics by Go's names for them. */
static void put_types(struct encoder *encoder)
{
    static const char *const types[METRIC_COUNT] = {[METRIC_ALLOC_BYTES] = "alloc_space",
                                                    [METRIC_ALLOC_COUNT] = "alloc_objects",
                                                    [METRIC_LIVE_BYTES] = "inuse_space",
                                                    [METRIC_LIVE_COUNT] = "inuse_objects"};
    static const char *const units[] = {[UNIT_COUNT] = "count",
                                        [UNIT_NS] = "nanoseconds",
                                        [UNIT_BYTES] = "bytes",
                                        [UNIT_MILLIONTHS] = "millionths"};
    const struct query *query = &encoder->engine->query;
    const struct metric *metric = metric_get(query->metric);
    int64_t rate_hz = overview_measure(encoder->engine->profile, query->range).rate_hz;
    AUTO_FREE char *name =
        memory_copy_text(types[query->metric] ? types[query->metric] : metric->name);
    enum unit unit = folded_weights_unit(encoder->engine->profile, query->metric);
    bool is_heap = types[query->metric] != NULL;

    for (char *next = name; (next = strchr(next, '-'));)
        *next = '_';
    PUT_NUMBERS(&encoder->out, PROFILE_SAMPLE_TYPE, add_text(encoder, name),
                add_text(encoder, units[unit]));
    PUT_NUMBERS(&encoder->out, PROFILE_PERIOD_TYPE, add_text(encoder, is_heap ? "space" : name),
                add_text(encoder, units[is_heap ? UNIT_BYTES : unit]));
    put_number(&encoder->out, PROFILE_PERIOD,
               metric->is_sampled && rate_hz > 0 ? NS_PER_S / (uint64_t)rate_hz : 1);
}

static void put_facts(struct encoder *encoder)
{
    const struct profile *profile = encoder->engine->profile;
    struct time_range covered = profile_covered(profile, encoder->engine->query.range);
    AUTO_FREE char *title = overview_title(encoder->engine);

    put_number(&encoder->out, PROFILE_TIME, overview_start_ns(encoder->engine));
    if (!session_is_folded(&profile->session))
        put_number(&encoder->out, PROFILE_DURATION, covered.to_ns - covered.from_ns);
    put_number(&encoder->out, PROFILE_COMMENT, add_text(encoder, title));
    for (size_t i = 0; i < profile->session.notices.count; i++)
        put_number(&encoder->out, PROFILE_COMMENT,
                   add_text(encoder, profile->session.notices.items[i]));
}

static void write_compressed(FILE *out, const byte_vec *bytes)
{
    struct libdeflate_compressor *compressor =
        memory_check(libdeflate_alloc_compressor(COMPRESSION_LEVEL));
    size_t room_bytes = libdeflate_gzip_compress_bound(compressor, bytes->count);
    void *room = memory_resize(NULL, room_bytes, 1);

    fwrite(room, 1,
           libdeflate_gzip_compress(compressor, bytes->items, bytes->count, room, room_bytes), out);
    free(room);
    libdeflate_free_compressor(compressor);
}

static struct encoder start_encoder(const struct export_request *request, bool is_for_store)
{
    struct encoder encoder = {.request = request,
                              .engine = request->engine,
                              .catalog = &request->engine->profile->catalog,
                              .is_for_store = is_for_store};

    put_types(&encoder);
    put_facts(&encoder);
    return encoder;
}

static void free_encoder(struct encoder *encoder)
{
    string_pool_free(&encoder->strings);
    map_free(&encoder->functions);
    map_free(&encoder->place_ids);
    vec_free(&encoder->places);
    map_free(&encoder->mapping_ids);
    vec_free(&encoder->mappings);
    vec_free(&encoder->out);
    vec_free(&encoder->message);
    vec_free(&encoder->inner);
}

void pprof_write(FILE *out, const struct export_request *request)
{
    query_run(request->engine, &request->query);

    struct encoder encoder = start_encoder(request, false);

    for (uint32_t id = 1; id < request->engine->series_values.count; id++)
        if (request->engine->series_values.items[id])
            put_series(&encoder, id);
    put_tables(&encoder);
    write_compressed(out, &encoder.out);
    free_encoder(&encoder);
}

/* Writes nothing, and returns false, if so many samples take too many bytes. */
static bool try_limit(FILE *out, const struct export_request *request, const store_sample_vec *all,
                      size_t limit)
{
    struct encoder encoder = start_encoder(request, true);
    store_sample_vec samples = pyroscope_reduce(request->engine, all, limit);
    int64_t cut = 0;
    int64_t total = 0;

    for (size_t i = 0; i < samples.count; i++) {
        cells_add_to(&total, samples.items[i].value);
        if (!put_store_sample(&encoder, &samples.items[i]))
            cells_add_to(&cut, samples.items[i].value);
    }
    put_tables(&encoder);

    bool fits = encoder.out.count <= PYROSCOPE_MAX_BYTES || limit <= 1;

    if (fits)
        write_compressed(out, &encoder.out);
    if (fits && cut && request->remark)
        error_format(request->remark,
                     "to fit Pyroscope's limits, %s of the total has " MARKER_OTHER
                     " in place of some callers; shorter recordings need less of that",
                     units_format_share(cut, total).text);
    vec_free(&samples);
    free_encoder(&encoder);
    return fits;
}

/* Pyroscope drops negative samples without a word, so dprof does it first, and says so. */
void pprof_write_for_pyroscope(FILE *out, const struct export_request *request)
{
    query_run_for_boxes(request->engine, &request->query);

    AUTO_FREE store_sample_vec all = pyroscope_gather(request->engine);
    size_t limit = MIN(all.count, PYROSCOPE_MAX_SAMPLES);
    int64_t total = 0;

    /* A stack that gained may still have lost in one thread. */
    for (size_t i = 0; i < all.count; i++)
        cells_add_to(&total, all.items[i].value);
    request->engine->query.keeps_gains |= total != request->engine->total;
    while (!try_limit(out, request, &all, limit))
        limit = limit * 3 / 4;
}
