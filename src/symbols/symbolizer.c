#include "symbols/symbolizer.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"

/* A chain of one place, or none, stands for the first stage's answer. */
struct job {
    struct code_frame frame;
    enum source_quality quality;
    const char *function;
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
    VEC(char *) notices;
};

struct stage {
    struct symbolizer *owner;
    pthread_t thread;
    bool has_thread;
    pthread_cond_t has_work;
    job_vec jobs;
};

struct symbolizer {
    struct debug_search search; /* the first stage's */
    job_vec requests;           /* the caller's */
    atomic_bool is_stopping;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t is_idle;
    struct stage names;
    struct stage lines;
    size_t outstanding;
    struct answers answers;
};

static void add_answer(struct answers *answers, struct code_frame frame,
                       const struct source_chain *chain)
{
    vec_push(&answers->answers, (struct answer){frame, chain->quality, chain->count});
    vec_append(&answers->places, chain->places, chain->count);
}

static void run_job(struct stage *stage, struct job job, job_vec *passed_on)
{
    struct symbolizer *symbolizer = stage->owner;
    struct source_chain chain;
    struct error notice;
    bool is_answered;
    bool is_finished = true;

    notice.message[0] = '\0';
    if (stage == &symbolizer->names) {
        is_finished = !module_symbols_find_name(job.frame.module, &symbolizer->search,
                                                job.frame.offset, &chain);
        is_answered = chain.count > 0;
        if (!is_finished)
            vec_push(passed_on, (struct job){job.frame, chain.quality,
                                             is_answered ? chain.places[0].function : NULL});
    } else {
        chain.quality = job.quality;
        chain.count = job.function != NULL;
        chain.places[0].function = job.function;
        is_answered =
            module_symbols_find_lines(job.frame.module, job.frame.offset, &chain, &notice);
    }

    pthread_mutex_lock(&symbolizer->lock);
    if (is_answered)
        add_answer(&symbolizer->answers, job.frame, &chain);
    if (notice.message[0])
        vec_push(&symbolizer->answers.notices, memory_copy_text(notice.message));
    if (is_finished && --symbolizer->outstanding == 0)
        pthread_cond_signal(&symbolizer->is_idle);
    pthread_mutex_unlock(&symbolizer->lock);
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
    job_vec passed_on = {0};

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
    vec_free(&passed_on);
    return NULL;
}

static bool start_stage(struct symbolizer *symbolizer, struct stage *stage)
{
    stage->owner = symbolizer;
    stage->has_thread = pthread_create(&stage->thread, NULL, run_stage, stage) == 0;
    return stage->has_thread;
}

struct symbolizer *symbolizer_create(const char *const *places, size_t place_count)
{
    struct symbolizer *symbolizer = memory_zeroed(1, sizeof *symbolizer);

    symbolizer->search = (struct debug_search){.places = places, .place_count = place_count};
    pthread_mutex_init(&symbolizer->lock, NULL);
    pthread_cond_init(&symbolizer->is_idle, NULL);
    pthread_cond_init(&symbolizer->names.has_work, NULL);
    pthread_cond_init(&symbolizer->lines.has_work, NULL);
    if (start_stage(symbolizer, &symbolizer->names) && start_stage(symbolizer, &symbolizer->lines))
        return symbolizer;
    symbolizer_destroy(symbolizer);
    return NULL;
}

static void free_answers(struct answers *answers)
{
    for (size_t i = 0; i < answers->notices.count; i++)
        free(answers->notices.items[i]);
    vec_free(&answers->notices);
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
    debug_search_free(&symbolizer->search);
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

bool symbolizer_collect(struct symbolizer *symbolizer, uint64_t deadline_ns,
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
