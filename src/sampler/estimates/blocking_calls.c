#include "sampler/estimates/blocking_calls.h"

enum {
    RUN_PER_MARGIN = 3,   /* a call takes longer after a long run, since caches are cold then */
    BEFORE_PER_AFTER = 4, /* of the two margins */
    DRIFT_MEMORY = 8,     /* in samples */
    MAX_DRIFT_STEP_NS = 2000,
    MAX_DRIFT_NS = 40000,
    TIME_PER_TAIL = 6,
    BATCH_SWITCHES = 128,
    OVERLAP_MEMORY = 8, /* in batches */
};

/* Of the margin before a wait. A wider one would take in more of other calls. */
#define LEAST_MARGIN_NS (80 * NS_PER_US)
#define WIDEST_MARGIN_NS (240 * NS_PER_US)
#define OFF_BEAT_NS (100 * NS_PER_US) /* a timer is later than that only if its CPU is stolen */
#define FIRST_PERIOD_NS ((uint32_t)(997 * NS_PER_US)) /* any gives the right mean */
#define MAX_OVERLAP_NS ((double)(40 * NS_PER_US))
#define LEAST_USER_SHARE 0.75 /* that a hole is scaled by */
#define FAR_MEMORY_NS ((double)(2 * NS_PER_S))
#define FAR_PRIOR_NS ((double)(10 * NS_PER_MS))
#define WAIT_MEMORY 10000.0
#define MAX_BALANCE_NS ((double)(20 * NS_PER_MS))

static void mark(struct run_marks *marks, uint64_t at_ns, uint64_t weight_ns)
{
    *(marks->all_ns ? &marks->latest : &marks->first) = (struct run_mark){at_ns, weight_ns};
    marks->all_ns += weight_ns;
}

/* Each CPU has its own timer, which runs only while the thread is there. */
static struct sample_timer *timer_of(struct blocking_calls *calls, int cpu)
{
    while (calls->timers.count <= (size_t)cpu)
        vec_push(&calls->timers,
                 (struct sample_timer){FIRST_PERIOD_NS, FIRST_PERIOD_NS / 2, 0, {0}, false});
    return &calls->timers.items[cpu];
}

/* A sample takes the place of the nearest beat. */
static struct sample_timer *follow_timer(struct blocking_calls *calls, int cpu, uint64_t run_ns,
                                         bool is_sample)
{
    struct sample_timer *timer = timer_of(calls, cpu);
    uint64_t beat_ns = calls->followed_ns + timer->left_ns;

    for (; beat_ns <= run_ns; beat_ns += timer->period_ns) {
        timer->hole = (struct run_mark){0};
        timer->is_hole_near = false;
        if (calls->cover == COVERS_USER &&
            !(is_sample && beat_ns + timer->period_ns / 2 > run_ns)) {
            timer->hole = (struct run_mark){
                beat_ns, run_phases_weigh(&calls->phases, beat_ns, timer->period_ns)};
            mark(&calls->holes, beat_ns, timer->hole.weight_ns);
        }
    }
    run_ns = MAX(run_ns, calls->followed_ns);
    calls->excess_ns -= (double)(run_ns - calls->followed_ns);
    calls->followed_ns = run_ns;
    timer->left_ns = (uint32_t)(beat_ns - calls->followed_ns);
    return timer;
}

/* A timer that runs out while its CPU is stolen fires as soon as that is back, so the sample shows
 * where it was stolen. Beats in the kernel are holes, and the next sample is on a beat again. */
static uint64_t find_lateness_ns(const struct blocking_calls *calls,
                                 const struct sample_timer *timer, uint64_t run_ns)
{
    uint64_t late_ns = run_ns - MIN(calls->followed_ns + timer->left_ns, run_ns);

    if (calls->cover == COVERS_KERNEL)
        return late_ns > OFF_BEAT_NS ? late_ns : 0;
    return late_ns > timer->period_ns &&
                   (late_ns + OFF_BEAT_NS) % timer->period_ns > 2 * OFF_BEAT_NS
               ? late_ns
               : 0;
}

static void set_timer(struct blocking_calls *calls, int cpu, uint64_t run_ns, bool has_new_period)
{
    struct sample_timer *timer = follow_timer(calls, cpu, run_ns, true);
    bool is_early = timer->left_ns < timer->period_ns / 2;
    int32_t early_ns = (int32_t)timer->left_ns - (is_early ? 0 : (int32_t)timer->period_ns);
    int32_t step_ns = timer->switch_count ? early_ns / (int32_t)timer->switch_count : 0;

    calls->drift_ns += MAX(MIN(step_ns, MAX_DRIFT_STEP_NS), -MAX_DRIFT_STEP_NS) / DRIFT_MEMORY;
    calls->drift_ns = MAX(MIN(calls->drift_ns, MAX_DRIFT_NS), 0);
    timer->switch_count = 0;
    /* That beat has only come late, or was put off by a new period, and is in this weight. */
    if (!is_early || has_new_period) {
        run_phases_owe(&calls->phases, timer->hole.at_ns, timer->hole.weight_ns);
        (timer->is_hole_near ? &calls->near : &calls->far)->holes_ns -=
            (double)timer->hole.weight_ns;
    }
    timer->hole = (struct run_mark){0};
}

