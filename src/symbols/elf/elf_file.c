#include "symbols/elf/elf_file.h"

#include <errno.h>
#include <stdio.h>

#include "abi/byte_cursor.h"
#include "abi/stub_call.h"
#include "arch/machine.h"
#include "base/os/io.h"
#include "base/text.h"

enum {
    MAX_SEGMENTS = 1024,
    MAX_NOTE_BYTES = 64 * 1024,
    MAX_LINK_BYTES = PATH_MAX + 256,
    MAX_READ_BYTES = 1 << 30,
};

static bool is_inside(const struct elf_file *file, struct elf_range range)
{
    uint64_t file_bytes = (uint64_t)file->status.st_size;

    return range.offset <= file_bytes && range.size_bytes <= file_bytes - range.offset;
}

void *elf_file_read(const struct elf_file *file, struct elf_range range)
{
    if (!range.size_bytes || range.size_bytes > MAX_READ_BYTES || !is_inside(file, range))
        return NULL;

    void *bytes = malloc(range.size_bytes);

    if (bytes && io_read_at(file->fd, bytes, range.size_bytes, range.offset))
        return bytes;
    free(bytes);
    return NULL;
}

static void format_id(char id[ELF_BUILD_ID_CHARS], const uint8_t *bytes, uint64_t size_bytes)
{
    for (size_t i = 0; size_bytes <= ELF_BUILD_ID_CHARS / 2 && i < size_bytes; i++)
        snprintf(id + 2 * i, 3, "%02x", bytes[i]);
}

static void read_build_id(struct elf_file *file, Elf *elf, uint64_t offset, uint64_t size_bytes,
                          uint64_t alignment)
{
    if (file->build_id[0] || size_bytes > MAX_NOTE_BYTES)
        return;

    Elf_Data *data = elf_getdata_rawchunk(elf, (int64_t)offset, size_bytes,
                                          alignment == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
    GElf_Nhdr note;
    size_t name_at;
    size_t id_at;

    for (size_t next = 0; data && (next = gelf_getnote(data, next, &note, &name_at, &id_at));) {
        const uint8_t *bytes = data->d_buf;

        if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof ELF_NOTE_GNU ||
            memcmp(bytes + name_at, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) != 0)
            continue;
        format_id(file->build_id, bytes + id_at, note.n_descsz);
        return;
    }
}

static void read_segments(struct elf_file *file, Elf *elf)
{
    size_t count = 0;
    GElf_Phdr segment;

    elf_getphdrnum(elf, &count);
    for (int i = 0; (size_t)i < MIN(count, MAX_SEGMENTS) && gelf_getphdr(elf, i, &segment); i++) {
        vec_push(&file->segments, segment);
        if (segment.p_type == PT_NOTE)
            read_build_id(file, elf, segment.p_offset, segment.p_filesz, segment.p_align);
        if (segment.p_type == PT_GNU_EH_FRAME)
            file->eh_frame_header =
                (struct elf_range){segment.p_vaddr, segment.p_offset, segment.p_filesz};
    }
}

/* A name, padding to four bytes, and a CRC. */
static void parse_debug_link(struct elf_file *file, struct byte_cursor link)
{
    struct byte_cursor start = link;
    const char *name = byte_cursor_text(&link);

    if (!name || !*name || strchr(name, '/') || file->debug_link)
        return;
    link = byte_cursor_after(start, strlen(name) / sizeof(uint32_t) + 1, sizeof(uint32_t));
    file->debug_link_crc = (uint32_t)byte_cursor_fixed(&link, sizeof(uint32_t));
    if (!link.has_failed)
        file->debug_link = memory_copy_text(name);
}

static void set_supplement(struct elf_file *file, const char *path, struct byte_cursor id)
{
    if (!path || file->supplement_path)
        return;
    file->supplement_path = memory_copy_text(path);
    format_id(file->supplement_id, id.next, id.left_bytes);
}

/* A path and a build-id. */
static void parse_alt_link(struct elf_file *file, struct byte_cursor link)
{
    const char *path = byte_cursor_text(&link);

    set_supplement(file, path, link);
}

/* DWARF 5's form of the same. The supplement has it too, and no build-id but this checksum. */
static void parse_debug_sup(struct elf_file *file, struct byte_cursor link)
{
    link = byte_cursor_after(link, 1, sizeof(uint16_t)); /* the version */

    bool is_supplement = byte_cursor_fixed(&link, 1);
    const char *path = byte_cursor_text(&link);
    struct byte_cursor checksum = byte_cursor_block(&link);

    if (is_supplement)
        format_id(file->build_id, checksum.next, checksum.left_bytes);
    else
        set_supplement(file, path, checksum);
}

/* The names of the tools that made the file. */
static void parse_comment(struct elf_file *file, struct byte_cursor comment)
{
    for (const char *tool; (tool = byte_cursor_text(&comment));)
        file->may_be_folded |=
            text_starts_with(tool, "Linker: ") || text_starts_with(tool, "mold ");
}

static void read_link(struct elf_file *file, struct elf_range range,
                      void (*parse)(struct elf_file *file, struct byte_cursor link))
{
    range.size_bytes = MIN(range.size_bytes, MAX_LINK_BYTES);

    AUTO_FREE uint8_t *bytes = elf_file_read(file, range);

    if (bytes)
        parse(file, (struct byte_cursor){.next = bytes, .left_bytes = range.size_bytes});
}

