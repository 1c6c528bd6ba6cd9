#include "hooks/unwind/frame_sections.h"

#include <fcntl.h>
#include <string.h>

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

enum section_kind {
    EH_FRAME,
    DEBUG_FRAME,
    SECTION_KIND_COUNT,
};

struct section {
    const struct frame_pair *pairs;
    size_t count;
    uintptr_t start; /* of its copy, or for .eh_frame before the bias */
    size_t size_bytes;
};

static struct build {
    pool_u64 identity; /* never 0, and set last */
    struct section sections[SECTION_KIND_COUNT];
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

static struct frame_tables tables_of(const struct section *section, enum section_kind kind,
                                     uintptr_t bias)
{
    const uint8_t *start = (const uint8_t *)(section->start + (kind == EH_FRAME ? bias : 0));

    return (struct frame_tables){
        section->pairs,     section->count, bias, start, {start, start + section->size_bytes},
        kind == DEBUG_FRAME};
}

/* Shell's sort needs no memory, and is quick for pairs that are mostly in order already. */
static void sort(struct frame_pair *pairs, size_t count)
{
    for (size_t gap = count; gap > 1;) {
        gap = gap < 3 ? 1 : gap / 3 | 1;
        for (size_t i = gap; i < count; i++) {
            struct frame_pair pair = pairs[i];
            size_t place = i;

            for (; place >= gap && pairs[place - gap].function > pair.function; place -= gap)
                pairs[place] = pairs[place - gap];
            pairs[place] = pair;
        }
    }
}

static struct section index_section(struct section section, enum section_kind kind, uintptr_t bias)
{
    struct frame_tables tables = tables_of(&section, kind, bias);
    size_t count = frame_rule_list(&tables, NULL, 0);
    struct frame_pair *pairs = count ? own_memory_map(count * sizeof *pairs) : NULL;

    if (pairs) {
        frame_rule_list(&tables, pairs, count);
        sort(pairs, count);
        section.pairs = pairs;
        section.count = count;
    }
    return section;
}

static void take_eh_frame(struct build *build, const struct dl_find_object *found,
                          const ElfW(Shdr) * header)
{
    struct segments segments = segments_find(found);
    struct section section = {.start = header->sh_addr, .size_bytes = header->sh_size};

    if (!found->dlfo_eh_frame &&
        module_image_find_around(&segments, tables_of(&section, EH_FRAME, segments.bias).entries)
            .start)
        build->sections[EH_FRAME] = index_section(section, EH_FRAME, segments.bias);
}

/* A mapping of the file would raise SIGBUS if that shrank. */
static void take_debug_frame(struct build *build, long fd, const ElfW(Shdr) * header)
{
    void *copy = own_memory_map(header->sh_size);

    if (copy && read_at(fd, copy, header->sh_size, header->sh_offset))
        build->sections[DEBUG_FRAME] =
            index_section((struct section){.start = (uintptr_t)copy, .size_bytes = header->sh_size},
                          DEBUG_FRAME, 0);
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

static void read_build(struct build *build, const struct dl_find_object *found)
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

struct frame_rule frame_sections_find_rule(const struct dl_find_object *found, uintptr_t address)
{
    struct frame_rule rule = {.kind = FRAME_UNLISTED};
    const struct build *build = (uintptr_t)found->dlfo_map_start % ARCH_MIN_PAGE_BYTES ||
                                        memcmp(found->dlfo_map_start, ELFMAG, SELFMAG) != 0
                                    ? NULL
                                    : find_build(found);

    for (enum section_kind kind = 0;
         build && kind < SECTION_KIND_COUNT && rule.kind == FRAME_UNLISTED; kind++) {
        struct frame_tables tables =
            tables_of(&build->sections[kind], kind, found->dlfo_link_map->l_addr);

        rule = frame_rule_find(&tables, address);
    }
    return rule;
}
