/* The few sentences that say where time and memory went, and how far the data can be trusted. */
#include "query/resources/resource.h"
#include "query/table/summary.h"
#include "query/unseen/unseen.h"

static const struct summary_topic unseen_topic = {"unseen", "Unseen", TOPIC_LEADING};

static void add_unseen(const struct query_engine *engine, struct table *table)
{
    struct unseen unseen = {0};

    unseen_find(&unseen, engine, table->view);
    vec_for_each (const struct gap, gap, &unseen.gaps)
        if (!gap->is_in_summary)
            summary_add(table, gap->weight == GAP_HIDDEN ? &unseen_topic : &summary_quality, "%s",
                        gap->text);
    unseen_free(&unseen);
}

static void build_summary(const struct query_engine *engine, struct table *table)
{
    for (int rank = 0; rank < RESOURCE_RANKS; rank++)
        for (size_t i = 0; resources[i]; i++)
            if (resources[i]->summarize && resources[i]->summary_rank == rank)
                resources[i]->summarize(engine, table);
    add_unseen(engine, table);
    for (size_t i = 0; resources[i]; i++)
        if (resources[i]->summarize_quality)
            resources[i]->summarize_quality(engine, table);
}

static const struct column column_finding = {"finding",   "FINDING",       "",
                                             COLUMN_NAME, column_get_name, NULL};
static const struct column column_topic = {
    .key = "topic", .type = COLUMN_TEXT, .get = column_get_module};

const struct view view_summary = {
    .name = "summary",
    .title = "Summary",
    .metric = METRIC_WALL,
    .is_about_all = true,
    .has_fixed_order = true,
    .is_opened = true,
    .shown = {&column_finding},
    .exported = {&column_finding, &column_topic},
    .build = build_summary,
    .pane = PANE_SUMMARY,
};
