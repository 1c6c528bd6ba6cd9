#include "unwind/unwinder.h"

#include "arch/stack_ends.h"
#include "unwind/rule_source.h"

enum {
    CACHE_LINE_BYTES = 64,
    PREFETCH_BYTES = 1536,
    DEEP_FRAMES = 24,
    MAX_UNTABLED_FRAME_BYTES = 1 << 20,
    MAX_START_FRAME_BYTES = 128,
    FIBER_TOP_BYTES = 256,
};

#define FP_BIT (1U << ARCH_REGISTER_FP)
#define CURSOR_REGISTERS (1U << ARCH_REGISTER_PC | 1U << ARCH_REGISTER_SP | FP_BIT)

struct walk {
    struct stepper *stepper;
    const struct unwind_request *request;
    struct unwind_cursor cursor;
    struct registers registers; /* apart from the cursor's, valid until a rule is applied */
    unsigned word_bytes;
    bool tracks_all; /* every step that can goes through the stepper, which keeps every register */
    bool has_applied_rule;
    bool has_lacked_register;
    bool doubts_sp;
    bool has_followed_fp; /* in the last step without a table */
    struct unwind_result result;
};

static void store_cursor(struct walk *walk, uint32_t known)
{
    walk->registers.values[ARCH_REGISTER_PC] = walk->cursor.pc;
    walk->registers.values[ARCH_REGISTER_SP] = walk->cursor.sp;
    walk->registers.values[ARCH_REGISTER_FP] = walk->cursor.fp;
    walk->registers.known = walk->cursor.fp ? known | FP_BIT : known & ~FP_BIT;
    walk->has_applied_rule = false;
}

static void load_cursor(struct walk *walk)
{
    const uint64_t *values = walk->registers.values;

    walk->cursor =
        (struct unwind_cursor){.pc = values[ARCH_REGISTER_PC],
                               .sp = values[ARCH_REGISTER_SP],
                               .fp = walk->registers.known & FP_BIT ? values[ARCH_REGISTER_FP] : 0};
}

static struct mapping *find_mapping(const struct unwind_request *request, uint64_t address)
{
    struct mapping *mapping = address_space_find(request->space, address);

    if (mapping && !mapping->is_resolved)
        request->resolve(request->context, mapping);
    return mapping;
}

static bool read_word(const struct walk *walk, uint64_t address, uint64_t *word)
{
    return stack_copy_read_sized(&walk->request->stack, address, walk->word_bytes, word);
}

static bool can_return_to(const struct walk *walk, uint64_t pc)
{
    const struct mapping *mapping = find_mapping(walk->request, pc - 1);

    return mapping && !rule_source_denies_call(&(struct code_place){
                          walk->request, mapping, pc - 1 - mapping->bias, true, walk->word_bytes});
}

/* `slot_offset` is where the frame keeps its return address, from fp. */
static bool recover_fp(struct walk *walk, const struct code_place *place, int64_t slot_offset)
{
    uint32_t depth_bytes;
    uint64_t pc;

    if (!rule_source_find_depth(place, &depth_bytes))
        return false;

    uint64_t fp = walk->cursor.sp + depth_bytes;

    /* A slot beyond the copy fails the step itself, which then asks for a longer copy. */
    if (read_word(walk, fp + (uint64_t)slot_offset, &pc) && !can_return_to(walk, pc))
        return false;
    walk->cursor.fp = fp;
    return true;
}

static bool step_by_library(struct walk *walk, const struct code_place *place)
{
    uint64_t old_sp = walk->cursor.sp;
    bool has_dropped_registers = walk->has_applied_rule;

    store_cursor(walk, has_dropped_registers ? CURSOR_REGISTERS : walk->registers.known);

    enum step_result result =
        stepper_step(walk->stepper, place->mapping, place->offset + place->mapping->bias,
                     &walk->request->stack, &walk->registers, &walk->result.missed_address);

    walk->result.is_whole = result == STEP_OUTERMOST;
    walk->has_lacked_register =
        result == STEP_FAILED && !walk->result.missed_address && has_dropped_registers;
    load_cursor(walk);
    return result == STEP_CALLER && (walk->cursor.sp != old_sp || walk->result.count == 1);
}

