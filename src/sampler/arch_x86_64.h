/* Numbers that a tracer sees, and that the C library's headers lack. */
#ifndef DPROF_SAMPLER_ARCH_X86_64_H
#define DPROF_SAMPLER_ARCH_X86_64_H

enum {
    NATIVE_CODE_SEGMENT = 0x33,
    /* The kernel's own results for a call that is to start again: */
    ERESTARTSYS = 512,           /* the first; unless a handler without SA_RESTART runs first */
    ERESTARTNOHAND = 514,        /* unless any handler runs first */
    ERESTART_RESTARTBLOCK = 516, /* the last; it goes on as restart_syscall */
    SYSCALL_IO_URING_ENTER = 426,
    SYSCALL_EPOLL_PWAIT2 = 441,
};

#endif
