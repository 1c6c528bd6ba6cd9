/* The view by thread. It lists idle threads too. */
#include "query/view.h"

static void build_threads(const struct query_engine *engine, const struct query *query,
                          struct table *table)
{
    const struct catalog *catalog = &engine->profile->catalog;
    uint32_t *row_of_thread =
        memory_zeroed(catalog_count(catalog, TABLE_THREAD), sizeof *row_of_thread);

    (void)query;
    for (uint32_t id = 1; id < engine->is_present.count; id++) {
        uint32_t thread_id = catalog_series(catalog, id)->thread;
        const struct thread_def *thread = catalog_thread(catalog, thread_id);

        if (!engine->is_present.items[id])
            continue;
        if (!row_of_thread[thread_id]) {
            vec_push(&table->rows, (struct row){.key = query_thread_key(thread),
                                                .name = catalog_string(catalog, thread->name),
                                                .module = "",
                                                .file = "",
                                                .pid = thread->pid,
                                                .tid = thread->tid});
            row_of_thread[thread_id] = (uint32_t)table->rows.count;
        }

        struct row *row = &table->rows.items[row_of_thread[thread_id] - 1];

        row->self = row->total = cells_add(row->total, engine->series_values.items[id]);
    }
    free(row_of_thread);
}

const struct view view_threads = {
    .name = "threads",
    .title = "Threads",
    .subject = "thread",
    .shown = {&column_share, &column_total_amount, &column_rate, &column_pid, &column_tid,
              &column_thread_name},
    .exported = {&column_pid, &column_tid, &column_thread_name, &column_share},
    .build = build_threads,
};
