/* Numbers that a tracer sees, and that the C library's headers lack. */
#ifndef DPROF_SAMPLER_ARCH_X86_64_H
#define DPROF_SAMPLER_ARCH_X86_64_H

enum {
    NATIVE_CODE_SEGMENT = 0x33,
    SYSCALL_IO_URING_ENTER = 426,
    SYSCALL_EPOLL_PWAIT2 = 441,
};

#endif
