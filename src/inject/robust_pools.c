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

void robust_pools_start(struct robust_pools *pools)
{
    size_t old_bytes = 0;

    *pools = (struct robust_pools){
        .head = {.list.next = &pools->head.list,
                 .futex_offset = (long)(page_bytes() + offsetof(struct pool_header, reader_tid))},
        .tid = gettid()};
    syscall(SYS_get_robust_list, 0, &pools->old_head, &old_bytes);
    syscall(SYS_set_robust_list, &pools->head, sizeof pools->head);
}

void robust_pools_end(struct robust_pools *pools)
{
    if (pools->tid)
        syscall(SYS_set_robust_list, pools->old_head, sizeof pools->head);
    pools->tid = 0;
}

void *robust_pools_map(struct robust_pools *pools, int fd, size_t size_bytes)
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
    entry->next = pools->head.list.next;
    SHARED_RELEASE(pools->head.list.next, entry);
    __atomic_compare_exchange_n(&header->reader_tid, &none, (uint32_t)pools->tid, false,
                                __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
    return header;
}

void robust_pools_unmap(struct robust_pools *pools, void *memory, size_t size_bytes)
{
    struct robust_list *entry = (struct robust_list *)((char *)memory - page_bytes());
    struct robust_list *before = &pools->head.list;

    SHARED_STORE(((struct pool_header *)memory)->reader_tid, POOL_STOPPED);
    while (before->next != entry)
        before = before->next;
    SHARED_RELEASE(before->next, entry->next);
    munmap(entry, page_bytes() + size_bytes);
}
