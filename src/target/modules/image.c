#include "target/modules/image.h"

#include <string.h>

#include "procfs/remote_memory.h"

static bool read_header(struct module_image *image)
{
    const unsigned char *ident = image->header.wide.e_ident;

    if (remote_memory_read(image->tid, image->address, &image->header, sizeof image->header) !=
            sizeof image->header ||
        memcmp(ident, ELFMAG, SELFMAG) != 0)
        return false;
    image->is_compat = ident[EI_CLASS] == ELFCLASS32;
    return true;
}

bool module_image_read_segment(const struct module_image *image, size_t index, Elf64_Phdr *segment)
{
    Elf32_Phdr compat = {0};

    if (index >= MODULE_IMAGE_MAX_SEGMENTS)
        return false;
    if (!image->is_compat)
        return index < image->header.wide.e_phnum &&
               remote_memory_read(image->tid,
                                  image->address + image->header.wide.e_phoff +
                                      index * sizeof *segment,
                                  segment, sizeof *segment) == sizeof *segment;

    size_t size_bytes = remote_memory_read(
        image->tid, image->address + image->header.compat.e_phoff + index * sizeof compat, &compat,
        sizeof compat);

    *segment = (Elf64_Phdr){.p_type = compat.p_type,
                            .p_flags = compat.p_flags,
                            .p_offset = compat.p_offset,
                            .p_vaddr = compat.p_vaddr,
                            .p_filesz = compat.p_filesz,
                            .p_memsz = compat.p_memsz};
    return index < image->header.compat.e_phnum && size_bytes == sizeof compat;
}

bool module_image_open(struct module_image *image, pid_t tid, uint64_t address)
{
    Elf64_Phdr segment;

    *image = (struct module_image){.tid = tid, .address = address, .bias = address};
    if (!read_header(image))
        return false;
    for (size_t i = 0; module_image_read_segment(image, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && !segment.p_offset) {
            image->bias = address - segment.p_vaddr;
            break;
        }
    }
    return true;
}
