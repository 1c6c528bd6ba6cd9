/* The view by what threads were doing: each state, and each file, socket or waiting site in it. */
#include "query/wall/parts.h"

#include "base/map.h"
#include "query/views/views.h"
#include "query/wakers/chain.h"

struct wait_sum {
    struct view_wait wait;
    uint64_t key;
    int64_t time_ns;
    int64_t heaviest_ns; /* of the series that gave the site */
};

typedef VEC(struct wait_sum) wait_sum_vec;

static const struct view_wait *wait_of(const struct row *row)
{
    return row->data;
}

COLUMN_GETTER(get_state, .text = thread_state_name(wait_of(row)->state))
COLUMN_GETTER(get_subject, .text = wait_of(row)->subject)
COLUMN_GETTER(get_site, .text = wait_of(row)->site)
COLUMN_GETTER(get_own_site, .text = wait_of(row)->site_key ? wait_of(row)->site : "")

static const struct column column_state = {"state",     "STATE",   "what the threads were doing",
                                           COLUMN_TEXT, get_state, NULL};
static const struct column column_subject = {
    .key = "waits_on", .type = COLUMN_TEXT, .get = get_subject};
static const struct column column_site = {.key = "site", .type = COLUMN_TEXT, .get = get_site};
/* The row of a file has all its sites, and so isn't known by any. */
static const struct column column_own_site = {
    .key = "site", .type = COLUMN_TEXT, .get = get_own_site};
static const struct column column_wait = {
    NULL,        "WAITS ON",      "the file or socket, or else the function that waited",
    COLUMN_NAME, column_get_name, NULL};

static struct wait_sum describe(const struct query_engine *engine, uint32_t series)
{
    const char *subject = query_subject_of(engine, series);
    uint32_t site = query_role(engine, series)->site;
    struct wait_sum sum = {
        .wait = {.state = query_state_of(engine, series), .subject = subject, .site = ""}};

    if (site && sum.wait.state != STATE_RUNNABLE)
        sum.wait.site = call_tree_name_at(&engine->tree, site);
    if (site && (query_is_vague(subject) ||
                 (!*subject && (sum.wait.state == STATE_DISK || sum.wait.state == STATE_IO_WAIT))))
        sum.wait.site_key = call_tree_function_of(&engine->tree, site)->key;
    sum.key = hash_mix(hash_mix(hash_bytes(subject, strlen(subject)), sum.wait.state),
                       sum.wait.site_key) |
              1;
    return sum;
}

uint64_t waits_key_of(const struct query_engine *engine, uint32_t series)
{
    return describe(engine, series).key;
}

/* Returns the id of the series' row. Most series are CPU time, which all have the same. */
static uint32_t add_series(const struct query_engine *engine, uint32_t series, wait_sum_vec *sums,
                           struct map *id_of_key)
{
    struct wait_sum sum = describe(engine, series);
    int64_t time_ns = engine->series_values.items[series];
    uint32_t id = (uint32_t)map_get(id_of_key, sum.key);

    if (!id) {
        vec_push(sums, sum);
        map_put(id_of_key, sum.key, id = (uint32_t)sums->count);
    }
    if (time_ns > sums->items[id - 1].heaviest_ns) {
        sums->items[id - 1].heaviest_ns = time_ns;
        sums->items[id - 1].wait.site = sum.wait.site;
    }
    return id;
}

/* A function that waits in several ways has a row for each. */
static const char *name_row(struct table *table, const struct wait_sum *sum,
                            const struct map *counts)
{
    if (!sum->wait.site_key)
        return sum->wait.subject;
    if (map_get(counts, hash_mix(sum->wait.site_key, sum->wait.state)) == 1 || !*sum->wait.subject)
        return sum->wait.site;
    return table_keep_text(table, memory_format("%s (%s)", sum->wait.site, sum->wait.subject));
}

/* The table's ids lead from a series to its row. */
static void build_waits(const struct query_engine *engine, struct table *table)
{
    struct map id_of_key = {0};
    struct map counts = {0}; /* of the rows for a site and a state */
    wait_sum_vec sums = {0};
    uint32_t running = 0;

    vec_reset(&table->ids, engine->series_values.count);
    for (uint32_t series = 1; series < table->ids.count; series++) {
        if (!engine->series_values.items[series])
            continue;

        bool is_running = query_state_of(engine, series) == STATE_RUNNING;
        uint32_t id =
            is_running && running ? running : add_series(engine, series, &sums, &id_of_key);

        running = is_running ? id : running;
        table->ids.items[series] = id;
        cells_add_to(&sums.items[id - 1].time_ns, engine->series_values.items[series]);
    }
    map_free(&id_of_key);
    table->data = sums.items;
    vec_for_each (const struct wait_sum, sum, &sums) {
        uint64_t place = hash_mix(sum->wait.site_key, sum->wait.state);

        map_put(&counts, place, map_get(&counts, place) + 1);
    }
    vec_for_each (const struct wait_sum, sum, &sums) {
        struct row row = table_plain_row(sum->key, name_row(table, sum, &counts));

        row.data = sum;
        row.id = (uint32_t)table->rows.count + 1;
        row.self = row.total = sum->time_ns;
        vec_push(&table->rows, row);
    }
    map_free(&counts);
}

/* Only a wait that some thread was seen to end has a chain to follow. */
static struct view_subject find_chain(const struct query_engine *engine, const struct row *row)
{
    for (uint32_t id = 1; id < engine->series_flags.count; id++)
        if (query_series(engine, id)->metric == METRIC_WAIT_BLAME &&
            engine->sums.values.items[id] && waits_key_of(engine, id) == row->key)
            return (struct view_subject){.key = row->key};
    return (struct view_subject){0};
}

const struct view view_waits = {
    .name = "waits",
    .title = "Waits",
    .subject = "state",
    .metric = METRIC_WALL,
    .has_no_stacks = true,
    .shown = {&column_share, &column_total_amount, &column_trend, &column_state, &column_wait},
    .optional = {&column_total_amount, &column_trend},
    .exported = {&column_state, &column_subject, &column_share, &column_site},
    .naming = {&column_state, &column_subject, &column_own_site, &column_wait},
    .build = build_waits,
    .mark = table_mark_by_ids,
    .enter = {ENTER_PICK_WAIT, "wakers", &view_wakers, find_chain},
    .follows = &view_threads,
};
