#include "hooks/locks/locks.h"

#include "hooks/unwind/modules.h"
#include "hooks/unwind/stack.h"

enum {
    EXACT_HOLDS = 10000,   /* of each lock, that are all timed */
    TIMED_INTERVAL_US = 4, /* after those, how often one is */
    MAX_STRIDE = 128,
    VERY_LONG_HOLD_US = 500, /* one such among the untimed would spoil the estimate */
    CAREFUL_BEATS = 50,
    LONG_HOLD_US = 20, /* always has a record of its own */
};

/* What the thread is blocked on, for a cancellation to tidy up. */
static __thread struct {
    struct lock_entry *waited;
    const struct arch_frame *frame; /* of the hook that waits */
    struct lock_entry *reacquired;
    uint32_t waking; /* of the hooks, to which those belong */
} blocked;

static struct lock_state *own_state(void)
{
    return thread_own() ? LOCK_STATE(locals.thread) : NULL;
}

void locks_note_user(const struct lock_entry *entry)
{
    uint32_t serial = SHARED_LOAD(entry->serial);
    struct lock_state *state = own_state();

    if (state && state->serials[serial % LOCK_KNOWN_SERIALS] == serial)
        return;
    thread_note((struct hook_record){.type = HOOK_LOCK_USE, .detail = serial});
    state = own_state();
    if (state)
        state->serials[serial % LOCK_KNOWN_SERIALS] = serial;
}

/* A function that ends by unlocking jumps there, and so is missing from the stack. The one that
 * took the lock is that function if the same frame called it. Returns its address, or 0. */
static uintptr_t find_missing_holder(struct thread *thread, const struct arch_frame *frame,
                                     const struct lock_entry *entry)
{
    const struct acquisition *acquisition = locks_acquisition_of(entry);
    struct unwind_rule rule;

    if (acquisition->entry != entry || acquisition->sp >= ARCH_CALLER_SP(frame) ||
        !modules_find_rule(&thread->buffer, acquisition->pc - 1, &rule) || rule.is_hidden ||
        (rule.kind != RULE_FROM_SP && rule.kind != RULE_FROM_FP))
        return 0;

    uintptr_t base = rule.kind == RULE_FROM_SP ? acquisition->sp : acquisition->fp;

    return base + (uintptr_t)rule.cfa_offset == ARCH_CALLER_SP(frame) ? acquisition->pc - 1 : 0;
}

/* `held` is set for the stack of a release. */
static void note_with_stack(const struct arch_frame *frame, const struct lock_entry *held,
                            struct hook_record record)
{
    struct thread *thread = thread_begin(false);

    if (!thread)
        return;
    if (held)
        record.address = find_missing_holder(thread, frame, held);
    stack_write_record(thread, frame, record);
    thread_end(thread);
}

static struct read_hold *semaphore_hold_of(struct lock_state *state, const struct lock_entry *entry)
{
    return &state->semaphore_holds[(uintptr_t)entry / sizeof *entry % LOCK_SEMAPHORE_HOLDS];
}

static uint64_t take_semaphore_hold(struct lock_state *state, const struct lock_entry *entry)
{
    struct read_hold *hold = state ? semaphore_hold_of(state, entry) : NULL;

    if (!hold || hold->entry != entry)
        return 0;
    hold->entry = NULL;
    return hold->since;
}

struct lock_entry *locks_begin_wait(const struct arch_frame *frame, struct lock_entry *entry,
                                    const volatile void *lock, enum lock_kind kind, bool has_limit)
{
    struct lock_entry *own =
        entry->is_shared ? lock_table_add(frame, lock, kind, OCCASION_WAIT) : NULL;

    entry = own ? own : entry;
    /* A thread that waits for what it took itself is waiting for a signal, and holds nothing. */
    if (kind == LOCK_SEMAPHORE)
        take_semaphore_hold(own_state(), entry);
    __atomic_fetch_add(&entry->waiters, 1, __ATOMIC_SEQ_CST);
    blocked.frame = frame;
    blocked.waited = entry;
    blocked.waking = SHARED_LOAD(process.waking);
    note_with_stack(
        frame, NULL,
        (struct hook_record){
            .type = HOOK_WAIT,
            .kind = has_limit,
            .address = kind == LOCK_MUTEX
                           ? (uint32_t)((const volatile pthread_mutex_t *)lock)->__data.__owner
                           : 0,
            .detail = SHARED_LOAD(entry->serial)});
    return entry;
}

