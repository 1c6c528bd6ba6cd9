#include "cfi/table.h"

/* Pointer encodings (DW_EH_PE_), from the Linux Standard Base. */
enum {
    ENCODING_SIZE = 0x07,
    ENCODING_FORMAT = 0x0f,
    ENCODING_SIGNED = 0x08,
    ENCODING_ABSOLUTE = 0x00,
    ENCODING_UDATA4 = 0x03,
    ENCODING_SDATA4 = 0x0b,
    ENCODING_FROM_PC = 0x10,
    ENCODING_FROM_DATA = 0x30,
};

enum {
    MAX_AUGMENTATION_BYTES = 16,
    VERSION_WITH_SIZES = 4, /* of an address and a segment selector */
};

/* A CIE or an FDE. */
struct entry {
    struct byte_cursor body; /* after the id */
    bool is_cie;
    uint64_t cie_position; /* for an FDE */
};

uint64_t cfi_table_read_pointer(const struct cfi_table *table, struct byte_cursor *cursor,
                                unsigned encoding)
{
    /* No linker emits LEB128 pointers. A size of 0 fails the cursor. */
    const uint8_t sizes[ENCODING_SIZE + 1] = {table->word_bytes, 0, 2, 4, 8};
    size_t size_bytes =
        encoding > (ENCODING_FROM_PC | ENCODING_FORMAT) ? 0 : sizes[encoding & ENCODING_SIZE];
    uint64_t place = table->address + ((uintptr_t)cursor->next - (uintptr_t)table->bytes);
    uint64_t value = byte_cursor_fixed(cursor, size_bytes);

    if (encoding & ENCODING_SIGNED)
        value = (uint64_t)sign_extend(value, size_bytes);
    if (encoding & ENCODING_FROM_PC)
        value += place;
    return table->word_bytes == sizeof(uint32_t) ? (uint32_t)value : value;
}

/* Consumes the entry. */
static struct entry read_entry(const struct cfi_table *table, struct byte_cursor *cursor)
{
    uint64_t length = byte_cursor_fixed(cursor, sizeof(uint32_t));
    bool is_dwarf64 = length == UINT32_MAX;
    struct byte_cursor body =
        byte_cursor_take(cursor, is_dwarf64 ? byte_cursor_fixed(cursor, sizeof(uint64_t)) : length);
    uint64_t id_position = (uintptr_t)body.next - (uintptr_t)table->bytes;
    uint64_t id = byte_cursor_fixed(&body, is_dwarf64 && table->is_debug_frame ? sizeof(uint64_t)
                                                                               : sizeof(uint32_t));

    if (table->is_debug_frame)
        return (struct entry){body, id == (is_dwarf64 ? UINT64_MAX : UINT32_MAX), id};
    return (struct entry){body, id == 0, id_position - id};
}

static bool read_augmentation(const struct cfi_table *table, const char *letters,
                              struct byte_cursor *cie, struct cfi_fde *fde)
{
    /* Only a length, which 'z' announces, lets a reader skip what it doesn't know. */
    struct byte_cursor data = *letters == 'z' ? byte_cursor_block(cie) : (struct byte_cursor){0};

    fde->address_encoding = ENCODING_ABSOLUTE;
    fde->is_signal_frame = false;
    for (const char *letter = letters; *letter && !data.has_failed; letter++) {
        if (*letter == 'S')
            fde->is_signal_frame = true;
        else if (*letters != 'z')
            return false;
        else if (*letter == 'R')
            fde->address_encoding = (uint8_t)byte_cursor_fixed(&data, 1);
        else if (*letter == 'L')
            byte_cursor_fixed(&data, 1);
        else if (*letter == 'P')
            cfi_table_read_pointer(table, &data, byte_cursor_fixed(&data, 1) & ENCODING_FORMAT);
    }
    return !data.has_failed;
}

/* Fills in the FDE's part from a CIE. Returns the augmentation string, or NULL on failure. */
static const char *read_cie(const struct cfi_table *table, struct byte_cursor cie,
                            struct cfi_fde *fde)
{
    uint64_t version = byte_cursor_fixed(&cie, 1);

    /* Every FDE reads its CIE again, so an endless string would take quadratic time. */
    if (!cie.left_bytes ||
        !memchr(cie.next, '\0',
                cie.left_bytes < MAX_AUGMENTATION_BYTES ? (size_t)cie.left_bytes
                                                        : MAX_AUGMENTATION_BYTES))
        return NULL;

    const char *letters = byte_cursor_text(&cie);

    if (version >= VERSION_WITH_SIZES)
        byte_cursor_take(&cie, 2);
    fde->code_factor = byte_cursor_leb128(&cie);
    fde->data_factor = byte_cursor_signed_leb128(&cie);

    uint64_t ra_column = version == 1 ? byte_cursor_fixed(&cie, 1) : byte_cursor_leb128(&cie);