struct timed_sample blocking_calls_note_sample(struct blocking_calls *calls, int cpu,
                                               uint64_t run_ns, uint64_t weight_ns)
{
    if (calls->cover == COVERS_UNORDERED)
        return (struct timed_sample){.weight_ns = weight_ns};

    struct sample_timer *timer = timer_of(calls, cpu);
    bool has_new_period = weight_ns > timer->period_ns + timer->period_ns / 4;
    uint64_t due_ns = run_ns - (has_new_period ? 0 : find_lateness_ns(calls, timer, run_ns));
    uint64_t skipped_ns = 0;

    set_timer(calls, cpu, due_ns, has_new_period);
    timer->period_ns = timer->left_ns = (uint32_t)MAX(MIN(weight_ns, NS_PER_S), NS_PER_US);
    for (; calls->followed_ns + timer->period_ns <= run_ns;
         calls->followed_ns += timer->period_ns) {
        skipped_ns +=
            run_phases_weigh(&calls->phases, calls->followed_ns + timer->period_ns, weight_ns);
        calls->excess_ns -= timer->period_ns;
    }

    uint64_t phase_weight_ns = run_phases_weigh(&calls->phases, due_ns, weight_ns);

    mark(&calls->samples, due_ns, phase_weight_ns);
    /* The moments of holes are guesses, and their errors must not reach the samples. */
    return (struct timed_sample){calls->cover == COVERS_KERNEL ? phase_weight_ns : weight_ns,
                                 skipped_ns, run_ns < LEAST_MARGIN_NS / BEFORE_PER_AFTER};
}

/* The timer runs on for a part of the switch. If it is due then, it fires in the kernel once the
 * thread is back, and that sample must take no weight from the others of its phase. */
static void note_switch(struct blocking_calls *calls, int cpu, uint64_t run_ns, uint64_t back_ns)
{
    struct sample_timer *timer = follow_timer(calls, cpu, run_ns, false);
    uint32_t drift_ns = (uint32_t)calls->drift_ns % timer->period_ns;

    timer->left_ns += (timer->left_ns > drift_ns ? 0 : timer->period_ns) - drift_ns;
    timer->switch_count += timer->switch_count < INT32_MAX;
    calls->switch_count++;
    if (calls->cover == COVERS_KERNEL)
        run_phases_owe(&calls->phases, back_ns, drift_ns);
}

void blocking_calls_note_preemption(struct blocking_calls *calls, int cpu, uint64_t run_ns)
{
    note_switch(calls, cpu, run_ns, run_ns);
}

/* Time that a hypervisor steals is in the records alone, and so can spoil a batch. The timers
 * run during only a part of the overlap, but nothing spoils that measure. */
void blocking_calls_note_run_time(struct blocking_calls *calls, uint64_t time_ns)
{
    calls->excess_ns += (double)time_ns;
    if (calls->switch_count < BATCH_SWITCHES)
        return;

    double each_ns =
        MIN(MAX(calls->excess_ns / (double)calls->switch_count, calls->drift_ns), MAX_OVERLAP_NS);

    calls->batch_count += calls->batch_count < OVERLAP_MEMORY;
    calls->overlap_ns += (each_ns - calls->overlap_ns) / calls->batch_count;
    calls->excess_ns = 0;
    calls->switch_count = 0;
}

static uint64_t weigh_if_near(struct run_mark moment, uint64_t run_ns)
{
    uint64_t margin_ns = MIN(MAX(run_ns / RUN_PER_MARGIN, LEAST_MARGIN_NS), WIDEST_MARGIN_NS);

    return moment.at_ns < margin_ns / BEFORE_PER_AFTER || moment.at_ns + margin_ns > run_ns
               ? moment.weight_ns
               : 0;
}

static void divide_marks(const struct run_marks *marks, uint64_t run_ns, double *near_ns,
                         double *far_ns)
{
    uint64_t in_margins_ns =
        weigh_if_near(marks->first, run_ns) + weigh_if_near(marks->latest, run_ns);

    *near_ns += (double)in_margins_ns;
    *far_ns += (double)(marks->all_ns - in_margins_ns);
}

