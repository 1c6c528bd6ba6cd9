/* Appends records to a file or pipe as compressed blocks. Each block is one write, so whatever
 * was flushed survives a crash. One thread uses a writer; its calls may block. */
#ifndef DPROF_STORE_SNAPSHOT_SNAPSHOT_WRITER_H
#define DPROF_STORE_SNAPSHOT_SNAPSHOT_WRITER_H

#include "base/error.h"
#include "base/vec.h"

struct snapshot_writer {
    int fd; /* not owned */
    struct ZSTD_CCtx_s *compressor;
    byte_vec pending; /* records that are in no block yet */
    byte_vec compressed;
    uint64_t written_bytes;
};

/* Writes nothing yet: the header goes out with the first block. */
void snapshot_writer_init(struct snapshot_writer *writer, int fd);
void snapshot_writer_free(struct snapshot_writer *writer);

/* Takes whole records, and writes a block whenever enough are pending. The error is the bare
 * cause, such as "No space left on device". */
bool snapshot_writer_append(struct snapshot_writer *writer, const uint8_t *records,
                            size_t size_bytes, struct error *error);
bool snapshot_writer_flush(struct snapshot_writer *writer, struct error *error);

#endif
