#include "unwind/stepper.h"

#define UNW_REMOTE_ONLY
#include <libunwind.h>

#include "unwind/compat_stepper.h"

/* libunwind exports this for its own ptrace and core dump libraries, but has no header for it. */
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
extern int search_unwind_table(unw_addr_space_t space, unw_word_t pc, unw_dyn_info_t *table,
                               unw_proc_info_t *info, int needs_unwind_info, void *argument);

/* A rule is learnt by stepping once from a frame whose registers hold tags, over memory in which
 * each word holds its own address with one more bit set. The caller's registers then spell out how
 * they were computed. No user address has the tag bits, and the odd low bits of a tag expose any
 * arithmetic but addition. */
#define TAG_BIT (UINT64_C(1) << 62)
#define LOADED_BIT (UINT64_C(1) << 61)
#define TABLE_ADDRESS (UINT64_C(1) << 60)

struct stepper {
    unw_addr_space_t space;
};

/* What the accessors see during one step. */
struct step {
    const struct module *module;
    struct eh_function function;
    uint64_t bias;
    uint64_t address;
    const struct stack_copy *stack; /* NULL while learning */
    const struct registers *registers;
    uint64_t missed_address;
};

static uint64_t tag_of(unsigned number)
{
    return TAG_BIT | (uint64_t)(number + 1) << 40 | 0x7f3;
}

/* Gives libunwind a search table whose only entry is the function that is known already. */
static int find_proc_info(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t *info,
                          int needs_unwind_info, void *argument)
{
    const struct step *step = argument;
    unw_dyn_info_t table = {
        .start_ip = step->bias + step->function.start,
        .end_ip = step->bias + step->function.end,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = step->bias + step->function.start,
                  .table_data = TABLE_ADDRESS,
                  .table_len = 1},
    };

    /* Never UNW_ENOINFO, on which libunwind would guess from the frame pointer. */
    if (pc < table.start_ip || pc >= table.end_ip ||
        search_unwind_table(space, pc, &table, info, needs_unwind_info, argument) < 0)
        return -UNW_EINVAL;
    return 0;
}

static void put_unwind_info(unw_addr_space_t space, unw_proc_info_t *info, void *argument)
{
    (void)space, (void)info, (void)argument;
}

static int get_dyn_info_list_addr(unw_addr_space_t space, unw_word_t *address, void *argument)
{
    (void)space, (void)argument;
    *address = 0;
    return -UNW_ENOINFO;
}

/* libunwind reads whole aligned words, which may overhang either end of the section. */
static bool read_eh_frame(const struct step *step, uint64_t address, unw_word_t *word)
{
    const struct eh_frame *frame = &step->module->eh_frame;
    uint64_t position = address - step->bias - frame->range.address;
    uint8_t bytes[sizeof *word] = {0};

    if (position + sizeof *word - 1 >= frame->range.size_bytes + sizeof *word - 1)
        return false;
    for (size_t i = 0; i < sizeof bytes; i++)
        if (position + i < frame->range.size_bytes)
            bytes[i] = frame->bytes[position + i];
    memcpy(word, bytes, sizeof bytes);
    return true;
}

static int access_mem(unw_addr_space_t space, unw_word_t address, unw_word_t *word, int writes,
                      void *argument)
{
    struct step *step = argument;

    (void)space;
    if (writes)
        return -UNW_EINVAL;
    if (address == TABLE_ADDRESS) {
        *word = (step->function.entry_address - step->function.start) << 32;
        return 0;
    }
    if (!step->stack && (address & TAG_BIT)) {
        *word = address | LOADED_BIT;
        return address & LOADED_BIT ? -UNW_EINVAL : 0;
    }
    if ((step->stack && stack_copy_read(step->stack, address, word)) ||
        read_eh_frame(step, address, word))
        return 0;
    /* While it parses an entry, libunwind loads the C++ personality routine's address from the
     * module's data, and then has no use for it. */
    if (elf_file_range_at(&step->module->file, address - step->bias).size_bytes) {
        *word = 0;
        return 0;
    }
    step->missed_address = address;
    return -UNW_EINVAL;
}

static int access_reg(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int writes,
                      void *argument)
{
    const struct step *step = argument;

    (void)space;
    if (writes || number < 0 || number >= ARCH_REGISTER_COUNT)
        return -UNW_EBADREG;
    if (number == ARCH_REGISTER_PC)
        *value = step->address;
    else if (!step->stack)
        *value = tag_of((unsigned)number);
    else if (step->registers->known >> number & 1)
        *value = step->registers->values[number];
    else
        return -UNW_EBADREG;
    return 0;
}

struct stepper *stepper_create(void)
{
    struct stepper *stepper = memory_zeroed(1, sizeof *stepper);
    unw_accessors_t accessors = {
        .find_proc_info = find_proc_info,
        .put_unwind_info = put_unwind_info,
        .get_dyn_info_list_addr = get_dyn_info_list_addr,
        .access_mem = access_mem,
        .access_reg = access_reg,
    };

    stepper->space = unw_create_addr_space(&accessors, 0);
    /* Its cache goes by address alone, and this one space serves every module of every process. */
    if (stepper->space)
        unw_set_caching_policy(stepper->space, UNW_CACHE_NONE);
    return stepper;
}

