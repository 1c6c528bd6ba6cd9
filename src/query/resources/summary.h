/* The parts of the summary view. Each adds rows whose name is a sentence. The engine's last query
 * is for wall time, which includes the CPU time. */
#ifndef DPROF_QUERY_RESOURCES_SUMMARY_H
#define DPROF_QUERY_RESOURCES_SUMMARY_H

#include "query/table/table.h"

/* A row's module holds its topic. */
#define SUMMARY_CPU "cpu"
#define SUMMARY_WAITS "waits"
#define SUMMARY_DEADLOCK "deadlock"
#define SUMMARY_LOCKS "locks"
#define SUMMARY_IO "io"
#define SUMMARY_MEMORY "memory"
#define SUMMARY_UNSEEN "unseen"
#define SUMMARY_QUALITY "quality"

void summary_add(struct table *table, const char *topic, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* A function's name, shortened for a sentence. It lasts as long as the table's rows. */
const char *summary_name(struct table *table, const struct query_engine *engine, uint32_t function);
/* The series' amount if it is CPU time, or else 0. */
int64_t summary_cpu_ns(const struct query_engine *engine, uint32_t series);

/* The outermost node in the module that a stack ends in, such as fsync in the C library. If the
 * stack never leaves that module, it is the node itself. */
uint32_t summary_find_call(const struct call_tree *tree, uint32_t node);

void summary_add_cpu(const struct query_engine *engine, struct table *table);
void summary_add_waits(const struct query_engine *engine, struct table *table);
void summary_add_locks(const struct query_engine *engine, struct table *table);
void summary_add_io(const struct query_engine *engine, struct table *table);
void summary_add_memory(const struct query_engine *engine, struct table *table);
void summary_add_quality(const struct query_engine *engine, struct table *table);

#endif
