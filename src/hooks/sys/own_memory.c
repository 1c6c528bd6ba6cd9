#include "hooks/sys/own_memory.h"

#include <dlfcn.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "abi/pool.h"
#include "hooks/sys/kernel.h"
#include "preflight/memory_share.h"

enum {
    MAX_REGIONS = 4096,
    MAX_ERRNO = 4095,
    /* The zone starts this many gigabytes below the library. Files take turns at its start, each
     * with room for the largest pool. */
    ZONE_DISTANCE = 1024,
    ZONE_FILES = 8,
    FIRST_NEAR_STEP_BYTES = 32 << 20,
};

#define GIGABYTE (UINT64_C(1) << 30)

enum region_flag {
    REGION_IS_WIPED = 1,
    REGION_IS_CODE = 2,
    REGION_FLAGS = REGION_IS_WIPED | REGION_IS_CODE,
};

/* Each start has the flags in its lowest bits. It is set last, and is 0 once that is unmapped. */
static uintptr_t region_starts[MAX_REGIONS];
static uint32_t region_sizes[MAX_REGIONS];
static uint32_t region_count;
static struct address_range library;
static struct address_range bounds = {UINTPTR_MAX, 0}; /* of all the regions */
static uintptr_t zone;                                 /* or 0 */
static uintptr_t next_in_zone;
static uint32_t file_count;
static pool_u64 taken_bytes;
static pool_u64 share_bytes = UINT64_MAX; /* as last read */
static bool locks_new_mappings;

static bool has_failed(long result)
{
    return (unsigned long)result >= -(unsigned long)MAX_ERRNO;
}

static uint64_t read_share(void)
{
    uint64_t space[2] = {0};
    uint64_t data[2] = {0};

    if (KERNEL_CALL(SYS_prlimit64, 0, RLIMIT_AS, 0, (long)space) == 0 &&
        KERNEL_CALL(SYS_prlimit64, 0, RLIMIT_DATA, 0, (long)data) == 0)
        SHARED_STORE(share_bytes, memory_share_of(space[0], data[0]));
    return SHARED_LOAD(share_bytes);
}

uint64_t own_memory_room(void)
{
    uint64_t share = read_share();

    return share - MIN(share, SHARED_LOAD(taken_bytes));
}

bool own_memory_is_excessive(void)
{
    return SHARED_LOAD(taken_bytes) > read_share();
}

static void give_back(size_t size_bytes)
{
    __atomic_fetch_sub(&taken_bytes, size_bytes, __ATOMIC_RELAXED);
}

/* A refusal may come for every event, and so takes no system call once the limit is known. */
static bool take(size_t size_bytes)
{
    uint64_t total = __atomic_add_fetch(&taken_bytes, size_bytes, __ATOMIC_RELAXED);

    if (total <= SHARED_LOAD(share_bytes) && total <= read_share())
        return true;
    give_back(size_bytes);
    return false;
}

/* A mapping keeps its state as it grows. So where new ones are locked, it starts as one page. */
static long map(uintptr_t place, size_t size_bytes, int fd, bool is_fixed)
{
    long flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    long protection = PROT_READ | PROT_WRITE;

    if (!SHARED_LOAD(locks_new_mappings))
        return KERNEL_CALL(ARCH_SYS_MMAP, (long)place, (long)size_bytes, protection,
                           is_fixed ? flags | MAP_FIXED : flags, fd);

    long seed = KERNEL_CALL(ARCH_SYS_MMAP, is_fixed ? 0 : (long)place, (long)arch_page_bytes(),
                            protection, flags, fd);

    if (has_failed(seed))
        return seed;

    long start = KERNEL_CALL(SYS_munlock, seed, (long)arch_page_bytes());

    if (start == 0)
        start = KERNEL_CALL(SYS_mremap, seed, (long)arch_page_bytes(), (long)size_bytes,
                            MREMAP_MAYMOVE | (is_fixed ? MREMAP_FIXED : 0), (long)place);
    if (has_failed(start))
        KERNEL_CALL(SYS_munmap, seed, (long)arch_page_bytes());
    return start;
}

