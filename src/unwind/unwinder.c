#include "unwind/unwinder.h"

#include "arch/machine.h"
#include "arch/signal_context.h"
#include "unwind/cursor.h"
#include "unwind/full_step.h"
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
    const struct unwind_request *request;
    struct unwind_cursor cursor;
    struct registers registers;  /* apart from the cursor's, valid until a rule is applied */
    const struct frame_abi *abi; /* of the last frame that lay in a file */
    bool tracks_all;             /* every step that can is a full one, which keeps every register */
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

static uint64_t register_or_zero(const struct walk *walk, unsigned place)
{
    return walk->registers.known >> place & 1 ? walk->registers.values[place] : 0;
}

static void load_cursor(struct walk *walk)
{
    walk->cursor = (struct unwind_cursor){.pc = walk->registers.values[ARCH_REGISTER_PC],
                                          .sp = walk->registers.values[ARCH_REGISTER_SP],
                                          .fp = register_or_zero(walk, ARCH_REGISTER_FP)};
    if (walk->abi->at_entry.uses_link_register)
        walk->cursor.link = register_or_zero(walk, arch_register_place(walk->abi, walk->abi->ra));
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
    return stack_copy_read(&walk->request->stack, address, walk->abi->word_bytes, word);
}

/* The call that `pc` follows. Its mapping is NULL if there is no code. */
static struct code_place call_before(const struct walk *walk, uint64_t pc)
{
    const struct mapping *mapping = find_mapping(walk->request, pc - 1);

    return (struct code_place){walk->request, mapping, mapping ? pc - 1 - mapping->bias : 0, true,
                               walk->abi};
}

static bool can_return_to(const struct walk *walk, uint64_t pc)
{
    struct code_place call = call_before(walk, pc);

    return call.mapping && !rule_source_denies_call(&call);
}

/* Where the rule has the return address, from sp or fp. */
static uint64_t ra_distance(struct unwind_rule rule)
{
    return (uint64_t)(int64_t)(rule.cfa_offset + rule.ra_offset);
}

static bool recover_fp(struct walk *walk, const struct code_place *place, struct unwind_rule rule)
{
    uint32_t depth_bytes;
    uint64_t pc;

    if (!rule_source_find_depth(place, &depth_bytes))
        return false;

    uint64_t fp = walk->cursor.sp + depth_bytes;

    /* A slot beyond the copy fails the step itself, which then asks for a longer copy. */
    if (!rule.uses_link_register && read_word(walk, fp + ra_distance(rule), &pc) &&
        !can_return_to(walk, pc))
        return false;
    walk->cursor.fp = fp;
    return true;
}

static bool step_fully(struct walk *walk, const struct code_place *place)
{
    const struct cfi_table *table = &place->mapping->module->eh_frame;
    struct unwind_cursor old = walk->cursor;
    bool has_dropped_registers = walk->has_applied_rule;
    struct cfi_fde fde;

    store_cursor(walk, has_dropped_registers ? CURSOR_REGISTERS : walk->registers.known);

    /* A signal trampoline's FDE may start only at the return address. */
    enum step_result result =
        full_step(table, place->offset + !cfi_table_find(table, place->offset, &fde),
                  &walk->request->stack, &walk->registers, &walk->result.missed_address);

    walk->result.is_whole = result == STEP_OUTERMOST;
    walk->has_lacked_register =
        result == STEP_FAILED && !walk->result.missed_address && has_dropped_registers;
    load_cursor(walk);
    /* Only a frame that has made no call can share its caller's sp. */
    return result == STEP_CALLER &&
           (walk->cursor.sp != old.sp || (!place->has_called && walk->cursor.pc != old.pc));
}

static bool step_by_rule(struct walk *walk, const struct code_place *place, struct unwind_rule rule)
{
    if (!unwind_cursor_step(&walk->cursor, &walk->request->stack, rule, walk->abi->word_bytes,
                            place->has_called, &walk->result.missed_address))
        return false;
    /* A PLT stub or a thunk changes no register that its caller's frame relies on. */
    walk->has_applied_rule |= !walk->tracks_all || walk->result.count > 1;
    return true;
}

/* Following fp from a function that has no frame, or none yet, would skip its caller. Such a
 * function has its return address in the link register, where the call put it on the stack, or in a
 * frame record that it has just pushed. */
static bool may_lack_frame(const struct walk *walk)
{
    const struct frame_abi *abi = walk->abi;
    uint64_t sp = walk->cursor.sp;
    uint64_t top;

    if (abi->at_entry.uses_link_register ||
        !read_word(walk, sp + ra_distance(abi->at_entry), &top) ||
        (top == walk->cursor.fp && !read_word(walk, sp + ra_distance(abi->frame_record), &top)))
        return true;
    return can_return_to(walk, top);
}

static bool has_likely_fp(const struct walk *walk)
{
    const struct unwind_cursor *cursor = &walk->cursor;

    return cursor->fp % walk->abi->word_bytes == 0 &&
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

    if (module->state != MODULE_ANONYMOUS || rule.fp_offset != walk->abi->frame_record.fp_offset ||
        !has_likely_fp(walk) || (rule.kind == RULE_FROM_SP && walk->has_followed_fp))
        return false;

    const struct mapping *caller = find_mapping(walk->request, walk->cursor.pc - 1);

    return caller && caller->module == module;
}

