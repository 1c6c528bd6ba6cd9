#include "symbols/dwarf/sections.h"

#include <endian.h>
#include <libdeflate.h>
#include <zstd.h>

#include "base/os/io.h"
#include "base/text.h"

enum {
    COMPRESSION_ZSTD = 2, /* ELFCOMPRESS_ZSTD, which older headers lack */
};

static const char *const main_names[] = {
    ".debug_info",     ".debug_abbrev",      ".debug_line", ".debug_line_str",
    ".debug_str",      ".debug_str_offsets", ".debug_addr", ".debug_ranges",
    ".debug_rnglists", ".debug_aranges",     NULL};
static const char *const split_names[] = {".debug_info.dwo",
                                          ".debug_abbrev.dwo",
                                          ".debug_str.dwo",
                                          ".debug_str_offsets.dwo",
                                          ".debug_rnglists.dwo",
                                          ".debug_cu_index",
                                          NULL};

static const char *wanted_name(const char *const *names, const char *name)
{
    if (!name || name[0] != '.')
        return NULL;
    for (name += text_starts_with(name, ".z") ? 2 : 1; *names; names++)
        if (!strcmp(name, *names + 1))
            return *names;
    return NULL;
}

/* Before SHF_COMPRESSED, a compressed section was named ".zdebug_" and had this header. */
static bool read_old_compression(const struct dwarf_sections *sections,
                                 struct dwarf_section *section)
{
    struct __attribute__((packed)) {
        char magic[4];
        uint64_t big_endian_size;
    } header;

    if (section->stored.size_bytes < sizeof header ||
        !io_read_at(sections->file->fd, &header, sizeof header, section->stored.offset))
        return false;
    section->compression = ELFCOMPRESS_ZLIB;
    section->size_bytes = be64toh(header.big_endian_size);
    section->stored.offset += sizeof header;
    section->stored.size_bytes -= sizeof header;
    return !memcmp(header.magic, "ZLIB", sizeof header.magic);
}

static bool read_compression(const struct dwarf_sections *sections, struct dwarf_section *section)
{
    union {
        Elf32_Chdr compat;
        Elf64_Chdr native;
    } header;
    bool is_native = sections->address_bytes == sizeof(Elf64_Addr);
    size_t header_bytes = is_native ? sizeof header.native : sizeof header.compat;

    if (section->stored.size_bytes < header_bytes ||
        !io_read_at(sections->file->fd, &header, header_bytes, section->stored.offset))
        return false;
    section->compression = is_native ? header.native.ch_type : header.compat.ch_type;
    section->size_bytes = is_native ? header.native.ch_size : header.compat.ch_size;
    section->stored.offset += header_bytes;
    section->stored.size_bytes -= header_bytes;
    return section->compression == ELFCOMPRESS_ZLIB || section->compression == COMPRESSION_ZSTD;
}

/* Returns 0 if there is none. */
static size_t index_of(const struct dwarf_sections *sections, const char *name)
{
    for (size_t i = 1; i < sections->list.count; i++)
        if (!strcmp(sections->list.items[i].name, name))
            return i;
    return 0;
}

static uint64_t summable_bytes(const struct dwarf_section *section)
{
    return MIN(section->size_bytes, UINT64_MAX >> 24);
}

/* In a .dwo file, gcc puts each type unit in a .debug_info.dwo of its own, and the code's last. */
static void add(struct dwarf_sections *sections, struct dwarf_section section)
{
    size_t index = index_of(sections, section.name);

    if (!section.size_bytes)
        return;
    if (index) {
        sections->total_bytes -= summable_bytes(&sections->list.items[index]);
        sections->list.items[index] = section;
    } else {
        vec_push(&sections->list, section);
    }
    sections->total_bytes += summable_bytes(&section);
}

void dwarf_sections_start(struct dwarf_sections *sections, const struct elf_file *file,
                          uint8_t address_bytes)
{
    *sections = (struct dwarf_sections){.file = file, .address_bytes = address_bytes};
    vec_push(&sections->list, (struct dwarf_section){.name = ""});
}

void dwarf_sections_list(struct dwarf_sections *sections, const struct elf_file *file,
                         enum dwarf_file_kind kind)
{
    Elf *elf = elf_file_begin(file);
    size_t names = 0;
    GElf_Shdr header;

