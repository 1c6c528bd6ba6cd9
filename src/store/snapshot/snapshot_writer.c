#include "store/snapshot/snapshot_writer.h"

#include <errno.h>
#include <zstd.h>

#include "base/os/io.h"
#include "store/snapshot/snapshot_format.h"
#include "store/snapshot/wire.h"

enum {
    BLOCK_TARGET_BYTES = 256 * 1024,
    COMPRESSION_LEVEL = 6,
};

void snapshot_writer_init(struct snapshot_writer *writer, int fd)
{
    static const uint8_t version[4] = {SNAPSHOT_VERSION};

    *writer = (struct snapshot_writer){.fd = fd, .compressor = ZSTD_createCCtx()};
    vec_append(&writer->compressed, SNAPSHOT_SIGNATURE, SNAPSHOT_SIGNATURE_BYTES);
    vec_append(&writer->compressed, version, sizeof version);
    if (writer->compressor) {
        ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
        ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_checksumFlag, 1);
    }
}

void snapshot_writer_free(struct snapshot_writer *writer)
{
    ZSTD_freeCCtx(writer->compressor);
    vec_free(&writer->pending);
    vec_free(&writer->compressed);
}

bool snapshot_writer_flush(struct snapshot_writer *writer, struct error *error)
{
    byte_vec *out = &writer->compressed;
    size_t bound_bytes = ZSTD_compressBound(writer->pending.count);

    if (!writer->pending.count)
        return true;
    if (!writer->compressor)
        return error_set(error, "%s", strerror(ENOMEM));
    vec_reserve(out, out->count + bound_bytes);

    size_t size_bytes = ZSTD_compress2(writer->compressor, out->items + out->count, bound_bytes,
                                       writer->pending.items, writer->pending.count);

    if (ZSTD_isError(size_bytes))
        return error_set(error, "%s", ZSTD_getErrorName(size_bytes));
    size_bytes += out->count;
    out->count = writer->pending.count = 0;
    if (!io_write_all(writer->fd, out->items, size_bytes))
        return error_set(error, "%s", strerror(errno));
    writer->written_bytes += size_bytes;
    return true;
}

bool snapshot_writer_append(struct snapshot_writer *writer, const uint8_t *records,
                            size_t size_bytes, struct error *error)
{
    if (!size_bytes)
        return true;

    struct byte_cursor wire = {.next = records, .left_bytes = size_bytes};

    while (wire.left_bytes) {
        struct byte_cursor record = wire;

        byte_cursor_leb128(&wire);
        byte_cursor_block(&wire);
        vec_append(&writer->pending, record.next, record.left_bytes - wire.left_bytes);
        if (writer->pending.count >= BLOCK_TARGET_BYTES && !snapshot_writer_flush(writer, error))
            return false;
    }
    return true;
}
