/* What the hooks need to know about the processor, in 64-bit and in 32-bit mode. */
#ifndef DPROF_ARCH_NATIVE_H
#define DPROF_ARCH_NATIVE_H

#include <elf.h>
#include <setjmp.h>

#include "abi/pool.h"

/* Registers go by their DWARF numbers. A signal frame's are found in words from the saved sp. */
#ifdef __x86_64__
enum {
    ARCH_FP = 6,
    ARCH_SP = 7,
    ARCH_PC = 16,
    ARCH_SIGNAL_FP_WORDS = -5,
    ARCH_SIGNAL_PC_WORDS = 1,
    ARCH_RELOCATIONS = DT_RELA,
    ARCH_RELOCATION_BYTES = DT_RELASZ,
    ARCH_RELATIVE_COUNT = DT_RELACOUNT,
};

typedef Elf64_Rela arch_relocation;

#define ARCH_RELOCATION_TYPE ELF64_R_TYPE
#define ARCH_RELOCATION_SYMBOL ELF64_R_SYM
#define ARCH_FIRST_VERSION "GLIBC_2.2.5"
#define ARCH_FIRST_SPAWN_VERSION "GLIBC_2.2.5"
#define ARCH_SIZE_MANGLED "m"
#define ARCH_RESULT "%rax"
#define ARCH_STACK "%rsp"
#define ARCH_KEEP_ARGUMENTS ARCH_PUSH("%rdx", 8) ARCH_PUSH("%rsi", 8) ARCH_PUSH("%rdi", 8)
#define ARCH_RESTORE_ARGUMENTS ARCH_POP("%rdi", 8) ARCH_POP("%rsi", 8) ARCH_POP("%rdx", 8)
#else
enum {
    ARCH_FP = 5,
    ARCH_SP = 4,
    ARCH_PC = 8,
    ARCH_SIGNAL_FP_WORDS = -1,
    ARCH_SIGNAL_PC_WORDS = 7,
    ARCH_RELOCATIONS = DT_REL,
    ARCH_RELOCATION_BYTES = DT_RELSZ,
    ARCH_RELATIVE_COUNT = DT_RELCOUNT,
};

typedef Elf32_Rel arch_relocation;

#define ARCH_RELOCATION_TYPE ELF32_R_TYPE
#define ARCH_RELOCATION_SYMBOL ELF32_R_SYM
#define ARCH_FIRST_VERSION "GLIBC_2.0"
#define ARCH_FIRST_SPAWN_VERSION "GLIBC_2.2"
#define ARCH_SIZE_MANGLED "j"
#define ARCH_RESULT "%eax"
#define ARCH_STACK "%esp"
#define ARCH_KEEP_ARGUMENTS ARCH_PUSH("%ecx", 4) ARCH_PUSH("%ecx", 4) ARCH_PUSH("12(%esp)", 4)
#define ARCH_RESTORE_ARGUMENTS ARCH_POP("%ecx", 4) ARCH_POP("%ecx", 4) ARCH_POP("%ecx", 4)
#endif

/* The symbol whose address a relocation stores, or 0. Both word sizes number these types alike. */
static inline uint32_t arch_address_relocation_symbol(const arch_relocation *relocation)
{
    uint32_t type = ARCH_RELOCATION_TYPE(relocation->r_info);

    return type == R_X86_64_64 || type == R_X86_64_GLOB_DAT || type == R_X86_64_JUMP_SLOT
               ? (uint32_t)ARCH_RELOCATION_SYMBOL(relocation->r_info)
               : 0;
}

static inline bool arch_is_call_relocation(const arch_relocation *relocation)
{
    return ARCH_RELOCATION_TYPE(relocation->r_info) == R_X86_64_JUMP_SLOT;
}

/* What a function with a frame pointer keeps there. Its caller's stack starts after it. */
struct arch_frame {
    uintptr_t fp;
    uintptr_t pc;
};

#define ARCH_OWN_FRAME() ((const struct arch_frame *)__builtin_frame_address(0))

/* The caller's stack pointer as it made the call, given the first parameter. In 32-bit code, a
 * frame that the compiler has realigned is no guide to that. */
#ifdef __x86_64__
#define ARCH_CALLER_STACK(first) ((uintptr_t)__builtin_dwarf_cfa())
#else
#define ARCH_CALLER_STACK(first) ((uintptr_t) & (first))
#endif

/* Unlike the frame's address, it costs a function no frame. */
static inline __attribute__((always_inline)) uintptr_t arch_stack_pointer(void)
{
    uintptr_t sp;

    __asm__("mov %" ARCH_STACK ", %0" : "=r"(sp));
    return sp;
}

/* The stack pointer that a jump restores. glibc hides it with a secret from the thread's
 * descriptor. */
static inline uintptr_t arch_jump_stack_pointer(const struct __jmp_buf_tag *target)
{
    uintptr_t secret;
#ifdef __x86_64__
    uintptr_t hidden = (uintptr_t)target->__jmpbuf[6];

    __asm__("mov %%fs:0x30, %0" : "=r"(secret));
    return (hidden >> 17 | hidden << 47) ^ secret;
#else
    uintptr_t hidden = (uintptr_t)target->__jmpbuf[4];

    __asm__("mov %%gs:0x18, %0" : "=r"(secret));
    return (hidden >> 9 | hidden << 23) ^ secret;
#endif
}

/* For a shared counter that only this thread writes. A 64-bit processor needs one instruction. */
static inline __attribute__((always_inline)) void arch_add_to_counter(pool_u64 *counter,
                                                                      size_t amount)
{
#ifdef __x86_64__
    __asm__("addq %1, %0" : "+m"(*counter) : "er"(amount));
#else
    SHARED_ADD(*counter, amount);
#endif
}

/* The same for 1. Returns whether the highest bit is then set. */
static inline __attribute__((always_inline)) bool arch_count_and_test(pool_u64 *counter)
{
#ifdef __x86_64__
    bool is_set;

    __asm__("addq $1, %0" : "+m"(*counter), "=@ccs"(is_set));
    return is_set;
#else
    uint64_t count = SHARED_LOAD(*counter) + 1;

    SHARED_STORE(*counter, count);
    return count >> 63;
#endif
}

#define ARCH_PUSH(operand, bytes) "push " operand "\n.cfi_adjust_cfa_offset " #bytes "\n"
#define ARCH_POP(operand, bytes) "pop " operand "\n.cfi_adjust_cfa_offset -" #bytes "\n"

/* Exports a function of up to three arguments that calls `prepare` with the first, and jumps to
 * what that returns. It leaves no frame behind, whatever the compiler's options. */
#define ARCH_DEFINE_JUMP(name, prepare)                                                            \
    __asm__(".pushsection .text\n"                                                                 \
            ".globl " #name "\n"                                                                   \
            ".type " #name ", @function\n" #name ":\n"                                             \
            ".cfi_startproc\n" ARCH_KEEP_ARGUMENTS "call " #prepare "\n" ARCH_RESTORE_ARGUMENTS    \
            "jmp *" ARCH_RESULT "\n"                                                               \
            ".cfi_endproc\n"                                                                       \
            ".size " #name ", . - " #name "\n"                                                     \
            ".popsection")

#endif
