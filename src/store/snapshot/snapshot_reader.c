#include "store/snapshot/snapshot_reader.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "store/import/foreign_format.h"
#include "store/snapshot/snapshot_format.h"

#define ZSTD_SIGNATURE "\x28\xb5\x2f\xfd"

enum {
    READ_BYTES = 128 * 1024,
    FRAME_PREFIX_BYTES = 5, /* the signature and the descriptor */
    FRAME_HEADER_MAX_BYTES = 18,
    DESCRIPTOR_HAS_CHECKSUM = 0x04,
};

void snapshot_reader_init(struct snapshot_reader *reader, int fd)
{
    *reader = (struct snapshot_reader){.fd = fd, .decompressor = ZSTD_createDCtx()};
    vec_reserve(&reader->input, READ_BYTES);
}

void snapshot_reader_free(struct snapshot_reader *reader)
{
    ZSTD_freeDCtx(reader->decompressor);
    vec_free(&reader->block);
    vec_free(&reader->input);
}

static void consume(struct snapshot_reader *reader, size_t size_bytes)
{
    reader->used_bytes += size_bytes;
    reader->offset += size_bytes;
}

static bool starts_like(const uint8_t *bytes, size_t size_bytes, const char *signature,
                        size_t signature_bytes)
{
    return !memcmp(bytes, signature, MIN(size_bytes, signature_bytes));
}

static enum snapshot_status pass_text(struct snapshot_reader *reader)
{
    reader->is_text = true;
    reader->block.count = 0;
    vec_append(&reader->block, reader->input.items + reader->used_bytes,
               reader->input.count - reader->used_bytes);
    consume(reader, reader->block.count);
    return reader->block.count || reader->is_at_end ? SNAPSHOT_TEXT : SNAPSHOT_WAIT;
}

/* Returns SNAPSHOT_BLOCK once the header is accepted. */
static enum snapshot_status parse_header(struct snapshot_reader *reader, struct error *error)
{
    const uint8_t *bytes = reader->input.items;
    size_t size_bytes = reader->input.count;
    uint32_t version = 0;

    if (reader->is_text)
        return pass_text(reader);
    if (!starts_like(bytes, size_bytes, SNAPSHOT_SIGNATURE, SNAPSHOT_SIGNATURE_BYTES))
        return foreign_format_by_signature(bytes, size_bytes, error) ? SNAPSHOT_REFUSED
                                                                     : pass_text(reader);
    if (size_bytes < SNAPSHOT_HEADER_BYTES) {
        if (!reader->is_at_end)
            return SNAPSHOT_WAIT;
        error_format(error, size_bytes ? "the snapshot is cut short inside its header"
                                       : "it is empty; the recording never started");
        return SNAPSHOT_REFUSED;
    }
    for (size_t i = SNAPSHOT_HEADER_BYTES; i > SNAPSHOT_SIGNATURE_BYTES; i--)
        version = version << 8 | bytes[i - 1];
    if (!version || version > SNAPSHOT_VERSION) {
        error_format(error,
                     "the snapshot has format version %" PRIu32
                     ", and this dprof reads up to version %d; %s",
                     version, SNAPSHOT_VERSION, version ? "use a newer dprof" : "it is damaged");
        return SNAPSHOT_REFUSED;
    }
    reader->version = version;
    consume(reader, SNAPSHOT_HEADER_BYTES);
    return SNAPSHOT_BLOCK;
}

static enum snapshot_status damaged(struct error *error, const char *cause)
{
    error_format(error, "%s", cause);
    return SNAPSHOT_DAMAGED;
}

static enum snapshot_status incomplete(const struct snapshot_reader *reader, struct error *error)
{
    return reader->is_at_end ? damaged(error, "it ends inside a block") : SNAPSHOT_WAIT;
}

