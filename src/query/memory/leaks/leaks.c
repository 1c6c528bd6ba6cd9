#include "query/memory/leaks/leaks.h"

#include "query/memory/leaks/growth.h"
#include "query/memory/live/sites.h"

enum {
    BYTES_PER_HANDLE = 64 * 1024, /* what a descriptor or a thread weighs in the ranking */
    LEAST_BYTES_PER_S = 256,
    LEAST_STEPS_BYTES = 64 * 1024,
    LEAST_PAGES_BYTES = 256 * 1024, /* also for growth that is over */
    LEAST_RSS_BYTES = 1 << 20,
    LEAST_HANDLES = 16, /* for growth that isn't steady */
    RSS_FRACTION = 50,
    GROWTH_FRACTION = 100,
    COVERED_FRACTION = 4,
};

/* By series, but for the sums. */
struct accounts {
    const struct query_engine *engine;
    struct leaks *leaks;
    struct sites sites;
    i64_vec ends;  /* the balances as the window ends */
    i64_vec gains; /* over the window */
    u32_vec *ids;
    int64_t covered_growth; /* of RSS, in pages that the hooks' suspects account for */
};

static void undo_slices(i64_vec *values, const struct profile *profile, struct time_range range)
{
    size_t end = profile_slice_at(profile, range.to_ns);

    for (size_t i = profile_slice_at(profile, range.from_ns); i < end; i++)
        vec_for_each_value (struct cell, cell, &profile->slices.items[i].cells)
            if (cell.series < values->count)
                values->items[cell.series] = cells_subtract(values->items[cell.series], cell.value);
}

static void open_accounts(struct accounts *accounts)
{
    const struct query_engine *engine = accounts->engine;
    struct time_range range = accounts->leaks->window.range;

    sites_init(&accounts->sites, engine);
    vec_append(&accounts->ends, engine->balances.values.items, engine->balances.values.count);
    undo_slices(&accounts->ends, engine->profile,
                (struct time_range){range.to_ns, engine->balances.sums.covered.to_ns});
    vec_resize(&accounts->gains, accounts->ends.count);
    undo_slices(&accounts->gains, engine->profile, range);
    vec_for_each (int64_t, gain, &accounts->gains)
        *gain = cells_subtract(0, *gain);
}

static bool is_resident(const struct query_engine *engine, uint32_t series)
{
    return (engine->series_flags.items[series] & KEPT) &&
           query_series(engine, series)->metric == METRIC_RSS;
}

static void measure_rss(const struct accounts *accounts)
{
    const struct query_engine *engine = accounts->engine;
    const struct query_filter *only = &engine->query.only;
    struct leaks *leaks = accounts->leaks;

    leaks->has_rss = engine->profile->has_metric[METRIC_RSS] && !query_picks_stacks(only) &&
                     !only->thread && !only->thread_key;
    for (uint32_t id = 1; id < engine->series_flags.count; id++) {
        if (!is_resident(engine, id))
            continue;

        const char *name = call_tree_name_at(&engine->tree, engine->series_nodes.items[id]);

        cells_add_to(&leaks->rss_bytes, accounts->ends.items[id]);
        cells_add_to(&leaks->rss_growth, accounts->gains.items[id]);
        if (!strcmp(name, MARKER_FILES) || !strcmp(name, MARKER_OVERLAP))
            cells_add_to(&leaks->file_growth, accounts->gains.items[id]);
    }
}

bool leaks_is_notable(const struct leaks *leaks, int64_t bytes)
{
    return bytes >= MAX(LEAST_RSS_BYTES, leaks->rss_bytes / RSS_FRACTION) ||
           (bytes >= LEAST_PAGES_BYTES && bytes >= leaks->rss_bytes / 4);
}

/* After an attach, a full cache seems to fill as its blocks are replaced; RSS tells the two apart.
 */
static bool is_warm_up(const struct accounts *accounts, const struct live_sum *sum)
{
    const struct leaks *leaks = accounts->leaks;

    return sum->shape == SHAPE_WARM_UP &&
           (accounts->engine->profile->session.typed.mode != MODE_ATTACHED ||
            live_sum_unit(sum) != UNIT_BYTES || !leaks_is_notable(leaks, leaks->rss_growth) ||
            leaks->rss_growth < sum->growth / 2);
}

