/* Functions in assembly that lack a size, a type or both. Each takes a third of the time. */
#include "../workload.h"

#define LOOP(label)                                                                                \
    "mov $1000000, %ecx\n" label ": imul %eax, %eax\n dec %ecx\n jnz " label "\n ret\n"

__asm__(
    ".text\n"
    ".globl typed\n .type typed, @function\n typed: " LOOP(".Ltyped") ".globl bare\n bare: " LOOP(
        "bare.again") "described: .cfi_startproc\n" LOOP("inner_label") ".cfi_endproc\n");

void typed(void);
void bare(void);
void described(void);

int main(void)
{
    while (cpu_us() < 300000) {
        typed();
        bare();
        described();
    }
    return 0;
}
