#include "symbols/elf/mini_debug.h"

#include <errno.h>
#include <lzma.h>
#include <sys/mman.h>

#include "base/os/io.h"
#include "base/units.h"

enum {
    MAX_EXPANDED_BYTES = 128 << 20,
    MAX_DECODER_BYTES = 80 << 20, /* `xz -9` needs 65 MiB */
    CHUNK_BYTES = 32 * 1024,
};

static bool run_decoder(lzma_stream *stream, int fd, struct error *error)
{
    uint8_t chunk[CHUNK_BYTES];
    lzma_ret result = lzma_stream_decoder(stream, MAX_DECODER_BYTES, 0);

    while (result == LZMA_OK) {
        stream->next_out = chunk;
        stream->avail_out = sizeof chunk;
        result = lzma_code(stream, LZMA_FINISH);
        if (stream->total_out > MAX_EXPANDED_BYTES)
            return error_set(error, "it expands to more than %s",
                             units_format(UNIT_BYTES, MAX_EXPANDED_BYTES).text);
        if (!io_write_all(fd, chunk, sizeof chunk - stream->avail_out))
            return error_set(error, "it can't be expanded: %s", strerror(errno));
    }
    return result == LZMA_STREAM_END || error_set(error, "it is damaged");
}

static bool expand(const struct elf_file *file, int fd, struct error *error)
{
    struct elf_range range = file->mini_debug;

    range.size_bytes = MIN(range.size_bytes, MAX_EXPANDED_BYTES);

    AUTO_FREE uint8_t *stored = elf_file_read(file, range);
    lzma_stream stream = {.next_in = stored, .avail_in = stored ? range.size_bytes : 0};
    bool is_expanded = run_decoder(&stream, fd, error);

    lzma_end(&stream);
    return is_expanded;
}

bool mini_debug_open(struct elf_file *mini, const struct elf_file *file, struct error *error)
{
    int fd = memfd_create("dprof-mini-debug", MFD_CLOEXEC);

    if (fd < 0)
        return error_set(error, "it can't be expanded: %s", strerror(errno));
    if (!expand(file, fd, error)) {
        io_close(&fd);
        return false;
    }
    if (!elf_file_open(mini, fd, error))
        return false;
    if (!mini->build_id[0] || !file->build_id[0] || !strcmp(mini->build_id, file->build_id))
        return true;
    elf_file_close(mini);
    return error_set(error, "it is from another build");
}