static bool matters(const struct leaks *leaks, const struct live_sum *sum)
{
    bool goes_on = sum->shape == SHAPE_STEADY || sum->shape == SHAPE_STEPS;

    if (live_sum_unit(sum) != UNIT_BYTES)
        return sum->is_even || sum->growth >= LEAST_HANDLES;
    if (live_sum_rate_per_s(sum) < LEAST_BYTES_PER_S && !leaks_is_notable(leaks, sum->growth))
        return false;
    if (sum->kind != LIVE_TOUCHED && sum->is_even)
        return true;
    return sum->growth >= leaks->rss_growth / GROWTH_FRACTION &&
           (goes_on
                ? sum->growth >= (sum->kind == LIVE_TOUCHED ? LEAST_PAGES_BYTES : LEAST_STEPS_BYTES)
                : leaks_is_notable(leaks, sum->growth));
}

static void clear_growth(struct live_sum *sum)
{
    sum->shape = SHAPE_NONE;
    sum->growth = 0;
    sum->growing_ns = 0;
}

static void judge(const struct accounts *accounts, struct live_sum *sum)
{
    struct leaks *leaks = accounts->leaks;

    if (is_warm_up(accounts, sum)) {
        if (live_sum_unit(sum) == UNIT_BYTES && sum->growth > leaks->warm_up.growth)
            leaks->warm_up = *sum;
        clear_growth(sum);
    } else if (!matters(leaks, sum)) {
        clear_growth(sum);
    } else if (sum->shape == SHAPE_WARM_UP) {
        sum->shape = SHAPE_ENDED;
    }
}

static const char *object_kind(const struct query_engine *engine, uint32_t series)
{
    const struct catalog *catalog = &engine->profile->catalog;

    return catalog_string(catalog,
                          catalog_object(catalog, query_series(engine, series)->object)->kind);
}

/* The suspect that acquired the large block or the mapping that a series' pages are in, or NULL. */
static struct live_sum *find_acquirer(struct accounts *accounts, const struct map *suspects,
                                      uint32_t series)
{
    const struct query_engine *engine = accounts->engine;
    const struct call_tree *tree = &engine->tree;
    uint32_t stack =
        catalog_object(&engine->profile->catalog, query_series(engine, series)->object)->stack;
    uint32_t site = sites_find(&accounts->sites, tree->node_of_stack.items[stack]);
    bool is_mapping = !strcmp(object_kind(engine, series), OBJECT_MAPPING);

    return stack ? map_get_pointer(suspects,
                                   2 * (uint64_t)tree->nodes.items[site].function + is_mapping)
                 : NULL;
}

/* Finds the series of RSS that no suspect so far accounts for. Pages among small blocks are, if
 * the heap has grown by enough. */
static void cover_pages(struct accounts *accounts, uint8_t *is_left)
{
    const struct query_engine *engine = accounts->engine;
    struct map suspects = {0};
    int64_t heap_growth = 0;
    int64_t small_growth = 0;

    vec_for_each (struct live_sum, sum, &accounts->leaks->suspects)
        if (sum->growth && live_sum_unit(sum) == UNIT_BYTES)
            map_put(&suspects,
                    2 * (uint64_t)engine->tree.nodes.items[sum->site].function +
                        (sum->kind == LIVE_MAPPING),
                    (uintptr_t)sum);
    for (uint32_t id = 1; id < engine->series_flags.count; id++) {
        struct live_sum *acquirer =
            is_resident(engine, id) ? find_acquirer(accounts, &suspects, id) : NULL;

        is_left[id] = is_resident(engine, id) && !acquirer;
        if (acquirer)
            cells_add_to(&acquirer->touched_growth, accounts->gains.items[id]);
        if (is_left[id] && !strcmp(object_kind(engine, id), OBJECT_SMALL_BLOCKS))
            cells_add_to(&small_growth, accounts->gains.items[id]);
        if (query_series(engine, id)->metric == METRIC_GROWTH_BYTES)
            cells_add_to(&heap_growth, accounts->gains.items[id]);
    }
    if (heap_growth >= small_growth / COVERED_FRACTION) {
        accounts->covered_growth = small_growth;
        for (uint32_t id = 1; id < engine->series_flags.count; id++)
            is_left[id] &= strcmp(object_kind(engine, id), OBJECT_SMALL_BLOCKS) != 0;
    }
    map_free(&suspects);
}

/* A function that is a suspect for its blocks also touches some pages that can't be traced to them.
 */
static bool is_side_effect(const struct accounts *accounts, const struct live_sum *touched)
{
    const struct call_tree *tree = &accounts->engine->tree;

    vec_for_each (const struct live_sum, sum, &accounts->leaks->suspects)
        if (sum->kind == LIVE_HEAP && sum->growth / 2 > touched->growth &&
            tree->nodes.items[sum->site].function == tree->nodes.items[touched->site].function)
            return true;
    return false;
}

