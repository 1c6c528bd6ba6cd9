#include "heap/scan/image_copy.h"

#include <errno.h>
#include <sched.h>
#include <unistd.h>

#include "abi/pool.h"
#include "arch/word_filter.h"
#include "base/clock.h"
#include "base/os/io.h"
#include "base/os/thread.h"
#include "base/text.h"
#include "heap/glibc.h"
#include "procfs/memory/pagemap.h"
#include "procfs/remote_memory.h"

enum {
    MAX_WORKERS = 16,
    MAX_PARTS = 1 << 21,
    MAX_GUARD_BYTES = 1 << 20,
    SLAB_BYTES = 1 << 20,
    READ_BYTES = 256 * 1024, /* it stays in the processor's cache until it has been filtered */
    SHEET_ROOM_BYTES = sizeof(struct image_sheet) + IMAGE_SHEET_BYTES,
    /* Words are told by their upper half. A link that glibc has mixed with its address differs
     * from a pointer in the lowest few bits of that, and has only those if it is null. */
    HALF_BITS = 32,
    ZONE_BITS = ARCH_ADDRESS_BITS - 12,
    MIXED_HALVES = 1 << (ZONE_BITS - HALF_BITS),
    ALL_HALVES = 1 << (ARCH_ADDRESS_BITS - HALF_BITS),
};

struct copy {
    struct image *image;
    pid_t tid;
    int memory_fd;
    int pagemap_fd;
    struct copy_limits limits;
    struct maps_line last_line;
    uint64_t lowest; /* of any heap's addresses */
    uint8_t has_half[ALL_HALVES];
    struct word_filter quick_filter; /* the same, unless its mask is 0 */

    atomic_size_t next_part;
    _Atomic enum copy_outcome outcome;
    pthread_mutex_t lock; /* for the next, and the image's slabs */
    size_t used_slabs;
};

struct worker {
    struct copy *copy;
    pthread_t thread;
    uint8_t *room;
    size_t room_bytes;
    uint64_t buffer[READ_BYTES / sizeof(uint64_t)];
};

/* Reading a device's memory can have effects. The hooks' pool has the address of every block. */
static bool may_hold_pointers(const struct maps_line *line)
{
    const char *path = line->path;

    if (!line->is_readable || line->end > IMAGE_ADDRESS_MASK || text_starts_with(path, "[v") ||
        text_starts_with(path, "/sys/") || strstr(path, POOL_NAME))
        return false;
    if (text_starts_with(path, "/dev/") && !text_starts_with(path, "/dev/shm/") &&
        !text_starts_with(path, "/dev/zero") && !text_starts_with(path, "/dev/hugepages/"))
        return false;
    return line->is_writable || !line->is_shared;
}

static enum region_kind classify(const struct maps_line *line, const struct maps_line *last)
{
    if (line->is_shared || !line->is_writable)
        return line->is_shared ? REGION_SHARED : REGION_READ_ONLY;
    if (line->inode)
        return REGION_DATA;
    if (!strcmp(line->path, "[heap]"))
        return REGION_BREAK;
    return !strcmp(line->path, "[stack]") ||
                   (last->end == line->start && !last->is_readable && !last->inode &&
                    last->end - last->start <= MAX_GUARD_BYTES)
               ? REGION_STACK
               : REGION_ANONYMOUS;
}

static void note_library(struct image *image, const struct maps_line *line)
{
    static const char *const allocators[] = {"libjemalloc",        "libtcmalloc", "libmimalloc",
                                             "libtbbmalloc_proxy", "libsnmalloc", "ld-musl"};
    const char *name = text_base_name(line->path);

    for (size_t i = 0; i < ARRAY_COUNT(allocators); i++)
        if (!image->other_allocator && text_starts_with(name, allocators[i]))
            image->other_allocator = memory_copy_text(name);
    image->has_request_ring |= strstr(line->path, "[io_uring]") || strstr(line->path, "[aio]");
    if (line->is_writable && line->inode && (!image->libc_data.end || glibc_is_library(line)))
        image->libc_data = (struct address_span){line->start, line->end};
}

static void add_region(void *context, const struct maps_line *line)
{
    struct copy *copy = context;
    struct image *image = copy->image;
    enum region_kind kind = classify(line, &copy->last_line);

    copy->last_line = *line;
    note_library(image, line);
    if (!may_hold_pointers(line))
        return;
    vec_push(&image->regions, (struct image_region){{line->start, line->end}, kind});
    for (uint64_t start = line->start; start < line->end && image->parts.count <= MAX_PARTS;) {
        uint64_t end = MIN(roundup(start + 1, IMAGE_SPAN_BYTES), line->end);

        vec_push(&image->parts, (struct image_part){.span = {start, end}, .kind = kind});
        start = end;
    }
    if (kind > REGION_STACK)
        return;
    copy->lowest = MIN(copy->lowest, line->start);
    for (uint64_t half = line->start >> HALF_BITS; half <= line->end >> HALF_BITS; half++)
        memset(copy->has_half + half - half % MIXED_HALVES, 1, MIXED_HALVES);
}

