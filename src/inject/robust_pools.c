#include "inject/robust_pools.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/pool.h"

_Static_assert(POOL_STOPPED == FUTEX_OWNER_DIED, "the kernel sets that bit");

static size_t page_bytes(void)
{
    return (size_t)getpagesize();
}

void pool_keeper_start(struct pool_keeper *keeper)
{
    size_t old_bytes = 0;

    *keeper = (struct pool_keeper){
        .head = {.list.next = &keeper->head.list,
                 .futex_offset = (long)(page_bytes() + offsetof(struct pool_header, keeper))},
        .tid = gettid()};
    syscall(SYS_get_robust_list, 0, &keeper->old_head, &old_bytes);
    syscall(SYS_set_robust_list, &keeper->head, sizeof keeper->head);
}

void pool_keeper_end(struct pool_keeper *keeper)
{
    if (keeper->tid)
        syscall(SYS_set_robust_list, keeper->old_head, sizeof keeper->head);
    keeper->tid = 0;
}

void *pool_keeper_map(struct pool_keeper *keeper, int fd, size_t size_bytes)
{
    struct robust_list *entry = mmap(NULL, page_bytes() + size_bytes, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    uint32_t none = 0;

    if (entry == MAP_FAILED)
        return NULL;

    struct pool_header *header = mmap((char *)entry + page_bytes(), size_bytes,
                                      PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0);

    if (header == MAP_FAILED) {
        munmap(entry, page_bytes() + size_bytes);
        return NULL;
    }
    entry->next = keeper->head.list.next;
    SHARED_RELEASE(keeper->head.list.next, entry);
    __atomic_compare_exchange_n(&header->keeper, &none, (uint32_t)keeper->tid, false,
                                __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
    return header;
}

void pool_keeper_unmap(struct pool_keeper *keeper, void *memory, size_t size_bytes)
{
    struct robust_list *entry = (struct robust_list *)((char *)memory - page_bytes());
    struct robust_list *before = &keeper->head.list;

    SHARED_STORE(((struct pool_header *)memory)->keeper, POOL_STOPPED);
    while (before->next != entry)
        before = before->next;
    SHARED_RELEASE(before->next, entry->next);
    munmap(entry, page_bytes() + size_bytes);
}
