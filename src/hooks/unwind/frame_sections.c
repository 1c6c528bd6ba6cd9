#include "hooks/unwind/frame_sections.h"

#include <fcntl.h>
#include <string.h>

#include "cfi/compact.h"
#include "hooks/core/process.h"
#include "hooks/sys/kernel.h"
#include "hooks/sys/own_memory.h"
#include "hooks/unwind/module_image.h"

enum {
    MAX_BUILDS = 128,
    IDENTITY_BYTES = 1024, /* at a module's start: its headers, and usually its build-id */
    MAX_SECTION_BYTES = 32 << 20,
    MAX_SECTIONS = 256,
};

/* Its tables have the file's own addresses. */
static struct build {
    pool_u64 identity;         /* never 0, and set last */
    struct cfi_table eh_frame; /* its bytes are the module's, which may be loaded anywhere */
    struct cfi_table debug_frame;
} builds[MAX_BUILDS];

static uint32_t build_count;

void frame_sections_stop(void)
{
    memset(builds, 0, sizeof builds);
}

static uint64_t identify(const uint8_t *start)
{
    uint64_t identity = 1;

    for (size_t i = 0; i < IDENTITY_BYTES; i++)
        identity = (identity ^ start[i]) * UINT64_C(0x100000001b3);
    return identity | UINT64_C(1) << 63;
}

static bool read_at(long fd, void *bytes, size_t size_bytes, size_t offset)
{
    long count = offset > INT32_MAX
                     ? 0
                     : KERNEL_CALL(SYS_pread64, fd, (long)bytes, (long)size_bytes, (long)offset);

    process_count_own_reads(count > 0 ? (size_t)count : 0);
    return count == (long)size_bytes;
}

/* Another build may have taken the file's place. */
static bool is_loaded_from(long fd, const uint8_t *start)
{
    uint8_t bytes[IDENTITY_BYTES / 4];

    for (size_t at = 0; at < IDENTITY_BYTES; at += sizeof bytes)
        if (!read_at(fd, bytes, sizeof bytes, at) || memcmp(bytes, start + at, sizeof bytes) != 0)
            return false;
    return true;
}

static struct cfi_table index_section(const void *bytes, size_t size_bytes, uint64_t address,
                                      bool is_debug_frame)
{
    struct cfi_table table = {bytes, size_bytes, address, .word_bytes = sizeof(void *),
                              .is_debug_frame = is_debug_frame};
    size_t room = cfi_table_count_entries(&table);
    struct cfi_index_entry *index = room ? own_memory_map(room * sizeof *index, false) : NULL;

    if (index)
        cfi_table_build_index(&table, index, room);
    return table;
}

static void take_eh_frame(struct build *build, const struct dl_find_object *found,
                          const ElfW(Shdr) * header)
{
    struct segments segments = segments_find(found);
    const uint8_t *start = (const uint8_t *)(segments.bias + header->sh_addr);

    if (!found->dlfo_eh_frame &&
        module_image_find_around(&segments, (struct byte_range){start, start + header->sh_size})
            .start)
        build->eh_frame = index_section(start, header->sh_size, header->sh_addr, false);
}

/* A mapping of the file would raise SIGBUS if that shrank. */
static void take_debug_frame(struct build *build, long fd, const ElfW(Shdr) * header)
{
    void *copy = own_memory_map(header->sh_size, false);

    if (copy && read_at(fd, copy, header->sh_size, header->sh_offset))
        build->debug_frame = index_section(copy, header->sh_size, 0, true);
}

static void read_sections(struct build *build, const struct dl_find_object *found, long fd)
{
    const ElfW(Ehdr) *file = found->dlfo_map_start;
    ElfW(Shdr) names;
    ElfW(Shdr) header;

    if (!read_at(fd, &names, sizeof names, file->e_shoff + file->e_shstrndx * sizeof names))
        return;
    for (size_t i = 0; i < file->e_shnum && i < MAX_SECTIONS &&
                       read_at(fd, &header, sizeof header, file->e_shoff + i * sizeof header);
         i++) {
        char name[sizeof ".debug_frame"];

        if (header.sh_type == SHT_NOBITS || (header.sh_flags & SHF_COMPRESSED) || !header.sh_size ||
            header.sh_size > MAX_SECTION_BYTES ||
            !read_at(fd, name, sizeof name, names.sh_offset + header.sh_name))
            continue;
        if (!strncmp(name, ".eh_frame", sizeof name))
            take_eh_frame(build, found, &header);
        else if (!strncmp(name, ".debug_frame", sizeof name))
            take_debug_frame(build, fd, &header);
    }
}

/* Inlined, its buffers would stay on the stack while a rule is found. */
static __attribute__((noinline)) void read_build(struct build *build,
                                                 const struct dl_find_object *found)
{
    const struct link_map *entry = found->dlfo_link_map;
    long fd = KERNEL_CALL(SYS_openat, AT_FDCWD,
                          (long)(segments_is_program(entry) ? process.program_path : entry->l_name),
                          O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return;
    if (is_loaded_from(fd, found->dlfo_map_start))
        read_sections(build, found, fd);
    KERNEL_CALL(SYS_close, fd);
}

/* Two threads may read the same build, which does no harm. Returns NULL if there is no room. */
static const struct build *find_build(const struct dl_find_object *found)
{
    uint64_t identity = identify(found->dlfo_map_start);

    for (size_t i = 0; i < MAX_BUILDS; i++)
        if (SHARED_ACQUIRE(builds[i].identity) == identity)
            return &builds[i];

    uint32_t index = SHARED_LOAD(build_count) < MAX_BUILDS
                         ? __atomic_fetch_add(&build_count, 1, __ATOMIC_RELAXED)
                         : MAX_BUILDS;

    if (index >= MAX_BUILDS)
        return NULL;
    read_build(&builds[index], found);
    SHARED_RELEASE(builds[index].identity, identity);
    return &builds[index];
}

struct unwind_rule frame_sections_find_rule(const struct dl_find_object *found, uintptr_t address)
{
    const struct build *build = (uintptr_t)found->dlfo_map_start % ARCH_MIN_PAGE_BYTES ||
                                        memcmp(found->dlfo_map_start, ELFMAG, SELFMAG) != 0
                                    ? NULL
                                    : find_build(found);

    if (!build)
        return (struct unwind_rule){.kind = RULE_MISSING};

    uintptr_t bias = found->dlfo_link_map->l_addr;
    struct cfi_table eh_frame = build->eh_frame;

    eh_frame.bytes = (const uint8_t *)(bias + (uintptr_t)eh_frame.address);

    struct unwind_rule rule = cfi_compact_rule(&eh_frame, address - bias, ARCH_OWN_FRAME_ABI);

    return rule.kind == RULE_MISSING
               ? cfi_compact_rule(&build->debug_frame, address - bias, ARCH_OWN_FRAME_ABI)
               : rule;
}
