/* What two sides come to as a whole, and how far their amounts can be trusted. */
#include "query/diff/comparison.h"

#include <math.h>

#include "query/resources/overview.h"
#include "query/tree/duplicate_names.h"
#include "store/import/folded_weights.h"

#define NOISE_DEVIATIONS 3.0
#define ESTIMATE_ERROR 0.1 /* of what the hooks estimate */
#define MAX_AMOUNT 4e18

static void find_shared_modules(struct map *shared, const struct catalog *old,
                                const struct catalog *new)
{
    struct map stems = {0};

    for (uint32_t id = 1; id < catalog_count(old, TABLE_MODULE); id++)
        map_put(&stems, call_tree_module_stem(catalog_string(old, catalog_module(old, id)->path)),
                1);
    for (uint32_t id = 1; id < catalog_count(new, TABLE_MODULE); id++) {
        uint64_t stem = call_tree_module_stem(catalog_string(new, catalog_module(new, id)->path));

        if (map_get(&stems, stem))
            map_put(shared, stem, 1);
    }
    map_free(&stems);
}

void comparison_init(struct comparison *comparison, const struct baseline *baseline,
                     struct query_engine *engine)
{
    *comparison =
        (struct comparison){.baseline = *baseline,
                            .old_engine = {.profile = baseline->profile},
                            .sides = {{.engine = &comparison->old_engine}, {.engine = engine}}};
    if (baseline->profile == engine->profile)
        return;
    find_shared_modules(&comparison->shared_modules, &baseline->profile->catalog,
                        &engine->profile->catalog);
    comparison->old_engine.tree.shared_modules = engine->tree.shared_modules =
        &comparison->shared_modules;
    duplicate_names_find(&comparison->shared_duplicates, &baseline->profile->catalog);
    duplicate_names_find(&comparison->shared_duplicates, &engine->profile->catalog);
    comparison->old_engine.tree.shared_duplicates = engine->tree.shared_duplicates =
        &comparison->shared_duplicates;
}

void comparison_free(struct comparison *comparison)
{
    query_engine_free(&comparison->old_engine);
    map_free(&comparison->shared_modules);
    map_free(&comparison->shared_duplicates);
    for (size_t side = 0; side < SIDE_COUNT; side++)
        table_free(&comparison->sides[side].table);
    vec_free(&comparison->changes);
}

static bool holds_whole_run(const struct query_engine *engine)
{
    const struct profile *profile = engine->profile;
    struct time_range covered = profile_covered(profile, engine->query.range);

    return session_ran_to_its_end(&profile->session) && !covered.from_ns &&
           covered.to_ns == profile->seen_end_ns;
}

/* Balances and folded stacks have no rates. */
static bool chooses_rates(const struct comparison *comparison)
{
    const struct query_engine *old = comparison->sides[SIDE_OLD].engine;
    const struct query_engine *new = comparison->sides[SIDE_NEW].engine;

    if (metric_get(new->query.metric)->is_balance || session_is_folded(&old->profile->session) ||
        session_is_folded(&new->profile->session))
        return false;
    if (comparison->baseline.basis != BASIS_AUTO)
        return comparison->baseline.basis == BASIS_RATES;
    return !holds_whole_run(old) || !holds_whole_run(new);
}

/* The lightest of folded stacks is taken for one sample. A merged profile may have had many rates.
 */
static double find_period(const struct query_engine *engine)
{
    const struct profile *profile = engine->profile;
    struct overview overview = overview_measure(profile, engine->query.range);

    if (!metric_get(engine->query.metric)->is_sampled)
        return 0;
    if (overview.rate_hz > 0)
        return (double)NS_PER_S / (double)overview.rate_hz;
    if (profile->metric_totals[METRIC_SAMPLES] > 0)
        return fabs((double)profile->metric_totals[METRIC_CPU]) /
               (double)profile->metric_totals[METRIC_SAMPLES];
    return (double)profile_find_lightest(profile);
}

static int64_t apply_factor(int64_t amount, double factor)
{
    return factor == 1 ? amount
                       : llround(MAX(MIN((double)amount * factor, MAX_AMOUNT), -MAX_AMOUNT));
}

/* A count of samples varies as its square root. */
struct change comparison_weigh(const struct comparison *comparison, struct change measured,
                               bool is_estimate)
{
    struct change change = {0};
    double variance = 0;
    double largest = 0;

    for (size_t i = 0; i < SIDE_COUNT; i++) {
        const struct comparison_side *side = &comparison->sides[i];
        double amount = fabs((double)measured.amounts[i]) * side->factor;

        change.amounts[i] = apply_factor(measured.amounts[i], side->factor);
        change.totals[i] = apply_factor(measured.totals[i], side->factor);
        variance += amount * side->period * side->factor;
        largest = MAX(largest, amount);
    }
    change.is_noise =
        fabs((double)change_delta(&change)) <
        MAX(NOISE_DEVIATIONS * sqrt(variance), is_estimate ? ESTIMATE_ERROR * largest : 0);
    return change;
}

void comparison_run(struct comparison *comparison)
{
    struct query query = comparison->sides[SIDE_NEW].engine->query;
    struct change measured = {0};
    double amounts[SIDE_COUNT];
    bool is_estimate = false;

    query.range = comparison->baseline.range;
    query_run(&comparison->old_engine, &query);
    comparison->is_of_rates = chooses_rates(comparison);
    comparison->is_void = false;
    for (size_t i = 0; i < SIDE_COUNT; i++) {
        struct comparison_side *side = &comparison->sides[i];
        const struct query_engine *engine = side->engine;
        uint64_t length_ns =
            profile_measured_ns(engine->profile, query.metric, engine->query.range);

        side->factor = !comparison->is_of_rates ? 1
                       : length_ns              ? (double)NS_PER_S / (double)length_ns
                                                : 0;
        comparison->is_void |= !length_ns && !metric_get(query.metric)->is_balance;
        side->period = find_period(engine);
        measured.amounts[i] = engine->total;
        amounts[i] = (double)engine->total * side->factor;
        is_estimate |= overview_is_estimate(engine->profile, query.metric, engine->query.range) &&
                       !overview_has_exact_total(engine->profile, &engine->query);
    }
    comparison->whole = comparison_weigh(comparison, measured, is_estimate);
    comparison->growth_percent =
        amounts[SIDE_NEW] == amounts[SIDE_OLD] ? 0
        : amounts[SIDE_OLD] == 0
            ? copysign(INFINITY, amounts[SIDE_NEW])
            : 100 * (amounts[SIDE_NEW] - amounts[SIDE_OLD]) / fabs(amounts[SIDE_OLD]);
}

char *comparison_describe(const struct comparison *comparison)
{
    if (comparison->is_void)
        return memory_copy_text("one side was paused or had no hooks, so nothing compares");

    struct row row = {.change = &comparison->whole};
    struct scale scale = {.unit = folded_weights_unit(comparison->old_engine.profile,
                                                      comparison->old_engine.query.metric),
                          .is_per_second = comparison->is_of_rates};
    char *parts[] = {column_format(&column_old, &row, &scale),
                     column_format(&column_new, &row, &scale),
                     column_format(&column_ratio, &row, &scale)};
    char *text = memory_format("%s -> %s%s%s%s, as %s", parts[0], parts[1], *parts[2] ? ", " : "",
                               parts[2], comparison->whole.is_noise ? " (noise)" : "",
                               comparison->is_of_rates ? "rates" : "totals");

    for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
        free(parts[i]);
    return text;
}
