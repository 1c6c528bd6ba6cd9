#include "hooks/unwind/stack.h"

#include "hooks/unwind/foreign_stack.h"
#include "hooks/unwind/modules.h"

enum {
    FRAMES_PER_RECORD = 256,
};

static inline bool read_word(const struct cursor *cursor, uintptr_t high, uintptr_t address,
                             uintptr_t *word)
{
    if (address < cursor->sp || address > high - WORD_BYTES)
        return false;
    __builtin_memcpy(word, (const void *)address, sizeof *word);
    return true;
}

static bool step_indirectly(struct cursor *cursor, uintptr_t high, const struct unwind_rule *rule)
{
    bool is_signal = rule->kind == RULE_SIGNAL && rule->ra_offset;
    uintptr_t base = is_signal ? cursor->sp : cursor->fp;
    struct cursor next;

    if ((!is_signal && rule->kind != RULE_REALIGNED) ||
        !read_word(cursor, high, base + (uintptr_t)rule->cfa_offset, &next.sp) ||
        next.sp <= cursor->sp ||
        !read_word(cursor, high, (is_signal ? base : next.sp) + (uintptr_t)rule->ra_offset,
                   &next.pc) ||
        !read_word(cursor, high, base + (uintptr_t)rule->fp_offset, &next.fp))
        return false;
    next.pc += is_signal;
    *cursor = next;
    return true;
}

static inline __attribute__((always_inline)) bool step(struct cursor *cursor, uintptr_t high,
                                                       const struct unwind_rule *rule)
{
    uintptr_t cfa = (uintptr_t)rule->cfa_offset;

    if (needs_link_register(rule))
        return false;
    if (__builtin_expect(rule->kind == RULE_FROM_SP, 1))
        cfa += cursor->sp;
    else if (rule->kind == RULE_FROM_FP)
        cfa += cursor->fp;
    else
        return step_indirectly(cursor, high, rule);
    if (!read_word(cursor, high, ra_slot(cfa, rule), &cursor->pc) ||
        (rule->fp_offset &&
         !read_word(cursor, high, cfa + (uintptr_t)rule->fp_offset, &cursor->fp)))
        return false;
    cursor->sp = cfa;
    return true;
}

static void add_fresh(struct walk *walk, struct stack_frame frame)
{
    *--walk->fresh = frame;
    walk->fresh_count++;
}

static inline bool has_same_callers(const struct stack_frame *frames, uint32_t count)
{
    uintptr_t difference = 0;

#pragma GCC unroll 4
    for (uint32_t i = 0; i < count; i++)
        difference |= *(const uintptr_t *)ra_slot(frames[i].sp, &frames[i + 1].rule) ^ frames[i].pc;
    return !difference;
}

/* Steps through the old frames from `*old` outwards for as long as they are still there, which
 * needs no look-ups. Returns whether the walk has ended. */
static inline bool retrace(const struct stack *stack, struct cursor *cursor, struct walk *walk,
                           uint32_t *old)
{
    const struct stack_frame *frames = stack->frames;
    uintptr_t high = stack->high;
    uint32_t first = *old;
    uint32_t next = first;
    bool has_ended = false;
    bool has_compared = false;

    while (!has_ended && next && frames[next - 1].sp == cursor->sp &&
           frames[next - 1].pc == cursor->pc) {
        if (--next < stack->rigid_count && !has_compared) {
            has_compared = true;
            has_ended = has_same_callers(frames, next);
            next = has_ended ? 0 : next;
        }
        has_ended = has_ended || !step(cursor, high, &frames[next].rule);
    }
    if (has_ended && !next) {
        walk->kept = first;
        return true;
    }
    for (; first > next; first--)
        add_fresh(walk, frames[first - 1]);
    *old = next;
    return has_ended;
}

static inline bool walk_own_stack(struct thread *thread, struct cursor cursor, struct walk *walk)
{
    const struct stack *stack = &thread->stack;
    uint32_t old = stack->generation == modules_generation() ? stack->count : 0;
    struct unwind_rule rule;

    while (walk->fresh_count < HOOK_MAX_FRAMES) {
        while (old && stack->frames[old - 1].sp < cursor.sp)
            old--;
        if (old + walk->fresh_count < HOOK_MAX_FRAMES && retrace(stack, &cursor, walk, &old))
            break;
        if (!modules_find_rule(&thread->buffer, cursor.pc - 1, &rule))
            return false;
        add_fresh(walk, (struct stack_frame){.sp = cursor.sp, .pc = cursor.pc, .rule = rule});
        if (!step(&cursor, stack->high, &rule))
            break;
    }
    return true;
}

static inline struct cursor cursor_at(const struct arch_frame *frame)
{
    return (struct cursor){ARCH_CALLER_SP(frame), frame->pc, frame->fp};
}

