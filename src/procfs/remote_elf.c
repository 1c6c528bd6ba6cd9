#include "procfs/remote_elf.h"

#include <string.h>
#include <sys/param.h>

#include "base/os/io.h"
#include "procfs/remote_memory.h"

static bool read_at(pid_t tid, int memory_fd, uint64_t address, void *bytes, size_t size_bytes)
{
    return memory_fd >= 0 ? io_read_at(memory_fd, bytes, size_bytes, address)
                          : remote_memory_read(tid, address, bytes, size_bytes) == size_bytes;
}

static bool read_segments(struct remote_elf *elf, pid_t tid, int memory_fd, uint64_t address)
{
    const union elf_header *header = &elf->header;
    Elf32_Phdr compat[REMOTE_ELF_MAX_SEGMENTS];

    elf->segment_count = MIN(elf->is_compat ? header->compat.e_phnum : header->native.e_phnum,
                             REMOTE_ELF_MAX_SEGMENTS);
    if (!elf->is_compat)
        return read_at(tid, memory_fd, address + header->native.e_phoff, elf->segments,
                       elf->segment_count * sizeof *elf->segments);
    if (!read_at(tid, memory_fd, address + header->compat.e_phoff, compat,
                 elf->segment_count * sizeof *compat))
        return false;
    for (size_t i = 0; i < elf->segment_count; i++)
        elf->segments[i] = (Elf64_Phdr){.p_type = compat[i].p_type,
                                        .p_flags = compat[i].p_flags,
                                        .p_offset = compat[i].p_offset,
                                        .p_vaddr = compat[i].p_vaddr,
                                        .p_filesz = compat[i].p_filesz,
                                        .p_memsz = compat[i].p_memsz};
    return true;
}

bool remote_elf_read(struct remote_elf *elf, pid_t tid, int memory_fd, uint64_t address)
{
    if (!read_at(tid, memory_fd, address, &elf->header, sizeof elf->header) ||
        memcmp(elf->header.native.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    elf->is_compat = elf->header.native.e_ident[EI_CLASS] == ELFCLASS32;
    elf->bias = address;
    if (!read_segments(elf, tid, memory_fd, address))
        return false;
    for (size_t i = 0; i < elf->segment_count; i++) {
        if (elf->segments[i].p_type == PT_LOAD && !elf->segments[i].p_offset) {
            elf->bias -= elf->segments[i].p_vaddr;
            break;
        }
    }
    return true;
}

void remote_elf_drop_sections(union elf_header *header)
{
    if (header->native.e_ident[EI_CLASS] == ELFCLASS32)
        header->compat.e_shoff = header->compat.e_shnum = header->compat.e_shstrndx = 0;
    else
        header->native.e_shoff = header->native.e_shnum = header->native.e_shstrndx = 0;
}