static void read_named_section(struct elf_file *file, const char *name, struct elf_range range)
{
    file->has_dwarf |= !strcmp(name, ".debug_info") || !strcmp(name, ".zdebug_info");
    file->is_package |= !strcmp(name, ".debug_cu_index");
    file->is_go |= !strcmp(name, ".go.buildinfo");
    if (!strcmp(name, ".eh_frame"))
        file->eh_frame = range;
    else if (!strcmp(name, ".text"))
        file->text = range;
    else if (!strcmp(name, ".rela.dyn") || !strcmp(name, ".rela"))
        file->relocations = range;
    else if (text_ends_with(name, ".gopclntab"))
        file->go_table = range;
    else if (!strcmp(name, ".data.rel.ro"))
        file->relocated = range;
    else if (!strcmp(name, ".go.module"))
        file->go_module = range;
    else if (text_starts_with(name, ".plt") || !strcmp(name, ".iplt"))
        vec_push(&file->plts, range);
    else if (!strcmp(name, ".gnu_debugdata"))
        file->mini_debug = range;
    else if (!strcmp(name, STUB_SECTION))
        file->hook_stub = range;
    else if (!strcmp(name, ".gnu_debuglink"))
        read_link(file, range, parse_debug_link);
    else if (!strcmp(name, ".gnu_debugaltlink"))
        read_link(file, range, parse_alt_link);
    else if (!strcmp(name, ".debug_sup"))
        read_link(file, range, parse_debug_sup);
    else if (!strcmp(name, ".comment"))
        read_link(file, range, parse_comment);
}

static void read_sections(struct elf_file *file, Elf *elf)
{
    size_t names = 0;
    GElf_Shdr header;

    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;

        file->is_damaged |= !name;
        if (!name || header.sh_type == SHT_NOBITS)
            continue;

        struct elf_range range = {header.sh_addr, header.sh_offset, header.sh_size};

        if (!is_inside(file, range)) {
            file->is_damaged = true;
            continue;
        }
        file->has_symtab |= header.sh_type == SHT_SYMTAB;
        file->may_be_folded |= !strcmp(name, ".note.gnu.gold-version");
        if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM ||
            header.sh_type == SHT_STRTAB)
            file->symbol_bytes += header.sh_size;
        if (header.sh_type == SHT_NOTE)
            read_build_id(file, elf, header.sh_offset, header.sh_size, header.sh_addralign);
        else
            read_named_section(file, name, range);
    }
}

bool elf_file_open(struct elf_file *file, int fd, struct error *error)
{
    GElf_Ehdr header;

    *file = (struct elf_file){.fd = fd};
    fstat(fd, &file->status);
    errno = 0;

    Elf *elf = elf_file_begin(file);

    if (!elf || elf_kind(elf) != ELF_K_ELF || !gelf_getehdr(elf, &header)) {
        elf_end(elf);
        elf_file_close(file);
        return error_set(error, "%s",
                         errno == ENOMEM ? OUT_OF_MEMORY_CAUSE : "it is not an ELF file");
    }
    file->is_native =
        header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_machine == ARCH_ELF_MACHINE;
    file->is_compat =
        header.e_ident[EI_CLASS] == ELFCLASS32 && header.e_machine == ARCH_COMPAT_ELF_MACHINE;
    file->entry_address = header.e_entry;
    file->is_damaged = header.e_shoff && !elf_nextscn(elf, NULL);
    read_segments(file, elf);
    read_sections(file, elf);
    elf_end(elf);
    if (!file->is_damaged || errno != ENOMEM)
        return true;
    elf_file_close(file);
    return error_set(error, OUT_OF_MEMORY_CAUSE);
}

void elf_file_close(struct elf_file *file)
{
    io_close(&file->fd);
    free(file->debug_link);
    free(file->supplement_path);
    vec_free(&file->segments);
    vec_free(&file->plts);
    *file = ELF_FILE_CLOSED;
}

bool elf_file_has_changed(const struct elf_file *file)
{
    struct stat now;

    return fstat(file->fd, &now) != 0 || now.st_size != file->status.st_size ||
           now.st_mtim.tv_sec != file->status.st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != file->status.st_mtim.tv_nsec;
}

Elf *elf_file_begin(const struct elf_file *file)
{
    elf_version(EV_CURRENT);
    return elf_file_has_changed(file) ? NULL : elf_begin(file->fd, ELF_C_READ, NULL);
}

struct elf_range elf_file_range_at(const struct elf_file *file, uint64_t address)
{
    for (size_t i = 0; i < file->segments.count; i++) {
        const GElf_Phdr *segment = &file->segments.items[i];
        uint64_t skipped = address - segment->p_vaddr;

        if (segment->p_type == PT_LOAD && skipped < segment->p_filesz)
            return (struct elf_range){address, segment->p_offset + skipped,
                                      segment->p_filesz - skipped};
    }
    return (struct elf_range){0};
}

uint64_t elf_file_code_address(const struct elf_file *file, uint64_t offset, uint64_t size_bytes)
{
    const GElf_Phdr *best = NULL;

    /* Some linkers let segments share a page of the file, so an executable one is preferred. */
    vec_for_each (const GElf_Phdr, segment, &file->segments)
        if (segment->p_type == PT_LOAD && segment->p_offset < offset + size_bytes &&
            offset < segment->p_offset + segment->p_filesz && (!best || !(best->p_flags & PF_X)))
            best = segment;
    return best ? best->p_vaddr - best->p_offset + offset : offset;
}
