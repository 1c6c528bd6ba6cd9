/* The container around records: a header, then blocks. docs/reference/format.md is the
 * specification. */
#ifndef DPROF_STORE_SNAPSHOT_SNAPSHOT_FORMAT_H
#define DPROF_STORE_SNAPSHOT_SNAPSHOT_FORMAT_H

enum {
    SNAPSHOT_VERSION = 2,
    SNAPSHOT_SIGNATURE_BYTES = 16,
    SNAPSHOT_HEADER_BYTES = SNAPSHOT_SIGNATURE_BYTES + 4, /* then the version, little-endian */
    SNAPSHOT_MAX_BLOCK_BYTES = 4 << 20,                   /* before compression */
};

/* The header is a zstd skippable frame with 12 bytes of content. */
#define SNAPSHOT_SIGNATURE                                                                         \
    "\x5d\x2a\x4d\x18"                                                                             \
    "\x0c\x00\x00\x00"                                                                             \
    "DPROFSNP"

#endif