static inline bool is_same_foreign_frame(const struct stack_frame *old,
                                         const struct stack_frame *fresh)
{
    return !old->sp && old->pc == fresh->pc && old->rule.kind == fresh->rule.kind;
}

static __attribute__((noinline)) bool
walk_foreign_stack(struct thread *thread, const struct arch_frame *frame, struct walk *result)
{
    const struct stack *stack = &thread->stack;
    struct walk walk = {.fresh = thread->fresh_frames + HOOK_MAX_FRAMES};
    uint32_t old_count = stack->generation == modules_generation() ? stack->count : 0;
    bool has_room = foreign_stack_walk(&thread->buffer, cursor_at(frame), &walk);

    while (walk.kept < old_count && walk.fresh_count &&
           is_same_foreign_frame(&stack->frames[walk.kept], walk.fresh))
        walk = (struct walk){walk.fresh + 1, walk.fresh_count - 1, walk.kept + 1};
    *result = walk;
    return has_room;
}

/* The rare paths get a copy of the walk, so that the usual one can keep it in registers. */
static inline bool run(struct thread *thread, const struct arch_frame *frame, struct walk *walk)
{
    struct cursor cursor = cursor_at(frame);
    bool is_foreign = cursor.sp <= thread->stack.low || cursor.sp >= thread->stack.high;

    if (__builtin_expect(!is_foreign, 1)) {
        if (!walk_own_stack(thread, cursor, walk))
            return false;
        if (walk->kept || walk->fresh_count == HOOK_MAX_FRAMES ||
            walk->fresh->rule.kind == RULE_OUTERMOST)
            return true;
        /* An alternate signal stack may lie within the thread's own. */
        is_foreign = walk->fresh->rule.kind == RULE_SIGNAL;
    }

    struct walk copy = *walk;
    bool has_room = is_foreign ? walk_foreign_stack(thread, frame, &copy)
                               : foreign_stack_cut(&thread->buffer, &copy);

    *walk = copy;
    return has_room;
}

/* Nothing called a signal trampoline or a fiber's exit, so each goes by its own address. */
static uint64_t address_of(const struct stack_frame *frame)
{
    bool has_called = frame->rule.kind != RULE_SIGNAL && frame->rule.origin == RULE_BY_TABLE;

    return frame->rule.is_hidden ? 0 : frame->pc - has_called;
}

static bool write_frames(struct thread *thread, const struct stack_frame *frames, uint32_t count)
{
    struct stack *stack = &thread->stack;
    uint32_t size_bytes = (uint32_t)(sizeof(struct hook_record) + count * sizeof(uint64_t));
    struct hook_record *record = buffer_reserve(&thread->buffer, size_bytes, false);

    if (!record)
        return false;

    pool_u64 *addresses = (pool_u64 *)(record + 1);
    uint32_t kept = stack->count;

    for (uint32_t i = 0; i < count; i++) {
        if (stack->rigid_count == stack->count && !needs_link_register(&frames[i].rule) &&
            frames[i].rule.kind == (stack->count ? RULE_FROM_SP : RULE_OUTERMOST))
            stack->rigid_count++;
        stack->frames[stack->count++] = frames[i];
        addresses[i] = address_of(&frames[i]);
    }
    *record = (struct hook_record){.size_bytes = (uint16_t)size_bytes,
                                   .type = HOOK_STACK,
                                   .kind = stack->frames[0].rule.kind == RULE_OUTERMOST,
                                   .detail = kept};
    buffer_commit(&thread->buffer, size_bytes);
    return true;
}

bool stack_write(struct thread *thread, const struct arch_frame *frame)
{
    struct stack *stack = &thread->stack;
    struct walk walk = {.fresh = thread->fresh_frames + HOOK_MAX_FRAMES};
    uint32_t generation = modules_generation();
    bool is_written = run(thread, frame, &walk);

    if (is_written && !walk.fresh_count && walk.kept == stack->count)
        return true;
    stack->generation = generation;
    stack->count = walk.kept;
    stack->rigid_count = stack->rigid_count < walk.kept ? stack->rigid_count : walk.kept;
    do {
        uint32_t count =
            walk.fresh_count < FRAMES_PER_RECORD ? walk.fresh_count : FRAMES_PER_RECORD;

        is_written = is_written && write_frames(thread, walk.fresh, count);
        walk.fresh += count;
        walk.fresh_count -= count;
    } while (walk.fresh_count);
    if (!is_written)
        stack->count = 0;
    return is_written;
}

void stack_note_acquire(const struct arch_frame *frame, enum acquired_kind kind, uint64_t address,
                        uint64_t amount)
{
    struct thread *thread = process_wants(COLLECTED_HEAP) ? thread_begin(false) : NULL;

    if (!thread)
        return;
    stack_write_record(
        thread, frame,
        (struct hook_record){
            .type = HOOK_ACQUIRE, .kind = (uint8_t)kind, .address = address, .amount = amount});
    thread_end(thread);
}
