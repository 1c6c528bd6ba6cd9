#include "sampler/module_source.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "sampler/procfs.h"
#include "sampler/remote_memory.h"

enum {
    MAX_IMAGE_BYTES = 256 << 20,
    CHUNK_BYTES = 256 * 1024,
    MAX_SEGMENTS = 64,
};

static bool is_mapped_file(int fd, const struct module *module)
{
    struct stat status;
    struct statfs system;

    if (fstat(fd, &status) != 0 || status.st_ino != module->inode)
        return false;
    /* These two give one device to stat and another to the list of mappings. */
    return status.st_dev == module->device ||
           (fstatfs(fd, &system) == 0 &&
            (system.f_type == OVERLAYFS_SUPER_MAGIC || system.f_type == BTRFS_SUPER_MAGIC));
}

/* Once a file is unmapped and deleted, a new one can have both its path and its inode. */
static bool is_newer_than(int fd, const struct mapping *mapping)
{
    struct stat status;
    if (!mapping->mapped_ns || fstat(fd, &status) != 0)
        return false;

    uint64_t changed_ns = clock_from_timespec(status.st_ctim);
    uint64_t age_ns = clock_now_ns() - mapping->mapped_ns;
    uint64_t now_ns = clock_read_ns(CLOCK_REALTIME);

    return changed_ns <= now_ns && now_ns - changed_ns < age_ns;
}

static int open_file(pid_t tid, const struct mapping *mapping)
{
    const struct module *module = mapping->module;
    char *paths[] = {
        memory_format("/proc/%d/root%s", tid, module->path), memory_format("/proc/%d/exe", tid),
        memory_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, mapping->start, mapping->end),
        memory_copy_text(module->path), /* for a process that has exited since */
    };
    int fd = -1;

    for (size_t i = 0; i < ARRAY_COUNT(paths); i++) {
        bool is_by_name = i == 0 || i + 1 == ARRAY_COUNT(paths);

        if (fd < 0 && (fd = io_open_regular(paths[i])) >= 0 &&
            (!is_mapped_file(fd, module) || (is_by_name && is_newer_than(fd, mapping))))
            io_close(&fd);
        free(paths[i]);
    }
    return fd;
}

static bool copy_memory(pid_t tid, uint64_t address, uint64_t size_bytes, int fd, uint64_t offset)
{
    uint8_t *chunk = memory_resize(NULL, CHUNK_BYTES, 1);
    bool is_copied = size_bytes <= MAX_IMAGE_BYTES && offset <= MAX_IMAGE_BYTES;

    for (uint64_t done = 0; is_copied && done < size_bytes; done += CHUNK_BYTES) {
        size_t chunk_bytes = MIN(size_bytes - done, CHUNK_BYTES);

        is_copied = remote_memory_read(tid, address + done, chunk, chunk_bytes) == chunk_bytes &&
                    pwrite(fd, chunk, chunk_bytes, (off_t)(offset + done)) == (ssize_t)chunk_bytes;
    }
    free(chunk);
    return is_copied;
}

/* Every 64-bit process has the same vDSO, and dprof's own copy needs no permission to read. */
static bool copy_vdso(pid_t tid, const struct mapping *mapping, int fd)
{
    const Elf64_Ehdr *own = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

    if (own && mapping->start > UINT32_MAX)
        return io_write_all(fd, own, own->e_shoff + (size_t)own->e_shnum * own->e_shentsize);
    return copy_memory(tid, mapping->start, mapping->end - mapping->start, fd, 0);
}

struct header_search {
    const struct mapping *mapping;
    uint64_t address;
    bool is_still_mapped;
};

static void find_header(void *context, const struct maps_line *line)
{
    struct header_search *search = context;
    const struct mapping *mapping = search->mapping;

    if (line->inode != mapping->module->inode || line->start > mapping->start)
        return;
    if (!line->file_offset)
        search->address = line->start;
    search->is_still_mapped |= line->end > mapping->start;
}

/* The loader has added the bias to the addresses in the dynamic segment. */
static bool copy_dynamic(pid_t tid, const Elf64_Phdr *segment, uint64_t bias, int fd)
{
    Elf64_Dyn entries[256];
    size_t size_bytes = remote_memory_read(tid, bias + segment->p_vaddr, entries,
                                           MIN(segment->p_filesz, sizeof entries));

    for (size_t i = 0; i < size_bytes / sizeof *entries; i++)
        if ((entries[i].d_tag == DT_SYMTAB || entries[i].d_tag == DT_STRTAB) &&
            entries[i].d_un.d_ptr >= bias)
            entries[i].d_un.d_ptr -= bias;
    return segment->p_offset <= MAX_IMAGE_BYTES &&
           pwrite(fd, entries, size_bytes, (off_t)segment->p_offset) >= 0;
}

/* Rebuilds a file from its read-only segments, which hold its build-id, unwind table and exported
 * symbols. This is all that an ordinary user can get of a library that was deleted. */
static bool copy_segments(pid_t tid, const struct mapping *mapping, int fd)
{
    struct header_search search = {.mapping = mapping};
    Elf64_Phdr segments[MAX_SEGMENTS];
    Elf64_Ehdr header;

    if (!procfs_read_maps(tid, find_header, &search) || !search.is_still_mapped ||
        remote_memory_read(tid, search.address, &header, sizeof header) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return false;

    size_t count = remote_memory_read(tid, search.address + header.e_phoff, segments,
                                      MIN(header.e_phnum, MAX_SEGMENTS) * sizeof *segments) /
                   sizeof *segments;
    uint64_t bias = search.address;

    for (size_t i = 0; i < count; i++) {
        const Elf64_Phdr *segment = &segments[i];

        if (segment->p_type == PT_LOAD && !segment->p_offset)
            bias = search.address - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) &&
            !copy_memory(tid, bias + segment->p_vaddr, segment->p_filesz, fd, segment->p_offset))
            return false;
        if (segment->p_type == PT_DYNAMIC && !copy_dynamic(tid, segment, bias, fd))
            return false;
    }
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    return pwrite(fd, &header, sizeof header, 0) == sizeof header;
}

int module_source_open(pid_t tid, const struct mapping *mapping, struct error *error)
{
    bool is_vdso = !mapping->module->inode;
    int fd = is_vdso ? -1 : open_file(tid, mapping);

    if (fd >= 0)
        return fd;
    /* Opening a file takes two descriptors, and so does making a copy. */
    fd = memfd_create("dprof-module", MFD_CLOEXEC);

    int spare = fd < 0 ? -1 : dup(fd);
    bool has_two = spare >= 0;

    io_close(&spare);
    if (!has_two) {
        error_format(error, "%s%s", strerror(errno), errno == EMFILE ? "; raise `ulimit -n`" : "");
        io_close(&fd);
    } else if (!(is_vdso ? copy_vdso(tid, mapping, fd) : copy_segments(tid, mapping, fd))) {
        error_format(error,
                     "the file is gone or not readable, and its image in memory can't be used");
        io_close(&fd);
    }
    return fd;
}
