/* The names of arch/native.h. */
#ifndef DPROF_ARCH_I386_NATIVE_H
#define DPROF_ARCH_I386_NATIVE_H

enum {
    ARCH_RELOCATIONS = DT_REL,
    ARCH_RELOCATION_BYTES = DT_RELSZ,
    ARCH_RELATIVE_COUNT = DT_RELCOUNT,
    ARCH_RELOCATE_WORD = R_386_32,
    ARCH_RELOCATE_DATA = R_386_GLOB_DAT,
    ARCH_RELOCATE_CALL = R_386_JMP_SLOT,
};

typedef Elf32_Rel arch_relocation;

#define ARCH_RELOCATION_TYPE ELF32_R_TYPE
#define ARCH_RELOCATION_SYMBOL ELF32_R_SYM
#define ARCH_SIZE_MANGLED "j"
#define ARCH_OLD_CONDITION_VERSION "GLIBC_2.0"
#define ARCH_OLD_SPAWN_VERSION "GLIBC_2.2"

/* A frame that the compiler has realigned is no guide to it. */
#define ARCH_CALLER_STACK(first) ((uintptr_t) & (first))

#define ARCH_DETOUR_HOOK static __attribute__((regparm(1)))
#define ARCH_DETOUR_PARAMETERS(context, first, second) (context, first, second)

#define ARCH_CALL_AND_JUMP(prepare)                                                                \
    ".irp from, %ecx, %ecx, 12(%esp)\npush \\from\n.cfi_adjust_cfa_offset 4\n.endr\n"              \
    "call " prepare "\n"                                                                           \
    ".rept 3\npop %ecx\n.cfi_adjust_cfa_offset -4\n.endr\n"                                        \
    "jmp *%eax\n"

static inline __attribute__((always_inline)) uintptr_t arch_stack_pointer(void)
{
    uintptr_t sp;

    __asm__("mov %%esp, %0" : "=r"(sp));
    return sp;
}

static inline uintptr_t arch_jump_stack_pointer(const struct __jmp_buf_tag *target)
{
    uintptr_t hidden = (uintptr_t)target->__jmpbuf[4];
    uintptr_t secret;

    __asm__("mov %%gs:0x18, %0" : "=r"(secret));
    return (hidden >> 9 | hidden << 23) ^ secret;
}

static inline __attribute__((always_inline)) void arch_add_to_counter(pool_u64 *counter,
                                                                      size_t amount)
{
    SHARED_ADD(*counter, amount);
}

static inline __attribute__((always_inline)) bool arch_count_and_test(pool_u64 *counter)
{
    uint64_t count = SHARED_LOAD(*counter) + 1;

    SHARED_STORE(*counter, count);
    return count >> 63;
}

#endif
