#include "unwind/rule_source.h"

#include "arch/plt.h"
#include "arch/stack_ends.h"
#include "base/clock.h"
#include "base/os/io.h"
#include "cfi/compact.h"
#include "unwind/code_rule.h"
#include "unwind/frame_depth.h"

enum {
    ENTRY_CODE_BYTES = 64,
    START_CODE_BYTES = 96, /* musl's _start, and the function after it */
    MAX_FACTS_PER_MODULE = 1 << 18,
    MAX_FUNCTION_BYTES = 256 * 1024,
    CODE_BEFORE_BYTES = CODE_RULE_MAX_BYTES / 4,
};

/* A JIT reuses addresses without any sign, so what was read of its code is soon forgotten. */
#define JIT_FACT_LIFE_NS (250 * NS_PER_MS)

enum fact {
    FACT_RULE,
    FACT_DEPTH,
    FACT_CALL,
    FACT_RETURN_SITE,
    FACT_COUNT,
};

enum {
    ANSWER_NO = 1,
    ANSWER_YES, /* plus the depth or the return site, for those facts */
};

static void put_bounded(struct map *map, uint64_t key, uint64_t value)
{
    if (map->count == MAX_FACTS_PER_MODULE)
        map_free(map);
    map_put(map, key, value);
}

static uint64_t recall(const struct code_place *place, enum fact fact,
                       uint64_t (*find)(const struct code_place *place))
{
    struct module *module = place->mapping->module;
    uint64_t key = place->offset * FACT_COUNT + fact;
    uint64_t now_ns = module->state == MODULE_ANONYMOUS ? clock_now_ns() : 0;

    if (now_ns > module->facts_expiry_ns) {
        map_free(&module->facts);
        module->facts_expiry_ns = now_ns + JIT_FACT_LIFE_NS;
    }

    uint64_t answer = map_get(&module->facts, key);

    if (!answer)
        put_bounded(&module->facts, key, answer = find(place));
    return answer;
}

/* Reads as much as there is, up to `size_bytes`. */
static struct machine_code read_code(const struct code_place *place, uint64_t offset,
                                     uint8_t *bytes, size_t size_bytes)
{
    const struct unwind_request *request = place->request;
    const struct module *module = place->mapping->module;
    struct elf_range range = elf_file_range_at(&module->file, offset);
    struct machine_code code = {bytes, MIN(size_bytes, range.size_bytes), place->abi->word_bytes};

    if (module->state == MODULE_ANONYMOUS && request->read_code)
        code.size_bytes = request->read_code(request->context, offset, bytes, size_bytes);
    else if (!io_read_at(module->file.fd, bytes, code.size_bytes, range.offset))
        code.size_bytes = 0;
    return code;
}

/* How much of the `wanted` bytes before `offset` is code too. */
static uint64_t bytes_before(const struct code_place *place, uint64_t offset, uint64_t wanted)
{
    const struct mapping *mapping = place->mapping;
    const struct elf_file *file = &mapping->module->file;

    vec_for_each (const GElf_Phdr, segment, &file->segments)
        if (segment->p_type == PT_LOAD && place->offset - segment->p_vaddr < segment->p_filesz)
            return MIN(wanted, offset - segment->p_vaddr);
    /* A JIT changes permissions page by page, so its code often runs on across mappings. */
    while (mapping > place->request->space->mappings.items && mapping[-1].end == mapping->start &&
           mapping[-1].module == mapping->module &&
           offset + mapping->bias - mapping->start < wanted)
        mapping--;
    return MIN(wanted, offset + mapping->bias - mapping->start);
}

static uint64_t read_rule(const struct code_place *place)
{
    uint8_t bytes[CODE_RULE_MAX_BYTES];
    uint64_t next = place->offset + place->has_called;
    uint64_t before = bytes_before(place, next, CODE_BEFORE_BYTES);
    struct machine_code code = read_code(place, next - before, bytes, sizeof bytes);

    return (union unwind_rule_word){code_rule_find(&code, before, place->has_called)}.word;
}

/* Linkers other than GNU's give their PLT no unwind information. */
static bool find_plt_rule(const struct code_place *place, struct unwind_rule *rule)
{
    const struct elf_file *file = &place->mapping->module->file;
    uint8_t stub[ARCH_PLT_STUB_BYTES] = {0};

    for (size_t i = 0; i < file->plts.count; i++) {
        struct elf_range plt = file->plts.items[i];
        uint64_t position = place->offset - plt.address;
        uint64_t stub_at = position - position % sizeof stub;

        if (position < plt.size_bytes &&
            io_read_at(file->fd, stub, MIN(sizeof stub, plt.size_bytes - stub_at),
                       plt.offset + stub_at)) {
            *rule = arch_plt_rule(stub, position - stub_at, file->is_compat);
            return true;
        }
    }
    return false;
}

/* The dynamic loader's entry has no unwind information. A program's has, and says where it ends. */
static bool is_bare_entry(const struct module *module, uint64_t offset)
{
    uint64_t entry = module->file.entry_address;
    struct cfi_fde function;

    return entry && offset - entry < ENTRY_CODE_BYTES &&
           cfi_table_floor(&module->eh_frame, entry, &function) && function.end <= entry;
}

/* Whether the call that ends at the place is the first that the program makes. */
static bool is_first_call(const struct code_place *place)
{
    uint8_t bytes[ENTRY_CODE_BYTES];
    uint64_t entry = place->mapping->module->file.entry_address;
    struct machine_code code = read_code(place, entry, bytes, sizeof bytes);
    struct instruction next = {0};
    size_t position = 0;

    while (next.effect < EFFECT_CALL) {
        next = arch_decode(&code, position);
        position += next.size_bytes;
    }
    return next.effect == EFFECT_CALL && entry + position == place->offset + 1;
}

