#include "hooks/io/stdio_tables.h"

#include <stdio.h>

#include "hooks/bind/next.h"
#include "hooks/bind/segments.h"
#include "hooks/io/descriptors.h"
#include "hooks/io/io_record.h"

static ssize_t (*real_read)(FILE *stream, void *bytes, ssize_t size_bytes);
static ssize_t (*real_write)(FILE *stream, const void *bytes, ssize_t size_bytes);
static int (*real_close)(FILE *stream);
__thread uint32_t stdio_tables_closed_count;

static ssize_t read_stream(FILE *stream, void *bytes, ssize_t size_bytes)
{
    return IO_RECORD(real_read(stream, bytes, size_bytes), stream->_fileno,
                     HOOK_IO_READ | HOOK_IO_IS_ACCOUNTED, result);
}

/* libc goes on until all is written, and tells of an error by a short count. */
static ssize_t write_stream(FILE *stream, const void *bytes, ssize_t size_bytes)
{
    return IO_RECORD(real_write(stream, bytes, size_bytes), stream->_fileno,
                     HOOK_IO_WRITE | HOOK_IO_IS_ACCOUNTED, result || !size_bytes ? result : -errno);
}

/* No other hook sees the end of a stream that libc has opened for itself. */
static int close_stream(FILE *stream)
{
    descriptors_note_close(0, stream->_fileno, stream->_fileno);
    stdio_tables_closed_count++;
    return real_close(stream);
}

static void swap(struct window *window, uintptr_t *slot, const void *real, const void *hook,
                 bool to_hooks)
{
    segments_swap(window, slot, (uintptr_t)(to_hooks ? real : hook),
                  (uintptr_t)(to_hooks ? hook : real));
}

void stdio_tables_patch(bool to_hooks)
{
    static bool is_patched;

    if (is_patched == to_hooks)
        return;
    is_patched = to_hooks;

    struct definition found = next_find("_IO_file_read");

    real_read = found.address;
    real_write = next_find("_IO_file_write").address;
    real_close = next_find("_IO_file_close").address;
    if (!real_close || !real_read || !real_write)
        return;

    struct segments segments = segments_of(found.module);
    struct window window = segments_relocated_window(&segments);

    for (uintptr_t *slot = (uintptr_t *)window.start; (uintptr_t)(slot + 4) <= window.end; slot++) {
        if (slot[0] == (uintptr_t)(to_hooks ? real_read : read_stream) &&
            slot[1] == (uintptr_t)(to_hooks ? real_write : write_stream)) {
            swap(&window, &slot[0], real_read, read_stream, to_hooks);
            swap(&window, &slot[1], real_write, write_stream, to_hooks);
            swap(&window, &slot[3], real_close, close_stream, to_hooks);
        }
    }
    segments_close(&window);
}