static bool step_without_table(struct walk *walk, const struct code_place *place,
                               struct unwind_rule rule)
{
    if (rule.kind != RULE_FROM_SP && !has_likely_fp(walk))
        return false;
    if (rule.origin == RULE_BY_CONVENTION && !place->has_called && may_lack_frame(walk))
        return false;
    /* A main that realigns the stack copies its return address, which misplaces sp. */
    walk->doubts_sp |= walk->abi->realigns_main && rule.kind != RULE_FROM_SP;

    bool has_caller = step_by_rule(walk, place, rule) && (is_chained_in_jit(walk, place, rule) ||
                                                          can_return_to(walk, walk->cursor.pc));

    walk->has_followed_fp = rule.kind != RULE_FROM_SP;
    if (has_caller && rule.origin == RULE_BY_CONVENTION)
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
        if (!read_word(walk, cfa + (uint64_t)walk->abi->frame_record.ra_offset, &pc))
            return false;
    } while (!can_return_to(walk, pc));

    struct code_place call = call_before(walk, pc);
    enum return_site site = rule_source_find_return_site(&call);

    if (site != RETURN_ENTRY && site != RETURN_NEAR_ENTRY)
        return false;
    walk->cursor = (struct unwind_cursor){.pc = pc, .sp = cfa};
    walk->result.missed_address = 0;
    return walk->has_applied_rule = true;
}

static bool step_by_table(struct walk *walk, const struct code_place *place,
                          struct unwind_rule rule)
{
    bool is_complex = rule.kind == RULE_COMPLEX || rule.kind == RULE_SIGNAL;
    struct cfi_fde fde;

    /* A realigned frame has a copy of its return address in a frame record. */
    if (!walk->cursor.fp && rule.kind != RULE_FROM_SP &&
        !recover_fp(walk, place, rule.kind == RULE_FROM_FP ? rule : walk->abi->frame_record) &&
        !is_complex)
        return false;
    if (is_complex || (walk->tracks_all &&
                       cfi_table_find(&place->mapping->module->eh_frame, place->offset, &fde)))
        return step_fully(walk, place);
    return step_by_rule(walk, place, rule) &&
           (!walk->doubts_sp || can_return_to(walk, walk->cursor.pc));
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
static bool step_at_return_site(struct walk *walk, enum return_site site, struct code_frame *frame,
                                bool *has_called)
{
    frame->offset += site != RETURN_ENTRY;
    *has_called = false;
    walk->result.is_whole = site != RETURN_SIGRETURN;
    walk->result.is_fiber = site == RETURN_FIBER_EXIT;
    return site == RETURN_SIGRETURN && step_out_of_signal(walk);
}

/* Every step but the commonest: a 64-bit frame whose rule is known and applies. */
static __attribute__((noinline)) bool step(struct walk *walk, const struct mapping *mapping,
                                           struct code_frame *frame, union unwind_rule_word known,
                                           bool *has_called)
{
    if (frame->module->state == MODULE_LOADED)
        walk->abi = arch_frame_abi(frame->module->file.is_compat);
    if (walk->abi->word_bytes == sizeof(uint32_t))
        walk->cursor.fp = (uint32_t)walk->cursor.fp;

    struct code_place place = {walk->request, mapping, frame->offset, *has_called, walk->abi};
    enum return_site site = known.word && known.rule.origin == RULE_BY_TABLE
                                ? RETURN_ORDINARY
                                : rule_source_find_return_site(&place);

    if (site >= RETURN_ENTRY)
        return step_at_return_site(walk, site, frame, has_called);

    uint64_t sp = walk->cursor.sp;
    struct unwind_rule rule = known.word ? known.rule : rule_source_learn(&place);

    /* Nothing called a signal trampoline, and what it returns to made no call either. */
    frame->offset += rule.kind == RULE_SIGNAL && *has_called;
    *has_called = rule.kind != RULE_SIGNAL;
    walk->result.is_whole = rule.kind == RULE_OUTERMOST;
    if (rule.kind == RULE_OUTERMOST || rule.kind == RULE_MISSING)
        return false;
    if (rule.origin == RULE_BY_TABLE)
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
    struct cfi_fde function;
    uint64_t word;

    if (walk->cursor.pc || sp % ARCH_STACK_ALIGNMENT_BYTES ||
        !cfi_table_find(&last->module->eh_frame, last->offset, &function))
        return false;
    for (uint64_t at = sp; at < sp + FIBER_TOP_BYTES; at += walk->abi->word_bytes) {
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
    walk->abi = arch_frame_abi(walk->registers.is_compat);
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

        if (!tracks_all && known.rule.is_plain &&
            unwind_cursor_step_plain(&walk->cursor, &request->stack, known.rule))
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

struct unwind_result unwinder_walk(const struct unwind_request *request, struct code_frame *frames,
                                   size_t max_frames)
{
    struct walk walk = {.request = request};

    prefetch(request);
    run(&walk, false, frames, max_frames);
    if (walk.has_lacked_register) {
        walk = (struct walk){.request = request};
        run(&walk, true, frames, max_frames);
    }
    if (!walk.result.is_whole && walk.result.count && !walk.result.missed_address &&
        is_at_fiber_top(&walk, &frames[walk.result.count - 1]))
        walk.result.is_whole = walk.result.is_fiber = true;
    walk.result.last_sp = walk.cursor.sp;
    return walk.result;
}
