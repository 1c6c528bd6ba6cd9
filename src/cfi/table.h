/* Finds a function's frame description entry (FDE) in a module's call frame information (CFI):
 * .eh_frame or .debug_frame.
 *
 * Both dprof and the hooks compile this folder. Its code allocates nothing, keeps no state, is
 * async-signal-safe, and reads nothing outside the bytes that it is given, whatever they hold. */
#ifndef DPROF_CFI_TABLE_H
#define DPROF_CFI_TABLE_H

#include "abi/byte_cursor.h"

/* As in .eh_frame_hdr: a function's address and its FDE's, both less the table's `index_base`. */
struct cfi_index_entry {
    int32_t start;
    int32_t fde;
};

/* It owns nothing. A zeroed table is empty. */
struct cfi_table {
    const uint8_t *bytes;
    size_t size_bytes;
    uint64_t address;                    /* of bytes[0]; 0 for .debug_frame */
    const struct cfi_index_entry *index; /* in the order of the functions */
    size_t index_count;
    uint64_t index_base;
    uint8_t word_bytes;
    bool is_debug_frame;
};

/* An FDE, with what it takes from its common information entry (CIE). */
struct cfi_fde {
    uint64_t start;
    uint64_t end;
    uint64_t code_factor;
    int64_t data_factor;
    struct byte_cursor initial_instructions;
    struct byte_cursor instructions;
    uint8_t ra_column; /* the return address's */
    uint8_t address_encoding;
    bool is_signal_frame;
};

/* Takes the index from an .eh_frame_hdr at `address`, if it has one of the usual kind. `word_bytes`
 * must be set. Returns the address of .eh_frame, or 0. */
uint64_t cfi_table_read_header(struct cfi_table *table, struct byte_cursor header,
                               uint64_t address);
/* For a table without a header: how many index entries it needs at most, and their making. */
size_t cfi_table_count_entries(const struct cfi_table *table);
void cfi_table_build_index(struct cfi_table *table, struct cfi_index_entry *index, size_t room);

/* The last function that starts at or before the address; it may end before it. */
bool cfi_table_floor(const struct cfi_table *table, uint64_t address, struct cfi_fde *fde);
bool cfi_table_find(const struct cfi_table *table, uint64_t address, struct cfi_fde *fde);

/* A cursor from that position to the table's end. */
static inline struct byte_cursor cfi_table_at(const struct cfi_table *table, uint64_t position)
{
    return byte_cursor_after((struct byte_cursor){table->bytes, table->size_bytes, false}, position,
                             1);
}

/* Reads a pointer with a DW_EH_PE_ encoding, from a cursor within the table. */
uint64_t cfi_table_read_pointer(const struct cfi_table *table, struct byte_cursor *cursor,
                                unsigned encoding);

#endif