    if (!letters || !version || ra_column > UINT8_MAX ||
        !read_augmentation(table, letters, &cie, fde) || cie.has_failed)
        return NULL;
    fde->ra_column = (uint8_t)ra_column;
    fde->initial_instructions = cie;
    return letters;
}

/* Consumes the entry, and fails if it isn't a sound FDE. */
static bool read_fde(const struct cfi_table *table, struct byte_cursor *cursor, struct cfi_fde *fde)
{
    struct entry own = read_entry(table, cursor);
    struct byte_cursor at_cie = cfi_table_at(table, own.cie_position);
    struct entry cie = read_entry(table, &at_cie);
    const char *letters = !own.is_cie && cie.is_cie ? read_cie(table, cie.body, fde) : NULL;

    if (!letters)
        return false;
    fde->start = cfi_table_read_pointer(table, &own.body, fde->address_encoding);
    fde->end = fde->start +
               cfi_table_read_pointer(table, &own.body, fde->address_encoding & ENCODING_FORMAT);
    if (*letters == 'z')
        byte_cursor_block(&own.body);
    fde->instructions = own.body;
    return !own.body.has_failed;
}

uint64_t cfi_table_read_header(struct cfi_table *table, struct byte_cursor header, uint64_t address)
{
    struct cfi_table section = {
        .bytes = header.next, .address = address, .word_bytes = table->word_bytes};
    uint64_t version = byte_cursor_fixed(&header, 1);
    unsigned frame_encoding = (unsigned)byte_cursor_fixed(&header, 1);
    uint64_t count_encoding = byte_cursor_fixed(&header, 1);
    uint64_t index_encoding = byte_cursor_fixed(&header, 1);
    uint64_t frame_address = cfi_table_read_pointer(&section, &header, frame_encoding);

    if (header.has_failed)
        return 0;

    uint64_t count = byte_cursor_fixed(&header, sizeof(uint32_t));

    if (count && version == 1 && count_encoding == ENCODING_UDATA4 &&
        index_encoding == (ENCODING_FROM_DATA | ENCODING_SDATA4) &&
        (uintptr_t)header.next % _Alignof(struct cfi_index_entry) == 0 &&
        count <= header.left_bytes / sizeof *table->index) {
        table->index = (const void *)header.next;
        table->index_count = (size_t)count;
        table->index_base = address;
    }
    return frame_address;
}

size_t cfi_table_count_entries(const struct cfi_table *table)
{
    size_t count = 0;

    for (struct byte_cursor rest = cfi_table_at(table, 0); rest.left_bytes;)
        count += !read_entry(table, &rest).body.has_failed;
    return count;
}

static bool precedes(struct cfi_index_entry left, struct cfi_index_entry right)
{
    return left.start != right.start ? left.start < right.start : left.fde < right.fde;
}

/* Shell's sort needs no memory, and is quick for entries that are mostly in order already. */
static void sort(struct cfi_index_entry *index, size_t count)
{
    for (size_t gap = count; gap > 1;) {
        gap = gap < 3 ? 1 : gap / 3 | 1;
        for (size_t i = gap; i < count; i++) {
            struct cfi_index_entry entry = index[i];
            size_t place = i;

            for (; place >= gap && precedes(entry, index[place - gap]); place -= gap)
                index[place] = index[place - gap];
            index[place] = entry;
        }
    }
}

void cfi_table_build_index(struct cfi_table *table, struct cfi_index_entry *index, size_t room)
{
    size_t count = 0;
    struct cfi_fde fde;

    for (struct byte_cursor rest = cfi_table_at(table, 0); rest.left_bytes && count < room;) {
        uint64_t position = table->size_bytes - rest.left_bytes;

        /* In .debug_frame, the linker leaves a start of 0 for a function that it has dropped. */
        if (!read_fde(table, &rest, &fde) || !fde.start || fde.start >= fde.end)
            continue;

        int64_t start = (int64_t)(fde.start - table->address);

        if (start == (int32_t)start && position <= INT32_MAX)
            index[count++] = (struct cfi_index_entry){(int32_t)start, (int32_t)position};
    }
    sort(index, count);
    table->index = index;
    table->index_count = count;
    table->index_base = table->address;
}

bool cfi_table_floor(const struct cfi_table *table, uint64_t address, struct cfi_fde *fde)
{
    int64_t wanted = (int64_t)(address - table->index_base);
    size_t low = 0;
    size_t high = table->index_count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (table->index[middle].start <= wanted)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return false;

    uint64_t fde_address = table->index_base + (uint64_t)(int64_t)table->index[low - 1].fde;
    struct byte_cursor cursor = cfi_table_at(table, fde_address - table->address);

    return read_fde(table, &cursor, fde) && fde->start <= address;
}

bool cfi_table_find(const struct cfi_table *table, uint64_t address, struct cfi_fde *fde)
{
    return cfi_table_floor(table, address, fde) && address < fde->end;
}
