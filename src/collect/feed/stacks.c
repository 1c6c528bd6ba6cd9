#include "collect/feed/stacks.h"

#include <stdio.h>

#include "arch/machine.h"
#include "collect/record/symbol_records.h"
#include "target/modules/search.h"
#include "target/modules/source.h"

enum {
    MAX_MODULES = 4096,
    MAX_KNOWN_FRAMES = 1 << 20,
};

_Static_assert(HOOK_MAX_FRAMES + 2 < (int)CATALOG_MAX_STACK_DEPTH,
               "a stack fits, with a marker and a lock's address");

void process_code_free(struct process_code *code)
{
    vec_free(&code->modules);
    map_free(&code->frames);
}

static void remove_overlapped(struct process_code *code, const struct loaded_module *module)
{
    for (size_t i = code->modules.count; i--;) {
        struct loaded_module *old = &code->modules.items[i];

        if (old->start < module->end && module->start < old->end) {
            *old = code->modules.items[--code->modules.count];
            map_free(&code->frames);
        }
    }
}

void process_code_add_module(struct process_code *code, struct recorder *recorder,
                             struct module_table *table, pid_t pid, pid_t tid,
                             const struct pool_record *record)
{
    struct catalog *catalog = &recorder->persistent.catalog;
    char build_id[2 * HOOK_MAX_BUILD_ID_BYTES + 1] = "";
    char path[HOOK_MAX_PAYLOAD_BYTES + 1] = "";
    struct hook_module facts;

    if (record->payload_bytes < sizeof facts)
        return;
    memcpy(&facts, record->payload, sizeof facts);
    memcpy(path, record->payload + sizeof facts, record->payload_bytes - sizeof facts);
    for (size_t i = 0; i < facts.build_id_bytes && i < sizeof facts.build_id; i++)
        snprintf(build_id + 2 * i, 3, "%02x", facts.build_id[i]);

    struct loaded_module module = {.start = record->fields.address,
                                   .end = record->fields.address + record->fields.amount,
                                   .bias = facts.bias};

    remove_overlapped(code, &module);
    if (code->modules.count == MAX_MODULES)
        return;
    module.module = module_search(
        table, &(struct module_claim){pid, tid, module.start, module.end, path, build_id});
    if (!strcmp(path, ARCH_VDSO_NAME) || !strcmp(path, ARCH_COMPAT_VDSO_NAME))
        memcpy(path, MODULE_VDSO, sizeof MODULE_VDSO);
    module.id = module.module ? symbol_records_module(catalog, module.module)
                              : catalog_add_module(catalog, path, build_id, MODULE_KIND_ELF, 0);
    vec_push(&code->modules, module);
}

void process_code_touch(const struct process_code *code)
{
    for (size_t i = 0; i < code->modules.count; i++)
        if (code->modules.items[i].module)
            code->modules.items[i].module->idle_sweeps = 0;
}

void process_code_copy_ids(struct process_code *code, struct catalog_copy *copy)
{
    for (size_t i = 0; i < code->modules.count; i++)
        persistent_keep(copy, TABLE_MODULE, &code->modules.items[i].id);
    map_free(&code->frames);
}

void thread_stack_update(struct thread_stack *stack, const struct pool_record *record)
{
    size_t kept = MIN(record->fields.detail, stack->frames.count);
    size_t count = MIN(record->payload_bytes / sizeof(uint64_t), HOOK_MAX_FRAMES - kept);

    if (stack->is_whole != (record->fields.kind != 0))
        stack->resolved_count = 0;
    stack->is_whole = record->fields.kind != 0;
    stack->resolved_count = MIN(stack->resolved_count, kept);
    vec_reserve(&stack->frames, kept + count);
    stack->frames.count = kept + count;
    for (size_t i = 0; i < count; i++)
        memcpy(&stack->frames.items[kept + i].address, record->payload + i * sizeof(uint64_t),
               sizeof(uint64_t));
}

static void report_missing(struct recorder *recorder, uint32_t module)
{
    const struct catalog *catalog = &recorder->persistent.catalog;
    const char *path = catalog_string(catalog, catalog_module(catalog, module)->path);

    if (strcmp(path, MODULE_VDSO) != 0)
        recorder_notice(recorder, NULL,
                        "%s has no names: its file was gone before dprof could open it; "
                        "give a copy with --symbols",
                        path);
}

static uint32_t add_frame(const struct process_code *code, struct recorder *recorder,
                          uint64_t address)
{
    struct catalog *catalog = &recorder->persistent.catalog;
    size_t known_count = catalog_count(catalog, TABLE_FRAME);

    vec_for_each (const struct loaded_module, module, &code->modules) {
        if (address < module->start || address >= module->end)
            continue;

        struct code_frame frame = {module->module, address - module->bias};
        uint32_t id = catalog_add_frame(catalog, module->id, frame.offset);

        if (id == known_count && frame.module)
            symbolizer_request(recorder->symbolizer, frame);
        else if (id == known_count)
            report_missing(recorder, module->id);
        return id;
    }
    return 0;
}

/* An address in no module is in generated code, or is none at all. Either way it is left out. */
uint32_t process_code_frame(struct process_code *code, struct recorder *recorder, uint64_t address)
{
    uint32_t id = (uint32_t)map_get(&code->frames, address);

    if (id || !address)
        return id;
    id = add_frame(code, recorder, address);
    if (code->frames.count == MAX_KNOWN_FRAMES)
        map_free(&code->frames);
    if (id)
        map_put(&code->frames, address, id);
    return id;
}

uint32_t thread_stack_resolve(struct thread_stack *stack, struct process_code *code,
                              struct recorder *recorder)
{
    struct catalog *catalog = &recorder->persistent.catalog;
    uint32_t id = 0;

    if (stack->resolved_count)
        id = stack->frames.items[stack->resolved_count - 1].stack;
    else if (!stack->is_whole)
        id = symbol_records_marker(catalog, 0, MARKER_TRUNCATED);
    for (; stack->resolved_count < stack->frames.count; stack->resolved_count++) {
        struct stack_entry *next = &stack->frames.items[stack->resolved_count];
        uint32_t frame = process_code_frame(code, recorder, next->address);

        next->stack = id = frame ? catalog_add_stack(catalog, id, frame) : id;
    }
    return id;
}
