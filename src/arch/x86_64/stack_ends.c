#include "arch/stack_ends.h"

#include <string.h>
#include <sys/param.h>

#define SYSTEM_CALL "\x0f\x05"
#define COMPAT_SYSTEM_CALL "\xcd\x80"
#define CLEAR_FP "\x31\xed" /* xor %ebp,%ebp: how the ABI marks the outermost frame */

static bool has_at(const struct machine_code *code, size_t position, const char *bytes,
                   size_t size_bytes)
{
    return position + size_bytes <= code->size_bytes &&
           !memcmp(code->bytes + position, bytes, size_bytes);
}

/* It loads the number of rt_sigreturn into rax or eax, and makes the call. */
bool arch_is_sigreturn_stub(const struct machine_code *code, size_t position)
{
    static const char wide[] = "\x48\xc7\xc0\x0f\0\0\0" SYSTEM_CALL;
    static const char brief[] = "\xb8\x0f\0\0\0" SYSTEM_CALL;

    return code->word_bytes == 8 && (has_at(code, position, wide, sizeof wide - 1) ||
                                     has_at(code, position, brief, sizeof brief - 1));
}

/* Whether the code runs on to a trap, or to the padding after a call. */
static bool is_dead_end(const struct machine_code *code, size_t position, bool needs_call)
{
    enum instruction_effect last = EFFECT_NONE;

    for (struct instruction next; (next = arch_decode(code, position)).size_bytes;) {
        if (next.effect == EFFECT_STOP || (next.effect == EFFECT_PADDING && last == EFFECT_CALL))
            return !needs_call || last == EFFECT_CALL;
        if (next.effect == EFFECT_RETURN || next.effect == EFFECT_INDIRECT_JUMP ||
            (next.effect == EFFECT_JUMP && next.amount < 0))
            return false;
        last = next.effect;
        position += next.size_bytes + (next.effect == EFFECT_JUMP ? (size_t)next.amount : 0);
    }
    return false;
}

bool arch_is_thread_start(const struct machine_code *code, size_t position)
{
    const uint8_t *end = code->bytes + MIN(position, code->size_bytes);
    const uint8_t *call = memmem(code->bytes, (size_t)(end - code->bytes),
                                 code->word_bytes == 8 ? SYSTEM_CALL : COMPAT_SYSTEM_CALL, 2);

    return call && memmem(call, (size_t)(end - call), CLEAR_FP, 2) &&
           is_dead_end(code, position, false);
}

bool arch_is_fiber_exit(const struct machine_code *code, size_t position)
{
    struct machine_code before = {code->bytes, MIN(position, code->size_bytes), code->word_bytes};
    /* 32-bit code returns from a signal with: pop %eax; mov $119,%eax; or with: mov $173,%eax. */
    bool is_compat_signal_return =
        has_at(code, position, "\x58\xb8\x77", 3) || has_at(code, position, "\xb8\xad", 2);

    if (before.size_bytes > ARCH_MAX_CALL_BYTES) {
        before.bytes += before.size_bytes - ARCH_MAX_CALL_BYTES;
        before.size_bytes = ARCH_MAX_CALL_BYTES;
    }
    return !arch_ends_with_call(&before) && !is_compat_signal_return &&
           !arch_is_sigreturn_stub(code, position) && is_dead_end(code, position, true);
}