static bool is_from_sp(struct unwind_rule rule)
{
    return rule.kind == RULE_FROM_SP || rule.kind == RULE_COMPAT_FROM_SP ||
           rule.kind == RULE_READ_FROM_SP;
}

static bool step_by_rule(struct walk *walk, struct unwind_rule rule)
{
    struct unwind_cursor *cursor = &walk->cursor;
    uint64_t cfa =
        (is_from_sp(rule) ? cursor->sp : cursor->fp) + (uint64_t)(int64_t)rule.cfa_offset;
    int64_t fp_offset = rule.fp_offset;

    if (rule.kind == RULE_COMPAT_REALIGNED) {
        if (!read_word(walk, cfa, &cfa)) {
            walk->result.missed_address = cfa;
            return false;
        }
        fp_offset = (int64_t)(cursor->fp - cfa);
    }
    if (!unwind_cursor_move(cursor, &walk->request->stack, cfa, fp_offset, walk->word_bytes)) {
        walk->result.missed_address = cfa - walk->word_bytes;
        return false;
    }
    /* A PLT stub or a thunk changes no register that its caller's frame relies on. */
    walk->has_applied_rule |= !walk->tracks_all || walk->result.count > 1;
    return true;
}

/* Following fp from a function that has no frame, or none yet, would skip its caller. Such a
 * function has its return address on top of the stack, or just under the fp that it has pushed. */
static bool may_lack_frame(const struct walk *walk)
{
    uint64_t top;

    if (!read_word(walk, walk->cursor.sp, &top) ||
        (top == walk->cursor.fp && !read_word(walk, walk->cursor.sp + walk->word_bytes, &top)))
        return true;
    return can_return_to(walk, top);
}

static bool has_likely_fp(const struct walk *walk)
{
    const struct unwind_cursor *cursor = &walk->cursor;

    return cursor->fp % walk->word_bytes == 0 &&
           cursor->fp - cursor->sp <= MAX_UNTABLED_FRAME_BYTES;
}

/* Java's interpreter pushes a return address and jumps, so no call precedes that address. Within a
 * JIT's code, a frame pointer that was saved beside it and leads on up the stack vouches for it.
 * Not so if the two were found from an sp that a frame pointer gave: that interpreter also moves sp
 * before it builds its frame, and they may then be left over from an earlier call. */
static bool is_chained_in_jit(const struct walk *walk, const struct code_place *place,
                              struct unwind_rule rule)
{
    const struct module *module = place->mapping->module;

    if (module->state != MODULE_ANONYMOUS || rule.fp_offset != -2 * (int)walk->word_bytes ||
        !has_likely_fp(walk) || (is_from_sp(rule) && walk->has_followed_fp))
        return false;

    const struct mapping *caller = find_mapping(walk->request, walk->cursor.pc - 1);

    return caller && caller->module == module;
}

static bool step_without_table(struct walk *walk, const struct code_place *place,
                               struct unwind_rule rule)
{
    if (!is_from_sp(rule) && !has_likely_fp(walk))
        return false;
    if (rule.kind == RULE_ASSUMED_FROM_FP && !place->has_called && may_lack_frame(walk))
        return false;
    /* A 32-bit main realigns the stack and copies its return address, which misplaces sp. */
    walk->doubts_sp |= walk->word_bytes == 4 && !is_from_sp(rule);

    bool has_caller = step_by_rule(walk, rule) && (is_chained_in_jit(walk, place, rule) ||
                                                   can_return_to(walk, walk->cursor.pc));

    walk->has_followed_fp = !is_from_sp(rule);
    if (has_caller && rule.kind == RULE_ASSUMED_FROM_FP)
        walk->result.assumed_in = place->mapping->module;
    return has_caller;
}

/* musl calls main and a thread's function from functions that never return, so their code doesn't
 * show their frames. Such a frame is small, and the first return address above it is the entry's.
 */