/* Returns whether the worker has that much room in one piece. */
static bool make_room(struct worker *worker, size_t size_bytes)
{
    struct copy *copy = worker->copy;
    struct image *image = copy->image;

    if (worker->room_bytes >= size_bytes)
        return true;
    pthread_mutex_lock(&copy->lock);
    if (copy->used_slabs == image->slabs.count &&
        (image->slabs.count + 1) * SLAB_BYTES <= copy->limits.most_bytes)
        vec_push(&image->slabs, memory_resize(NULL, SLAB_BYTES, 1));
    worker->room =
        copy->used_slabs < image->slabs.count ? image->slabs.items[copy->used_slabs++] : NULL;
    worker->room_bytes = worker->room ? SLAB_BYTES : 0;
    pthread_mutex_unlock(&copy->lock);
    if (!worker->room)
        copy->outcome = COPY_TOO_LARGE;
    return worker->room != NULL;
}

static void *take_room(struct worker *worker, size_t size_bytes)
{
    worker->room += size_bytes;
    worker->room_bytes -= size_bytes;
    return worker->room - size_bytes;
}

/* Of two words, the second may be the size of a chunk, and so is kept even if it is small. The loop
 * has no branch, since half of a heap's words can be pointers. Returns how many it has kept. */
static size_t filter(const struct copy *copy, const uint64_t *words, uint64_t least,
                     struct image_sheet *sheet)
{
    const uint8_t *has_half = copy->has_half;
    uint64_t least_size = MIN(least, GLIBC_HEADER_BYTES);
    struct word_filter quick = copy->quick_filter;
    size_t count = 0;

    quick.least[0] = least;
    quick.least[1] = least_size;
    if (quick.mask)
        return arch_filter_words(&quick, words, sheet->bits, ARRAY_COUNT(sheet->bits),
                                 sheet->words);
    for (size_t i = 0; i < ARRAY_COUNT(sheet->bits); i++, words += 64) {
        uint64_t bits = 0;

#pragma GCC unroll 8
        for (size_t j = 0; j < 64; j++) {
            uint64_t word = words[j] & IMAGE_ADDRESS_MASK;
            uint64_t is_kept = has_half[word >> HALF_BITS] & (word >= (j % 2 ? least_size : least));

            sheet->words[count] = word;
            count += is_kept;
            bits = bits >> 1 | is_kept << 63;
        }
        sheet->bits[i] = bits;
    }
    return count;
}

/* The allocator has small numbers of its own in its data, and at the start of a heap. */
static void keep_sheet(struct worker *worker, struct image_part *part, uint64_t address,
                       const uint64_t *words)
{
    const struct copy *copy = worker->copy;
    size_t list_bytes = part->sheets ? 0 : IMAGE_SPAN_SHEETS * sizeof(void *);
    bool keeps_all = part->kind == REGION_DATA || address % GLIBC_HEAP_BYTES == 0;

    if (!make_room(worker, SHEET_ROOM_BYTES + IMAGE_SPAN_SHEETS * sizeof(void *)))
        return;

    struct image_sheet *sheet = (void *)worker->room;
    size_t count = filter(copy, words, keeps_all ? 1 : copy->lowest >> 12, sheet);

    if (!count)
        return;
    take_room(worker, sizeof *sheet + count * sizeof *words);
    if (list_bytes)
        part->sheets = memset(take_room(worker, list_bytes), 0, list_bytes);
    part->sheets[address % IMAGE_SPAN_BYTES / IMAGE_SHEET_BYTES] = sheet;
}

/* A page that can't be read is a guard, or has gone since. */
static void copy_run(struct worker *worker, struct image_part *part, struct address_span run,
                     bool is_inherited)
{
    const struct copy *copy = worker->copy;

    while (run.start < run.end) {
        size_t wanted = run.end - run.start;
        ssize_t got =
            is_inherited
                ? pread(copy->memory_fd, worker->buffer, wanted, (off_t)run.start)
                : (ssize_t)remote_memory_read(copy->tid, run.start, worker->buffer, wanted);

        for (ssize_t at = 0; at + IMAGE_SHEET_BYTES <= got; at += IMAGE_SHEET_BYTES)
            keep_sheet(worker, part, run.start + (uint64_t)at,
                       worker->buffer + (size_t)at / sizeof(uint64_t));
        run.start += (uint64_t)MAX(got, IMAGE_SHEET_BYTES);
    }
}

enum page_reading {
    PAGE_SKIPPED,
    PAGE_OWN,
    PAGE_INHERITED, /* the fast way to read it would make the kernel copy it */
};

