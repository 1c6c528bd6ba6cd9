/* Numbers that a tracer sees, and that the C library's headers lack. */
#ifndef DPROF_ARCH_X86_64_NUMBERS_H
#define DPROF_ARCH_X86_64_NUMBERS_H

enum {
    SYSTEM_CALL_BYTES = 2,
    NATIVE_CODE_SEGMENT = 0x33,
    SYSCALL_IO_URING_ENTER = 426,
    SYSCALL_EPOLL_PWAIT2 = 441,
};

#endif
