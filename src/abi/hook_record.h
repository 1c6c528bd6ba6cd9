/* The records that hooks write to the pool.
 *
 * A record is committed before its effect can be seen by another thread: an acquisition before the
 * hook returns, and a release of a block before the real call. So dprof gets a true order by
 * reading the clock, and then merging what is no later. Where only the real call tells whether
 * there was a release, the record follows it with a timestamp from before, and ends nothing that is
 * younger. */
#ifndef DPROF_ABI_HOOK_RECORD_H
#define DPROF_ABI_HOOK_RECORD_H

#include "abi/pool.h"

enum hook_record_type {
    /* The thread's stack is now its outermost `detail` frames, and then those of the payload: for
     * each, the address of the call's last byte, or 0 for one that isn't to be shown. `kind` says
     * whether the outermost is the thread's entry. It has no timestamp, and goes with what follows.
     */
    HOOK_STACK = 1,
    /* A module lies from `address` for `amount` bytes. The payload is a struct hook_module. */
    HOOK_MODULE,
    /* At the thread's stack. For a sampled block, `detail` is the cost that it stands for. For a
     * thread, `amount` is a timestamp from before it was created. */
    HOOK_ACQUIRE,
    /* Of a block or a thread, or of `amount` bytes or descriptors from `address` on. */
    HOOK_RELEASE,
    /* The payload names a program that is about to run, and `kind` is its enum program_kind.
     * `detail` says whether it takes this process's place. PROGRAM_MISSING says that it has failed
     * to. */
    HOOK_PROGRAM,
    HOOK_NAMESPACE, /* dlmopen has loaded libraries, of whose calls only the commonest allocations
                       are seen */

    /* Descriptor `detail` gets a name, in the way that `kind` says: an enum naming. */
    HOOK_NAME,
    /* From the parent before a fork, and then from the child. `amount` pairs the two. */
    HOOK_FORK,
    HOOK_FORKED,
    /* A call on descriptor `detail` has returned `amount`: bytes, or an errno below 0. `kind` has
     * its operation and flags. `address` is how many cycles it took, above 8 bits for its
     * index in the thread's stack cache. */
    HOOK_IO,
    /* The request with the key `amount` is about to be made. `detail` and `kind` are as above, and
     * `address` is its size in bytes, above that index. */
    HOOK_SUBMIT,
    /* The request with the key `address` has given `amount`. `kind` has COMPLETE_ flags. */
    HOOK_COMPLETE,
    /* The process uses io_uring, through liburing if `kind` is set. The slot gets the answer. */
    HOOK_RINGS,

    /* The thread's table of paths goes on in chunk `amount`. With `kind` set, a new one begins. */
    HOOK_PATH_CHUNK,
    /* Its next entry is for the function at `address`, as called from entry `detail`. */
    HOOK_PATH,
    /* A signal handler that interrupted the hooks has called the function at `address`. */
    HOOK_LONE_CALL,

    /* In the rest, `detail` is a lock's serial. */
    /* The lock at `address` has the entry that is `amount` entries into the pool's chunks. `kind`
     * is its enum lock_kind, plus 16 times its enum lock_origin. It comes with a stack. */
    HOOK_LOCK_BEGIN,
    HOOK_LOCK_END, /* the payload is its entry */
    HOOK_LOCK_USE, /* by this thread, perhaps for the first time */
    HOOK_WAIT, /* at the thread's stack; `kind` says whether it has a time limit, and `address` is
                  the owner's tid if the lock has it */
    HOOK_WAIT_END,
    /* A hold of `address` cycles is ending, and stands for `amount`. `kind` has HOLD_ flags. A
     * HOOK_HOLDER follows with the stack, which is taken outside the lock. Its `address`, unless 0,
     * is one more frame: of a function that took the lock, and left by a tail call. */
    HOOK_HOLD,
    HOOK_HOLDER,
};

enum naming {
    NAMING_PATH,   /* the payload is a path, from the folder that is descriptor `address` */
    NAMING_LINK,   /* it is what /proc has for the descriptor, or empty if that isn't known. With
                      `address` set, it was that already. */
    NAMING_COPY,   /* as descriptor `address`, which it duplicates or was accepted from */
    NAMING_SOCKET, /* of domain `address` and type `amount` */
    /* The payload is a socket address of `amount` bytes. */
    NAMING_BOUND,
    NAMING_CONNECTED,
    NAMING_SENT,  /* to it, without a connection */
    NAMING_LOCAL, /* the own end of a connection whose making wasn't seen */
};

/* The first five are those of enum io_operation. */
enum {
    HOOK_IO_READ,
    HOOK_IO_WRITE,
    HOOK_IO_SYNC,
    HOOK_IO_ACCEPT,
    HOOK_IO_CONNECT,
    HOOK_IO_OPEN, /* these two are for requests alone */
    HOOK_IO_OTHER,
    HOOK_IO_OPERATION_MASK = 7,
    HOOK_IO_IS_ACCOUNTED = 1 << 3, /* /proc/PID/io counts it */
    HOOK_IO_IS_UNTIMED = 1 << 4,   /* its time is also that of the next record */
    HOOK_IO_IS_OF_RING = 1 << 4,   /* for a request: from liburing, so its key may be shared */
    HOOK_IO_HAS_STACK = 1 << 5,
    HOOK_IO_CACHES_STACK = 1 << 6, /* for later calls with the same cache index */
    HOOK_IO_REUSES_STACK = 1 << 7, /* without this or a stack, it was made in a signal handler */
    HOOK_IO_CACHE_BITS = 8,
};

enum {
    COMPLETE_HAS_MORE = 1 << 0,
    COMPLETE_IS_VOID = 1 << 1,        /* the kernel didn't take the request */
    HOOK_REGISTERED_FILE = INT32_MIN, /* in place of a request's descriptor */
};

enum {
    HOLD_IS_WAITED_FOR = 1 << 0,
    HOLD_IS_SHARED = 1 << 1,
};

/* The `kind` of HOOK_ACQUIRE and HOOK_RELEASE. */
enum acquired_kind {
    ACQUIRED_BLOCK,
    ACQUIRED_MAPPING,
    ACQUIRED_DESCRIPTOR,
    ACQUIRED_THREAD,
};

enum {
    HOOK_MAX_FRAMES = 1024,
    HOOK_MAX_BUILD_ID_BYTES = 32,
    HOOK_MAX_NAME_BYTES = 64,
    HOOK_SEVERAL_PEERS = 0xffff, /* in place of an address's family */
};

/* A block's chance of being sampled follows this, so that small ones count too. */
static inline size_t hook_block_cost(size_t size_bytes)
{
    return size_bytes | 63;
}

struct hook_record {
    uint16_t size_bytes; /* with the payload; a multiple of 8 */
    uint8_t type;
    uint8_t kind;
    uint32_t detail;
    pool_u64 timestamp;
    pool_u64 address;
    pool_u64 amount;
};

enum {
    HOOK_MAX_PAYLOAD_BYTES = POOL_CHUNK_DATA_BYTES - sizeof(struct hook_record),
};

struct hook_module {
    pool_u64 bias;
    uint64_t build_id_bytes;
    uint8_t build_id[HOOK_MAX_BUILD_ID_BYTES];
    char path[];
};

#endif