static void add_if_near(struct near_holes *holes, struct run_mark hole, uint64_t run_ns)
{
    *(hole.at_ns * (BEFORE_PER_AFTER + 1) < run_ns ? &holes->early_ns : &holes->late_ns) +=
        weigh_if_near(hole, run_ns);
}

struct near_holes blocking_calls_note_wait(struct blocking_calls *calls, int cpu, uint64_t run_ns)
{
    struct sample_timer *timer = timer_of(calls, cpu);
    struct near_holes holes = {0};

    note_switch(calls, cpu, run_ns, 0);
    add_if_near(&holes, calls->holes.first, run_ns);
    add_if_near(&holes, calls->holes.latest, run_ns);
    divide_marks(&calls->holes, run_ns, &calls->near.holes_ns, &calls->far.holes_ns);
    divide_marks(&calls->samples, run_ns, &calls->near.sampled_ns, &calls->far.sampled_ns);
    if (calls->holes.all_ns)
        timer->is_hole_near = weigh_if_near(timer->hole, run_ns) > 0;
    calls->holes = calls->samples = (struct run_marks){0};
    if (calls->cover != COVERS_UNORDERED)
        run_phases_note_run(&calls->phases, run_ns);
    calls->wait_count++;
    calls->followed_ns = 0;
    return holes;
}

void blocking_calls_note_polled_waits(struct blocking_calls *calls, uint64_t count)
{
    calls->polled_count += count;
}

/* Returns the hole that the polled waits have left. */
static double extrapolate(struct blocking_calls *calls, double hole_ns)
{
    double fading = WAIT_MEMORY / MAX(calls->measured_count, WAIT_MEMORY);

    calls->measured_ns = calls->measured_ns * fading + hole_ns;
    calls->measured_count = calls->measured_count * fading + (double)calls->wait_count;
    return (double)calls->polled_count * MAX(calls->measured_ns, 0) / MAX(calls->measured_count, 1);
}

static double due_ns(struct sampled_time time)
{
    return time.holes_ns + time.sampled_ns;
}

/* Only what the margins lack beyond the rest counts, since other calls leave holes everywhere
 * but in the blocking call itself. */
struct call_time blocking_calls_take(struct blocking_calls *calls, uint64_t limit_ns)
{
    struct sampled_time *far = &calls->far;
    double user_share = MIN((far->sampled_ns + FAR_PRIOR_NS) / (due_ns(*far) + FAR_PRIOR_NS), 1);
    double fading = FAR_MEMORY_NS / MAX(due_ns(*far), FAR_MEMORY_NS);
    double new_ns = calls->overlap_ns * (double)calls->wait_count +
                    (due_ns(calls->near) * user_share - calls->near.sampled_ns) /
                        MAX(user_share, LEAST_USER_SHARE);
    double hole_ns = calls->balance_ns + new_ns + extrapolate(calls, new_ns);
    double wait_count = (double)(calls->wait_count + calls->polled_count);
    double taken_ns = MIN(MAX(hole_ns, 0), (double)limit_ns);
    struct call_time time = {
        taken_ns, MIN(taken_ns, wait_count * (calls->overlap_ns + BLOCKING_CALLS_LIGHT_NS))};

    calls->balance_ns = MAX(MIN(hole_ns - taken_ns, MAX_BALANCE_NS), -MAX_BALANCE_NS);
    calls->tails_ns =
        MIN(calls->tails_ns + (time.all_ns - time.other_ns) / TIME_PER_TAIL, MAX_BALANCE_NS);
    calls->near_holes_ns = MAX(calls->near_holes_ns + calls->near.holes_ns, 0) * fading;
    calls->near = (struct sampled_time){0};
    *far = (struct sampled_time){far->holes_ns * fading, far->sampled_ns * fading};
    calls->wait_count = calls->polled_count = 0;
    return time;
}

struct call_time blocking_calls_take_tails(struct blocking_calls *calls, uint64_t limit_ns)
{
    double taken_ns = MIN(calls->tails_ns, (double)limit_ns);

    calls->tails_ns -= taken_ns;
    return (struct call_time){taken_ns, 0};
}

int64_t blocking_calls_take_unpaid(struct blocking_calls *calls, int64_t limit_ns)
{
    int64_t taken_ns = MIN(MAX((int64_t)calls->balance_ns, 0), limit_ns);

    calls->balance_ns -= (double)taken_ns;
    return taken_ns;
}

double blocking_calls_share_of_holes(const struct blocking_calls *calls)
{
    return calls->near_holes_ns / MAX(calls->near_holes_ns + MAX(calls->far.holes_ns, 0), 1);
}

void blocking_calls_free(struct blocking_calls *calls)
{
    vec_free(&calls->timers);
    run_phases_free(&calls->phases);
}
