#include "hooks/unwind/return_site.h"

#include <sys/param.h>

#include "arch/stack_ends.h"
#include "hooks/bind/segments.h"
#include "hooks/sys/kernel.h"

enum {
    /* Decoding that starts inside an instruction falls into step within a few. So it starts this
     * far before the address, and is believed for the second half of the way. */
    LEAD_BYTES = 128,
};

static bool follows_new_sp(const struct machine_code *code, size_t position)
{
    bool has_new_sp = false;
    size_t next = 0;

    while (next < position) {
        struct instruction instruction = arch_decode(code, next);

        if (instruction.effect == EFFECT_LOSE_SP && position - next <= LEAD_BYTES / 2)
            has_new_sp = true;
        next += MAX(instruction.size_bytes, 1);
    }
    return has_new_sp && next == position;
}

enum return_site return_site_inspect(const struct dl_find_object *found,
                                     const struct cfi_table *table, uintptr_t address)
{
    struct segments segments = segments_find(found);
    const ElfW(Phdr) *segment = segments_search(&segments, PT_LOAD, address - 1);
    struct cfi_fde function;

    if (!segment || !(segment->p_flags & PF_X))
        return RETURN_FALSE;

    uintptr_t start = segments.bias + segment->p_vaddr;
    size_t before = MIN(address - start, LEAD_BYTES);
    size_t after = MIN(start + segment->p_memsz - address, ARCH_END_BYTES_AFTER);

    if (cfi_table_find(table, address - 1, &function))
        before = MIN(before, address - (uintptr_t)function.start);

    struct machine_code code = {(const uint8_t *)address - before, before + after, sizeof address};
    size_t call_bytes = MIN(before, ARCH_MAX_CALL_BYTES);

    if (!kernel_can_read(code.bytes, code.size_bytes))
        return RETURN_UNKNOWN;
    if (arch_is_fiber_exit(&code, before))
        return RETURN_FIBER_EXIT;
    /* A pointer to a function follows a call too, if the function before ends with one. */
    if (!arch_ends_with_call(&(struct machine_code){code.bytes + before - call_bytes, call_bytes,
                                                    code.word_bytes}) ||
        (cfi_table_find(table, address, &function) && function.start == address))
        return RETURN_FALSE;
    return follows_new_sp(&code, before) ? RETURN_AFTER_NEW_SP : RETURN_AFTER_CALL;
}
