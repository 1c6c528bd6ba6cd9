/* Reads each thread's table of call paths, which the hooks of instrumented functions keep. */
#include "abi/path_entry.h"
#include "collect/feed/hook_feed.h"
#include "collect/record/symbol_records.h"

enum {
    RESTATING_FRACTION = 10, /* an idle call's length is written whenever it has grown by that */
};

struct known_path {
    uint32_t parent;
    uint32_t depth;
    uint32_t stack;
    uint32_t site; /* 0 if it isn't to be shown */
    /* As far as they have been added to ticks: */
    uint64_t count;
    int64_t self;
};

struct known_call {
    uint32_t site;
    uint64_t start_timestamp;
};

/* What dprof knows of a thread's table. */
struct call_paths {
    u32_vec chunks;
    VEC(struct known_path) paths;
    /* As of the last reading. The open calls outlast the table of a thread that is idle. */
    uint64_t clock;
    uint32_t top;
    VEC(struct known_call) open_calls; /* the innermost first */
    uint64_t charged_timestamp;        /* up to which the innermost has got its time */
    uint64_t restate_timestamp;        /* when their lengths are next written */
    bool has_news;                     /* paths that the last reading didn't cover */
};

struct calls_feed {
    struct consumer base;
    bool sees_calls;
};

struct calls_pool {
    size_t chunk_count; /* of all its threads' tables */
};

