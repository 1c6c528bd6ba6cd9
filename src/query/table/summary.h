/* For the resources' parts of the summary view. Each adds rows whose name is a sentence. The
 * engine's last query is for wall time, which includes the CPU time. */
#ifndef DPROF_QUERY_TABLE_SUMMARY_H
#define DPROF_QUERY_TABLE_SUMMARY_H

#include "query/table/table.h"

/* The screen lists the topics by this, and otherwise keeps the rows' order. */
enum topic_rank {
    TOPIC_URGENT,
    TOPIC_LEADING,
    TOPIC_USUAL,
};

/* The data of a row of the summary. */
struct summary_topic {
    const char *key; /* in CSV and JSON */
    const char *title;
    enum topic_rank rank;
};

extern const struct summary_topic summary_quality;

void summary_add(struct table *table, const struct summary_topic *topic, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Whether a sentence on that topic has been added. */
bool summary_has(const struct table *table, const char *key);
/* A function's name, shortened for a sentence. It lasts as long as the table's rows. */
const char *summary_name(struct table *table, const struct query_engine *engine, uint32_t function);

#endif
