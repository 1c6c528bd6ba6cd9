#include "symbols/unwinder.h"

#include "base/io.h"

enum {
    ENTRY_CODE_BYTES = 64,
    CACHE_LINE_BYTES = 64,
    PREFETCH_BYTES = 1536,
    MAX_RULES_PER_MODULE = 1 << 18,
};

#define CURSOR_REGISTERS (1U << ARCH_REGISTER_PC | 1U << ARCH_REGISTER_SP | 1U << ARCH_REGISTER_FP)

/* Two kinds of code have no unwind information and yet a known frame: the dynamic loader's entry,
 * and the PLT from linkers other than GNU's. */
static struct unwind_rule rule_without_table(const struct elf_file *file, uint64_t offset)
{
    uint8_t stub[ARCH_PLT_STUB_BYTES] = {0};

    if (file->entry_address && offset - file->entry_address < ENTRY_CODE_BYTES)
        return (struct unwind_rule){.kind = RULE_OUTERMOST};
    for (size_t i = 0; i < file->plts.count; i++) {
        struct elf_range plt = file->plts.items[i];
        uint64_t position = offset - plt.address;
        uint64_t stub_at = position - position % sizeof stub;

        if (position < plt.size_bytes &&
            io_read_at(file->fd, stub, MIN(sizeof stub, plt.size_bytes - stub_at),
                       plt.offset + stub_at))
            return arch_plt_rule(stub, position - stub_at);
    }
    return (struct unwind_rule){.kind = RULE_MISSING};
}

static __attribute__((noinline)) struct unwind_rule
learn_rule(struct stepper *stepper, struct module *module, uint64_t offset)
{
    union unwind_rule_word learnt = {.rule.kind = RULE_MISSING};

    if (!module->eh_frame.index.count)
        return learnt.rule;
    learnt.rule = stepper_learn(stepper, module, offset);
    if (learnt.rule.kind == RULE_MISSING)
        learnt.rule = rule_without_table(&module->file, offset);
    if (module->rules.count == MAX_RULES_PER_MODULE)
        map_free(&module->rules);
    map_put(&module->rules, offset, learnt.word);
    return learnt.rule;
}

struct walk {
    struct stepper *stepper;
    const struct unwind_request *request;
    struct unwind_cursor cursor;
    struct registers registers; /* apart from the cursor's, valid until a rule is applied */
    bool has_applied_rule;
    bool has_lacked_register;
    struct unwind_result result;
};

static void store_cursor(struct walk *walk, uint32_t known)
{
    walk->registers.values[ARCH_REGISTER_SP] = walk->cursor.sp;
    walk->registers.values[ARCH_REGISTER_FP] = walk->cursor.fp;
    walk->registers.known = known;
    walk->has_applied_rule = false;
}

static bool has_table_entry(const struct code_frame *frame)
{
    struct eh_function function;

    return eh_frame_find(&frame->module->eh_frame, frame->offset, &function);
}

static bool step_by_library(struct walk *walk, const struct mapping *mapping, uint64_t address)
{
    struct registers *registers = &walk->registers;
    uint64_t old_sp = walk->cursor.sp;

    if (walk->has_applied_rule)
        store_cursor(walk, CURSOR_REGISTERS);

    enum step_result result = stepper_step(walk->stepper, mapping, address, &walk->request->stack,
                                           registers, &walk->result.missed_address);

    walk->result.is_whole = result == STEP_OUTERMOST;
    walk->has_lacked_register = result == STEP_FAILED && !walk->result.missed_address &&
                                registers->known == CURSOR_REGISTERS;
    walk->cursor = (struct unwind_cursor){.pc = registers->values[ARCH_REGISTER_PC],
                                          .sp = registers->values[ARCH_REGISTER_SP],
                                          .fp = registers->values[ARCH_REGISTER_FP]};
    return result == STEP_CALLER && (walk->cursor.sp != old_sp || walk->result.count == 1);
}

static bool step_by_rule(struct walk *walk, struct unwind_rule rule)
{
    walk->has_applied_rule = true;
    if (unwind_rule_apply(rule, &walk->request->stack, &walk->cursor))
        return true;
    walk->result.missed_address = unwind_rule_cfa(rule, &walk->cursor) - sizeof walk->cursor.pc;
    return false;
}

/* With `tracks_all`, every step goes through libunwind, which keeps every register. */
static inline __attribute__((always_inline)) void run(struct walk *walk, bool tracks_all,
                                                      struct code_frame *frames, size_t max_frames)
{
    const struct unwind_request *request = walk->request;
    const uint64_t *values = request->registers->values;
    struct mapping *mapping = NULL;
    bool has_called = false;
    bool goes_on = true;

    walk->registers = *request->registers;
    walk->cursor = (struct unwind_cursor){values[ARCH_REGISTER_PC], values[ARCH_REGISTER_SP],
                                          values[ARCH_REGISTER_FP]};
    while (goes_on && walk->result.count < max_frames) {
        /* A return address can lie past the end of the function that made the call. */
        uint64_t address = walk->cursor.pc - has_called;

        if (!mapping || address - mapping->start >= mapping->end - mapping->start) {
            mapping = address_space_find(request->space, address);
            if (!mapping)
                return;
            if (!mapping->is_resolved)
                request->resolve(request->context, mapping);
        }

        struct code_frame *frame = &frames[walk->result.count++];

        *frame = (struct code_frame){mapping->module, address - mapping->bias};

        union unwind_rule_word known = {.word = map_get(&frame->module->rules, frame->offset)};
        struct unwind_rule rule =
            known.word ? known.rule : learn_rule(walk->stepper, frame->module, frame->offset);

        if (rule.kind <= RULE_FROM_FP && (!tracks_all || !has_table_entry(frame))) {
            goes_on = step_by_rule(walk, rule);
            /* A PLT stub changes no register that its caller relies on. */
            if (tracks_all)
                store_cursor(walk, walk->registers.known);
        } else if (rule.kind == RULE_OUTERMOST || rule.kind == RULE_MISSING) {
            walk->result.is_whole = rule.kind == RULE_OUTERMOST;
            goes_on = false;
        } else {
            goes_on = step_by_library(walk, mapping, address);
        }
        /* Nothing called a signal trampoline, and what it returns to made no call either. */
        frame->offset += rule.kind == RULE_SIGNAL && has_called;
        has_called = rule.kind != RULE_SIGNAL;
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
    walk.result.last_sp = walk.cursor.sp;
    return walk.result;
}
