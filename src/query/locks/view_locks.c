/* The views of locks: a row for each, or for those that were made at one site. */
#include "query/locks/lock_sums.h"
#include "query/locks/parts.h"
#include "query/resources/overview.h"
#include "query/table/table.h"
#include "query/unseen/unseen.h"

/* Its module holds the owner. */
static struct row make_row(const struct query_engine *engine, struct table *table,
                           struct lock_sum *sum)
{
    const struct catalog *catalog = &engine->profile->catalog;
    const struct lock_name *name = &engine->locks.by_id.items[sum->object];
    struct row row =
        table_plain_row(sum->key, arena_copy_text(&table->texts, name->text, strlen(name->text)));

    row.data = sum;
    row.total = sum->wait_ns;
    row.self = sum->hold_ns;
    sum->pid = name->pid;
    sum->owner_tid = catalog_thread(catalog, sum->owner)->tid;
    row.module = catalog_string(catalog, catalog_thread(catalog, sum->owner)->name);
    row.file = catalog_string(catalog, catalog_location(catalog, name->place)->file);
    row.line = catalog_location(catalog, name->place)->line;
    return row;
}

/* The table's ids lead from a series to its row. */
static void build_locks(const struct query_engine *engine, struct table *table)
{
    lock_sum_vec sums = lock_sums_gather(
        engine, table->view == &view_locks ? LOCKS_SINGLY : LOCKS_BY_SITE, 0, &table->ids);

    lock_sums_measure(engine, &sums, &table->ids);
    table->data = sums.items;
    table->scale.is_estimate =
        overview_is_estimate(engine->profile, engine->query.metric, engine->query.range) ||
        overview_is_sampled(engine);
    for (size_t i = 0; i < sums.count; i++) {
        vec_push(&table->rows, make_row(engine, table, &sums.items[i]));
        vec_last(&table->rows).id = (uint32_t)i + 1;
    }
}

static int64_t measure(const struct row *row, enum metric_id metric)
{
    return metric == METRIC_LOCK_HOLD ? row->self : row->total;
}

#define HAS_COUNTS (sum->is_whole && sum->is_hooked)
#define GETTER(name, value, is_known, is_of_holds)                                                 \
    static struct datum get_##name(const struct row *row)                                          \
    {                                                                                              \
        const struct lock_sum *sum = row->data;                                                    \
                                                                                                   \
        return (struct datum){.number = (int64_t)(value),                                          \
                              .is_missing = !(is_known),                                           \
                              .is_estimate = (is_of_holds) && sum->has_estimated_holds};           \
    }

GETTER(min_wait, sum->waits.min_ns, HAS_COUNTS, false)
GETTER(max_wait, sum->waits.max_ns, HAS_COUNTS, false)
GETTER(hold, sum->hold_ns, sum->is_hooked, true)
GETTER(min_hold, sum->holds.min_ns, HAS_COUNTS, true)
GETTER(max_hold, sum->holds.max_ns, HAS_COUNTS, true)
GETTER(estimated, sum->has_estimated_holds, true, false)
GETTER(acquired, sum->acquired, HAS_COUNTS, false)
GETTER(released, sum->released, HAS_COUNTS, false)
GETTER(contended, sum->contended, HAS_COUNTS, false)
GETTER(failed, sum->failed, HAS_COUNTS, false)
GETTER(threads, sum->thread_count, true, false)
GETTER(address, sum->address, sum->address, false)
GETTER(owner_id, sum->owner_tid, sum->owner, false)
GETTER(pid, sum->pid, sum->pid, false)

static struct datum get_wait(const struct row *row)
{
    const struct lock_sum *sum = row->data;

    return (struct datum){.number = sum->wait_ns, .is_estimate = lock_sum_is_sampled(sum)};
}

static struct datum get_locks(const struct row *row)
{
    const struct lock_sum *sum = row->data;

    return (struct datum){.number = sum->lock_count, .is_lower_bound = sum->has_more_locks};
}

COLUMN_GETTER(get_seen_by,
              .text = ((const struct lock_sum *)row->data)->is_hooked ? "hooks" : "kernel")
COLUMN_GETTER(get_kind, .text = ((const struct lock_sum *)row->data)->kind)

#define COLUMN(name, ...) static const struct column name##_column = {__VA_ARGS__, get_##name, NULL}

COLUMN(wait, "wait_ns", "WAIT", "spent waiting for it, by all threads", COLUMN_DURATION);
COLUMN(min_wait, "min_wait_ns", "MINWAIT", "the shortest wait", COLUMN_SPARSE_DURATION);
COLUMN(max_wait, "max_wait_ns", "MAXWAIT", "the longest wait, ended or not",
       COLUMN_SPARSE_DURATION);
