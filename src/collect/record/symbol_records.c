#include "collect/record/symbol_records.h"

_Static_assert((int)SOURCE_CHAIN_MAX <= (int)CATALOG_MAX_INLINE_DEPTH,
               "every chain fits in a snapshot");

uint32_t symbol_records_marker(struct catalog *catalog, uint32_t parent, const char *marker)
{
    return catalog_add_stack(catalog, parent, catalog_add_marker_frame(catalog, marker));
}

static uint32_t variant_of(const struct elf_file *file)
{
    if (file->fd < 0 || file->build_id[0])
        return 0;
    return (uint32_t)hash_mix(hash_bytes(&file->status.st_mtim, sizeof file->status.st_mtim),
                              file->status.st_ino);
}

uint32_t symbol_records_module(struct catalog *catalog, const struct module *module)
{
    static const enum module_kind kinds[] = {
        [MODULE_UNOPENED] = MODULE_KIND_UNREADABLE,   [MODULE_LOADED] = MODULE_KIND_ELF,
        [MODULE_UNREADABLE] = MODULE_KIND_UNREADABLE, [MODULE_ANONYMOUS] = MODULE_KIND_ANONYMOUS,
        [MODULE_KERNEL] = MODULE_KIND_KERNEL,
    };

    return catalog_add_module(catalog, module->path, module->file.build_id, kinds[module->state],
                              variant_of(&module->file));
}

uint32_t symbol_records_frame(struct tick_writer *ticks, struct code_frame frame)
{
    struct module *module = frame.module;

    if (module->catalog_epoch != ticks->epoch) {
        module->catalog_id = symbol_records_module(&ticks->catalog, module);
        module->catalog_epoch = ticks->epoch;
    }
    return catalog_add_frame(&ticks->catalog, module->catalog_id, frame.offset);
}

enum symbol_rank symbol_records_rank(const struct source_chain *chain)
{
    static const enum symbol_rank ranks[] = {[SOURCE_UNKNOWN] = RANK_NONE,
                                             [SOURCE_RANGE] = RANK_RANGE,
                                             [SOURCE_NAME] = RANK_NAME,
                                             [SOURCE_LINES] = RANK_LINES};

    return ranks[chain->quality];
}

uint32_t symbol_records_location(struct catalog *catalog, const struct source_chain *chain)
{
    uint32_t id = 0;

    for (size_t i = 0; i < chain->count; i++) {
        const struct source_place *place = &chain->places[i];
        struct location_def location = {.caller = id, .line = place->line};

        location.function = catalog_add_string(catalog, place->function);
        location.file = catalog_add_string(catalog, place->file);
        if (place->is_global || place->defined_in)
            location.defined_in =
                catalog_add_string(catalog, place->is_global ? LOCATION_GLOBAL : place->defined_in);
        id = catalog_intern(catalog, TABLE_LOCATION, &location);
    }
    return id;
}

void symbol_records_set(struct tick_writer *ticks, uint32_t frame, const struct source_chain *chain)
{
    tick_writer_set_symbol(ticks, frame, symbol_records_rank(chain),
                           symbol_records_location(&ticks->catalog, chain));
}
