#include "sampler/backend/held_samples.h"

#include "base/clock.h"

#define MAX_AGE_NS (5 * NS_PER_S)       /* the modules of older frames may have been freed */
#define WEIGHT_STEP_NS (10 * NS_PER_US) /* round weights compress better */

void held_samples_add(struct held_samples *held, const struct sample *sample, int cpu,
                      uint64_t time_ns)
{
    struct held_sample copy = {*sample, memory_zeroed(sample->frame_count + 1, sizeof *copy.frames),
                               cpu, time_ns};

    memcpy(copy.frames, sample->frames, sample->frame_count * sizeof *copy.frames);
    copy.sample.thread = NULL;
    copy.sample.frames = NULL;
    vec_push(&held->list, copy);
}

void held_samples_drop_of_cpu(struct held_samples *held, int cpu)
{
    for (size_t i = held->list.count; i--;) {
        if (held->list.items[i].cpu == cpu) {
            free(held->list.items[i].frames);
            held->list.items[i] = held->list.items[--held->list.count];
        }
    }
}

uint64_t held_samples_weight_ns(const struct held_samples *held)
{
    uint64_t total_ns = 0;

    for (size_t i = 0; i < held->list.count; i++)
        total_ns += held->list.items[i].sample.weight_ns;
    return total_ns;
}

uint64_t held_samples_take(struct held_samples *held, struct held_samples *source)
{
    uint64_t weight_ns = held_samples_weight_ns(source);

    vec_append(&held->list, source->list.items, source->list.count);
    vec_free(&source->list);
    return weight_ns;
}

uint64_t held_samples_deliver(struct held_samples *held, struct sampler *sampler,
                              struct thread *thread, uint64_t time_ns)
{
    double scale = (double)time_ns / (double)(held_samples_weight_ns(held) + 1);
    uint64_t now_ns = clock_now_ns();
    uint64_t delivered_ns = 0;

    for (size_t i = 0; i < held->list.count; i++) {
        struct sample sample = held->list.items[i].sample;

        sample.thread = thread;
        sample.frames = held->list.items[i].frames;
        sample.weight_ns =
            (uint64_t)(scale * (double)sample.weight_ns) / WEIGHT_STEP_NS * WEIGHT_STEP_NS;
        if (!sample.weight_ns || now_ns > held->list.items[i].time_ns + MAX_AGE_NS)
            continue;
        backend_add_sample(sampler, &sample);
        delivered_ns += sample.weight_ns;
    }
    held_samples_free(held);
    return delivered_ns;
}

void held_samples_free(struct held_samples *held)
{
    for (size_t i = 0; i < held->list.count; i++)
        free(held->list.items[i].frames);
    vec_free(&held->list);
}
