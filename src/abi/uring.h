/* What io_uring's requests mean to dprof. The numbers are the kernel's, since its headers may be
 * older than it is. */
#ifndef DPROF_ABI_URING_H
#define DPROF_ABI_URING_H

#include "abi/hook_record.h"

enum {
    URING_HAS_MORE = 1 << 1,  /* in a completion's flags: its request goes on */
    URING_IS_NOTICE = 1 << 3, /* likewise: it only gives a buffer back */
    URING_IS_FILLER = 1 << 5, /* likewise: it stands for no request */
    URING_IS_LONG = 1 << 15,  /* likewise: it takes two places */
};

/* A HOOK_IO_ operation. */
static inline unsigned uring_operation(unsigned opcode)
{
    switch (opcode) {
    case 1: /* READV, READ_FIXED, RECVMSG, READ, RECV, READ_MULTISHOT, RECV_ZC, READV_FIXED */
    case 4:
    case 10:
    case 22:
    case 27:
    case 49:
    case 58:
    case 60:
        return HOOK_IO_READ;
    case 2: /* WRITEV, WRITE_FIXED, SENDMSG, WRITE, SEND, SEND_ZC, SENDMSG_ZC, WRITEV_FIXED */
    case 5:
    case 9:
    case 23:
    case 26:
    case 47:
    case 48:
    case 61:
        return HOOK_IO_WRITE;
    case 3: /* FSYNC, SYNC_FILE_RANGE */
    case 8:
        return HOOK_IO_SYNC;
    case 13:
        return HOOK_IO_ACCEPT;
    case 16:
        return HOOK_IO_CONNECT;
    case 18: /* OPENAT, OPENAT2, SOCKET */
    case 28:
    case 45:
        return HOOK_IO_OPEN;
    default:
        return HOOK_IO_OTHER;
    }
}

/* NOP128 and URING_CMD128 take two places in a ring of mixed sizes. */
static inline bool uring_is_long_request(unsigned opcode)
{
    return opcode == 63 || opcode == 64;
}

/* Tells a request by its ring and the program's own tag. */
static inline uint64_t uring_key(uint64_t ring, uint64_t tag)
{
    return ring * UINT64_C(0x9e3779b97f4a7c15) + tag;
}

#endif