/* A private page that is still its file's has never been written. */
static enum page_reading choose_reading(const struct image_part *part,
                                        const struct page_states *states, size_t page)
{
    bool is_present = page_bits_has(&states->present, page);

    if (!is_present && !page_bits_has(&states->swapped, page))
        return PAGE_SKIPPED;
    if (part->kind == REGION_SHARED)
        return PAGE_OWN;
    if (page_bits_has(&states->file, page))
        return PAGE_SKIPPED;
    return is_present && page_bits_has(&states->exclusive, page) ? PAGE_OWN : PAGE_INHERITED;
}

static void copy_part(struct worker *worker, struct image_part *part)
{
    uint64_t page_bytes = (uint64_t)getpagesize();
    size_t count = (part->span.end - part->span.start) / page_bytes;
    struct page_states states;

    if (!pagemap_read(worker->copy->pagemap_fd, part->span.start / page_bytes, count, &states)) {
        worker->copy->outcome = COPY_UNREADABLE;
        return;
    }
    for (size_t first = 0, end = 0; first < count; first = end) {
        enum page_reading reading = choose_reading(part, &states, first);

        while (end < count && (end - first) * page_bytes < READ_BYTES &&
               choose_reading(part, &states, end) == reading)
            end++;
        if (reading != PAGE_SKIPPED)
            copy_run(worker, part,
                     (struct address_span){part->span.start + first * page_bytes,
                                           part->span.start + end * page_bytes},
                     reading == PAGE_INHERITED);
    }
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct copy *copy = worker->copy;

    for (size_t next; !copy->outcome && (next = copy->next_part++) < copy->image->parts.count;) {
        copy_part(worker, &copy->image->parts.items[next]);
        if (clock_now_ns() > copy->limits.deadline_ns || *copy->limits.is_dropped)
            copy->outcome = COPY_TOO_SLOW;
    }
    return NULL;
}

/* Most processes have their memory in a few zones. Unused places repeat zone 0. */
static struct word_filter make_quick_filter(const uint8_t *has_half)
{
    struct word_filter quick = {.mask = IMAGE_ADDRESS_MASK, .zone_bits = ZONE_BITS};
    size_t count = 0;

    for (size_t half = 0; half < ALL_HALVES; half += MIXED_HALVES)
        if (has_half[half] && count++ < ARCH_FILTER_ZONES)
            quick.zones[count - 1] = half / MIXED_HALVES;
    return count <= ARCH_FILTER_ZONES && arch_can_filter_words() ? quick : (struct word_filter){0};
}

static void run_workers(struct copy *copy)
{
    cpu_set_t cpus;
    size_t count = sched_getaffinity(0, sizeof cpus, &cpus) == 0
                       ? MIN((size_t)CPU_COUNT(&cpus), MAX_WORKERS)
                       : MAX_WORKERS;
    AUTO_FREE struct worker *workers = memory_zeroed(count, sizeof *workers);
    size_t started = 1;

    for (size_t i = 0; i < count; i++)
        workers[i].copy = copy;
    while (started < count && thread_start(&workers[started].thread, work, &workers[started]))
        started++;
    work(workers);
    while (--started)
        pthread_join(workers[started].thread, NULL);
}

/* Opening /proc/PID/mem takes the same permission as reading the faster way, but a seccomp filter
 * on dprof may forbid only that one. */
static bool can_read(struct copy *copy)
{
    uint64_t word;

    copy->memory_fd = remote_memory_open(copy->tid);
    copy->pagemap_fd = pagemap_open(copy->tid);
    return copy->memory_fd >= 0 && copy->pagemap_fd >= 0 &&
           procfs_read_maps(copy->tid, add_region, copy) &&
           remote_memory_read(copy->tid, copy->image->libc_data.start, &word, sizeof word);
}

enum copy_outcome image_copy(struct image *image, pid_t tid, struct copy_limits limits)
{
    AUTO_FREE struct copy *copy = memory_zeroed(1, sizeof *copy);

    copy->image = image;
    copy->tid = tid;
    copy->limits = limits;
    copy->lowest = UINT64_MAX;
    memset(copy->has_half, 1, MIXED_HALVES);
    pthread_mutex_init(&copy->lock, NULL);
    image->regions.count = image->parts.count = 0;
    image->libc_data = (struct address_span){0};
    errno = ESRCH;
    copy->outcome = !can_read(copy)                  ? COPY_UNREADABLE
                    : image->parts.count > MAX_PARTS ? COPY_TOO_SLOW
                                                     : COPY_DONE;

    int cause = copy->outcome ? errno : ESRCH;

    copy->quick_filter = make_quick_filter(copy->has_half);
    if (!copy->outcome)
        run_workers(copy);
    io_close(&copy->memory_fd);
    io_close(&copy->pagemap_fd);
    errno = cause;
    return copy->outcome;
}
