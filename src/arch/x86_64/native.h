/* The names of arch/native.h. */
#ifndef DPROF_ARCH_X86_64_NATIVE_H
#define DPROF_ARCH_X86_64_NATIVE_H

enum {
    ARCH_RELOCATIONS = DT_RELA,
    ARCH_RELOCATION_BYTES = DT_RELASZ,
    ARCH_RELATIVE_COUNT = DT_RELACOUNT,
    ARCH_RELOCATE_WORD = R_X86_64_64,
    ARCH_RELOCATE_DATA = R_X86_64_GLOB_DAT,
    ARCH_RELOCATE_CALL = R_X86_64_JUMP_SLOT,
};

typedef Elf64_Rela arch_relocation;

#define ARCH_RELOCATION_TYPE ELF64_R_TYPE
#define ARCH_RELOCATION_SYMBOL ELF64_R_SYM
#define ARCH_SIZE_MANGLED "m" /* size_t in a C++ name */
/* A processor whose glibc never had these layouts leaves them undefined. */
#define ARCH_OLD_CONDITION_VERSION "GLIBC_2.2.5"
#define ARCH_OLD_SPAWN_VERSION "GLIBC_2.2.5"

/* The caller's stack pointer as it made the call, given the first parameter. */
#define ARCH_CALLER_STACK(first) ((uintptr_t)__builtin_dwarf_cfa())

/* Declares a detour's hook as `ARCH_DETOUR_HOOK type name ARCH_DETOUR_PARAMETERS(...)`. If the
 * function has one argument, `second` means nothing. */
#define ARCH_DETOUR_HOOK static
#define ARCH_DETOUR_PARAMETERS(context, first, second) (first, second, context)

#define ARCH_CALL_AND_JUMP(prepare)                                                                \
    ".irp name, rdx, rsi, rdi\npush %\\name\n.cfi_adjust_cfa_offset 8\n.endr\n"                    \
    "call " prepare "\n"                                                                           \
    ".irp name, rdi, rsi, rdx\npop %\\name\n.cfi_adjust_cfa_offset -8\n.endr\n"                    \
    "jmp *%rax\n"

/* Unlike the frame's address, it costs a function no frame. */
static inline __attribute__((always_inline)) uintptr_t arch_stack_pointer(void)
{
    uintptr_t sp;

    __asm__("mov %%rsp, %0" : "=r"(sp));
    return sp;
}

/* The stack pointer that a jump restores. glibc hides it with a secret from the thread's
 * descriptor. */
static inline uintptr_t arch_jump_stack_pointer(const struct __jmp_buf_tag *target)
{
    uintptr_t hidden = (uintptr_t)target->__jmpbuf[6];
    uintptr_t secret;

    __asm__("mov %%fs:0x30, %0" : "=r"(secret));
    return (hidden >> 17 | hidden << 47) ^ secret;
}

/* For a shared counter that only this thread writes. */
static inline __attribute__((always_inline)) void arch_add_to_counter(pool_u64 *counter,
                                                                      size_t amount)
{
    __asm__("addq %1, %0" : "+m"(*counter) : "er"(amount));
}

/* The same for 1. Returns whether the highest bit is then set. */
static inline __attribute__((always_inline)) bool arch_count_and_test(pool_u64 *counter)
{
    bool is_set;

    __asm__("addq $1, %0" : "+m"(*counter), "=@ccs"(is_set));
    return is_set;
}

#endif
