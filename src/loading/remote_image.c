#include "loading/remote_image.h"

#include <libelf.h>
#include <sys/param.h>
#include <unistd.h>

#include "abi/gnu_hash.h"
#include "arch/machine.h"
#include "base/os/io.h"
#include "base/vec.h"
#include "procfs/remote_elf.h"

enum {
    MAX_DYNAMIC_BYTES = 16384,
    MAX_CHAIN = 256,
    MAX_NAME_BYTES = 64,
};

/* For a union of the two forms of a structure. */
#define EITHER(image, both, field) ((image)->is_compat ? (both).compat.field : (both).native.field)
#define SIZE_OF(image, both) ((image)->is_compat ? sizeof(both).compat : sizeof(both).native)

/* The loader adds the bias to each address, unless the section is read-only. */
static void read_dynamic(struct remote_image *image, uint64_t address, size_t size_bytes)
{
    uint8_t bytes[MAX_DYNAMIC_BYTES];
    union {
        Elf32_Dyn compat;
        Elf64_Dyn native;
    } entry;
    size_t step = SIZE_OF(image, entry);

    size_bytes = MIN(size_bytes, sizeof bytes);
    if (!io_read_at(image->memory_fd, bytes, size_bytes, address))
        return;
    for (size_t at = 0; at + step <= size_bytes; at += step) {
        memcpy(&entry, bytes + at, step);

        int64_t tag = EITHER(image, entry, d_tag);
        uint64_t value = EITHER(image, entry, d_un.d_ptr);
        uint64_t *table = tag == DT_SYMTAB     ? &image->symbols
                          : tag == DT_STRTAB   ? &image->names
                          : tag == DT_GNU_HASH ? &image->gnu_hash
                          : tag == DT_HASH     ? &image->hash
                                               : NULL;

        if (tag == DT_NULL)
            return;
        if (table)
            *table = value < image->bias ? value + image->bias : value;
    }
}

static void take_load_segment(struct remote_image *image, uint64_t start, const Elf64_Phdr *segment)
{
    uint64_t page_bytes = (uint64_t)getpagesize();

    if (!image->end)
        image->bias = start - segment->p_vaddr / page_bytes * page_bytes;
    image->end = image->bias + segment->p_vaddr + segment->p_memsz;
    if (image->bias + segment->p_vaddr < image->slack_end)
        image->slack_start = image->slack_end = 0;
    if (segment->p_flags == (PF_R | PF_X)) {
        image->slack_start = image->end;
        image->slack_end = roundup(image->end, page_bytes);
    }
}

bool remote_image_open(struct remote_image *image, int memory_fd, uint64_t start)
{
    struct remote_elf elf;

    if (!remote_elf_read(&elf, 0, memory_fd, start) ||
        elf.header.native.e_machine != (elf.is_compat ? ARCH_COMPAT_ELF_MACHINE : ARCH_ELF_MACHINE))
        return false;
    *image = (struct remote_image){.memory_fd = memory_fd, .is_compat = elf.is_compat};
    for (size_t i = 0; i < elf.segment_count; i++) {
        const Elf64_Phdr *segment = &elf.segments[i];

        if (segment->p_type == PT_LOAD)
            take_load_segment(image, start, segment);
        else if (segment->p_type == PT_DYNAMIC)
            read_dynamic(image, image->bias + segment->p_vaddr, segment->p_memsz);
    }
    return image->end != 0;
}

static uint32_t word_at(const struct remote_image *image, uint64_t table, uint64_t index)
{
    uint32_t word = 0;

    return io_read_at(image->memory_fd, &word, sizeof word, table + index * sizeof word) ? word : 0;
}

static bool matches(const struct remote_image *image, uint32_t index, const char *name,
                    struct remote_symbol *found)
{
    char text[MAX_NAME_BYTES];
    size_t size_bytes = MIN(strlen(name) + 1, sizeof text);
    union {
        Elf32_Sym compat;
        Elf64_Sym native;
    } symbol;

    if (!io_read_at(image->memory_fd, &symbol, SIZE_OF(image, symbol),
                    image->symbols + index * SIZE_OF(image, symbol)) ||
        EITHER(image, symbol, st_shndx) == SHN_UNDEF ||
        !io_read_at(image->memory_fd, text, size_bytes,
                    image->names + EITHER(image, symbol, st_name)) ||
        memcmp(text, name, size_bytes) != 0)
        return false;
    *found =
        (struct remote_symbol){EITHER(image, symbol, st_value), EITHER(image, symbol, st_size)};
    return true;
}

static uint32_t read_gnu_hash(const void *image, uint64_t position)
{
    return word_at(image, ((const struct remote_image *)image)->gnu_hash, position);
}

static bool search_gnu_hash(const struct remote_image *image, const char *name,
                            struct remote_symbol *symbol)
{
    struct gnu_hash table = gnu_hash_open(read_gnu_hash, image, image->is_compat ? 4 : 8);

    for (uint32_t index = 0; (index = gnu_hash_next(table, name, index));)
        if (matches(image, index, name, symbol))
            return true;
    return false;
}

static bool search_hash(const struct remote_image *image, const char *name,
                        struct remote_symbol *symbol)
{
    uint64_t bucket_count = word_at(image, image->hash, 0);
    uint32_t index =
        bucket_count ? word_at(image, image->hash, 2 + elf_hash(name) % bucket_count) : 0;

    for (size_t i = 0; index && i < MAX_CHAIN; i++) {
        if (matches(image, index, name, symbol))
            return true;
        index = word_at(image, image->hash, 2 + bucket_count + index);
    }
    return false;
}

bool remote_image_find(const struct remote_image *image, const char *name,
                       struct remote_symbol *symbol)
{
    if (image->gnu_hash)
        return search_gnu_hash(image, name, symbol);
    return image->hash && search_hash(image, name, symbol);
}

uint64_t remote_image_address(const struct remote_image *image, const char *name)
{
    struct remote_symbol symbol;

    return remote_image_find(image, name, &symbol) ? image->bias + symbol.value : 0;
}
