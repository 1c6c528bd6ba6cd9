#include "symbols/symbolizer.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/os/thread.h"

/* A chain of one place, or none, stands for the first stage's answer. */
struct job {
    struct code_frame frame;
    enum source_quality quality;
    struct source_place place;
    bool is_download; /* no look-up: the download for the frame's module has ended */
};

typedef VEC(struct job) job_vec;

struct answer {
    struct code_frame frame;
    enum source_quality quality;
    size_t place_count;
};

struct answers {
    VEC(struct answer) answers;
    VEC(struct source_place) places; /* of all the answers, in order */
    notice_list notices;
};

struct stage {
    struct symbolizer *owner;
    pthread_t thread;
    bool has_thread;
    pthread_cond_t has_work;
    job_vec jobs;
};

struct symbolizer {
    struct debug_sources sources;
    job_vec requests;           /* the caller's */
    bool has_reported_slowness; /* the caller's */
    atomic_bool is_stopping;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t is_idle;
    struct stage names;
    struct stage lines;
    size_t outstanding;
    struct answers answers;
};

/* Takes the notices. The chain is NULL if there is no answer. */
static void report(struct symbolizer *symbolizer, struct code_frame frame,
                   const struct source_chain *chain, notice_list *notices, bool is_finished)
{
    pthread_mutex_lock(&symbolizer->lock);
    if (chain) {
        vec_push(&symbolizer->answers.answers,
                 (struct answer){frame, chain->quality, chain->count});
        vec_append(&symbolizer->answers.places, chain->places, chain->count);
    }
    if (notices->count)
        vec_append(&symbolizer->answers.notices, notices->items, notices->count);
    if (is_finished && --symbolizer->outstanding == 0)
        pthread_cond_signal(&symbolizer->is_idle);
    pthread_mutex_unlock(&symbolizer->lock);
    vec_free(notices);
}

static void find_name(struct symbolizer *symbolizer, struct code_frame frame, job_vec *passed_on)
{
    struct source_chain chain;
    notice_list notices = {0};
    bool may_have_lines = module_symbols_find_name(frame.module, &symbolizer->sources, frame.offset,
                                                   &chain, &notices);

    if (may_have_lines)
        vec_push(passed_on,
                 (struct job){.frame = frame,
                              .quality = chain.quality,
                              .place = chain.count ? chain.places[0] : (struct source_place){0}});
    report(symbolizer, frame, chain.count ? &chain : NULL, &notices, !may_have_lines);
}

static void find_lines(struct symbolizer *symbolizer, struct job job)
{
    struct source_chain chain;
    notice_list notices = {0};

    chain.quality = job.quality;
    chain.count = job.place.function != NULL;
    chain.places[0] = job.place;

    bool is_found = module_symbols_find_lines(job.frame.module, job.frame.offset, &chain, &notices);

    report(symbolizer, job.frame, is_found ? &chain : NULL, &notices, true);
}

static void receive_download(struct symbolizer *symbolizer, struct module *module,
                             job_vec *passed_on)
{
    notice_list notices = {0};
    AUTO_FREE offset_vec offsets = module_symbols_receive(module, &symbolizer->sources, &notices);

    pthread_mutex_lock(&symbolizer->lock);
    symbolizer->outstanding += offsets.count;
    pthread_mutex_unlock(&symbolizer->lock);
    for (size_t i = 0; i < offsets.count; i++)
        find_name(symbolizer, (struct code_frame){module, offsets.items[i]}, passed_on);
    report(symbolizer, (struct code_frame){0}, NULL, &notices, true);
}

static void run_job(struct stage *stage, struct job job, job_vec *passed_on)
{
    if (stage == &stage->owner->lines)
        find_lines(stage->owner, job);
    else if (job.is_download)
        receive_download(stage->owner, job.frame.module, passed_on);
    else
        find_name(stage->owner, job.frame, passed_on);
}

/* Called with the lock held. */
static void give_jobs(struct stage *stage, job_vec *jobs)
{
    if (!jobs->count)
        return;
    vec_append(&stage->jobs, jobs->items, jobs->count);
    jobs->count = 0;
    pthread_cond_signal(&stage->has_work);
}

/* The kernel's list takes far longer to read than a program's symbols, so its frames go last. */
static void run_batch(struct stage *stage, const job_vec *batch, job_vec *passed_on)
{
    for (int wants_kernel = 0; wants_kernel <= 1; wants_kernel++)
        for (size_t i = 0; i < batch->count && !stage->owner->is_stopping; i++)
            if ((batch->items[i].frame.module->state == MODULE_KERNEL) == wants_kernel)
                run_job(stage, batch->items[i], passed_on);
}

static void *run_stage(void *argument)
{
    struct stage *stage = argument;
    struct symbolizer *symbolizer = stage->owner;
    AUTO_FREE job_vec passed_on = {0};

    pthread_setname_np(pthread_self(), stage == &symbolizer->names ? "dprof-names" : "dprof-lines");
    pthread_mutex_lock(&symbolizer->lock);
    while (!symbolizer->is_stopping) {
        job_vec batch = stage->jobs;

        if (!batch.count) {
            pthread_cond_wait(&stage->has_work, &symbolizer->lock);
            continue;
        }
        stage->jobs = (job_vec){0};
        pthread_mutex_unlock(&symbolizer->lock);
        run_batch(stage, &batch, &passed_on);
        vec_free(&batch);
        pthread_mutex_lock(&symbolizer->lock);
        give_jobs(&symbolizer->lines, &passed_on);
    }
    pthread_mutex_unlock(&symbolizer->lock);
    return NULL;
}

