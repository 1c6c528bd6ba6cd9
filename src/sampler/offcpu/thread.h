/* The off-CPU sampler's state of a thread, and the counting of its time. */
#ifndef DPROF_SAMPLER_OFFCPU_THREAD_H
#define DPROF_SAMPLER_OFFCPU_THREAD_H

#include "sampler/blocked/call_places.h"
#include "sampler/estimates/blocking_calls.h"
#include "sampler/estimates/past_waits.h"
#include "sampler/estimates/poll_bias.h"
#include "sampler/estimates/preemptions.h"
#include "sampler/estimates/seen_waits.h"
#include "sampler/estimates/wait_shares.h"

enum thread_place {
    PLACE_READY, /* on a CPU, or waiting for one */
    PLACE_ON_CPU,
    PLACE_PREEMPTED,
    PLACE_BLOCKED, /* until it runs again */
};

struct present_wait {
    struct wait_site *site; /* NULL while it is unknown */
    uint64_t since_ns;      /* for a polled thread, when a round first found it */
    uint64_t found_ns;      /* when one last did, or 0 */
    uint64_t lead_ns;       /* for a polled thread, how much earlier it is taken to have begun */

    struct timed_wait timed; /* with switch records; whole once it has ended */
    uint64_t record_count;   /* the state's, as it began */
    uint64_t holes_ns;       /* in the CPU samples right before it */
    uint64_t kernel_key;     /* a hash of the kernel's stack, if the switch was sampled */
    bool was_watched;        /* as in struct early_find */
    bool was_searched;       /* it couldn't be read, and its stack was compared with known places */
    /* Of a preemption: */
    bool is_in_call;
    bool is_handover; /* to a thread that it may have woken */

    /* For wakers.h: */
    struct waker waker;
    struct wait_site *woken_futex; /* the site, if only its wake-up has told */
    uint32_t wake_count;
    bool was_aimed_at; /* so its waker is certain */
    bool is_blamed;

    /* For hangs.h: */
    struct thread *owner; /* valid only during a search */
};

/* What a sample says of the switch that follows it. */
struct switch_sample {
    struct wait_site *site; /* its stack alone; NULL if there is no such sample */
    struct blocked_call call;
    uint64_t kernel_key;
    bool is_in_call; /* or on the way back from one */
    bool is_compat;
    bool is_through_hook;
};

/* What was read from a thread that was ahead of its records, and between which times. */
struct early_find {
    struct wait_site *site;
    uint64_t from_ns;
    uint64_t to_ns;
    bool is_watched; /* so it wasn't found by chance */
};

struct offcpu_thread {
    enum thread_place place;
    struct present_wait wait;
    struct wait_shares shares;
    struct poll_bias poll_bias;
    struct blocked_reading reading;
    uint64_t born_ns; /* or when the recording started */

    /* The scheduler's figures, and the time that is in the shares already: */
    struct run_time time;
    uint64_t polled_ns;         /* when `time` was read; 0 before the thread is adopted */
    uint64_t unchanged_ns;      /* when the back end last read the same */
    uint64_t ptrace_timeslices; /* that ptrace stops caused, and that are not to be counted */
    uint64_t counted_until_ns;
    int64_t counted_ns; /* since `time` was read */

    /* What it can still have, so that its total doesn't exceed its life: */
    uint64_t settled_ns;
    int64_t room_ns;
    int64_t cpu_ns; /* delivered since then */

    /* For the schedule of rounds: */
    uint64_t state_changed_ns; /* when it was last seen to block or wake */
    uint32_t state_change_count;
    bool is_lingering; /* it is kept among the active threads, since there is room */

    /* For brief_waits.h: */
    bool was_polled;
    uint64_t unseen_life_ns; /* of the brief threads that it stands for */

    /* For runnable.h: */
    int64_t runnable_ns;         /* by the scheduler, and not known to follow preemptions */
    int64_t preempted_ns;        /* in this tick */
    int64_t advanced_ns;         /* of a wait for a CPU that the scheduler hasn't counted yet */
    uint64_t voluntary_switches; /* as in struct task_status, as is the next */
    uint64_t preemption_count;
    double measured_runnable_ns; /* lately, while it had switch records, as is the next */
    double measured_preempted_ns;
    uint64_t measured_ns;    /* when that last was */
    uint64_t found_again_ns; /* when a wait last outlasted a round */
    uint32_t found_count;    /* of the waits that rounds found in this tick */
    double preempted_share;
    bool knows_share;
    bool is_uncrowded;     /* it was hardly preempted in the last tick */
    bool has_running_site; /* in this tick */

    /* For switches.h and finds.h: */
    bool has_records;
    uint64_t records_ns;       /* earlier ones are of time that a poll has counted */
    uint64_t records_end_ns;   /* when it last lost them */
    bool has_switched;         /* since `time` was read */
    bool is_listed;            /* among those to be read */
    uint64_t latest_switch_ns; /* even among records that are still unread */
    uint32_t sample_period;    /* of its switch samples, or 0 */
    struct switch_sample sample;
    VEC(struct early_find) early_finds; /* the oldest first */
    uint64_t run_ns;                    /* from its last wake-up until it was last preempted */
    struct earlier_wait last_wait;      /* that was no preemption */
    struct wait_site *last_site;        /* of that, or NULL */
    struct preemptions preemptions;
    call_place_vec places;
    bool has_failed_searches; /* since the last of those was learned */
    struct blocking_calls blocking_calls;
    struct seen_waits seen;
    double mean_delay_ns;
    uint32_t wake_count; /* in this tick */

    /* For wakers.h: */
    struct past_waits *past;
    uint32_t wake_up_period; /* of the samples of those that it makes */
    uint64_t woke_ns;        /* when it last woke a polled thread */
};

static inline struct offcpu_thread *offcpu_thread(const struct thread *thread)
{
    return thread->slots[THREAD_SLOT_OFFCPU];
}

/* Adds the present wait, if there is one, to the shares up to that time. */
void offcpu_thread_count(struct offcpu_thread *own, uint64_t until_ns);
void offcpu_thread_remember(struct offcpu_thread *own, struct past_wait wait);
/* Delivers the shares as the time up to `end_ns`. */
void offcpu_thread_settle(struct thread *thread, struct blocked_reader *reader, uint64_t end_ns);
/* Leaves out all that isn't delivered yet. */
void offcpu_thread_restart(struct offcpu_thread *own, uint64_t now_ns);
void offcpu_thread_mark(const struct offcpu_thread *own);
void offcpu_thread_free(struct offcpu_thread *own);

#endif
