#include "sampler/blocked/lock_owner.h"

#include <linux/futex.h>

#include "procfs/remote_memory.h"
#include "target/outer_ids.h"

enum {
    MUTEX_KIND_BITS = 0x3f3, /* its type, protocol, sharing and elision */
    RWLOCK_IS_WRITTEN = 3,
    RWLOCK_WORDS = 8,
};

struct mutex_words {
    uint32_t state;
    uint32_t count;
    uint32_t owner;
    uint32_t
        rest[2]; /* the count of users and the kind; 32-bit code has them the other way round */
};

/* Other locks wait in the same way, and have anything in the next words. */
static uint32_t read_mutex(pid_t tid, const struct wait_cause *cause)
{
    struct mutex_words words;

    if (remote_memory_read(tid, cause->argument, &words, sizeof words) != sizeof words)
        return 0;

    uint32_t users = words.rest[cause->is_compat];
    uint32_t kind = words.rest[!cause->is_compat];

    return words.state && users && !(kind & ~(uint32_t)MUTEX_KIND_BITS) ? words.owner : 0;
}

/* Threads wait on its third word or its fourth, and the fifth and sixth are never used. */
static uint32_t read_rwlock(pid_t tid, const struct wait_cause *cause)
{
    uint32_t words[RWLOCK_WORDS];

    for (size_t place = 2; place <= 3; place++)
        if (remote_memory_read(tid, cause->argument - place * sizeof *words, words, sizeof words) ==
                sizeof words &&
            (words[0] & RWLOCK_IS_WRITTEN) == RWLOCK_IS_WRITTEN && (words[2] & 1) && !words[4] &&
            !words[5])
            return words[cause->is_compat ? 7 : 6];
    return 0;
}

static uint32_t read_owner(pid_t tid, const struct wait_cause *cause)
{
    uint32_t word = 0;

    if (cause->owner_place == OWNER_IN_MUTEX)
        return read_mutex(tid, cause);
    if (cause->owner_place == OWNER_IN_RWLOCK) {
        word = read_rwlock(tid, cause);
        return word || !cause->has_timeout ? word : read_mutex(tid, cause);
    }
    if (cause->owner_place == OWNER_IN_WORD)
        remote_memory_read(tid, cause->argument, &word, sizeof word);
    return word & FUTEX_TID_MASK;
}

struct thread *lock_owner_find(struct target *target, struct thread *waiter,
                               const struct wait_cause *cause)
{
    uint32_t id = read_owner(waiter->tid, cause);
    struct task_status status;

    if (!id || id > FUTEX_TID_MASK)
        return NULL;
    if (!waiter->inner_ids.tid && procfs_read_status(waiter->tid, &status))
        waiter->inner_ids = status.inner_ids;

    struct task_ids ids = {waiter->inner_ids.pid, (pid_t)id};

    if (waiter->inner_ids.tid && waiter->inner_ids.tid != waiter->tid &&
        !outer_ids_find(target, waiter->process->pid, &ids))
        return NULL;

    struct thread *owner = target_thread(target, ids.tid);

    return owner && (!cause->pid || owner->process == waiter->process) ? owner : NULL;
}
