/* What is read of a loaded module: a function's machine code, and unwind tables. */
#include "fuzz.h"

#include "arch/detour_plan.h"
#include "base/vec.h"
#include "cfi/compact.h"
#include "unwind/full_step.h"

enum {
    MAX_FUNCTIONS = 16,
};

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
                      arch_decode(&request.segment, position).size_bytes < ARCH_JUMP_BYTES))
        abort();
    free(code);
}

void fuzz_unwind_at(const struct cfi_table *table, uint64_t address)
{
    const uint64_t words[32] = {8, 16, 64, 128};
    struct registers registers = {.known = ARCH_ALL_REGISTERS - 1};
    uint64_t missed_address;

    if (!cfi_compact_rule(table, address, arch_frame_abi(table->word_bytes == 4)).kind)
        abort();
    full_step(table, address, &(struct stack_copy){0, (const uint8_t *)words, sizeof words},
              &registers, &missed_address);
}

/* The size chooses the section's kind and the word size. The bytes also serve as .eh_frame_hdr. */
void fuzz_frames(const uint8_t *data, size_t size_bytes)
{
    struct cfi_index_entry index[MAX_FUNCTIONS];
    struct cfi_table table = {data, size_bytes, .word_bytes = size_bytes & 2 ? 4 : 8,
                              .is_debug_frame = size_bytes & 1};

    cfi_table_read_header(&table, cfi_table_at(&table, 0), 0);
    if (!table.index_count)
        cfi_table_build_index(&table, index, MIN(cfi_table_count_entries(&table), MAX_FUNCTIONS));
    for (size_t i = 0; i < MIN(table.index_count, MAX_FUNCTIONS); i++)
        fuzz_unwind_at(&table, (uint64_t)table.index[i].start + size_bytes / 4 % 64);
}
