/* The few sentences that say where time and memory went, and how far the data can be trusted. */
#include "query/resources/summary.h"
#include "query/wrappers.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/short_name.h"
#include "query/unseen/unseen.h"

enum {
    NAME_WIDTH = 60,
};

void summary_add(struct table *table, const char *topic, const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    vec_push(&table->rows, table_plain_row(table->rows.count,
                                           arena_copy_text(&table->texts, text, strlen(text))));
    vec_last(&table->rows).module = topic;
}

const char *summary_name(struct table *table, const struct query_engine *engine, uint32_t function)
{
    char *name = short_name(call_tree_function_name(&engine->tree, function), NAME_WIDTH, "...");
    const char *kept = arena_copy_text(&table->texts, name, strnlen(name, (size_t)4 * NAME_WIDTH));

    free(name);
    return kept;
}

int64_t summary_cpu_ns(const struct query_engine *engine, uint32_t series)
{
    return engine->series_flags.items[series] & SELECTED_CPU ? engine->series_values.items[series]
                                                             : 0;
}

/* 32-bit code makes its system calls through the vDSO. */
uint32_t summary_find_call(const struct call_tree *tree, uint32_t node)
{
    for (uint32_t next = node, parent; (parent = tree->nodes.items[next].parent); next = parent) {
        uint32_t module = call_tree_function_of(tree, next)->module;

        if (call_tree_function_of(tree, parent)->module == module ||
            !strcmp(tree->modules.items[module].name, "[vdso]"))
            continue;

        enum module_role caller = wrappers_role_at(tree, parent);

        /* Neither the place where a stack was cut, nor main, is what the program called. */
        return caller == ROLE_MARKER ||
                       (caller == ROLE_LIBC && wrappers_role_at(tree, next) == ROLE_PROGRAM)
                   ? node
                   : next;
    }
    return node;
}

static void add_unseen(const struct query_engine *engine, struct table *table)
{
    struct unseen unseen = {0};

    unseen_find(&unseen, engine, table->view);
    for (size_t i = 0; i < unseen.gaps.count; i++) {
        const struct gap *gap = &unseen.gaps.items[i];

        if (!gap->is_in_summary)
            summary_add(table, gap->weight == GAP_HIDDEN ? SUMMARY_UNSEEN : SUMMARY_QUALITY, "%s",
                        gap->text);
    }
    unseen_free(&unseen);
}

static void build_summary(const struct query_engine *engine, struct table *table)
{
    summary_add_cpu(engine, table);
    summary_add_locks(engine, table);
    summary_add_io(engine, table);
    summary_add_memory(engine, table);
    summary_add_waits(engine, table);
    add_unseen(engine, table);
    summary_add_quality(engine, table);
}

static struct datum get_topic(const struct row *row)
{
    return (struct datum){.text = row->module};
}

static const struct column column_finding = {"finding",   "FINDING",       "",
                                             COLUMN_NAME, column_get_name, NULL};
static const struct column column_topic = {.key = "topic", .type = COLUMN_TEXT, .get = get_topic};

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