/* A signal handler's own wait may have ended this one already. */
bool locks_end_wait(void)
{
    struct lock_entry *entry = blocked.waited;

    blocked.waited = NULL;
    if (blocked.waking != SHARED_LOAD(process.waking))
        return false;
    if (entry) {
        __atomic_fetch_sub(&entry->waiters, 1, __ATOMIC_RELAXED);
        thread_note(
            (struct hook_record){.type = HOOK_WAIT_END, .detail = SHARED_LOAD(entry->serial)});
    }
    return true;
}

void locks_note_jump(uintptr_t sp)
{
    if (blocked.waited && sp > (uintptr_t)blocked.frame)
        locks_end_wait();
}

void locks_expect_reacquiring(struct lock_entry *entry)
{
    blocked.reacquired = entry;
    blocked.waking = SHARED_LOAD(process.waking);
}

_Unwind_Reason_Code locks_on_unwind(int version, _Unwind_Action actions)
{
    (void)version;
    if (actions & _UA_CLEANUP_PHASE) {
        if (locks_end_wait() && blocked.reacquired)
            locks_note_acquired(blocked.reacquired, MODE_ALONE);
        blocked.reacquired = NULL;
    }
    return _URC_CONTINUE_UNWIND;
}

void locks_note_shared(struct lock_entry *entry, enum lock_mode mode)
{
    struct lock_state *state = own_state();

    __atomic_fetch_add(&entry->acquired, 1, __ATOMIC_RELAXED);
    if (entry->is_shared || !state)
        return;
    if (mode == MODE_COUNTED)
        *semaphore_hold_of(state, entry) = (struct read_hold){entry, process_loose_timestamp()};
    else if (state->read_count < LOCK_MAX_READ_HOLDS)
        state->read_holds[state->read_count++] =
            (struct read_hold){entry, process_loose_timestamp()};
    else
        __atomic_fetch_add(&entry->estimates, 1, __ATOMIC_RELAXED);
}

void locks_correct_depth(struct lock_entry *entry, unsigned count)
{
    unsigned depth = count ? count - 1 : 0;

    if (entry->depth <= depth)
        return;
    SHARED_ADD(entry->released, entry->depth - depth);
    SHARED_ADD(entry->estimates, 1);
    SHARED_STORE(entry->depth, (uint16_t)depth);
}

struct hold {
    uint64_t timestamp; /* of its end */
    uint64_t duration;
    uint64_t weight; /* with the untimed holds that it stands for */
    bool is_waited_for;
    bool is_shared;
};

/* Returns the lock's serial. */
static uint32_t write_hold(const struct lock_entry *entry, struct hold hold)
{
    uint32_t serial = SHARED_LOAD(entry->serial);

    thread_note((struct hook_record){.type = HOOK_HOLD,
                                     .kind = (hold.is_waited_for ? HOLD_IS_WAITED_FOR : 0) |
                                             (hold.is_shared ? HOLD_IS_SHARED : 0),
                                     .detail = serial,
                                     .timestamp = hold.timestamp,
                                     .address = hold.duration,
                                     .amount = hold.weight});
    return serial;
}

/* Short holds that the thread can't afford add up in `owed`, until a later one stands for them all.
 * The threshold varies, so that it can't fall into step with the program. */
static uint32_t report(struct lock_entry *entry, struct hold hold, uint32_t *owed)
{
    uint64_t long_hold = process.setting.cycles_per_us * LONG_HOLD_US;
    struct lock_state *state = own_state();

    if (hold.duration < long_hold && state && !(process.wanted & HOOK_IS_EXACT)) {
        uint64_t threshold =
            long_hold * 2 +
            ((uint32_t)hold.timestamp * UINT32_C(0x9e3779b1) >> 24) * long_hold / 128;

        hold.weight += *owed;
        *owed = 0;
        if (!budget_spend(&state->budget, hold.timestamp) && hold.weight < threshold) {
            *owed = (uint32_t)hold.weight;
            SHARED_ADD(entry->estimates, 1);
            return 0;
        }
    }
    return write_hold(entry, hold);
}

