/* The headers of an ELF file that a target has in its memory. */
#ifndef DPROF_TARGET_MODULES_IMAGE_H
#define DPROF_TARGET_MODULES_IMAGE_H

#include <elf.h>
#include <stdbool.h>
#include <sys/types.h>

enum {
    MODULE_IMAGE_MAX_SEGMENTS = 64,
};

/* What is read of either word size is kept as 64-bit. */
struct module_image {
    pid_t tid;
    uint64_t address;
    uint64_t bias;
    bool is_compat;
    union {
        Elf32_Ehdr compat;
        Elf64_Ehdr wide;
    } header;
};

/* Reads the header at that address, and works out the bias. */
bool module_image_open(struct module_image *image, pid_t tid, uint64_t address);
/* Returns false after the last. */
bool module_image_read_segment(const struct module_image *image, size_t index, Elf64_Phdr *segment);

#endif
