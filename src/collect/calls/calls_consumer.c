#include "collect/feed/hook_feed.h"

#include "abi/path_entry.h"

enum {
    RESTATING_FRACTION = 10, /* an idle call's length is written whenever it has grown by that */
};

static struct path_entry *entry_at(const struct feed_thread *thread, size_t index)
{
    struct pool_chunk *chunks = thread->process->pool->reader.pool.chunks;
    uint32_t chunk = thread->paths.chunks.items[index / PATH_ENTRIES_PER_CHUNK];

    return (struct path_entry *)(void *)&chunks[chunk] + index % PATH_ENTRIES_PER_CHUNK;
}

static void put(struct hook_feed *feed, enum metric_id metric, uint32_t site, uint64_t amount)
{
    int64_t value = (int64_t)(metric == METRIC_CALL_COUNT ? amount : feed_to_ns(feed, amount));

    if (site && value > 0 && !feed->sampler->is_paused)
        totals_put(&feed->totals, metric, site, metric == METRIC_CALL_LONGEST ? DETAIL_LARGEST : 0,
                   value);
}

/* Taking the hooks' cost off can make a sum fall for a while, and then nothing is added. */
static void read_entry(struct hook_feed *feed, struct known_path *path, struct path_entry *entry)
{
    uint64_t count = SHARED_LOAD(entry->count);
    int64_t self = (int64_t)SHARED_ACQUIRE(entry->self);

    put(feed, METRIC_CALL_COUNT, path->site, count - path->count);
    path->count = count;
    if (self > path->self) {
        put(feed, METRIC_CALL_TIME, path->site, (uint64_t)self - (uint64_t)path->self);
        path->self = self;
    }
    if (SHARED_LOAD(entry->longest))
        put(feed, METRIC_CALL_LONGEST, path->site,
            __atomic_exchange_n(&entry->longest, 0, __ATOMIC_RELAXED));
}

static void read_table(struct hook_feed *feed, struct feed_thread *thread)
{
    struct call_paths *paths = &thread->paths;
    const struct path_head *head = (const void *)entry_at(thread, 0);
    uint64_t clock = SHARED_ACQUIRE(head->clock);

    if (clock == paths->clock && !paths->has_news)
        return;
    for (size_t i = 1; i < paths->paths.count; i++)
        read_entry(feed, &paths->paths.items[i], entry_at(thread, i));

    uint32_t top = SHARED_ACQUIRE(head->top);

    paths->top = top < paths->paths.count ? top : 0;

    uint64_t self = SHARED_ACQUIRE(entry_at(thread, paths->top)->self);
    uint64_t last = SHARED_LOAD(head->last);

    paths->clock = clock;
    paths->has_news = false;
    paths->charged_timestamp = last + ((uint64_t)paths->paths.items[paths->top].self - self);
    paths->restate_timestamp = 0;
    paths->open_calls.count = 0;
    /* If the thread has gone on meanwhile, the calls seem to have started later than they did. */
    for (uint32_t i = paths->top; i; i = paths->paths.items[i].parent)
        vec_push(&paths->open_calls,
                 (struct known_call){paths->paths.items[i].site,
                                     last - (clock - SHARED_LOAD(entry_at(thread, i)->start))});
}

static void charge_until(struct hook_feed *feed, struct call_paths *paths, uint64_t timestamp)
{
    if (!paths->open_calls.count || timestamp <= paths->charged_timestamp)
        return;
    put(feed, METRIC_CALL_TIME, paths->open_calls.items[0].site,
        timestamp - paths->charged_timestamp);
    if (paths->paths.count)
        paths->paths.items[paths->top].self = cells_add(
            paths->paths.items[paths->top].self, (int64_t)(timestamp - paths->charged_timestamp));
    paths->charged_timestamp = timestamp;
}

static void restate_open_calls(struct hook_feed *feed, struct call_paths *paths, uint64_t timestamp)
{
    for (size_t i = paths->open_calls.count; i--;) {
        const struct known_call *call = &paths->open_calls.items[i];
        uint64_t length = timestamp > call->start_timestamp ? timestamp - call->start_timestamp : 0;

        put(feed, METRIC_CALL_LONGEST, call->site, length);
        paths->restate_timestamp = timestamp + length / RESTATING_FRACTION;
    }
}

void call_paths_poll(struct hook_feed *feed, struct feed_thread *thread)
{
    struct call_paths *paths = &thread->paths;

    if (paths->chunks.count)
        read_table(feed, thread);
    if (!thread->has_ended)
        charge_until(feed, paths, feed->reached_timestamp);
    if (feed->is_stopped || feed->reached_timestamp >= paths->restate_timestamp)
        restate_open_calls(feed, paths, MIN(paths->charged_timestamp, feed->reached_timestamp));
}