static enum snapshot_status check_frame_header(const struct snapshot_reader *reader,
                                               const uint8_t *bytes, size_t size_bytes,
                                               size_t *content_bytes, struct error *error)
{
    if (!starts_like(bytes, size_bytes, ZSTD_SIGNATURE, strlen(ZSTD_SIGNATURE)))
        return damaged(error, "no block starts there");

    unsigned long long stated_bytes = ZSTD_getFrameContentSize(bytes, size_bytes);

    if (stated_bytes == ZSTD_CONTENTSIZE_ERROR && size_bytes < FRAME_HEADER_MAX_BYTES)
        return incomplete(reader, error);
    if (stated_bytes == ZSTD_CONTENTSIZE_ERROR || stated_bytes == ZSTD_CONTENTSIZE_UNKNOWN ||
        !(bytes[FRAME_PREFIX_BYTES - 1] & DESCRIPTOR_HAS_CHECKSUM))
        return damaged(error, "a block lacks its size or checksum");
    if (stated_bytes > SNAPSHOT_MAX_BLOCK_BYTES) {
        error_format(error, "a block of %llu bytes is over the limit of %d MiB", stated_bytes,
                     SNAPSHOT_MAX_BLOCK_BYTES >> 20);
        return SNAPSHOT_DAMAGED;
    }
    *content_bytes = (size_t)stated_bytes;
    return SNAPSHOT_BLOCK;
}

static enum snapshot_status parse_block(struct snapshot_reader *reader, struct error *error)
{
    const uint8_t *bytes = reader->input.items + reader->used_bytes;
    size_t size_bytes = reader->input.count - reader->used_bytes;
    size_t content_bytes = 0;

    reader->block_offset = reader->offset;
    if (!size_bytes)
        return reader->is_at_end ? SNAPSHOT_END : SNAPSHOT_WAIT;

    enum snapshot_status status =
        check_frame_header(reader, bytes, size_bytes, &content_bytes, error);

    if (status != SNAPSHOT_BLOCK)
        return status;

    size_t frame_bytes = ZSTD_findFrameCompressedSize(bytes, size_bytes);

    if (ZSTD_getErrorCode(frame_bytes) == ZSTD_error_srcSize_wrong &&
        size_bytes <= ZSTD_compressBound(content_bytes))
        return incomplete(reader, error);
    if (!reader->decompressor)
        return damaged(error, strerror(ENOMEM));
    vec_reserve(&reader->block, content_bytes);
    if (ZSTD_isError(frame_bytes) ||
        ZSTD_decompressDCtx(reader->decompressor, reader->block.items, content_bytes, bytes,
                            frame_bytes) != content_bytes)
        return damaged(error, "a block is corrupt");
    reader->block.count = content_bytes;
    consume(reader, frame_bytes);
    return SNAPSHOT_BLOCK;
}

/* Returns SNAPSHOT_BLOCK if there is more to parse. */
static enum snapshot_status read_more(struct snapshot_reader *reader, struct error *error)
{
    byte_vec *input = &reader->input;

    if (poll(&(struct pollfd){.fd = reader->fd, .events = POLLIN}, 1, 0) <= 0)
        return SNAPSHOT_WAIT;
    input->count -= reader->used_bytes;
    memmove(input->items, input->items + reader->used_bytes, input->count);
    reader->used_bytes = 0;
    vec_reserve(input, input->count + READ_BYTES);

    ssize_t got = read(reader->fd, input->items + input->count, READ_BYTES);

    if (got < 0 && (errno == EINTR || errno == EAGAIN))
        return SNAPSHOT_WAIT;
    if (got < 0) {
        error_format(error, "%s", strerror(errno));
        return reader->version ? SNAPSHOT_DAMAGED : SNAPSHOT_REFUSED;
    }
    input->count += (size_t)got;
    reader->is_at_end = got == 0;
    return SNAPSHOT_BLOCK;
}

enum snapshot_status snapshot_reader_next(struct snapshot_reader *reader, struct error *error)
{
    for (;;) {
        enum snapshot_status status =
            reader->version ? SNAPSHOT_BLOCK : parse_header(reader, error);

        if (status == SNAPSHOT_BLOCK)
            status = parse_block(reader, error);
        if (status != SNAPSHOT_WAIT)
            return status;
        status = read_more(reader, error);
        if (status != SNAPSHOT_BLOCK)
            return status;
    }
}