static struct path_entry *entry_at(const struct feed_thread *thread, const struct call_paths *paths,
                                   size_t index)
{
    struct pool_chunk *chunks = thread->process->pool->reader.pool.chunks;
    uint32_t chunk = paths->chunks.items[index / PATH_ENTRIES_PER_CHUNK];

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

static void read_table(struct hook_feed *feed, const struct feed_thread *thread,
                       struct call_paths *paths)
{
    const struct path_head *head = (const void *)entry_at(thread, paths, 0);
    uint64_t clock = SHARED_ACQUIRE(head->clock);

    if (clock == paths->clock && !paths->has_news)
        return;
    for (size_t i = 1; i < paths->paths.count; i++)
        read_entry(feed, &paths->paths.items[i], entry_at(thread, paths, i));

    uint32_t top = SHARED_ACQUIRE(head->top);

    paths->top = top < paths->paths.count ? top : 0;

    uint64_t self = SHARED_ACQUIRE(entry_at(thread, paths, paths->top)->self);
    uint64_t last = SHARED_LOAD(head->last);

    paths->clock = clock;
    paths->has_news = false;
    paths->charged_timestamp = last + ((uint64_t)paths->paths.items[paths->top].self - self);
    paths->restate_timestamp = 0;
    paths->open_calls.count = 0;
    /* If the thread has gone on meanwhile, the calls seem to have started later than they did. */
    for (uint32_t i = paths->top; i; i = paths->paths.items[i].parent)
        vec_push(
            &paths->open_calls,
            (struct known_call){paths->paths.items[i].site,
                                last - (clock - SHARED_LOAD(entry_at(thread, paths, i)->start))});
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

/* Adds the tick's counts and times, with those of the calls that are still open. */
static void poll_thread(struct hook_feed *feed, const struct feed_thread *thread,
                        struct call_paths *paths)
{

    if (paths->chunks.count)
        read_table(feed, thread, paths);
    if (!thread->has_ended)
        charge_until(feed, paths, feed->reached_timestamp);
    if (feed->is_stopped || feed->reached_timestamp >= paths->restate_timestamp)
        restate_open_calls(feed, paths, MIN(paths->charged_timestamp, feed->reached_timestamp));
}

/* Reads the table a last time, and frees its chunks. The thread no longer writes to it. */
static void end_table(struct consumer *self, struct feed_thread *thread)
{
    struct hook_feed *feed = self->feed;
    struct call_paths *paths = consumer_thread(self, thread);
    struct feed_pool *pool = thread->process->pool;
    struct calls_pool *used = consumer_pool(self, pool);

    paths->has_news = true;
    if (paths->chunks.count)
        read_table(feed, thread, paths);
    if (thread->has_ended)
        restate_open_calls(feed, paths, MIN(paths->charged_timestamp, feed->reached_timestamp));
    for (size_t i = 0; i < paths->chunks.count; i++)
        pool_reader_give_back(&pool->reader, paths->chunks.items[i]);
    used->chunk_count -= paths->chunks.count;
    vec_free(&paths->chunks);
    vec_free(&paths->paths);
}

static uint32_t add_callee(struct hook_feed *feed, struct feed_thread *thread, uint32_t parent)
{
    uint32_t stack = feed_extend_stack(feed, thread, parent);

    return stack ? stack
                 : symbol_records_marker(&feed->persistent->catalog, parent, MARKER_UNKNOWN);
}

static uint32_t add_truncated_root(struct hook_feed *feed)
{
    return symbol_records_marker(&feed->persistent->catalog, 0, MARKER_TRUNCATED);
}

static void add_chunk(struct consumer *self, struct feed_thread *thread)
{
    struct hook_feed *feed = self->feed;
    const struct hook_record *record = &thread->record.fields;
    struct call_paths *paths = consumer_thread(self, thread);
    struct feed_pool *pool = thread->process->pool;
    struct calls_pool *used = consumer_pool(self, pool);

    if (record->kind) {
        end_table(self, thread);
        charge_until(feed, paths, record->timestamp);
        paths->open_calls.count = 0;
    }
    if (record->amount >= pool->reader.pool.chunk_count ||
        used->chunk_count >= pool->reader.pool.chunk_count)
        return;
    used->chunk_count++;
    vec_push(&paths->chunks, (uint32_t)record->amount);
    if (!paths->paths.count)
        vec_push(&paths->paths,
                 (struct known_path){.stack = feed->is_late ? add_truncated_root(feed) : 0});
}

static void add_path(struct consumer *self, struct feed_thread *thread)
{
    struct hook_feed *feed = self->feed;
    const struct hook_record *record = &thread->record.fields;
    struct call_paths *paths = consumer_thread(self, thread);

    if (record->detail >= paths->paths.count ||
        paths->paths.count >= paths->chunks.count * PATH_ENTRIES_PER_CHUNK)
        return;

    const struct known_path *parent = &paths->paths.items[record->detail];
    struct known_path path = {record->detail, parent->depth + 1, .stack = parent->stack};

    if (record->address >= PATH_FIRST_FUNCTION && path.depth <= PATH_MAX_DEPTH) {
        path.stack = add_callee(feed, thread, parent->stack);
        path.site = persistent_site(feed->persistent, thread->id, path.stack);
    }
    if (path.depth == PATH_MAX_DEPTH)
        tick_writer_add_notice(&feed->recorder->ticks,
                               "instrumented calls nest 1,000 deep; those below are listed at "
                               "that depth, and those below 4,096 are counted but not timed");
    vec_push(&paths->paths, path);
    paths->has_news = feed->lists_all_threads = ((struct calls_feed *)self)->sees_calls = true;
}

static void apply(struct consumer *self, struct feed_thread *thread)
{
    struct hook_feed *feed = self->feed;

    if (thread->record.fields.type == HOOK_PATH_CHUNK)
        add_chunk(self, thread);
    else if (thread->record.fields.type == HOOK_PATH)
        add_path(self, thread);
    else
        put(feed, METRIC_CALL_COUNT,
            persistent_site(feed->persistent, thread->id,
                            add_callee(feed, thread, add_truncated_root(feed))),
            1);
}

static void close_tick(struct consumer *self)
{
    struct hook_feed *feed = self->feed;

    if (!((struct calls_feed *)self)->sees_calls)
        return;
    for (size_t i = 0; i < feed->threads.count; i++)
        poll_thread(feed, feed->threads.items[i], consumer_thread(self, feed->threads.items[i]));
    recorder_declare(feed->recorder, METRIC_CALL_COUNT);
}

static void keep_ids(struct consumer *self, struct catalog_copy *copy)
{
    for (size_t i = 0; i < self->feed->threads.count; i++) {
        struct call_paths *paths = consumer_thread(self, self->feed->threads.items[i]);

        for (size_t j = 0; j < paths->paths.count; j++) {
            persistent_keep(copy, TABLE_STACK, &paths->paths.items[j].stack);
            persistent_keep(copy, TABLE_SERIES, &paths->paths.items[j].site);
        }
        for (size_t j = 0; j < paths->open_calls.count; j++)
            persistent_keep(copy, TABLE_SERIES, &paths->open_calls.items[j].site);
    }
}

static void free_thread(struct consumer *self, struct feed_thread *thread)
{
    struct call_paths *paths = consumer_thread(self, thread);

    vec_free(&paths->chunks);
    vec_free(&paths->paths);
    vec_free(&paths->open_calls);
}

const struct consumer_ops calls_consumer = {
    .record_types =
        RECORD_BIT(HOOK_PATH_CHUNK) | RECORD_BIT(HOOK_PATH) | RECORD_BIT(HOOK_LONE_CALL),
    .size_bytes = sizeof(struct calls_feed),
    .state_bytes = {.pool = sizeof(struct calls_pool), .thread = sizeof(struct call_paths)},
    .apply = apply,
    .close_tick = close_tick,
    .keep_ids = keep_ids,
    .end_thread = end_table,
    .free_thread = free_thread,
    .reclaim = end_table,
};
