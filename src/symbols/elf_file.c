#include "symbols/elf_file.h"

#include <stdio.h>

#include "base/io.h"
#include "base/text.h"
#include "symbols/arch.h"

enum {
    MAX_SEGMENTS = 1024,
    MAX_NOTE_BYTES = 64 * 1024,
    MAX_READ_BYTES = 1 << 30,
};

void *elf_file_read(const struct elf_file *file, struct elf_range range)
{
    uint64_t file_bytes = (uint64_t)file->status.st_size;

    if (!range.size_bytes || range.size_bytes > MAX_READ_BYTES || range.offset > file_bytes ||
        range.size_bytes > file_bytes - range.offset)
        return NULL;

    void *bytes = memory_resize(NULL, range.size_bytes, 1);

    if (io_read_at(file->fd, bytes, range.size_bytes, range.offset))
        return bytes;
    free(bytes);
    return NULL;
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
            memcmp(bytes + name_at, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) != 0 ||
            note.n_descsz > ELF_BUILD_ID_CHARS / 2)
            continue;
        for (size_t i = 0; i < note.n_descsz; i++)
            snprintf(file->build_id + 2 * i, 3, "%02x", bytes[id_at + i]);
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

static void read_debug_link(struct elf_file *file, struct elf_range range)
{
    range.size_bytes = MIN(range.size_bytes, NAME_MAX);

    char *name = elf_file_read(file, range);

    if (name && !file->debug_link && memchr(name, '\0', range.size_bytes) && !strchr(name, '/'))
        file->debug_link = memory_copy_text(name);
    free(name);
}

static void read_sections(struct elf_file *file, Elf *elf)
{
    size_t names = 0;
    GElf_Shdr header;

    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;

        if (!name || header.sh_type == SHT_NOBITS)
            continue;

        struct elf_range range = {header.sh_addr, header.sh_offset, header.sh_size};

        file->has_symtab |= header.sh_type == SHT_SYMTAB;
        file->has_dwarf |= !strcmp(name, ".debug_info");
        if (header.sh_type == SHT_NOTE)
            read_build_id(file, elf, header.sh_offset, header.sh_size, header.sh_addralign);
        else if (!strcmp(name, ".eh_frame"))
            file->eh_frame = range;
        else if (text_starts_with(name, ".plt") || !strcmp(name, ".iplt"))
            vec_push(&file->plts, range);
        else if (!strcmp(name, ".gnu_debuglink"))
            read_debug_link(file, range);
    }
}

bool elf_file_open(struct elf_file *file, int fd, struct error *error)
{
    GElf_Ehdr header;

    *file = (struct elf_file){.fd = fd};
    fstat(fd, &file->status);

    Elf *elf = elf_file_begin(file);

    if (!elf || elf_kind(elf) != ELF_K_ELF || !gelf_getehdr(elf, &header)) {
        elf_end(elf);
        elf_file_close(file);
        return error_set(error, "it is not an ELF file");
    }
    file->is_native =
        header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_machine == ARCH_ELF_MACHINE;
    file->is_narrow =
        header.e_ident[EI_CLASS] == ELFCLASS32 && header.e_machine == ARCH_NARROW_ELF_MACHINE;
    file->entry_address = header.e_entry;
    read_segments(file, elf);
    read_sections(file, elf);
    elf_end(elf);
    return true;
}

void elf_file_close(struct elf_file *file)
{
    io_close(&file->fd);
    free(file->debug_link);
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

bool elf_file_code_address(const struct elf_file *file, uint64_t offset, uint64_t size_bytes,
                           uint64_t *address)
{
    const GElf_Phdr *best = NULL;

    /* Some linkers let segments share a page of the file, so an executable one is preferred. */
    for (size_t i = 0; i < file->segments.count; i++) {
        const GElf_Phdr *segment = &file->segments.items[i];

        if (segment->p_type == PT_LOAD && segment->p_offset < offset + size_bytes &&
            offset < segment->p_offset + segment->p_filesz && (!best || !(best->p_flags & PF_X)))
            best = segment;
    }
    if (best)
        *address = best->p_vaddr - best->p_offset + offset;
    return best != NULL;
}