void call_paths_end_table(struct hook_feed *feed, struct feed_thread *thread)
{
    struct call_paths *paths = &thread->paths;
    struct feed_pool *pool = thread->process->pool;

    paths->has_news = true;
    if (paths->chunks.count)
        read_table(feed, thread);
    if (thread->has_ended)
        restate_open_calls(feed, paths, MIN(paths->charged_timestamp, feed->reached_timestamp));
    for (size_t i = 0; i < paths->chunks.count; i++)
        pool_reader_give_back(&pool->reader, paths->chunks.items[i]);
    pool->path_chunk_count -= paths->chunks.count;
    vec_free(&paths->chunks);
    vec_free(&paths->paths);
}

static uint32_t add_marker(struct hook_feed *feed, uint32_t parent, const char *marker)
{
    struct catalog *catalog = &feed->recorder->persistent.catalog;

    return catalog_add_stack(catalog, parent, catalog_add_marker_frame(catalog, marker));
}

static uint32_t add_callee(struct hook_feed *feed, struct feed_thread *thread, uint32_t parent)
{
    uint32_t frame =
        process_code_frame(&thread->process->code, feed->recorder, thread->record.fields.address);

    return frame ? catalog_add_stack(&feed->recorder->persistent.catalog, parent, frame)
                 : add_marker(feed, parent, MARKER_UNKNOWN);
}

static void add_chunk(struct hook_feed *feed, struct feed_thread *thread)
{
    const struct hook_record *record = &thread->record.fields;
    struct call_paths *paths = &thread->paths;
    struct feed_pool *pool = thread->process->pool;

    if (record->kind) {
        call_paths_end_table(feed, thread);
        charge_until(feed, paths, record->timestamp);
        paths->open_calls.count = 0;
    }
    if (record->amount >= pool->reader.pool.chunk_count ||
        pool->path_chunk_count >= pool->reader.pool.chunk_count)
        return;
    pool->path_chunk_count++;
    vec_push(&paths->chunks, (uint32_t)record->amount);
    if (!paths->paths.count)
        vec_push(&paths->paths,
                 (struct known_path){.stack = feed->is_late ? add_marker(feed, 0, MARKER_TRUNCATED)
                                                            : 0});
}

static void add_path(struct hook_feed *feed, struct feed_thread *thread)
{
    const struct hook_record *record = &thread->record.fields;
    struct call_paths *paths = &thread->paths;

    if (record->detail >= paths->paths.count ||
        paths->paths.count >= paths->chunks.count * PATH_ENTRIES_PER_CHUNK)
        return;

    const struct known_path *parent = &paths->paths.items[record->detail];
    struct known_path path = {record->detail, parent->depth + 1, .stack = parent->stack};

    if (record->address >= PATH_FIRST_FUNCTION && path.depth <= PATH_MAX_DEPTH) {
        path.stack = add_callee(feed, thread, parent->stack);
        path.site = persistent_site(&feed->recorder->persistent, thread->id, path.stack);
    }
    if (path.depth == PATH_MAX_DEPTH)
        tick_writer_add_notice(&feed->recorder->ticks,
                               "instrumented calls nest 1,000 deep; those below are listed at "
                               "that depth, and those below 4,096 are counted but not timed");
    vec_push(&paths->paths, path);
    paths->has_news = feed->sees_calls = true;
}

void call_paths_apply(struct hook_feed *feed, struct feed_thread *thread)
{
    if (thread->record.fields.type == HOOK_PATH_CHUNK)
        add_chunk(feed, thread);
    else if (thread->record.fields.type == HOOK_PATH)
        add_path(feed, thread);
    else
        put(feed, METRIC_CALL_COUNT,
            persistent_site(&feed->recorder->persistent, thread->id,
                            add_callee(feed, thread, add_marker(feed, 0, MARKER_TRUNCATED))),
            1);
}

void call_paths_copy_ids(struct call_paths *paths, struct catalog_copy *copy)
{
    for (size_t i = 0; i < paths->paths.count; i++) {
        struct known_path *path = &paths->paths.items[i];

        path->stack = catalog_copy_entry(copy, TABLE_STACK, path->stack);
        path->site = catalog_copy_entry(copy, TABLE_SERIES, path->site);
    }
    for (size_t i = 0; i < paths->open_calls.count; i++)
        paths->open_calls.items[i].site =
            catalog_copy_entry(copy, TABLE_SERIES, paths->open_calls.items[i].site);
}

void call_paths_free(struct call_paths *paths)
{
    vec_free(&paths->chunks);
    vec_free(&paths->paths);
    vec_free(&paths->open_calls);
}