/* Go's runtime makes calls without the instruction, and has a table for all of its code. */
static uint64_t read_return_site(const struct code_place *place)
{
    const struct module *module = place->mapping->module;
    uint8_t bytes[ARCH_END_BYTES_BEFORE + ARCH_END_BYTES_AFTER];
    uint64_t next = place->offset + 1;
    uint64_t before = bytes_before(place, next, ARCH_END_BYTES_BEFORE);
    struct machine_code code = read_code(place, next - before, bytes, sizeof bytes);
    struct cfi_fde function;
    struct unwind_rule rule;

    if (go_table_find_rule(&module->go_table, place->offset, &rule))
        return ANSWER_YES + RETURN_ORDINARY;
    if (arch_is_fiber_exit(&code, before))
        return ANSWER_YES + RETURN_FIBER_EXIT;
    if (cfi_table_find(&module->eh_frame, next, &function))
        return ANSWER_YES + RETURN_ORDINARY;
    if (arch_is_sigreturn_stub(&code, before))
        return ANSWER_YES + RETURN_SIGRETURN;
    if (cfi_table_find(&module->eh_frame, place->offset, &function))
        return ANSWER_YES + RETURN_ORDINARY;
    if (arch_is_thread_start(&code, before))
        return ANSWER_YES + RETURN_ENTRY;
    if (!module->file.entry_address ||
        place->offset - module->file.entry_address >= START_CODE_BYTES)
        return ANSWER_YES + RETURN_ORDINARY;
    return ANSWER_YES + (is_first_call(place) ? RETURN_ENTRY : RETURN_NEAR_ENTRY);
}

enum return_site rule_source_find_return_site(const struct code_place *place)
{
    const struct module *module = place->mapping->module;

    if (!place->has_called || !(module->file.is_native || module->file.is_compat))
        return RETURN_ORDINARY;
    return (enum return_site)(recall(place, FACT_RETURN_SITE, read_return_site) - ANSWER_YES);
}

static struct unwind_rule find_in_file(const struct code_place *place)
{
    const struct module *module = place->mapping->module;
    struct unwind_rule rule = cfi_compact_rule(&module->eh_frame, place->offset, place->abi);
    struct unwind_rule in_stub;

    /* GNU's linkers describe a PLT by an expression, which would take a full step each time. */
    if (rule.kind == RULE_COMPLEX && find_plt_rule(place, &in_stub) && in_stub.kind != RULE_MISSING)
        return in_stub;
    if (rule.kind != RULE_MISSING || go_table_find_rule(&module->go_table, place->offset, &rule) ||
        find_plt_rule(place, &rule))
        return rule;
    if (is_bare_entry(module, place->offset))
        return (struct unwind_rule){.kind = RULE_OUTERMOST};
    return (union unwind_rule_word){.word = read_rule(place)}.rule;
}

struct unwind_rule rule_source_learn(const struct code_place *place)
{
    struct module *module = place->mapping->module;
    union unwind_rule_word learnt = {.rule.kind = RULE_MISSING};

    if (module->state == MODULE_ANONYMOUS) {
        learnt.word = recall(place, FACT_RULE, read_rule);
    } else if (module->file.is_native || module->file.is_compat) {
        learnt.rule = find_in_file(place);
        learnt.rule.is_plain =
            (learnt.rule.kind == RULE_FROM_SP || learnt.rule.kind == RULE_FROM_FP) &&
            learnt.rule.origin == RULE_BY_TABLE && !learnt.rule.uses_link_register &&
            module->file.is_native;
        put_bounded(&module->rules, place->offset, learnt.word);
    }
    return learnt.rule;
}

static uint64_t read_depth(const struct code_place *place)
{
    struct cfi_fde function;
    uint32_t depth_bytes;

    if (!cfi_table_find(&place->mapping->module->eh_frame, place->offset, &function) ||
        function.end - function.start > MAX_FUNCTION_BYTES)
        return ANSWER_NO;

    AUTO_FREE uint8_t *bytes = memory_resize(NULL, function.end - function.start, 1);
    struct machine_code code =
        read_code(place, function.start, bytes, function.end - function.start);
    bool is_found = frame_depth_find(&code, place->offset - function.start, &depth_bytes);

    return is_found ? ANSWER_YES + (uint64_t)depth_bytes : ANSWER_NO;
}

bool rule_source_find_depth(const struct code_place *place, uint32_t *depth_bytes)
{
    uint64_t answer = recall(place, FACT_DEPTH, read_depth);

    *depth_bytes = (uint32_t)(answer - ANSWER_YES);
    return answer >= ANSWER_YES;
}

/* A signal handler or a fiber returns to a trampoline, which made no call. */
static uint64_t read_call(const struct code_place *place)
{
    uint8_t bytes[ARCH_MAX_CALL_BYTES];
    uint64_t next = place->offset + 1;
    uint64_t before = bytes_before(place, next, sizeof bytes);
    struct machine_code code = read_code(place, next - before, bytes, before);
    struct cfi_fde function;

    if (cfi_table_find(&place->mapping->module->eh_frame, next, &function) &&
        function.is_signal_frame)
        return ANSWER_YES;
    if (code.size_bytes < before || arch_ends_with_call(&code))
        return ANSWER_YES;

    enum return_site site = rule_source_find_return_site(place);

    return site == RETURN_SIGRETURN || site == RETURN_FIBER_EXIT ? ANSWER_YES : ANSWER_NO;
}

bool rule_source_denies_call(const struct code_place *place)
{
    return recall(place, FACT_CALL, read_call) == ANSWER_NO;
}