static void add_touchers(struct accounts *accounts, const uint8_t *is_left)
{
    live_sum_vec *suspects = &accounts->leaks->suspects;
    AUTO_FREE u32_vec ids = {0};
    AUTO_FREE live_sum_vec sums =
        live_sums_gather_touched(accounts->engine, accounts->ends.items, is_left, &ids);

    growth_measure(accounts->engine, accounts->leaks->window.range, &sums, &ids);
    for (uint32_t id = 1; id < ids.count; id++)
        if (ids.items[id])
            accounts->ids->items[id] = ids.items[id] + (uint32_t)suspects->count;
    vec_for_each (struct live_sum, sum, &sums) {
        sum->id = (uint32_t)suspects->count + 1;
        judge(accounts, sum);
        if (sum->growth && is_side_effect(accounts, sum))
            clear_growth(sum);
        vec_push(suspects, *sum);
    }
}

/* A buffer that doubles is half empty at first, so it goes by the pages that it has filled. */
static bool goes_by_pages(const struct live_sum *sum)
{
    return sum->kind == LIVE_TOUCHED ||
           (sum->growth && sum->shape != SHAPE_STEADY && live_sum_unit(sum) == UNIT_BYTES &&
            sum->touched_growth >= sum->growth / COVERED_FRACTION);
}

/* New pages that only take the place of older ones, as when an allocator gives memory back and then
 * needs it again, are no growth. So together they get no more than RSS has gained. */
static void fit_to_rss(const struct accounts *accounts)
{
    struct leaks *leaks = accounts->leaks;
    double room = (double)leaks->rss_growth - (double)accounts->covered_growth;
    double wanted = 0;

    vec_for_each (struct live_sum, sum, &leaks->suspects) {
        if (goes_by_pages(sum) && sum->kind != LIVE_TOUCHED)
            sum->growth = sum->touched_growth;
        wanted += goes_by_pages(sum) ? (double)sum->growth : 0;
        room -= goes_by_pages(sum) ? 0 : (double)sum->touched_growth;
    }
    vec_for_each (struct live_sum, sum, &leaks->suspects) {
        if (!leaks->has_rss || !goes_by_pages(sum) || wanted <= MAX(room, 0))
            continue;
        sum->growth = (int64_t)((double)sum->growth * MAX(room, 0) / wanted);
        if (!matters(leaks, sum))
            clear_growth(sum);
    }
}

static double weigh(const struct live_sum *sum)
{
    return (double)sum->growth * (live_sum_unit(sum) == UNIT_BYTES ? 1 : BYTES_PER_HANDLE);
}

static int compare_suspects(const void *left_item, const void *right_item)
{
    const struct live_sum *left = left_item;
    const struct live_sum *right = right_item;
    int order = COMPARE(MAX(weigh(right), (double)right->unreachable_bytes),
                        MAX(weigh(left), (double)left->unreachable_bytes));

    return order ? order : COMPARE(left->key, right->key);
}

static void rank_suspects(struct leaks *leaks)
{
    live_sum_vec *sums = &leaks->suspects;
    size_t kept = 0;

    leaks->unexplained = leaks->rss_growth;
    vec_for_each_value (struct live_sum, sum, sums) {
        if (live_sum_unit(&sum) == UNIT_BYTES)
            leaks->unexplained = cells_subtract(leaks->unexplained, sum.growth);
        if (sum.growth > 0 || sum.unreachable_bytes > 0)
            sums->items[kept++] = sum;
    }
    sums->count = kept;
    vec_sort(sums, compare_suspects);
}

static void find_growth(struct accounts *accounts)
{
    struct leaks *leaks = accounts->leaks;
    AUTO_FREE uint8_t *is_left = memory_zeroed(accounts->ids->count, sizeof *is_left);

    measure_rss(accounts);
    growth_measure(accounts->engine, leaks->window.range, &leaks->suspects, accounts->ids);
    vec_for_each (struct live_sum, sum, &leaks->suspects)
        judge(accounts, sum);
    if (!accounts->engine->profile->has_metric[METRIC_RSS])
        return;
    cover_pages(accounts, is_left);
    add_touchers(accounts, is_left);
    fit_to_rss(accounts);
}

struct leaks leaks_find(const struct query_engine *engine, u32_vec *ids)
{
    struct leaks leaks = {.window = leak_window_find(engine)};
    struct accounts accounts = {.engine = engine, .leaks = &leaks, .ids = ids};

    open_accounts(&accounts);
    leaks.suspects = live_sums_gather(engine, LIVE_BY_SITE, accounts.ends.items, ids);
    if (leak_window_is_long_enough(leaks.window))
        find_growth(&accounts);
    rank_suspects(&leaks);
    sites_free(&accounts.sites);
    vec_free(&accounts.ends);
    vec_free(&accounts.gains);
    return leaks;
}
