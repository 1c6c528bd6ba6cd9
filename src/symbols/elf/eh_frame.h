/* A module's .eh_frame in memory, indexed by function. It says which entry an unwinding
 * library is to interpret, and gives stripped code its function boundaries. It doesn't change after
 * loading, and any thread may read it. Addresses are the ELF file's own. */
#ifndef DPROF_SYMBOLS_ELF_EH_FRAME_H
#define DPROF_SYMBOLS_ELF_EH_FRAME_H

#include "symbols/elf/elf_file.h"

/* As in .eh_frame_hdr: both count from `index_base`. */
struct eh_index_entry {
    int32_t start;
    int32_t entry;
};

struct eh_frame {
    uint8_t *bytes;
    struct elf_range range;
    uint8_t word_bytes;
    uint64_t index_base;
    VEC(struct eh_index_entry) index;
};

struct eh_function {
    uint64_t start;
    uint64_t end;
    uint64_t entry_address; /* of its frame description entry */
    bool is_signal_frame;
};

/* Leaves it empty if the file has no usable .eh_frame. */
void eh_frame_load(struct eh_frame *frame, const struct elf_file *file);
void eh_frame_free(struct eh_frame *frame);

/* The last function that starts at or before the address; it may end before it. */
bool eh_frame_floor(const struct eh_frame *frame, uint64_t address, struct eh_function *function);
bool eh_frame_find(const struct eh_frame *frame, uint64_t address, struct eh_function *function);

/* Returns a section with only that function's entry and the common one that it builds on, and sets
 * the address and size that the section has. The caller frees it. */
uint8_t *eh_frame_excerpt(const struct eh_frame *frame, const struct eh_function *function,
                          struct elf_range *range);

#endif
