/* An ELF file as a module: its headers, unwind tables, symbols and DWARF. */
#include "fuzz.h"

#include <fcntl.h>

#include "preflight/program_kind.h"
#include "symbols/module_symbols.h"

enum {
    MAX_FUNCTIONS = 16,
    MAX_DATA_BYTES = 1024,
    DATA_STEP_BYTES = 88,
};

static void look_up(struct module *module, struct debug_sources *sources, uint64_t address)
{
    struct source_chain chain;
    notice_list notices = {0};

    fuzz_unwind_at(&module->eh_frame, address);
    if (module_symbols_find_name(module, sources, address, &chain, &notices))
        module_symbols_find_lines(module, address, &chain, &notices);
    notice_list_free(&notices);
}

static void look_up_data(struct module *module, struct debug_sources *sources)
{
    for (size_t i = 0; i < module->file.segments.count && i < MAX_FUNCTIONS; i++) {
        const GElf_Phdr *segment = &module->file.segments.items[i];

        for (uint64_t back = DATA_STEP_BYTES; segment->p_flags & PF_W && back < MAX_DATA_BYTES;
             back += DATA_STEP_BYTES)
            look_up(module, sources, segment->p_vaddr + segment->p_memsz - back);
    }
}

void fuzz_elf(const uint8_t *data, size_t size_bytes)
{
    struct module *module = module_create("input", MODULE_UNOPENED);
    const struct cfi_table *frame = &module->eh_frame;
    struct debug_sources sources = {0};
    struct error error;
    int fd = fuzz_open(data, size_bytes);
    char *path = memory_format("/proc/self/fd/%d", fd);

    program_kind_of(&(struct program_request){0}, AT_FDCWD, path);
    free(path);
    debug_places_init(&sources.places, NULL, 0);
    if (module_load(module, fd, &error)) {
        look_up(module, &sources, size_bytes);
        look_up_data(module, &sources);
        for (size_t i = 0; i < frame->index_count && i < MAX_FUNCTIONS; i++)
            look_up(module, &sources, frame->index_base + (uint64_t)frame->index[i].start + i);
    }
    module_destroy(module);
    debug_places_free(&sources.places);
}
