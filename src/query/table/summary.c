#include "query/table/summary.h"

#include <stdio.h>

#include "base/short_name.h"

enum {
    NAME_WIDTH = 60,
};

const struct summary_topic summary_quality = {"quality", "Quality", TOPIC_USUAL};

void summary_add(struct table *table, const struct summary_topic *topic, const char *format, ...)
{
    char text[1024];

    FORMAT_ARGUMENTS(text, sizeof text, format);
    vec_push(&table->rows, table_plain_row(table->rows.count,
                                           arena_copy_text(&table->texts, text, strlen(text))));
    vec_last(&table->rows).module = topic->key;
    vec_last(&table->rows).data = topic;
}

bool summary_has(const struct table *table, const char *key)
{
    vec_for_each (const struct row, row, &table->rows)
        if (!strcmp(row->module, key))
            return true;
    return false;
}

const char *summary_name(struct table *table, const struct query_engine *engine, uint32_t function)
{
    AUTO_FREE char *name =
        short_name(call_tree_function_name(&engine->tree, function), NAME_WIDTH, "...");
    return arena_copy_text(&table->texts, name, strnlen(name, (size_t)4 * NAME_WIDTH));
}
