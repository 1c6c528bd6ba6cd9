/* The names of arch/raw_call.h. */
#ifndef DPROF_ARCH_X86_64_RAW_CALL_H
#define DPROF_ARCH_X86_64_RAW_CALL_H

#define RAW_CALL_ARCH AUDIT_ARCH_X86_64
#define ARCH_SYS_MMAP SYS_mmap
#define ARCH_SYS_STAT SYS_newfstatat /* the one that the loader uses */
#define ARCH_SYS_ACCESS SYS_access
#define ARCH_ACCESS_ARGUMENTS(path, mode) (long)(path), (mode)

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

#endif
