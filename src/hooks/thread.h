/* Each thread's own state, and the bracket within which it writes records.
 *
 * The state lies in pages that a fork wipes, so a child finds it empty and registers afresh. It
 * outlives its thread, whose last frees come after every destructor, and then serves another. */
#ifndef DPROF_HOOKS_THREAD_H
#define DPROF_HOOKS_THREAD_H

#include "hooks/buffer.h"
#include "hooks/sampling.h"
#include "hooks/stack.h"

/* All that a quiet thread touches is in one page: the ends of the two lists of frames, and what
 * lies between them. */
struct thread {
    struct strata strata;
    struct stack_frame fresh_frames[HOOK_MAX_FRAMES]; /* used from the end */
    const struct thread_locals *locals;               /* of the thread that has it */
    struct buffer buffer;
    struct sampling sampling;
    struct stack stack;
} __attribute__((aligned(4096)));

struct thread_locals {
    struct thread *thread; /* never NULL */
    bool is_busy;          /* within the bracket, which a signal handler must not enter again */
    bool is_in_allocator;  /* whose own calls aren't the program's */
    bool has_vforked;      /* this may be the child, which shares everything but descriptors */
    uint8_t stratum;       /* of the allocation at hand */
};

extern __thread struct thread_locals locals
    __attribute__((visibility("hidden"), tls_model("initial-exec")));

bool thread_start(void);
/* Registers the calling thread, if the hooks are awake. */
void thread_announce(void);
/* Whether this is a child of vfork that hasn't called exec yet. */
bool thread_is_vfork_child(void);

/* Returns NULL if nothing can be recorded now; otherwise thread_end must follow. */
struct thread *thread_begin(bool is_release);
void thread_end(struct thread *thread);

/* Stamps the record, unless it has a stamp. Returns false if the pool is full. */
bool thread_write(struct thread *thread, struct hook_record record);
/* Both are whole events: of an acquisition by the frame's caller, and of a release. */
void thread_note_acquire(const struct arch_frame *frame, enum holding_kind kind, uint64_t address,
                         uint64_t amount);
void thread_note_release(uint64_t stamp, enum holding_kind kind, uint64_t address, uint64_t amount);
/* For a release that is noted after the real call. It is 0 while the hooks are asleep. */
uint64_t thread_stamp_before(void);

#endif
