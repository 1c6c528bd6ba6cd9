#include "target/modules/source.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/io.h"
#include "procfs/files.h"
#include "procfs/maps.h"
#include "procfs/remote_elf.h"
#include "procfs/remote_memory.h"
#include "procfs/root.h"
#include "target/modules/descriptors.h"

enum {
    MAX_IMAGE_BYTES = 256 << 20,
    CHUNK_BYTES = 256 * 1024,
    MAX_DYNAMIC_ENTRIES = 256,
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

/* Once a file is unmapped and deleted, a new one can have both its path and its inode. Deleting
 * counts as a change too, but leaves the contents. */
static bool is_newer_than(int fd, const struct mapping *mapping)
{
    struct stat status;
    if (!mapping->mapped_ns || fstat(fd, &status) != 0)
        return false;

    uint64_t changed_ns = clock_from_timespec(status.st_nlink ? status.st_ctim : status.st_mtim);
    uint64_t age_ns = clock_now_ns() - mapping->mapped_ns;
    uint64_t now_ns = clock_read_ns(CLOCK_REALTIME);

    return changed_ns <= now_ns && now_ns - changed_ns < age_ns;
}

/* Gives -1 if the path leads to another file than the module's. */
static int open_mapped(int root_fd, const char *path, const struct module *module)
{
    int fd = io_open_regular_in(root_fd, path);

    if (fd >= 0 && !is_mapped_file(fd, module))
        io_close(&fd);
    return fd;
}

void module_source_correct_path(pid_t tid, struct module *module)
{
    const char *rest = module->root_fd >= 0 ? process_root_strip(tid, module->path) : NULL;
    int fd = rest ? open_mapped(module->root_fd, module->path, module) : -1;

    if (rest && fd < 0)
        memmove(module->path, rest, strlen(rest) + 1);
    io_close(&fd);
}

static int open_by_name(int root_fd, const struct mapping *mapping)
{
    int fd = open_mapped(root_fd, mapping->module->path, mapping->module);

    if (fd >= 0 && is_newer_than(fd, mapping))
        io_close(&fd);
    return fd;
}

static bool is_same_file(const void *mapping, const char *link, const char *name)
{
    struct stat status;

    (void)name;
    return stat(link, &status) == 0 &&
           status.st_ino == ((const struct mapping *)mapping)->module->inode;
}

static bool is_unchanged(const void *mapping, int fd)
{
    return is_mapped_file(fd, ((const struct mapping *)mapping)->module) &&
           !is_newer_than(fd, mapping);
}

static int open_file(pid_t tid, const struct mapping *mapping)
{
    const struct module *module = mapping->module;
    int fd = open_by_name(module->root_fd, mapping);

    if (fd < 0)
        fd = open_mapped(-1, PROCFS_PATH("%d/exe", tid), module);
    if (fd < 0)
        fd = open_mapped(
            -1, PROCFS_PATH("%d/map_files/%" PRIx64 "-%" PRIx64, tid, mapping->start, mapping->end),
            module);
    /* It may have been mapped before the process changed its root. */
    if (fd < 0 && module->root_fd >= 0)
        fd = open_by_name(-1, mapping);
    if (fd < 0)
        fd = module_descriptors_open(
            tid, &(struct descriptor_test){is_same_file, is_unchanged, mapping});
    return fd;
}

static bool copy_memory(pid_t tid, uint64_t address, uint64_t size_bytes, int fd, uint64_t offset)
{
    AUTO_FREE uint8_t *chunk = memory_resize(NULL, CHUNK_BYTES, 1);
    bool is_copied = size_bytes <= MAX_IMAGE_BYTES && offset <= MAX_IMAGE_BYTES;

    for (uint64_t done = 0; is_copied && done < size_bytes; done += CHUNK_BYTES) {
        size_t chunk_bytes = MIN(size_bytes - done, CHUNK_BYTES);

        is_copied = remote_memory_read(tid, address + done, chunk, chunk_bytes) == chunk_bytes &&
                    pwrite(fd, chunk, chunk_bytes, (off_t)(offset + done)) == (ssize_t)chunk_bytes;
    }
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

/* The loader has added the bias to the addresses in the dynamic segment. Each entry is two words: a
 * tag and its value. */
static bool copy_dynamic(pid_t tid, const struct remote_elf *image, const Elf64_Phdr *segment,
                         int fd)
{
    uint8_t bytes[MAX_DYNAMIC_ENTRIES * sizeof(Elf64_Dyn)];
    size_t word_bytes = image->is_compat ? sizeof(Elf32_Addr) : sizeof(Elf64_Addr);
    size_t size_bytes = remote_memory_read(tid, image->bias + segment->p_vaddr, bytes,
                                           MIN(segment->p_filesz, sizeof bytes));

    for (size_t at = 0; at + 2 * word_bytes <= size_bytes; at += 2 * word_bytes) {
        uint64_t tag = 0;
        uint64_t value = 0;

        memcpy(&tag, bytes + at, word_bytes);
        memcpy(&value, bytes + at + word_bytes, word_bytes);
        if ((tag == DT_SYMTAB || tag == DT_STRTAB) && value >= image->bias)
            value -= image->bias;
        memcpy(bytes + at + word_bytes, &value, word_bytes);
    }
    return segment->p_offset <= MAX_IMAGE_BYTES &&
           pwrite(fd, bytes, size_bytes, (off_t)segment->p_offset) >= 0;
}

/* Rebuilds a file from its read-only segments, which hold its build-id, unwind table and exported
 * symbols. This is all that an ordinary user can get of a library that was deleted. */
static bool copy_segments(pid_t tid, const struct mapping *mapping, int fd)
{
    struct header_search search = {.mapping = mapping};
    struct remote_elf image;

    if (!procfs_read_maps(tid, find_header, &search) || !search.is_still_mapped ||
        !remote_elf_read(&image, tid, -1, search.address))
        return false;
    for (size_t i = 0; i < image.segment_count; i++) {
        Elf64_Phdr segment = image.segments[i];

        if (segment.p_type == PT_LOAD && !(segment.p_flags & PF_W) &&
            !copy_memory(tid, image.bias + segment.p_vaddr, segment.p_filesz, fd, segment.p_offset))
            return false;
        if (segment.p_type == PT_DYNAMIC && !copy_dynamic(tid, &image, &segment, fd))
            return false;
    }
    remote_elf_drop_sections(&image.header);
    return pwrite(fd, &image.header, sizeof image.header, 0) == sizeof image.header;
}

/* A copy has only the exported names, but can show which file is the same build. */
static int prefer_same_build(pid_t tid, struct module *module, int copy_fd)
{
    struct elf_file copy;
    struct error ignored;
    int fd = -1;

    if (elf_file_open(&copy, dup(copy_fd), &ignored))
        fd = module_descriptors_open_build(tid, module->path, copy.build_id);
    elf_file_close(&copy);
    module->is_from_memory = fd < 0;
    if (fd < 0)
        return copy_fd;
    close(copy_fd);
    return fd;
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
    return fd < 0 || is_vdso ? fd : prefer_same_build(tid, mapping->module, fd);
}
