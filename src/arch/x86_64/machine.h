/* The names of arch/machine.h and arch/timestamp.h, which are the same in 32-bit code. */
#ifndef DPROF_ARCH_X86_64_MACHINE_H
#define DPROF_ARCH_X86_64_MACHINE_H

#include <elf.h>
#include <stddef.h>
#include <stdint.h>

enum {
    ARCH_MIN_PAGE_BYTES = 4096, /* if one byte of such a block can be read, all can */
    ARCH_MAX_PAGE_BYTES = 4096, /* what is aligned to this starts a page */
    ARCH_HUGE_PAGE_BYTES = 2 << 20,
    ARCH_ADDRESS_BITS = 47,          /* of a mapping, unless the program asks for a higher one */
    ARCH_RED_ZONE_BYTES = 128,       /* below the stack pointer, which a thread may be using */
    ARCH_STACK_ALIGNMENT_BYTES = 16, /* of sp at a call */
    ARCH_VECTOR_WORDS = 336,         /* of a thread's saved state, up to the last vector register */
    ARCH_COMPAT_MUTEX_BYTES = 24,
    ARCH_COMPAT_RWLOCK_BYTES = 32,
};

enum {
    ARCH_ELF_MACHINE = EM_X86_64,
    ARCH_COMPAT_ELF_MACHINE = EM_386,
    ARCH_RELOCATION_INDIRECT = R_X86_64_IRELATIVE,
    ARCH_COMPAT_RELOCATION_INDIRECT = R_386_IRELATIVE,
    ARCH_MAX_INSTRUCTION_BYTES = 15,
    ARCH_MAX_CALL_BYTES = 8,
    ARCH_JUMP_BYTES = 5,
    ARCH_FETCH_BYTES = 16, /* an aligned block of code that the processor fetches together */
    ARCH_SYSTEM_CALL_BYTES = 2,
    ARCH_SIGNAL_RETURN_BYTES = 12,
    ARCH_COMPAT_RESTART_SYSCALL = 0,
    ARCH_PLT_STUB_BYTES = 16,   /* at most */
    ARCH_END_BYTES_BEFORE = 24, /* what arch/stack_ends.h needs around a return address */
    ARCH_END_BYTES_AFTER = 104,
};

#define ARCH_LOADER "/lib64/ld-linux-x86-64.so.2"
#define ARCH_COMPAT_LOADER "/lib/ld-linux.so.2"
#define ARCH_VDSO_NAME "linux-vdso.so.1" /* the loader's name for it */
#define ARCH_COMPAT_VDSO_NAME "linux-gate.so.1"
/* Where Debian, Red Hat and Arch keep a library. */
#define ARCH_LIBRARY_PATHS(name) "/lib/x86_64-linux-gnu/" name, "/lib64/" name, "/usr/lib/" name
#define ARCH_COMPAT_LIBRARY_PATHS(name)                                                            \
    "/lib/i386-linux-gnu/" name, "/usr/lib32/" name, "/lib/" name

#define ARCH_SHADOW_STACK_STATUS "\nx86_Thread_features:\tshstk" /* in /proc/PID/status */
#define ARCH_COUNTER_CLOCK_SOURCE "tsc" /* the kernel's name for arch_read_counter */

/* glibc's versions of the functions that have several. versions.map lists them too. */
#define ARCH_CONDITION_VERSION "GLIBC_2.3.2"
#define ARCH_SPAWN_VERSION "GLIBC_2.15"
#define ARCH_OLD_LIST_IO_VERSION "GLIBC_2.4"

static inline size_t arch_page_bytes(void)
{
    return ARCH_MIN_PAGE_BYTES;
}

static inline uint64_t arch_read_counter(void)
{
    return __builtin_ia32_rdtsc();
}

/* Keeps later loads from passing a reading of the counter, and a reading from passing earlier
 * loads. */
static inline void arch_order_counter(void)
{
    __asm__ volatile("lfence" ::: "memory");
}

#endif
