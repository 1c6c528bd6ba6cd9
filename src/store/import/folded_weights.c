#include "store/import/folded_weights.h"

#include <math.h>

#define UNIT_PROPERTY "weight_unit"
#define MAX_BULK 0x1p63L
#define MAX_FINE_BULK (0x1p62L / UNITS_MILLION)
#define NEGLIGIBLE 1e-6L /* of a unit: a decimal fraction is seldom exact in binary */

enum {
    MAX_OPEN_CELLS = 1 << 16,
};

void folded_weights_init(struct folded_weights *weights, struct profile *profile,
                         enum metric_id metric, const char *name)
{
    *weights = (struct folded_weights){.profile = profile, .metric = metric};
    properties_set(&profile->session, "mode", "folded");
    properties_set(&profile->session, "name", name);
}

void folded_weights_free(struct folded_weights *weights)
{
    vec_free(&weights->cells);
}

enum unit folded_weights_unit(const struct profile *profile, enum metric_id metric)
{
    return metric == METRIC_WEIGHT &&
                   !strcmp(session_get(&profile->session, UNIT_PROPERTY), "millionths")
               ? UNIT_MILLIONTHS
               : metric_get(metric)->unit;
}

static void warn_of_rounding(struct profile *profile, enum unit unit)
{
    session_add_warning(
        &profile->session,
        unit == UNIT_MILLIONTHS
            ? "weights were rounded to six decimals, in a way that keeps their sum"
            : "weights were rounded to whole numbers, in a way that keeps their sum");
}

static int64_t round_with(long double amount, long double *remainder)
{
    int64_t whole = llrintl(amount + *remainder);

    *remainder += amount - (long double)whole;
    return whole;
}

/* Every cell of folded stacks is a weight. */
static void change_unit(struct profile *profile, enum unit unit)
{
    long double remainder = 0;

    if (unit == folded_weights_unit(profile, METRIC_WEIGHT))
        return;
    for (size_t i = 0; i < profile->slices.count; i++) {
        cell_vec *cells = &profile->slices.items[i].cells;

        for (struct cell *cell = cells->items; cell < cells->items + cells->count; cell++)
            cell->value = unit == UNIT_MILLIONTHS
                              ? (int64_t)((uint64_t)cell->value * UNITS_MILLION)
                              : round_with((long double)cell->value / UNITS_MILLION, &remainder);
    }
    properties_set(&profile->session, UNIT_PROPERTY, unit == UNIT_MILLIONTHS ? "millionths" : "");
    profile->generation++;
    profile_recount(profile);
    if (unit != UNIT_MILLIONTHS)
        warn_of_rounding(profile, unit);
}

void folded_weights_align(struct profile *one, struct profile *other)
{
    bool is_one_fine = folded_weights_unit(one, METRIC_WEIGHT) == UNIT_MILLIONTHS;
    struct profile *coarse = is_one_fine ? other : one;
    long double bulk = 0;

    if (folded_weights_unit(one, METRIC_WEIGHT) == folded_weights_unit(other, METRIC_WEIGHT) ||
        !session_is_folded(&one->session) || !session_is_folded(&other->session))
        return;
    for (uint32_t id = 0; id < coarse->series_totals.count; id++)
        if (catalog_series(&coarse->catalog, id)->metric == METRIC_WEIGHT)
            bulk += fabsl((long double)coarse->series_totals.items[id]);
    change_unit(one, bulk < MAX_FINE_BULK ? UNIT_MILLIONTHS : UNIT_COUNT);
    change_unit(other, bulk < MAX_FINE_BULK ? UNIT_MILLIONTHS : UNIT_COUNT);
}

static void flush(struct folded_weights *weights)
{
    profile_add_tick(weights->profile, 0, TICK_NS, &weights->cells);
    weights->cells.count = 0;
    profile_fit(weights->profile);
    weights->catalog_bytes = catalog_bytes(&weights->profile->catalog);
}

/* A nanosecond, a byte or a call has no parts. */
static void choose_unit(struct folded_weights *weights, long double weight)
{
    bool is_fine = weights->metric == METRIC_WEIGHT && weights->bulk < MAX_FINE_BULK &&
                   (weights->unit == UNIT_MILLIONTHS || weight != rintl(weight));
    enum unit unit = is_fine ? UNIT_MILLIONTHS : UNIT_COUNT;

    if (unit == weights->unit)
        return;
    flush(weights);
    change_unit(weights->profile, unit);
    weights->unit = unit;
    weights->remainder = 0;
}

/* A name's hash stands for its address. */
static uint32_t add_frame(struct catalog *catalog, uint32_t module, const char *name)
{
    uint32_t frame = catalog_add_frame(catalog, module, hash_bytes(name, strlen(name)));

    if (!catalog_frame(catalog, frame)->location) {
        struct location_def location = {.function = catalog_add_string(catalog, name)};

        catalog_set_symbol(catalog, frame, RANK_NAME,
                           catalog_intern(catalog, TABLE_LOCATION, &location));
    }
    return frame;
}

/* Returns 0 if it is too deep. */
static uint32_t add_stack(struct catalog *catalog, char *names)
{
    uint32_t module = catalog_add_module(catalog, "", "", MODULE_KIND_ANONYMOUS, 0);
    uint32_t stack = 0;

    do {
        const char *name = strsep(&names, ";");

        stack = catalog_add_stack(catalog, stack,
                                  add_frame(catalog, module, *name ? name : "[unknown]"));
    } while (names && stack);
    return stack;
}

bool folded_weights_add(struct folded_weights *weights, char *names, long double weight,
                        struct error *error)
{
    struct catalog *catalog = &weights->profile->catalog;

    weights->bulk += fabsl(weight);
    if (weights->bulk > MAX_BULK - 1)
        return error_set(error, "takes the weights past 2^63");
    choose_unit(weights, weight);

    struct series_def series = {.metric = metric_source(weights->metric),
                                .stack = add_stack(catalog, names)};
    long double amount = weights->unit == UNIT_MILLIONTHS ? weight * UNITS_MILLION : weight;

    if (!series.stack)
        return error_set(error, "has more than the limit of 4,096 frames");
    if (fabsl(amount - rintl(amount)) > NEGLIGIBLE * MIN(fabsl(amount), 1))
        warn_of_rounding(weights->profile, weights->unit);
    vec_push(&weights->cells, (struct cell){catalog_intern(catalog, TABLE_SERIES, &series), 0,
                                            round_with(amount, &weights->remainder)});
    if (weights->cells.count == MAX_OPEN_CELLS || catalog_bytes(catalog) > weights->catalog_bytes)
        flush(weights);
    return true;
}

void folded_weights_finish(struct folded_weights *weights)
{
    flush(weights);
    weights->profile->is_complete = true;
}
