#include "export/pyroscope.h"

#include <ctype.h>
#include <time.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."

enum {
    MAX_AGE_S = 3600,
    MAX_NAME_BYTES = 1024,
    MAX_GIVEN_LABELS = 20, /* of 30 in all; the rest are dprof's, the uploader's and the server's */
};

static int compare_samples(const void *left_item, const void *right_item)
{
    const struct store_sample *left = left_item;
    const struct store_sample *right = right_item;

    return left->value != right->value ? COMPARE(right->value, left->value)
                                       : COMPARE(left->series, right->series);
}

/* Adds the sample to the one with that key. */
static void add_sample(store_sample_vec *samples, struct map *places, uint64_t key,
                       struct store_sample sample)
{
    uint64_t place = map_get(places, key);

    if (place) {
        cells_add_to(&samples->items[place - 1].value, sample.value);
    } else {
        vec_push(samples, sample);
        map_put(places, key, samples->count);
    }
}

store_sample_vec pyroscope_gather(const struct query_engine *engine)
{
    const struct catalog *catalog = &engine->profile->catalog;
    store_sample_vec samples = {0};
    struct map places = {0};

    for (uint32_t id = 1; id < engine->series_values.count; id++) {
        const struct thread_def *thread =
            catalog_thread(catalog, catalog_series(catalog, id)->thread);
        struct store_sample sample = {engine->series_values.items[id],
                                      engine->series_nodes.items[id], id, SAMPLE_OF_STACK};

        if (sample.value)
            add_sample(
                &samples, &places,
                hash_mix(hash_mix(sample.node, (uint64_t)thread->name << 32 | thread->source),
                         query_state_of(engine, id)),
                sample);
    }
    map_free(&places);
    vec_sort(&samples, compare_samples);
    while (samples.count && vec_last(&samples).value <= 0)
        samples.count--;
    return samples;
}

static uint32_t function_of(const struct query_engine *engine, const struct store_sample *sample)
{
    return engine->tree.nodes.items[sample->node].function;
}

/* The most whole stacks that leave room for the functions of the others. Half the room is theirs
 * however many functions there are. */
static size_t count_whole(const struct query_engine *engine, const store_sample_vec *all,
                          size_t limit)
{
    AUTO_FREE bool *is_seen = memory_zeroed(engine->tree.functions.count, sizeof *is_seen);
    size_t function_count = 0;
    size_t count = all->count;

    while (count > limit / 2 && count + function_count > limit) {
        bool *seen = &is_seen[function_of(engine, &all->items[--count])];

        function_count += !*seen;
        *seen = true;
    }
    return count;
}

store_sample_vec pyroscope_reduce(const struct query_engine *engine, const store_sample_vec *all,
                                  size_t limit)
{
    size_t whole_count = count_whole(engine, all, limit);
    store_sample_vec samples = {0};
    AUTO_FREE store_sample_vec rest = {0};
    struct map places = {0};

    for (size_t i = whole_count; i < all->count; i++) {
        struct store_sample sample = all->items[i];

        sample.detail = SAMPLE_OF_FUNCTION;
        add_sample(&rest, &places, function_of(engine, &sample), sample);
    }
    vec_sort(&rest, compare_samples);
    vec_append(&samples, all->items, whole_count);
    vec_append(&samples, rest.items, rest.count);
    for (; samples.count > MAX(limit, 1); samples.count--) {
        struct store_sample *last_kept = &samples.items[samples.count - 2];

        cells_add_to(&last_kept->value, vec_last(&samples).value);
        last_kept->detail = SAMPLE_OF_NOTHING;
    }
    map_free(&places);
    return samples;
}

static bool check_label(const char *label, struct error *error)
{
    size_t length = strspn(label, NAME_CHARACTERS);

    if (label[length] != '=' || isdigit((unsigned char)*label) || length > MAX_NAME_BYTES)
        return error_set(error,
                         "Pyroscope refuses the label '%.80s'; a key has letters, digits and _, "
                         "and starts with no digit",
                         label);
    return strlen(label + length + 1) <= PYROSCOPE_MAX_LABEL_BYTES ||
           error_set(error, "Pyroscope refuses a label's value of over %d bytes",
                     PYROSCOPE_MAX_LABEL_BYTES);
}

bool pyroscope_check_labels(const char *const *labels, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++)
        if (!check_label(labels[i], error))
            return false;
    return count <= MAX_GIVEN_LABELS ||
           error_set(error, "Pyroscope has room for %d labels beside its own", MAX_GIVEN_LABELS);
}

bool pyroscope_check_age(uint64_t start_ns, struct error *error)
{
    return !start_ns || start_ns / NS_PER_S + MAX_AGE_S > (uint64_t)time(NULL) ||
           error_set(error, "this started over an hour ago, which Pyroscope refuses by default; "
                            "raise its -validation.reject-older-than, or upload it as of now with "
                            "`profilecli upload --override-timestamp`");
}
