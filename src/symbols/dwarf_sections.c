#include "symbols/dwarf_sections.h"

#include <libdeflate.h>
#include <zstd.h>

#include "base/io.h"

enum {
    COMPRESSION_ZSTD = 2, /* ELFCOMPRESS_ZSTD, which older headers lack */
};

static const char *wanted_name(const char *name)
{
    static const char *const names[] = {".debug_info",     ".debug_abbrev", ".debug_line",
                                        ".debug_line_str", ".debug_str",    ".debug_str_offsets",
                                        ".debug_addr",     ".debug_ranges", ".debug_rnglists",
                                        ".debug_aranges"};

    for (size_t i = 0; name && i < ARRAY_COUNT(names); i++)
        if (!strcmp(name, names[i]))
            return names[i];
    return NULL;
}

static bool read_compression(const struct dwarf_sections *sections, struct dwarf_section *section)
{
    union {
        Elf32_Chdr narrow;
        Elf64_Chdr wide;
    } header;
    bool is_wide = sections->address_bytes == sizeof(Elf64_Addr);
    size_t header_bytes = is_wide ? sizeof header.wide : sizeof header.narrow;

    if (section->stored.size_bytes < header_bytes ||
        !io_read_at(sections->file->fd, &header, header_bytes, section->stored.offset))
        return false;
    section->compression = is_wide ? header.wide.ch_type : header.narrow.ch_type;
    section->size_bytes = is_wide ? header.wide.ch_size : header.narrow.ch_size;
    section->stored.offset += header_bytes;
    section->stored.size_bytes -= header_bytes;
    return section->compression == ELFCOMPRESS_ZLIB || section->compression == COMPRESSION_ZSTD;
}

void dwarf_sections_list(struct dwarf_sections *sections, const struct elf_file *file)
{
    Elf *elf = elf_file_begin(file);
    size_t names = 0;
    GElf_Shdr header;

    *sections = (struct dwarf_sections){.file = file,
                                        .address_bytes = gelf_getclass(elf) == ELFCLASS32 ? 4 : 8};
    vec_push(&sections->list, (struct dwarf_section){.name = ""});
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *next = NULL; (next = elf_nextscn(elf, next)) && gelf_getshdr(next, &header);) {
        struct dwarf_section section = {
            .name = wanted_name(elf_strptr(elf, names, header.sh_name)),
            .stored = {.offset = header.sh_offset, .size_bytes = header.sh_size},
            .size_bytes = header.sh_size};

        if (section.name && header.sh_type != SHT_NOBITS &&
            (!(header.sh_flags & SHF_COMPRESSED) || read_compression(sections, &section))) {
            vec_push(&sections->list, section);
            sections->total_bytes += MIN(section.size_bytes, UINT64_MAX >> 24);
        }
    }
    elf_end(elf);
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

    if (section->bytes || elf_file_has_changed(sections->file))
        return section->bytes;

    uint8_t *stored = elf_file_read(sections->file, section->stored);

    if (!stored || !section->compression)
        return section->bytes = stored;
    section->bytes = memory_resize(NULL, section->size_bytes, 1);
    if (!expand(section, stored, section->bytes)) {
        free(section->bytes);
        section->bytes = NULL;
        section->stored.size_bytes = 0; /* so that it isn't tried again */
    }
    free(stored);
    return section->bytes;
}

void dwarf_sections_free(struct dwarf_sections *sections)
{
    for (size_t i = 0; i < sections->list.count; i++)
        free(sections->list.items[i].bytes);
    vec_free(&sections->list);
}
