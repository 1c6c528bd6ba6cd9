/* Decodes address indexes and range lists. libdwarf can't be left to it: those of a split unit lie
 * in two files, and its versions disagree on base addresses. Any thread may call these. */
#ifndef DPROF_SYMBOLS_DWARF_DECODE_RANGES_H
#define DPROF_SYMBOLS_DWARF_DECODE_RANGES_H

#include "abi/byte_cursor.h"
#include "base/vec.h"

struct pc_range {
    uint64_t start;
    uint64_t end;
};

typedef VEC(struct pc_range) pc_range_vec;

/* What one unit's addresses refer to. */
struct dwarf_tables {
    uint16_t version;
    uint8_t address_bytes;
    uint8_t offset_bytes;
    uint64_t base_address;        /* the unit's DW_AT_low_pc */
    struct byte_cursor addresses; /* the unit's part of .debug_addr */
    struct byte_cursor lists; /* where its offsets into .debug_ranges or .debug_rnglists start */
    uint64_t index_offset;    /* of the table for DW_FORM_rnglistx, in `lists` */
};

/* Gives 0, as for discarded code, if there is no such entry. */
uint64_t dwarf_ranges_address(const struct dwarf_tables *tables, uint64_t index);

/* These append to `ranges`, and leave out what the linker discarded. */
void dwarf_ranges_add(pc_range_vec *ranges, uint64_t start, uint64_t end);
void dwarf_ranges_add_list(pc_range_vec *ranges, const struct dwarf_tables *tables,
                           uint64_t offset);
void dwarf_ranges_add_indexed_list(pc_range_vec *ranges, const struct dwarf_tables *tables,
                                   uint64_t index);

/* Linkers move the debug information of discarded code to one of these addresses. */
static inline bool dwarf_ranges_is_discarded(uint64_t address)
{
    return address <= 1 || address >= UINT64_MAX - 1 || address == UINT32_MAX ||
           address == UINT32_MAX - 1;
}

#endif