COLUMN(hold, "hold_ns", "HOLD", "the length of its holds that have ended", COLUMN_SPARSE_DURATION);
COLUMN(min_hold, "min_hold_ns", "MINHOLD", "the shortest hold", COLUMN_SPARSE_DURATION);
COLUMN(max_hold, "max_hold_ns", "MAXHOLD", "the longest hold", COLUMN_SPARSE_DURATION);
COLUMN(estimated, "holds_estimated", NULL, NULL, COLUMN_FLAG);
COLUMN(acquired, "acquired", "TAKEN", "how often it was acquired", COLUMN_SPARSE_COUNT);
COLUMN(released, "released", "RELEASED", "how often it was released or posted",
       COLUMN_SPARSE_COUNT);
COLUMN(contended, "contended", "WAITS", "how often a thread had to wait", COLUMN_SPARSE_COUNT);
COLUMN(failed, "failed_tries", "FAILED", "tries that failed, and waits that ran out",
       COLUMN_SPARSE_COUNT);
COLUMN(threads, "threads", "THR",
       "the threads that used it; one that ended in the range's first 3 s can be missed",
       COLUMN_SPARSE_COUNT);
COLUMN(address, "address", "ADDRESS", "in its process", COLUMN_ADDRESS);
COLUMN(owner_id, "owner_tid", NULL, NULL, COLUMN_NUMBER);
COLUMN(pid, "pid", NULL, NULL, COLUMN_NUMBER);
COLUMN(locks, "locks", "LOCKS", "how many were used", COLUMN_SPARSE_COUNT);
COLUMN(kind, "kind", "KIND", "mutex, rwlock, semaphore, file and so on", COLUMN_WORD);
COLUMN(seen_by, "seen_by", NULL, NULL, COLUMN_WORD);

static const struct column owner_column = {
    "owner",     "OWNER",           "the thread that held it as the range ended",
    COLUMN_TEXT, column_get_module, NULL};
static const struct column name_column = {
    "name",
    "LOCK",
    "its symbol, or else where it was initialised, first taken or waited for",
    COLUMN_NAME,
    column_get_name,
    NULL};

#define FIGURES                                                                                    \
    &acquired_column, &released_column, &contended_column, &failed_column, &wait_column,           \
        &min_wait_column, &max_wait_column, &hold_column, &min_hold_column, &max_hold_column,      \
        &estimated_column, &threads_column, &column_file, &column_line

const struct view view_locks = {
    .name = "locks",
    .title = "Locks",
    .subject = "lock",
    .metric = METRIC_LOCK_WAIT,
    .aspects = ASPECT_HOLDS,
    .has_no_stacks = true,
    .emptiness = LOCK_SUMS_EMPTINESS,
    .shown = {&wait_column, &column_trend, &contended_column, &min_wait_column, &max_wait_column,
              &acquired_column, &released_column, &failed_column, &hold_column, &min_hold_column,
              &max_hold_column, &threads_column, &kind_column, &name_column, &owner_column,
              &column_source, &address_column},
    .optional = {&address_column, &min_hold_column, &min_wait_column, &released_column,
                 &column_source, &failed_column, &kind_column, &max_hold_column, &column_trend,
                 &threads_column, &max_wait_column, &owner_column, &contended_column},
    .exported = {&name_column, &address_column, &kind_column, FIGURES, &pid_column, &owner_column,
                 &owner_id_column, &seen_by_column},
    .naming = {&kind_column, &name_column},
    .measure = measure,
    .build = build_locks,
    .mark = table_mark_by_ids,
    .ties = {&address_column, &owner_id_column},
    .enter = {ENTER_VIEW, "blame", .view = &view_blame},
};

const struct view view_lock_sites = {
    .name = "lock-sites",
    .title = "Sites",
    .subject = "the locks' site",
    .metric = METRIC_LOCK_WAIT,
    .aspects = ASPECT_HOLDS,
    .has_no_stacks = true,
    .emptiness = LOCK_SUMS_EMPTINESS,
    .shown = {&wait_column, &column_trend, &contended_column, &max_wait_column, &acquired_column,
              &failed_column, &hold_column, &max_hold_column, &threads_column, &locks_column,
              &kind_column, &name_column, &column_source},
    .optional = {&failed_column, &max_hold_column, &kind_column, &threads_column, &column_trend,
                 &max_wait_column, &column_source, &contended_column},
    .exported = {&name_column, &locks_column, &kind_column, FIGURES, &seen_by_column},
    .naming = {&kind_column, &name_column},
    .measure = measure,
    .build = build_locks,
    .mark = table_mark_by_ids,
    .ties = {&address_column, &owner_id_column},
    .enter = {ENTER_VIEW, "blame", .view = &view_blame},
};