void stepper_destroy(struct stepper *stepper)
{
    if (stepper && stepper->space)
        unw_destroy_addr_space(stepper->space);
    free(stepper);
}

static enum step_result run_step(struct stepper *stepper, struct step *step, unw_cursor_t *cursor)
{
    unw_save_loc_t place;

    if (!stepper->space || unw_init_remote(cursor, stepper->space, step) < 0)
        return STEP_FAILED;

    int result = unw_step(cursor);

    if (result > 0)
        return STEP_CALLER;
    /* A result of 0 has other causes too. Only an undefined return address ends a stack. */
    if (result == 0 && unw_get_save_loc(cursor, UNW_REG_IP, &place) == 0 &&
        place.type == UNW_SLT_NONE)
        return STEP_OUTERMOST;
    return STEP_FAILED;
}

static struct unwind_rule decode_rule(uint64_t pc, uint64_t sp, uint64_t fp)
{
    int64_t from_sp = (int64_t)(sp - tag_of(ARCH_REGISTER_SP));
    int64_t from_fp = (int64_t)(sp - tag_of(ARCH_REGISTER_FP));
    bool uses_sp = from_sp == (int32_t)from_sp;
    int64_t cfa_offset = uses_sp ? from_sp : from_fp;
    bool keeps_fp = fp == tag_of(ARCH_REGISTER_FP);
    int64_t fp_offset = keeps_fp ? 0 : (int64_t)((fp ^ LOADED_BIT) - sp);

    if (cfa_offset != (int32_t)cfa_offset || cfa_offset % 8 || fp_offset != (int16_t)fp_offset ||
        (!keeps_fp && !fp_offset) || pc != ((sp - sizeof pc) | LOADED_BIT))
        return (struct unwind_rule){.kind = RULE_COMPLEX};
    return (struct unwind_rule){.kind = uses_sp ? RULE_FROM_SP : RULE_FROM_FP,
                                .cfa_offset = (int32_t)cfa_offset,
                                .fp_offset = (int16_t)fp_offset};
}

/* A caller is looked up one byte before its return address. Most signal trampolines start their
 * entry a byte early for that, but those in the vDSO of newer kernels don't. */
static bool find_function(const struct module *module, uint64_t *offset,
                          struct eh_function *function)
{
    if (eh_frame_find(&module->eh_frame, *offset, function))
        return true;
    return eh_frame_find(&module->eh_frame, ++*offset, function) && function->is_signal_frame;
}

struct unwind_rule stepper_learn(struct stepper *stepper, const struct module *module,
                                 uint64_t offset)
{
    struct step step = {.module = module, .address = offset};
    unw_cursor_t cursor;
    unw_word_t pc;
    unw_word_t sp;
    unw_word_t fp;

    if (!find_function(module, &offset, &step.function))
        return (struct unwind_rule){.kind = RULE_MISSING};
    if (step.function.is_signal_frame)
        return (struct unwind_rule){.kind = RULE_SIGNAL};
    if (module->file.is_compat)
        return compat_stepper_learn(module, &step.function, offset);

    enum step_result result = run_step(stepper, &step, &cursor);

    if (result == STEP_OUTERMOST)
        return (struct unwind_rule){.kind = RULE_OUTERMOST};
    if (result == STEP_FAILED || unw_get_reg(&cursor, UNW_REG_IP, &pc) < 0 ||
        unw_get_reg(&cursor, UNW_REG_SP, &sp) < 0 ||
        unw_get_reg(&cursor, ARCH_REGISTER_FP, &fp) < 0)
        return (struct unwind_rule){.kind = RULE_COMPLEX};
    return decode_rule(pc, sp, fp);
}

static struct registers read_registers(unw_cursor_t *cursor, struct step *step)
{
    struct registers caller = *step->registers;

    for (int number = 0; number < ARCH_REGISTER_COUNT; number++) {
        unw_word_t value;

        step->missed_address = 0;
        if (unw_get_reg(cursor, number, &value) == 0) {
            caller.values[number] = value;
            caller.known |= 1U << number;
        } else if (!step->missed_address || step->missed_address >= step->stack->address) {
            /* Otherwise an epilogue has restored it from a slot that is now below the copy. */
            caller.known &= ~(1U << number);
        }
    }
    return caller;
}

enum step_result stepper_step(struct stepper *stepper, const struct mapping *mapping,
                              uint64_t address, const struct stack_copy *stack,
                              struct registers *registers, uint64_t *missed_address)
{
    struct step step = {
        .module = mapping->module, .bias = mapping->bias, .stack = stack, .registers = registers};
    uint64_t offset = address - mapping->bias;
    unw_cursor_t cursor;

    *missed_address = 0;
    if (!find_function(step.module, &offset, &step.function))
        return STEP_FAILED;
    if (step.module->file.is_compat)
        return compat_stepper_step(step.module, &step.function, offset, stack, registers,
                                   missed_address);
    step.address = offset + mapping->bias;

    enum step_result result = run_step(stepper, &step, &cursor);

    *missed_address = step.missed_address;
    if (result == STEP_CALLER)
        *registers = read_registers(&cursor, &step);
    return result;
}
