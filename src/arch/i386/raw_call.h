/* The names of arch/raw_call.h. */
#ifndef DPROF_ARCH_I386_RAW_CALL_H
#define DPROF_ARCH_I386_RAW_CALL_H

#define RAW_CALL_ARCH AUDIT_ARCH_I386
#define ARCH_SYS_MMAP SYS_mmap2
#define ARCH_SYS_STAT SYS_statx /* the one that the loader uses */
#define ARCH_SYS_ACCESS SYS_access
#define ARCH_ACCESS_ARGUMENTS(path, mode) (long)(path), (mode)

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
