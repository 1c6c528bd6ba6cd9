/* Reads a snapshot's blocks from a file or pipe, one at a time and in bounded memory. A block is
 * handed out only after its checksum has matched. */
#ifndef DPROF_STORE_SNAPSHOT_SNAPSHOT_READER_H
#define DPROF_STORE_SNAPSHOT_SNAPSHOT_READER_H

#include "base/error.h"
#include "base/vec.h"

enum snapshot_status {
    SNAPSHOT_BLOCK,   /* `block` holds whole records */
    SNAPSHOT_TEXT,    /* the input is something else, and `block` holds its next bytes, or none */
    SNAPSHOT_WAIT,    /* a pipe has no whole block yet; poll the descriptor */
    SNAPSHOT_END,     /* the input ends after a block */
    SNAPSHOT_DAMAGED, /* the input is cut or corrupt from `block_offset` on */
    SNAPSHOT_REFUSED, /* the input is no snapshot that this release can read */
};

struct snapshot_reader {
    int fd; /* not owned */
    uint32_t version;
    byte_vec block;
    uint64_t block_offset; /* where the latest block starts in the input */

    struct ZSTD_DCtx_s *decompressor;
    byte_vec input;
    size_t used_bytes; /* of `input` */
    uint64_t offset;   /* of the first unused byte */
    bool is_at_end;
    bool is_text;
};

void snapshot_reader_init(struct snapshot_reader *reader, int fd);
void snapshot_reader_free(struct snapshot_reader *reader);
/* Never blocks on a pipe. Sets the error for the last two results, which are final. */
enum snapshot_status snapshot_reader_next(struct snapshot_reader *reader, struct error *error);

#endif
