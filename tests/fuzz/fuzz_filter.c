/* Seccomp filters. Fixing more of a call's arguments can only add to what is surely allowed. */
#include "fuzz.h"

#include "base/vec.h"
#include "preflight/seccomp_filter.h"

enum {
    MAX_COMPARED_STEPS = 12, /* a longer one may be too tangled for one of the two */
};

void fuzz_filter(const uint8_t *data, size_t size_bytes)
{
    size_t count = size_bytes / sizeof(struct sock_filter);
    struct sock_filter *steps = memory_zeroed(count + !count, sizeof *steps);
    struct own_call call = own_calls[size_bytes % own_call_count];

    memcpy(steps, data, count * sizeof *steps);

    bool is_allowed = seccomp_filter_allows(steps, count, &call);

    call.fixed = UINT8_MAX;
    if (is_allowed && count <= MAX_COMPARED_STEPS && !seccomp_filter_allows(steps, count, &call))
        abort();
    free(steps);
}