    dwarf_sections_start(sections, file, gelf_getclass(elf) == ELFCLASS32 ? 4 : 8);
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *next = NULL; (next = elf_nextscn(elf, next)) && gelf_getshdr(next, &header);) {
        const char *name = elf_strptr(elf, names, header.sh_name);
        struct dwarf_section section = {
            .name = wanted_name(kind == DWARF_FILE_SPLIT ? split_names : main_names, name),
            .stored = {.offset = header.sh_offset, .size_bytes = header.sh_size},
            .size_bytes = header.sh_size};

        if (!section.name || header.sh_type == SHT_NOBITS)
            continue;
        if (header.sh_flags & SHF_COMPRESSED
                ? read_compression(sections, &section)
                : name[1] != 'z' || read_old_compression(sections, &section))
            add(sections, section);
    }
    elf_end(elf);
}

/* A part is read from the file if it can be, which a part of a compressed section can't. */
void dwarf_sections_add_part(struct dwarf_sections *sections, struct dwarf_sections *whole,
                             const char *name, uint64_t offset, uint64_t size_bytes)
{
    size_t index = index_of(whole, name);
    const struct dwarf_section *section = &whole->list.items[index];
    struct dwarf_section part = {
        .name = section->name,
        .stored = {.offset = section->stored.offset + offset, .size_bytes = size_bytes},
        .size_bytes = size_bytes};

    if (!index || offset > section->size_bytes || size_bytes > section->size_bytes - offset ||
        (section->compression && !dwarf_sections_load(whole, index)))
        return;
    part.is_borrowed = section->bytes != NULL;
    part.bytes = section->bytes ? section->bytes + offset : NULL;
    add(sections, part);
}

uint64_t dwarf_sections_own_bytes(const struct dwarf_sections *sections)
{
    uint64_t size_bytes = 0;

    for (size_t i = 0; i < sections->list.count; i++)
        if (!sections->list.items[i].is_borrowed)
            size_bytes += summable_bytes(&sections->list.items[i]);
    return size_bytes;
}

static bool expand(const struct dwarf_section *section, const uint8_t *stored, uint8_t *bytes)
{
    if (section->compression == COMPRESSION_ZSTD)
        return ZSTD_decompress(bytes, section->size_bytes, stored, section->stored.size_bytes) ==
               section->size_bytes;

    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    bool is_expanded = decompressor && libdeflate_zlib_decompress(
                                           decompressor, stored, section->stored.size_bytes, bytes,
                                           section->size_bytes, NULL) == LIBDEFLATE_SUCCESS;

    libdeflate_free_decompressor(decompressor);
    return is_expanded;
}

uint8_t *dwarf_sections_load(struct dwarf_sections *sections, size_t index)
{
    struct dwarf_section *section = &sections->list.items[index];

    if (section->bytes || section->size_bytes > DWARF_MAX_BYTES || !sections->file ||
        elf_file_has_changed(sections->file))
        return section->bytes;

    uint8_t *stored = elf_file_read(sections->file, section->stored);

    if (!stored || !section->compression)
        return section->bytes = stored;
    section->bytes = malloc(section->size_bytes);
    if (section->bytes && !expand(section, stored, section->bytes)) {
        free(section->bytes);
        section->bytes = NULL;
        section->stored.size_bytes = 0; /* so that it isn't tried again */
    }
    free(stored);
    return section->bytes;
}

struct byte_cursor dwarf_sections_read(struct dwarf_sections *sections, const char *name)
{
    size_t index = index_of(sections, name);
    const uint8_t *bytes = index ? dwarf_sections_load(sections, index) : NULL;

    return (struct byte_cursor){.next = bytes,
                                .left_bytes = bytes ? sections->list.items[index].size_bytes : 0};
}

bool dwarf_sections_detach(struct dwarf_sections *sections)
{
    bool is_whole = true;

    for (size_t i = 1; is_whole && i < sections->list.count; i++)
        is_whole = dwarf_sections_load(sections, i) != NULL;
    sections->file = NULL;
    return is_whole;
}

void dwarf_sections_free(struct dwarf_sections *sections)
{
    for (size_t i = 0; i < sections->list.count; i++)
        if (!sections->list.items[i].is_borrowed)
            free(sections->list.items[i].bytes);
    vec_free(&sections->list);
}
