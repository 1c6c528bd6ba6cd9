#include "symbols/elf/eh_frame.h"

/* Returns the address of .eh_frame, or 0. */
static uint64_t read_header(struct cfi_table *table, const struct elf_file *file)
{
    struct elf_range range = file->eh_frame_header;
    uint8_t *bytes = elf_file_read(file, range);

    if (!bytes)
        return 0;

    uint64_t address = cfi_table_read_header(
        table, (struct byte_cursor){bytes, range.size_bytes, false}, range.address);

    /* The table keeps the allocation, so the index moves to its start. */
    if (table->index_count)
        table->index = memmove(bytes, table->index, table->index_count * sizeof *table->index);
    else
        free(bytes);
    return address;
}

void eh_frame_load(struct cfi_table *table, const struct elf_file *file)
{
    *table = (struct cfi_table){.word_bytes = file->is_compat ? 4 : 8};
    if (!file->is_native && !file->is_compat)
        return;

    uint64_t address = read_header(table, file);
    struct elf_range range =
        !file->eh_frame.size_bytes && address ? elf_file_range_at(file, address) : file->eh_frame;

    table->bytes = elf_file_read(file, range);
    table->size_bytes = range.size_bytes;
    table->address = range.address;
    if (!table->bytes) {
        eh_frame_free(table);
    } else if (!table->index_count) {
        /* Static programs often have no .eh_frame_hdr. */
        size_t room = cfi_table_count_entries(table);

        cfi_table_build_index(table, memory_resize(NULL, room + 1, sizeof *table->index), room);
    }
}

void eh_frame_free(struct cfi_table *table)
{
    free((void *)table->bytes);
    free((void *)table->index);
    *table = (struct cfi_table){0};
}