static void widen_bounds(uintptr_t start, uintptr_t end)
{
    uintptr_t low = SHARED_LOAD(bounds.start);
    uintptr_t high = SHARED_LOAD(bounds.end);

    while (start < low && !__atomic_compare_exchange_n(&bounds.start, &low, start, false,
                                                       __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
    while (end > high && !__atomic_compare_exchange_n(&bounds.end, &high, end, false,
                                                      __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
}

static uint32_t count_regions(void)
{
    return MIN(SHARED_LOAD(region_count), (uint32_t)MAX_REGIONS);
}

static uintptr_t start_of(uint32_t region)
{
    return SHARED_ACQUIRE(region_starts[region]) & ~(uintptr_t)REGION_FLAGS;
}

/* Returns MAX_REGIONS if it isn't listed. */
static uint32_t find_region(const void *memory)
{
    for (uint32_t i = 0; i < count_regions(); i++)
        if (start_of(i) == (uintptr_t)memory)
            return i;
    return MAX_REGIONS;
}

/* Past the last place in the list, mappings go unlisted. */
static void *add_region(uintptr_t place, size_t size_bytes, int fd, bool is_wiped)
{
    if (!take(size_bytes))
        return NULL;

    long start = map(place, size_bytes, fd, false);

    if (!has_failed(start) && is_wiped &&
        KERNEL_CALL(SYS_madvise, start, (long)size_bytes, MADV_WIPEONFORK) != 0) {
        KERNEL_CALL(SYS_munmap, start, (long)size_bytes);
        start = -EPERM;
    }
    if (has_failed(start)) {
        give_back(size_bytes);
        return NULL;
    }

    uint32_t index = __atomic_fetch_add(&region_count, 1, __ATOMIC_RELAXED);

    widen_bounds((uintptr_t)start, (uintptr_t)start + size_bytes);
    if (index < MAX_REGIONS) {
        SHARED_STORE(region_sizes[index], (uint32_t)size_bytes);
        SHARED_RELEASE(region_starts[index], (uintptr_t)start | (is_wiped ? REGION_IS_WIPED : 0));
    }
    return (void *)start;
}

/* Few of the pages are ever touched, so huge ones would be a waste. */
void *own_memory_map(size_t size_bytes, bool is_wiped)
{
    size_bytes = (size_t)kernel_whole_pages(size_bytes);

    uintptr_t place = zone ? __atomic_fetch_add(&next_in_zone, size_bytes, __ATOMIC_RELAXED) : 0;
    void *memory = add_region(place, size_bytes, -1, is_wiped);

    if (memory)
        KERNEL_CALL(SYS_madvise, (long)memory, (long)size_bytes, MADV_NOHUGEPAGE);
    else if (zone)
        __atomic_compare_exchange_n(&next_in_zone, &(uintptr_t){place + size_bytes}, place, false,
                                    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return memory;
}

static void *try_near(uintptr_t address, uintptr_t place)
{
    void *page = add_region(place & -arch_page_bytes(), arch_page_bytes(), -1, false);

    if (!page || !zone || (uintptr_t)page - address + GIGABYTE * 3 / 2 < GIGABYTE * 3)
        return page;
    own_memory_unmap(page);
    return NULL;
}

/* The kernel puts nothing above the first libraries, so the page goes there if the stack is far. */
void *own_memory_map_near(uintptr_t address, uintptr_t stack)
{
    void *page = NULL;

    for (uintptr_t step = FIRST_NEAR_STEP_BYTES; zone && !page && step <= GIGABYTE; step *= 2)
        if (address + step + 4 * GIGABYTE < stack)
            page = try_near(address, address + step);
    for (uintptr_t step = FIRST_NEAR_STEP_BYTES; zone && !page && step <= GIGABYTE; step *= 2)
        page = try_near(address, address - step);
    return page ? page : try_near(address, 0);
}

bool own_memory_protect_code(void *page, int protection)
{
    uint32_t region = find_region(page);

    if (region < MAX_REGIONS)
        __atomic_fetch_or(&region_starts[region], REGION_IS_CODE, __ATOMIC_RELAXED);
    return KERNEL_CALL(SYS_mprotect, (long)page, (long)arch_page_bytes(), PROT_READ | protection) ==
           0;
}

void *own_memory_map_file(int fd, size_t *size_bytes, size_t file_bytes)
{
    uintptr_t place = zone ? zone + (uintptr_t)(file_count++ % ZONE_FILES * GIGABYTE) : 0;
    void *memory = zone ? add_region(place, *size_bytes, fd, false) : NULL;

    if (memory && (uintptr_t)memory == place)
        return memory;
    if (memory)
        own_memory_unmap(memory);
    *size_bytes = (size_t)kernel_whole_pages(file_bytes);
    return add_region(0, *size_bytes, fd, false);
}

/* The kernel checks a mapping's old size before it looks for room, and the library is in the way.
 */
static long probe(const void *memory, size_t size_bytes)
{
    return KERNEL_CALL(SYS_mremap, (long)memory, (long)size_bytes,
                       (long)(library.end - (uintptr_t)memory));
}

static void note_size(const void *memory, size_t size_bytes)
{
    uint32_t region = find_region(memory);
    uint32_t noted_bytes = region < MAX_REGIONS ? SHARED_LOAD(region_sizes[region]) : UINT32_MAX;

    widen_bounds((uintptr_t)memory, (uintptr_t)memory + size_bytes);
    while (noted_bytes < size_bytes &&
           !__atomic_compare_exchange_n(&region_sizes[region], &noted_bytes, (uint32_t)size_bytes,
                                        false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
}

size_t own_memory_measure(const void *memory, size_t known_bytes)
{
    if ((uintptr_t)memory - zone >= (zone ? ZONE_FILES * GIGABYTE : 0) ||
        probe(memory, known_bytes + arch_page_bytes()) != -ENOMEM ||
        probe(memory, (size_t)(2 * GIGABYTE)) != -EFAULT)
        return known_bytes;
    for (size_t step = (size_t)GIGABYTE; step >= arch_page_bytes(); step /= 2)
        known_bytes += probe(memory, known_bytes + step) == -ENOMEM ? step : 0;
    note_size(memory, known_bytes);
    return known_bytes;
}

size_t own_memory_grow(void *memory, size_t known_bytes, size_t size_bytes)
{
    if (!take(size_bytes - known_bytes))
        return own_memory_measure(memory, known_bytes);
    if (has_failed(KERNEL_CALL(SYS_mremap, (long)memory, (long)known_bytes, (long)size_bytes))) {
        give_back(size_bytes - known_bytes);
        return own_memory_measure(memory, known_bytes);
    }
    note_size(memory, size_bytes);
    return size_bytes;
}

bool own_memory_replace(void *memory, size_t size_bytes, int fd)
{
    if (has_failed(map((uintptr_t)memory, size_bytes, fd, true)))
        return false;
    if (fd < 0)
        KERNEL_CALL(SYS_madvise, (long)memory, (long)size_bytes, MADV_NOHUGEPAGE);
    return true;
}

static void unmap(uint32_t region)
{
    uintptr_t start =
        __atomic_exchange_n(&region_starts[region], 0, __ATOMIC_RELAXED) & ~(uintptr_t)REGION_FLAGS;

    if (start && KERNEL_CALL(SYS_munmap, (long)start, (long)region_sizes[region]) == 0)
        give_back(region_sizes[region]);
}

void own_memory_unmap(void *memory)
{
    uint32_t region = find_region(memory);

    if (region < MAX_REGIONS)
        unmap(region);
}

void own_memory_unmap_all(void)
{
    for (uint32_t i = 1; i < count_regions(); i++)
        if (!(SHARED_LOAD(region_starts[i]) & REGION_IS_CODE))
            unmap(i);
}

bool own_memory_try(size_t size_bytes)
{
    long start = read_share() >= size_bytes ? map(next_in_zone, size_bytes, -1, false) : -ENOMEM;

    return !has_failed(start) && KERNEL_CALL(SYS_munmap, start, (long)size_bytes) == 0;
}

void own_memory_wipe(void *memory, size_t size_bytes)
{
    if (KERNEL_CALL(SYS_madvise, (long)memory, (long)size_bytes, MADV_DONTNEED) != 0)
        __builtin_memset(memory, 0, size_bytes);
}

void own_memory_set_wiping(bool is_wiped)
{
    for (uint32_t i = 0; i < count_regions(); i++)
        if (SHARED_ACQUIRE(region_starts[i]) & REGION_IS_WIPED)
            KERNEL_CALL(SYS_madvise, (long)start_of(i), (long)region_sizes[i],
                        is_wiped ? MADV_WIPEONFORK : MADV_KEEPONFORK);
}

static bool overlaps(struct address_range one, struct address_range other)
{
    return one.start < other.end && other.start < one.end;
}

static void prefer_lower(struct address_range *found, struct address_range own,
                         struct address_range range)
{
    if (overlaps(own, range) && MAX(own.start, range.start) < found->start)
        *found = (struct address_range){MAX(own.start, range.start), MIN(own.end, range.end)};
}

struct address_range own_memory_find(struct address_range range)
{
    struct address_range found = {range.end, range.end};
    struct address_range all = {SHARED_LOAD(bounds.start), SHARED_LOAD(bounds.end)};

    prefer_lower(&found, library, range);
    for (uint32_t i = 0; overlaps(all, range) && i < count_regions(); i++) {
        uintptr_t start = start_of(i);

        if (start)
            prefer_lower(
                &found, (struct address_range){start, start + SHARED_LOAD(region_sizes[i])}, range);
    }
    return found;
}

/* Locked pages can't be given back. */
void own_memory_check_locking(void)
{
    long page =
        KERNEL_CALL(ARCH_SYS_MMAP, (long)next_in_zone, (long)arch_page_bytes(),
                    PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);

    if (has_failed(page)) {
        SHARED_STORE(locks_new_mappings, true);
        return;
    }
    SHARED_STORE(locks_new_mappings,
                 KERNEL_CALL(SYS_madvise, page, (long)arch_page_bytes(), MADV_DONTNEED) != 0);
    KERNEL_CALL(SYS_munmap, page, (long)arch_page_bytes());
    if (SHARED_LOAD(locks_new_mappings))
        KERNEL_CALL(SYS_munlock, (long)library.start, (long)(library.end - library.start));
}

void *own_memory_start(void)
{
    struct dl_find_object found = {0};

    _dl_find_object(&library, &found);
    library = (struct address_range){(uintptr_t)found.dlfo_map_start,
                                     (uintptr_t)kernel_whole_pages((uintptr_t)found.dlfo_map_end)};
    taken_bytes = library.end - library.start;
    if (library.start / GIGABYTE > 2 * (uint64_t)ZONE_DISTANCE) {
        zone = (uintptr_t)(library.start - ZONE_DISTANCE * GIGABYTE);
        next_in_zone = (uintptr_t)(zone + ZONE_FILES * GIGABYTE);
    }
    return own_memory_map(arch_page_bytes(), true);
}