/* Chooses how many holds go untimed after this one. */
static void plan_skip(struct lock_entry *entry, uint64_t timestamp)
{
    uint32_t interval = (uint32_t)process.setting.cycles_per_us * TIMED_INTERVAL_US;
    uint32_t per_hold = ((uint32_t)timestamp - entry->timed_timestamp) / (entry->skipped + 1U);
    uint32_t stride = per_hold < interval ? interval / (per_hold + 1) : 0;

    if (entry->released < EXACT_HOLDS || entry->careful_beats || (process.wanted & HOOK_IS_EXACT))
        stride = 0;
    stride = stride < MAX_STRIDE ? stride : MAX_STRIDE;
    entry->timed_timestamp = (uint32_t)timestamp;
    entry->skip = entry->skipped =
        (uint8_t)(((uint32_t)timestamp * UINT32_C(0x9e3779b1) >> 24) * stride / 128);
    if (entry->skip)
        SHARED_ADD(entry->estimates, 1);
}

/* A hold that was timed by chance stands for the untimed ones before it, which can't have taken
 * longer than has passed. Any other stands for itself. */
uint32_t locks_time_hold(struct lock_entry *entry)
{
    uint8_t beats = locks_read_beat() - entry->beat;
    struct hold hold = {.timestamp = process_loose_timestamp(),
                        .is_waited_for = SHARED_LOAD(entry->waiters) != 0};

    hold.weight = hold.duration =
        entry->since && entry->since < hold.timestamp ? hold.timestamp - entry->since : 0;
    entry->beat += beats;
    entry->careful_beats -= beats && entry->careful_beats;
    if (entry->since ? hold.duration > process.setting.cycles_per_us * VERY_LONG_HOLD_US
                     : beats > 1) {
        entry->careful_beats = CAREFUL_BEATS;
        entry->skip = entry->skipped = 0;
    } else if (!hold.is_waited_for && !beats) {
        uint32_t passed = (uint32_t)hold.timestamp - entry->timed_timestamp;

        hold.weight *= entry->skipped + 1U;
        hold.weight = entry->skipped && hold.weight > passed ? passed : hold.weight;
        plan_skip(entry, hold.timestamp);
    }
    SHARED_ADD(entry->held, hold.weight);
    return report(entry, hold, &entry->owed);
}

static uint64_t take_read_hold(struct lock_state *state, const struct lock_entry *entry)
{
    uint32_t count = state ? SHARED_LOAD(state->read_count) : 0;

    for (uint32_t i = count; i--;) {
        struct read_hold hold = state->read_holds[i];

        if (hold.entry == entry) {
            state->read_holds[i] = state->read_holds[count - 1];
            state->read_count = count - 1;
            return hold.since;
        }
    }
    return 0;
}

uint32_t locks_release_shared(struct lock_entry *entry, enum lock_mode mode)
{
    struct lock_state *state = own_state();
    uint64_t since =
        mode == MODE_SHARED ? take_read_hold(state, entry) : take_semaphore_hold(state, entry);
    bool is_waited_for = SHARED_LOAD(entry->waiters) && !entry->is_shared;

    __atomic_fetch_add(&entry->released, 1, __ATOMIC_RELAXED);
    if (!since && !is_waited_for)
        return 0;

    struct hold hold = {.timestamp = process_loose_timestamp(),
                        .is_waited_for = is_waited_for,
                        .is_shared = since && mode == MODE_SHARED};

    if (!since)
        return write_hold(entry, hold);
    hold.weight = hold.duration = since < hold.timestamp ? hold.timestamp - since : 0;
    __atomic_fetch_add(&entry->held, hold.duration, __ATOMIC_RELAXED);
    return report(entry, hold, &state->read_owed);
}

uint32_t locks_release_unknown(void)
{
    struct lock_entry *other = SHARED_ACQUIRE(lock_table->other);

    return other ? locks_release_shared(other, MODE_COUNTED) : 0;
}

void locks_note_holder(const struct arch_frame *frame, const struct lock_entry *entry,
                       uint32_t serial)
{
    note_with_stack(frame, entry, (struct hook_record){.type = HOOK_HOLDER, .detail = serial});
}
