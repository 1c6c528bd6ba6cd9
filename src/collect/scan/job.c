#include "collect/scan/job.h"

#include <errno.h>
#include <unistd.h>

#include "base/units.h"
#include "heap/glibc.h"
#include "heap/scan/glibc_chunks.h"
#include "heap/scan/kernel_roots.h"
#include "procfs/limits/cgroup_memory.h"
#include "procfs/memory/resident.h"
#include "procfs/task.h"

enum {
    ROOM_FRACTION = 2,
    RECORDED_GRAIN_BITS = 3,
    REHEARSAL_FACTOR = 10, /* the first copy also has to fault in dprof's own memory */
};

void job_free(struct job *job)
{
    image_free(&job->image);
    vec_free(&job->epoll_descriptors);
    roots_free(&job->roots);
    vec_free(&job->recorded);
    pieces_free(&job->pieces);
}

/* dprof may be in the target's own control group, where its memory could get the target killed. */
static size_t find_room_bytes(void)
{
    struct cgroup_name name = cgroup_read_name(getpid());
    struct cgroup_folder folder = cgroup_find_folder(name);
    struct memory_limit limit = {0};
    uint64_t room_bytes = procfs_read_available_bytes();

    if (folder.path && cgroup_read_limit(&folder, UINT64_MAX / 4, &limit))
        room_bytes = MIN(room_bytes, memory_limit_room(limit));
    free(name.path);
    free(folder.path);
    return MIN(room_bytes, MIN(procfs_read_limit(getpid(), "address space"),
                               procfs_read_limit(getpid(), "data size")) /
                               ROOM_FRACTION) /
           ROOM_FRACTION;
}

bool job_copy(struct job *job, uint64_t deadline_ns)
{
    switch (image_copy(&job->image, job->tid,
                       (struct copy_limits){deadline_ns, job->most_bytes, &job->is_dropped})) {
    case COPY_UNREADABLE:
        return errno == ESRCH || errno == ENOENT
                   ? error_set(&job->failure, "it ended first")
                   : error_set(&job->failure, "its memory can't be read: %s", strerror(errno));
    case COPY_TOO_SLOW:
        return error_set(
            &job->failure,
            "reading its memory would pause it for over %s; more idle cores would shorten that",
            units_format(UNIT_NS, (int64_t)job_pause_limit_ns(job)).text);
    case COPY_TOO_LARGE:
        return error_set(&job->failure,
                         "a copy of its pointers would take over %s, half of the free memory",
                         units_format(UNIT_BYTES, (int64_t)job->most_bytes).text);
    default:
        return true;
    }
}

static bool has_known_blocks(struct job *job)
{
    const char *name = job->image.other_allocator;

    return !name || job->has_all_records ||
           error_set(&job->failure,
                     "its allocator, %.100s, can't be read from outside, so a scan needs the hooks "
                     "with --exact",
                     name);
}

/* A first copy that took too long may have been slow for reasons that are now gone. */
void job_rehearse(struct job *job)
{
    uint64_t start_ns = clock_now_ns();
    uint64_t limit_ns = job_pause_limit_ns(job);

    job->most_bytes = find_room_bytes();
    kernel_roots_list(job->tid, &job->epoll_descriptors);
    if (job_copy(job, start_ns + limit_ns * REHEARSAL_FACTOR) && has_known_blocks(job) &&
        clock_now_ns() - start_ns > limit_ns)
        job_copy(job, clock_now_ns() + limit_ns);
}

/* Each region gets a segment for as much of it as has blocks. */
static void cut_recorded(struct job *job)
{
    const struct image *image = &job->image;
    uint64_t grain_bytes = UINT64_C(1) << RECORDED_GRAIN_BITS;

    vec_sort(&job->recorded, vec_compare_leading_key);
    for (size_t first = 0, end = 1; first < job->recorded.count; first = end++) {
        struct address_span *blocks = job->recorded.items;
        const struct image_region *region = vec_floor(&image->regions, blocks[first].start);

        while (end < job->recorded.count && blocks[end].start >= blocks[end - 1].end &&
               blocks[end].start - blocks[end - 1].end < IMAGE_SPAN_BYTES)
            end++;
        if (!region || region->kind > REGION_STACK || blocks[first].start >= region->span.end ||
            (job->pieces.segments.count &&
             blocks[first].start < vec_last(&job->pieces.segments).span.end))
            continue;

        struct segment *segment = pieces_add_segment(
            &job->pieces,
            (struct address_span){blocks[first].start, roundup(blocks[end - 1].end, grain_bytes)},
            RECORDED_GRAIN_BITS);

        for (size_t i = first; i < end; i++) {
            pieces_cut(segment, blocks[i].start, true);
            pieces_cut(segment, roundup(blocks[i].end, grain_bytes), false);
        }
    }
    pieces_settle(&job->pieces);
}

void job_mark(struct job *job)
{
    enum chunks_outcome outcome =
        job->image.other_allocator
            ? CHUNKS_NO_ARENA
            : glibc_chunks_find(&job->image, &job->pieces, &job->roots.skipped);

    job->has_chunks = outcome != CHUNKS_NO_ARENA;
    job->is_partial = outcome == CHUNKS_SOME;
    if (!job->has_chunks && !job->image.other_allocator) {
        error_format(&job->failure, "it has no heap of glibc's allocator");
        return;
    }
    if (!job->has_chunks)
        cut_recorded(job);
    job->totals = mark_blocks(&job->image, &job->pieces, &job->roots, job->has_chunks);
}