static bool step_to_entry(struct walk *walk, uint64_t sp)
{
    uint64_t pc = 0;
    uint64_t cfa = sp;

    do {
        cfa += ARCH_STACK_ALIGNMENT_BYTES;
        if (cfa - sp > MAX_START_FRAME_BYTES)
            return false;
        if (!read_word(walk, cfa - walk->word_bytes, &pc))
            return false;
    } while (!can_return_to(walk, pc));

    const struct mapping *mapping = find_mapping(walk->request, pc - 1);
    enum landing landing = rule_source_find_landing(&(struct code_place){
        walk->request, mapping, pc - 1 - mapping->bias, true, walk->word_bytes});

    if (landing != LANDING_ENTRY && landing != LANDING_NEAR_ENTRY)
        return false;
    walk->cursor = (struct unwind_cursor){.pc = pc, .sp = cfa};
    walk->result.missed_address = 0;
    return walk->has_applied_rule = true;
}

static bool step_by_table(struct walk *walk, const struct code_place *place,
                          struct unwind_rule rule)
{
    bool is_plain_fp = rule.kind == RULE_FROM_FP || rule.kind == RULE_COMPAT_FROM_FP;
    bool is_complex = rule.kind == RULE_COMPLEX || rule.kind == RULE_SIGNAL;
    int64_t word_bytes = walk->word_bytes;
    struct eh_function function;

    /* A realigned frame has a copy of its return address in the usual place. */
    if (!walk->cursor.fp && !is_from_sp(rule) &&
        !recover_fp(walk, place, is_plain_fp ? rule.cfa_offset - word_bytes : word_bytes) &&
        !is_complex)
        return false;
    if (is_complex || (walk->tracks_all &&
                       eh_frame_find(&place->mapping->module->eh_frame, place->offset, &function)))
        return step_by_library(walk, place);
    return step_by_rule(walk, rule) && (!walk->doubts_sp || can_return_to(walk, walk->cursor.pc));
}

static bool step_out_of_signal(struct walk *walk)
{
    if (!arch_read_signal_context(&walk->request->stack, walk->cursor.sp, &walk->registers,
                                  &walk->result.missed_address))
        return false;
    load_cursor(walk);
    walk->has_applied_rule = false;
    return true;
}

/* These get no rule: one is kept for the byte before the return address, which is other code. */
static bool step_at_landing(struct walk *walk, enum landing landing, struct code_frame *frame,
                            bool *has_called)
{
    frame->offset += landing != LANDING_ENTRY;
    *has_called = false;
    walk->result.is_whole = landing != LANDING_SIGNAL_RETURN;
    walk->result.is_fiber = landing == LANDING_FIBER_EXIT;
    return landing == LANDING_SIGNAL_RETURN && step_out_of_signal(walk);
}

/* Every step but the commonest: a 64-bit frame whose rule is known and applies. */
static __attribute__((noinline)) bool step(struct walk *walk, const struct mapping *mapping,
                                           struct code_frame *frame, union unwind_rule_word known,
                                           bool *has_called)
{
    if (frame->module->state == MODULE_LOADED)
        walk->word_bytes = frame->module->file.is_compat ? 4 : 8;
    if (walk->word_bytes == 4)
        walk->cursor.fp = (uint32_t)walk->cursor.fp;

    struct code_place place = {walk->request, mapping, frame->offset, *has_called,
                               walk->word_bytes};
    enum landing landing = known.word && known.rule.kind < RULE_READ_FROM_SP
                               ? LANDING_ORDINARY
                               : rule_source_find_landing(&place);

    if (landing >= LANDING_ENTRY)
        return step_at_landing(walk, landing, frame, has_called);

    uint64_t sp = walk->cursor.sp;
    struct unwind_rule rule = known.word ? known.rule : rule_source_learn(walk->stepper, &place);

    /* Nothing called a signal trampoline, and what it returns to made no call either. */
    frame->offset += rule.kind == RULE_SIGNAL && *has_called;
    *has_called = rule.kind != RULE_SIGNAL;
    walk->result.is_whole = rule.kind == RULE_OUTERMOST;
    if (rule.kind == RULE_OUTERMOST || rule.kind == RULE_MISSING)
        return false;
    if (rule.kind < RULE_READ_FROM_SP)
        return step_by_table(walk, &place, rule);
    return step_without_table(walk, &place, rule) ||
           (place.has_called && frame->module->state == MODULE_LOADED && step_to_entry(walk, sp));
}

