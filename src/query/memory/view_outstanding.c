/* The view of all live allocations, by stack. */
#include "query/memory/live_rows.h"
#include "query/memory/parts.h"
#include "query/unseen/gap.h"

static void build_outstanding(const struct query_engine *engine, struct table *table)
{
    live_sum_vec sums =
        live_sums_gather(engine, LIVE_BY_STACK, engine->balances.values.items, &table->ids);

    live_sums_measure_ages(engine, &sums, &table->ids);
    live_rows_add(engine, table, sums);
}

COLUMN_GETTER(get_exited, .number = live_rows_sum(row)->has_exited)
COLUMN_GETTER(get_oldest, .number = live_rows_sum(row)->oldest_ns,
              .is_missing = !live_rows_sum(row)->has_ages)
COLUMN_GETTER(get_mean_age, .number = live_rows_sum(row)->mean_age_ns,
              .is_missing = !live_rows_sum(row)->has_ages)
COLUMN_GETTER(get_leaf, .text = live_rows_sum(row)->leaf_name)
COLUMN_GETTER(get_caller, .text = live_rows_sum(row)->caller_name)

static const struct column column_exited = {
    .key = "exited", .type = COLUMN_FLAG, .get = get_exited};
static const struct column column_oldest = {
    "oldest_ns",     "OLDEST",   "the age of the oldest, from the start of its step of the history",
    COLUMN_DURATION, get_oldest, NULL};
static const struct column column_mean_age = {"mean_age_ns",   "MEAN AGE",   "their mean age",
                                              COLUMN_DURATION, get_mean_age, NULL};
static const struct column column_leaf = {.key = "function", .type = COLUMN_TEXT, .get = get_leaf};
static const struct column column_site = {
    "site",      "SITE",          "the first caller above allocation wrappers",
    COLUMN_NAME, column_get_name, NULL};
static const struct column column_caller = {
    NULL,        "CALLER",   "the site's caller; each stack has a row of its own",
    COLUMN_TEXT, get_caller, NULL};

const struct view view_outstanding = {
    .name = "outstanding",
    .title = "Outstanding",
    .metric = METRIC_LIVE_BYTES,
    .emptiness = "Nothing is outstanding.",
    .aspects = ASPECT_SCAN,
    .shown = {&column_held_bytes, &column_lost, &column_held_count, &column_oldest,
              &column_mean_age, &column_short_kind, &column_site, &column_caller, &column_source},
    .optional = {&column_source, &column_mean_age, &column_caller, &column_oldest},
    .exported = {&column_kind, &column_held_count, &column_bytes, &column_leaf, &column_site,
                 &column_file, &column_line, &column_oldest, &column_mean_age, &column_exited,
                 &column_stack, &column_unreachable},
    .naming = {&column_kind, &column_leaf, &column_site},
    .build = build_outstanding,
    .enter = {ENTER_VIEW, "stack", &view_origin, view_origin_find_subject},
    .hinted_keys = "R",
};
