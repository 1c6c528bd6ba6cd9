#include "hooks/stdio_tables.h"

#include <dlfcn.h>
#include <stdio.h>

#include "hooks/calls.h"
#include "hooks/descriptors.h"
#include "hooks/kernel.h"
#include "hooks/next.h"

static ssize_t (*real_read)(FILE *stream, void *bytes, ssize_t size_bytes);
static ssize_t (*real_write)(FILE *stream, const void *bytes, ssize_t size_bytes);
static int (*real_close)(FILE *stream);

static ssize_t read_stream(FILE *stream, void *bytes, ssize_t size_bytes)
{
    return CALLS_RECORD(real_read(stream, bytes, size_bytes), stream->_fileno,
                        CALL_READ | CALL_IS_ACCOUNTED, result);
}

/* libc goes on until all is written, and tells of an error by a short count. */
static ssize_t write_stream(FILE *stream, const void *bytes, ssize_t size_bytes)
{
    return CALLS_RECORD(real_write(stream, bytes, size_bytes), stream->_fileno,
                        CALL_WRITE | CALL_IS_ACCOUNTED, result || !size_bytes ? result : -errno);
}

/* No other hook sees the end of a stream that libc has opened for itself. */
static int close_stream(FILE *stream)
{
    descriptors_note_close(0, stream->_fileno, stream->_fileno);
    return real_close(stream);
}

/* The pages that the loader has made read-only after relocating them. */
static void patch_segment(uintptr_t start, uintptr_t end)
{
    uintptr_t first_page = start & -(uintptr_t)KERNEL_PAGE_BYTES;
    size_t size_bytes = (end & -(uintptr_t)KERNEL_PAGE_BYTES) - first_page;

    if (KERNEL_CALL(SYS_mprotect, first_page, size_bytes, PROT_READ | PROT_WRITE) != 0)
        return;
    for (void **slot = (void **)(start & -sizeof *slot); (uintptr_t)(slot + 4) <= end; slot++) {
        if (slot[0] == (void *)real_read && slot[1] == (void *)real_write) {
            SHARED_STORE(slot[0], (void *)read_stream);
            SHARED_STORE(slot[1], (void *)write_stream);
            if (slot[3] == (void *)real_close)
                SHARED_STORE(slot[3], (void *)close_stream);
        }
    }
    KERNEL_CALL(SYS_mprotect, first_page, size_bytes, PROT_READ);
}

void stdio_tables_patch(void)
{
    struct dl_find_object libc;

    real_read = next_find("_IO_file_read").address;
    real_write = next_find("_IO_file_write").address;
    real_close = next_find("_IO_file_close").address;
    if (!real_close || !real_read || !real_write || _dl_find_object((void *)real_read, &libc) != 0)
        return;

    const ElfW(Ehdr) *header = libc.dlfo_map_start;
    const ElfW(Phdr) *segments = (const ElfW(Phdr) *)((uintptr_t)header + header->e_phoff);

    for (size_t i = 0; i < header->e_phnum; i++) {
        uintptr_t start = libc.dlfo_link_map->l_addr + segments[i].p_vaddr;

        if (segments[i].p_type == PT_GNU_RELRO)
            patch_segment(start, start + segments[i].p_memsz);
    }
}