/* Deep stacks have small frames, so nearly every line ahead is needed. */
static inline void prefetch_ahead(const struct stack_copy *stack, uint64_t sp,
                                  size_t *fetched_bytes)
{
    size_t start = MIN(sp - stack->address, stack->size_bytes);
    size_t end = MIN(start + PREFETCH_BYTES, stack->size_bytes);

    for (*fetched_bytes = MAX(*fetched_bytes, start); *fetched_bytes < end;
         *fetched_bytes += CACHE_LINE_BYTES)
        __builtin_prefetch(stack->bytes + *fetched_bytes);
}

/* Many libraries of fibers give the first function a return address of 0. A damaged stack or a
 * wrong table can show one too, but then the true callers lie above it. */
static __attribute__((noinline)) bool is_at_fiber_top(const struct walk *walk,
                                                      const struct code_frame *last)
{
    uint64_t sp = walk->cursor.sp;
    struct eh_function function;
    uint64_t word;

    if (walk->cursor.pc || sp % ARCH_STACK_ALIGNMENT_BYTES ||
        !eh_frame_find(&last->module->eh_frame, last->offset, &function))
        return false;
    for (uint64_t at = sp; at < sp + FIBER_TOP_BYTES; at += walk->word_bytes) {
        if (!read_word(walk, at, &word))
            return at % ARCH_MIN_PAGE_BYTES == 0;
        if (can_return_to(walk, word))
            return false;
    }
    return true;
}

static inline __attribute__((always_inline)) void run(struct walk *walk, bool tracks_all,
                                                      struct code_frame *frames, size_t max_frames)
{
    const struct unwind_request *request = walk->request;
    struct mapping *mapping = NULL;
    bool has_called = false;
    size_t fetched_bytes = PREFETCH_BYTES;

    walk->tracks_all = tracks_all;
    walk->registers = *request->registers;
    walk->word_bytes = walk->registers.is_compat ? 4 : 8;
    load_cursor(walk);
    while (walk->result.count < max_frames) {
        /* A return address can lie past the end of the function that made the call. */
        uint64_t address = walk->cursor.pc - has_called;

        if (!mapping || address - mapping->start >= mapping->end - mapping->start)
            mapping = find_mapping(request, address);
        if (!mapping)
            return;

        struct code_frame *frame = &frames[walk->result.count++];

        if (walk->result.count > DEEP_FRAMES)
            prefetch_ahead(&request->stack, walk->cursor.sp, &fetched_bytes);

        *frame = (struct code_frame){mapping->module, address - mapping->bias};

        union unwind_rule_word known = {.word = map_get(&frame->module->rules, frame->offset)};

        if (!tracks_all && (known.rule.kind == RULE_FROM_SP || known.rule.kind == RULE_FROM_FP) &&
            unwind_rule_apply(known.rule, &request->stack, &walk->cursor))
            walk->has_applied_rule = has_called = true;
        else if (!step(walk, mapping, frame, known, &has_called))
            return;
    }
}

/* Another CPU wrote the copy, and each step's load depends on the one before. Frames crowd at the
 * two ends of a stack, so fetching those lines together saves most of the waiting. */
static void prefetch(const struct unwind_request *request)
{
    const struct stack_copy *stack = &request->stack;
    uint64_t outermost = MIN(request->outermost_hint - stack->address, stack->size_bytes);

    for (size_t offset = 0; offset < MIN(PREFETCH_BYTES, outermost); offset += CACHE_LINE_BYTES) {
        __builtin_prefetch(stack->bytes + offset);
        if (offset < PREFETCH_BYTES / 4)
            __builtin_prefetch(stack->bytes + outermost - offset - 1);
    }
}

struct unwind_result unwinder_walk(struct stepper *stepper, const struct unwind_request *request,
                                   struct code_frame *frames, size_t max_frames)
{
    struct walk walk = {.stepper = stepper, .request = request};

    prefetch(request);
    run(&walk, false, frames, max_frames);
    if (walk.has_lacked_register) {
        walk = (struct walk){.stepper = stepper, .request = request};
        run(&walk, true, frames, max_frames);
    }
    if (!walk.result.is_whole && walk.result.count && !walk.result.missed_address &&
        is_at_fiber_top(&walk, &frames[walk.result.count - 1]))
        walk.result.is_whole = walk.result.is_fiber = true;
    walk.result.last_sp = walk.cursor.sp;
    return walk.result;
}
