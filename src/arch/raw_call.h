/* A system call that reaches no hook, is no cancellation point, and leaves errno alone. */
#ifndef DPROF_ARCH_RAW_CALL_H
#define DPROF_ARCH_RAW_CALL_H

#include <linux/audit.h>

/* Arguments that are left out are 0. Both yield an errno below 0 on failure. */
#define RAW_CALL(number, ...) raw_call((number), (const long[6]){__VA_ARGS__})

#ifdef __x86_64__
#define RAW_CALL_ARCH AUDIT_ARCH_X86_64

static inline long raw_call(long number, const long arguments[6])
{
    register long fourth __asm__("r10") = arguments[3];
    register long fifth __asm__("r8") = arguments[4];
    register long sixth __asm__("r9") = arguments[5];

    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth),
                       "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
}
#else
#define RAW_CALL_ARCH AUDIT_ARCH_I386

/* The sixth argument goes in the frame pointer, so this is a function with its own unwind rules. */
static __attribute__((naked, noinline, unused)) long
raw_call(long number __attribute__((unused)), const long arguments[6] __attribute__((unused)))
{
    __asm__(".irp name, ebp, edi, esi, ebx\n"
            "push %\\name\n"
            ".cfi_adjust_cfa_offset 4\n"
            ".cfi_rel_offset \\name, 0\n"
            ".endr\n"
            "mov 20(%esp), %eax\n"
            "mov 24(%esp), %ebp\n"
            "mov (%ebp), %ebx\n"
            "mov 4(%ebp), %ecx\n"
            "mov 8(%ebp), %edx\n"
            "mov 12(%ebp), %esi\n"
            "mov 16(%ebp), %edi\n"
            "mov 20(%ebp), %ebp\n"
            "int $0x80\n"
            ".irp name, ebx, esi, edi, ebp\n"
            "pop %\\name\n"
            ".cfi_adjust_cfa_offset -4\n"
            ".cfi_restore \\name\n"
            ".endr\n"
            "ret");
}
#endif

#endif
