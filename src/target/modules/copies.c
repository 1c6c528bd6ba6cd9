#include "target/modules/copies.h"

#include "arch/machine.h"
#include "base/clock.h"
#include "base/os/io.h"
#include "procfs/remote_elf.h"
#include "procfs/remote_memory.h"

enum {
    COMPARED_BYTES = 256,
};

/* A JIT has many mappings side by side, and one search of their neighbours serves for all. */
#define PLAIN_LIFE_NS (250 * NS_PER_MS)

/* The nearest mappings of other files. Each owns its path, which is NULL if there is none. */
struct neighbours {
    const struct mapping *mapping;
    struct maps_line header; /* below, from the start of its file */
    struct maps_line above;
    uint64_t gap_start;
    uint64_t run_start; /* of the adjoining mappings that are like this one, up to it */
    uint64_t run_end;
};

static void keep_line(struct maps_line *kept, const struct maps_line *line)
{
    free((char *)kept->path);
    *kept = *line;
    kept->path = memory_copy_text(line->path);
}

/* Huge pages may come from a file of their own. */
static bool is_original(const struct maps_line *line, const struct module *copy)
{
    return line->inode && line->inode != copy->inode && !strstr(line->path, "/anon_hugepage") &&
           !strstr(line->path, "/dev/zero");
}

static void take_line(void *context, const struct maps_line *line)
{
    struct neighbours *near = context;
    bool is_file = is_original(line, near->mapping->module);

    if (line->start > near->mapping->start) {
        if (is_file && !near->above.path)
            keep_line(&near->above, line);
    } else if (is_file) {
        near->gap_start = line->end;
        if (!line->file_offset)
            keep_line(&near->header, line);
    } else {
        near->run_start =
            line->start == near->run_end && line->is_executable ? near->run_start : line->start;
        near->run_end = line->is_executable ? line->end : 0;
    }
}

/* Returns the end of the image's segments if an executable one overlaps the mapping, else 0. */
static uint64_t find_code(const struct remote_elf *image, const struct mapping *mapping)
{
    uint64_t end = 0;
    bool has_code = false;

    for (size_t i = 0; i < image->segment_count; i++) {
        Elf64_Phdr segment = image->segments[i];
        uint64_t start = image->bias + segment.p_vaddr;

        if (segment.p_type != PT_LOAD)
            continue;
        end = MAX(end, start + segment.p_memsz);
        has_code |= segment.p_flags & PF_X && start < mapping->end &&
                    mapping->start < start + segment.p_filesz;
    }
    return has_code && mapping->end <= end + ARCH_HUGE_PAGE_BYTES ? end : 0;
}

static bool claim(pid_t tid, uint64_t address, const struct neighbours *near,
                  const struct maps_line *line, struct module_copy *copy)
{
    struct remote_elf image;

    if (!line->path || !remote_elf_read(&image, tid, -1, address) ||
        line->start >= find_code(&image, near->mapping))
        return false;
    *copy = (struct module_copy){*line, image.bias};
    copy->line.path = memory_copy_text(line->path);
    return true;
}

static bool is_known_plain(pid_t tid, const struct mapping *mapping)
{
    const struct module *module = mapping->module;
    struct remote_elf image;

    /* perf reports each mapping, so there a copy is seen to take the file's place. */
    if (mapping->mapped_ns)
        return !mapping->replaces_file;
    return module->plain.start <= mapping->start && mapping->end <= module->plain.end &&
           clock_now_ns() < module->plain.expiry_ns &&
           !remote_elf_read(&image, tid, -1, mapping->start);
}

/* The file's header lies below the copy, or has been copied with the code. */
bool module_copies_find(pid_t tid, const struct mapping *mapping, struct module_copy *copy)
{
    struct neighbours near = {.mapping = mapping};
    struct module *module = mapping->module;

    if (is_known_plain(tid, mapping))
        return false;

    bool is_found = procfs_read_maps(tid, take_line, &near) &&
                    (claim(tid, near.header.start, &near, &near.header, copy) ||
                     claim(tid, mapping->start, &near, &near.above, copy) ||
                     claim(tid, near.run_start, &near, &near.above, copy));

    if (!is_found) {
        module->plain.start = near.gap_start;
        module->plain.end = near.above.path ? near.above.start : UINT64_MAX;
        module->plain.expiry_ns = clock_now_ns() + PLAIN_LIFE_NS;
    }
    free((char *)near.header.path);
    free((char *)near.above.path);
    return is_found;
}

bool module_copies_match(pid_t tid, const struct mapping *mapping, const struct module *module,
                         uint64_t bias)
{
    const struct elf_file *file = &module->file;
    uint8_t copied[COMPARED_BYTES];
    uint8_t original[COMPARED_BYTES];

    for (size_t i = 0; i < file->segments.count; i++) {
        const GElf_Phdr *segment = &file->segments.items[i];
        uint64_t start = MAX(mapping->start, bias + segment->p_vaddr);
        uint64_t end = MIN(mapping->end, bias + segment->p_vaddr + segment->p_filesz);
        size_t size_bytes = MIN(end - start, COMPARED_BYTES);

        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && start < end)
            return remote_memory_read(tid, start, copied, size_bytes) == size_bytes &&
                   io_read_at(file->fd, original, size_bytes,
                              elf_file_range_at(file, start - bias).offset) &&
                   !memcmp(copied, original, size_bytes);
    }
    return false;
}

bool module_copies_has_changed(pid_t tid, const struct mapping *mapping)
{
    uint8_t byte;

    return !module_copies_match(tid, mapping, mapping->module, mapping->bias) &&
           remote_memory_read(tid, mapping->start, &byte, 1);
}
