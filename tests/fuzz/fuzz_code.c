/* What the hooks read of a module: a function's machine code, and unwind tables. */
#include "fuzz.h"

#include "arch/detour_plan.h"
#include "base/vec.h"
#include "hooks/unwind/frame_rule.h"

/* A detour may replace only one whole instruction, and not the first. */
void fuzz_code(const uint8_t *data, size_t size_bytes)
{
    /* One block, so that the two are within a jump's reach. */
    struct detour_code *code = memory_resize(NULL, sizeof *code + size_bytes, 1);
    uint8_t *text = (uint8_t *)(code + 1);
    struct detour_request request = {.segment = {memcpy(text, data, size_bytes), size_bytes, 8},
                                     .size_bytes = size_bytes,
                                     .has_second_argument = size_bytes % 2,
                                     .may_miss_null = true};
    struct detour_plan plan = detour_plan_make(&request, code);
    size_t position = 0;

    while (plan.site && text + position < plan.site)
        position += arch_decode(&request.segment, position).size_bytes;
    if (plan.site && (!position || text + position != plan.site ||
                      arch_decode(&request.segment, position).size_bytes < DETOUR_JUMP_BYTES))
        abort();
    free(code);
}

void fuzz_frames(const uint8_t *data, size_t size_bytes)
{
    struct frame_pair pairs[16];
    struct frame_tables tables = {
        pairs, 0, (uintptr_t)data, data, {data, data + size_bytes}, size_bytes % 2};
    size_t count = frame_rule_list(&tables, pairs, ARRAY_COUNT(pairs));

    for (tables.count = 1; tables.count <= MIN(count, ARRAY_COUNT(pairs)); tables.count++)
        frame_rule_find(&tables, tables.function_base +
                                     (uintptr_t)pairs[tables.count - 1].function + size_bytes % 64);
}
