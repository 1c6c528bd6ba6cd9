#include "hooks/unwind/stack.h"

#include "arch/frame_abi.h"
#include "hooks/unwind/modules.h"

enum {
    WORD_BYTES = sizeof(uintptr_t),
    FRAMES_PER_RECORD = 256,
};

struct cursor {
    uintptr_t sp;
    uintptr_t pc;
    uintptr_t fp;
};

/* The new stack is the outermost `kept` frames of the old one, and then those from `fresh` on. */
struct walk {
    struct stack_frame *fresh;
    uint32_t fresh_count;
    uint32_t kept;
};

static inline bool read_word(const struct cursor *cursor, uintptr_t high, uintptr_t address,
                             uintptr_t *word)
{
    if (address < cursor->sp || address > high - WORD_BYTES)
        return false;
    __builtin_memcpy(word, (const void *)address, sizeof *word);
    return true;
}

/* Where a frame with that rule has its return address. Without a link register, the offset is a
 * constant. */
static inline uintptr_t ra_slot(uintptr_t cfa, const struct unwind_rule *rule)
{
    const struct unwind_rule *at_entry = &ARCH_OWN_FRAME_ABI->at_entry;

    return cfa + (uintptr_t)(at_entry->uses_link_register ? rule : at_entry)->ra_offset;
}

/* The walk starts at a call and doesn't follow the link register, so such a rule cuts it. */
static inline bool needs_link_register(const struct unwind_rule *rule)
{
    return ARCH_OWN_FRAME_ABI->at_entry.uses_link_register && rule->uses_link_register;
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

static bool run(struct thread *thread, struct cursor cursor, struct walk *walk)
{
    const struct stack *stack = &thread->stack;
    bool is_own_stack = cursor.sp > stack->low && cursor.sp < stack->high;
    uint32_t old = is_own_stack && stack->generation == modules_generation() ? stack->count : 0;
    struct unwind_rule rule;

    while (walk->fresh_count < HOOK_MAX_FRAMES) {
        while (old && stack->frames[old - 1].sp < cursor.sp)
            old--;
        if (old + walk->fresh_count < HOOK_MAX_FRAMES && retrace(stack, &cursor, walk, &old))
            break;
        if (!modules_find_rule(&thread->buffer, cursor.pc - 1, &rule))
            return false;
        add_fresh(walk, (struct stack_frame){.sp = cursor.sp, .pc = cursor.pc, .rule = rule});
        if (!is_own_stack || !step(&cursor, stack->high, &rule))
            break;
    }
    return true;
}

/* Nothing called a signal trampoline, so it goes by its own address. */
static uint64_t address_of(const struct stack_frame *frame)
{
    return frame->rule.is_hidden ? 0 : frame->pc - (frame->rule.kind != RULE_SIGNAL);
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
    bool is_written =
        run(thread, (struct cursor){ARCH_CALLER_SP(frame), frame->pc, frame->fp}, &walk);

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
