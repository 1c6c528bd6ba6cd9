/* Two functions with the same code, for a linker to fold, and one function with an alias. */
#include "../workload.h"

__attribute__((noinline)) void used(void)
{
    SPIN(1000000);
}

__attribute__((noinline)) void never_used(void)
{
    SPIN(1000000);
}

__attribute__((noinline)) void aliased(void)
{
    SPIN(1000001);
}

void __internal_aliased(void) __attribute__((alias("aliased"))); // NOLINT: as in a C library
void other_spelling(void) __attribute__((weak, alias("aliased")));

int main(int count, char **arguments)
{
    if (number_argument(count, arguments, 1, 0))
        never_used();
    while (cpu_us() < 200000) {
        used();
        aliased();
    }
    return 0;
}
