#include "hooks/unwind/foreign_stack.h"

#include <signal.h>

#include "hooks/sys/kernel.h"
#include "hooks/unwind/modules.h"

/* What seems to be a larger frame spans two stacks. */
enum {
    MAX_FRAME_BYTES = 1 << 20,
    MAX_NEW_SP_FRAME_BYTES = 16 << 10,
    MAX_SIGNAL_FRAME_BYTES = 16 << 10,
};

struct reader {
    struct cursor cursor;
    uintptr_t page; /* that is known to be readable */
};

static inline uintptr_t page_of(uintptr_t address)
{
    return address & -(uintptr_t)ARCH_MIN_PAGE_BYTES;
}

static inline bool read_word(struct reader *reader, uintptr_t address, uintptr_t *word)
{
    if (address % WORD_BYTES || address - reader->cursor.sp >= MAX_FRAME_BYTES)
        return false;
    if (page_of(address) != reader->page && !kernel_can_read((const void *)address, WORD_BYTES))
        return false;
    reader->page = page_of(address);
    __builtin_memcpy(word, (const void *)address, sizeof *word);
    return true;
}

/* Some libraries make a fiber out of a handler's stack. The signal frame stays on it, but what the
 * signal interrupted is long gone. */
static bool is_on_signal_stack(uintptr_t sp)
{
    stack_t stack = {0};

    KERNEL_CALL(SYS_sigaltstack, 0, (long)&stack);
    return (stack.ss_flags & SS_ONSTACK) && sp - (uintptr_t)stack.ss_sp < stack.ss_size;
}

static bool step_out_of_signal(struct reader *reader, const struct unwind_rule *rule)
{
    uintptr_t sp = reader->cursor.sp;
    struct cursor next;

    if (!rule->ra_offset || !read_word(reader, sp + (uintptr_t)rule->fp_offset, &next.fp) ||
        !read_word(reader, sp + (uintptr_t)rule->cfa_offset, &next.sp) ||
        !read_word(reader, sp + (uintptr_t)rule->ra_offset, &next.pc) ||
        (next.sp - sp - 1 >= MAX_SIGNAL_FRAME_BYTES && !is_on_signal_stack(sp)))
        return false;
    next.pc++;
    reader->cursor = next;
    return true;
}

static inline bool step(struct reader *reader, const struct unwind_rule *rule, bool has_new_sp)
{
    struct cursor next = reader->cursor;
    uintptr_t fp = next.fp;

    if (rule->kind == RULE_SIGNAL)
        return step_out_of_signal(reader, rule);
    if (rule->kind == RULE_FROM_SP && !has_new_sp)
        next.sp += (uintptr_t)rule->cfa_offset;
    else if (rule->kind == RULE_FROM_FP)
        next.sp = fp + (uintptr_t)rule->cfa_offset;
    else if (rule->kind != RULE_REALIGNED ||
             !read_word(reader, fp + (uintptr_t)rule->cfa_offset, &next.sp) ||
             !read_word(reader, fp, &next.fp))
        return false;

    uintptr_t slot = ra_slot(next.sp, rule);

    /* With an aligned stack, no call leaves its return address at the start of a page. That is just
     * past the top of the stack, for a function that was entered by a jump. */
    if (needs_link_register(rule) || slot == page_of(slot) ||
        (has_new_sp && next.sp - reader->cursor.sp > MAX_NEW_SP_FRAME_BYTES) ||
        (rule->fp_offset && !read_word(reader, next.sp + (uintptr_t)rule->fp_offset, &next.fp)) ||
        !read_word(reader, slot, &next.pc))
        return false;
    reader->cursor = next;
    return true;
}

/* The frames get no sp, so that no later walk takes their memory to be still there. */
bool foreign_stack_walk(struct buffer *buffer, struct cursor cursor, struct walk *walk)
{
    struct reader reader = {cursor, page_of(cursor.sp - WORD_BYTES)};
    bool was_interrupted = false;

    while (walk->fresh_count < HOOK_MAX_FRAMES) {
        struct stack_frame *frame = walk->fresh - 1;
        uintptr_t pc = reader.cursor.pc;
        enum return_site site = RETURN_AFTER_CALL;

        /* Many libraries give a fiber's first function a return address of 0. */
        if (!pc && walk->fresh_count && reader.cursor.sp % ARCH_STACK_ALIGNMENT_BYTES == 0) {
            walk->fresh->rule.kind = RULE_OUTERMOST;
            break;
        }
        if (!modules_find_rule(buffer, pc - 1, &frame->rule) ||
            (!was_interrupted && frame->rule.kind != RULE_SIGNAL &&
             !modules_find_return_site(buffer, pc, &site)))
            return false;

        bool is_confirmed = site != RETURN_FALSE && site != RETURN_UNKNOWN;

        if (site == RETURN_FIBER_EXIT)
            frame->rule = FIBER_EXIT_RULE;
        if (!is_confirmed && walk->fresh_count)
            break;
        frame->sp = 0;
        frame->pc = pc;
        walk->fresh = frame;
        walk->fresh_count++;
        if (!is_confirmed || !step(&reader, &frame->rule, site == RETURN_AFTER_NEW_SP))
            break;
        was_interrupted = frame->rule.kind == RULE_SIGNAL;
    }
    return true;
}

bool foreign_stack_cut(struct buffer *buffer, struct walk *walk)
{
    for (uint32_t i = walk->fresh_count; i--;) {
        struct stack_frame *frame = &walk->fresh[i];
        bool was_interrupted = i + 1 < walk->fresh_count && frame[1].rule.kind == RULE_SIGNAL;
        enum return_site site = RETURN_UNKNOWN;

        if (!was_interrupted && !modules_find_return_site(buffer, frame->pc, &site))
            return false;
        if (site == RETURN_FIBER_EXIT) {
            frame->rule = FIBER_EXIT_RULE;
            *walk = (struct walk){.fresh = frame, .fresh_count = walk->fresh_count - i};
            break;
        }
    }
    return true;
}
