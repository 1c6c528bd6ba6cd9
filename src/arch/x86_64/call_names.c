/* The names of system calls, which configure takes from the kernel's headers. */
#include "arch/system_call.h"

#include <stdio.h>

#define NAME(name, number) [number] = #name,

static const char *const names[2][SYSTEM_CALL_NUMBERS] = {{NATIVE_SYSTEM_CALLS(NAME)},
                                                          {COMPAT_SYSTEM_CALLS(NAME)}};

const char *system_call_name(long number, bool is_compat)
{
    static char numbered[SYSTEM_CALL_NUMBERS][sizeof "syscall_1023"];

    if (number < 0 || number >= SYSTEM_CALL_NUMBERS)
        return "syscall_invalid";
    if (names[is_compat][number])
        return names[is_compat][number];
    snprintf(numbered[number], sizeof numbered[number], "syscall_%ld", number);
    return numbered[number];
}