static bool start_stage(struct symbolizer *symbolizer, struct stage *stage)
{
    stage->owner = symbolizer;
    stage->has_thread = thread_start(&stage->thread, run_stage, stage);
    return stage->has_thread;
}

struct symbolizer *symbolizer_create(const char *const *places, size_t place_count)
{
    struct symbolizer *symbolizer = memory_zeroed(1, sizeof *symbolizer);

    debug_places_init(&symbolizer->sources.places, places, place_count);
    symbolizer->sources.server = debug_server_create();
    pthread_mutex_init(&symbolizer->lock, NULL);
    pthread_cond_init(&symbolizer->is_idle, NULL);
    pthread_cond_init(&symbolizer->names.has_work, NULL);
    pthread_cond_init(&symbolizer->lines.has_work, NULL);
    if (start_stage(symbolizer, &symbolizer->names) && start_stage(symbolizer, &symbolizer->lines))
        return symbolizer;

    int cause = errno;

    symbolizer_destroy(symbolizer);
    errno = cause;
    return NULL;
}

static void free_answers(struct answers *answers)
{
    notice_list_free(&answers->notices);
    vec_free(&answers->answers);
    vec_free(&answers->places);
}

void symbolizer_destroy(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;

    struct stage *stages[] = {&symbolizer->names, &symbolizer->lines};

    symbolizer->is_stopping = true;
    for (size_t i = 0; i < ARRAY_COUNT(stages); i++) {
        pthread_mutex_lock(&symbolizer->lock);
        pthread_cond_signal(&stages[i]->has_work);
        pthread_mutex_unlock(&symbolizer->lock);
        if (stages[i]->has_thread)
            pthread_join(stages[i]->thread, NULL);
        vec_free(&stages[i]->jobs);
    }
    free_answers(&symbolizer->answers);
    vec_free(&symbolizer->requests);
    debug_server_destroy(symbolizer->sources.server);
    debug_places_free(&symbolizer->sources.places);
    free(symbolizer);
}

void symbolizer_request(struct symbolizer *symbolizer, struct code_frame frame)
{
    vec_push(&symbolizer->requests, (struct job){.frame = frame});
}

static void deliver(const struct answers *answers, const struct symbol_receiver *receiver)
{
    size_t next_place = 0;

    for (size_t i = 0; i < answers->answers.count; i++) {
        const struct answer *answer = &answers->answers.items[i];
        struct source_chain chain;

        chain.quality = answer->quality;
        chain.count = answer->place_count;
        memcpy(chain.places, answers->places.items + next_place,
               chain.count * sizeof *chain.places);
        next_place += chain.count;
        receiver->symbol(receiver->context, answer->frame, &chain);
    }
    for (size_t i = 0; i < answers->notices.count; i++)
        receiver->notice(receiver->context, answers->notices.items[i]);
}

static bool run_requests(struct symbolizer *symbolizer, uint64_t deadline_ns,
                         const struct symbol_receiver *receiver)
{
    struct timespec deadline = clock_to_timespec(deadline_ns);

    pthread_mutex_lock(&symbolizer->lock);
    symbolizer->outstanding += symbolizer->requests.count;
    give_jobs(&symbolizer->names, &symbolizer->requests);
    while (symbolizer->outstanding &&
           pthread_cond_clockwait(&symbolizer->is_idle, &symbolizer->lock, CLOCK_MONOTONIC,
                                  &deadline) == 0)
        continue;

    bool is_idle = !symbolizer->outstanding;
    struct answers answers = symbolizer->answers;

    symbolizer->answers = (struct answers){0};
    pthread_mutex_unlock(&symbolizer->lock);
    deliver(&answers, receiver);
    free_answers(&answers);
    return is_idle;
}

/* Modules are freed on this thread, so one that still has its download is alive. */
static void request_ended_downloads(struct symbolizer *symbolizer)
{
    for (struct module *module; (module = debug_server_next_ended(symbolizer->sources.server));)
        vec_push(&symbolizer->requests, (struct job){.frame.module = module, .is_download = true});
}

bool symbolizer_collect(struct symbolizer *symbolizer, uint64_t deadline_ns,
                        const struct symbol_receiver *receiver)
{
    enum download_state state = DOWNLOADS_ENDED;

    if (!symbolizer->sources.server)
        return run_requests(symbolizer, deadline_ns, receiver);
    while (state == DOWNLOADS_ENDED) {
        request_ended_downloads(symbolizer);
        if (!run_requests(symbolizer, deadline_ns, receiver))
            return false;
        state = debug_server_wait(symbolizer->sources.server, deadline_ns);
    }
    if (state == DOWNLOADS_SLOW && !symbolizer->has_reported_slowness) {
        symbolizer->has_reported_slowness = true;
        receiver->notice(receiver->context,
                         "debuginfod is slow, and dprof doesn't wait for it; `dprof symbolize` can "
                         "add the names and lines that haven't arrived by the end");
    }
    return state != DOWNLOADS_RECENT;
}
