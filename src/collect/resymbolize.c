#include "collect/resymbolize.h"

#include "collect/symbol_records.h"
#include "symbols/module_symbols.h"

void resymbolizer_init(struct resymbolizer *resymbolizer, const char *const *places,
                       size_t place_count)
{
    *resymbolizer = (struct resymbolizer){.search = {.places = places, .place_count = place_count}};
    vec_push(&resymbolizer->modules, NULL);
    tick_writer_init(&resymbolizer->ticks);
}

void resymbolizer_free(struct resymbolizer *resymbolizer)
{
    for (size_t i = 0; i < resymbolizer->modules.count; i++)
        module_destroy(resymbolizer->modules.items[i]);
    vec_free(&resymbolizer->modules);
    string_pool_free(&resymbolizer->build_ids);
    debug_search_free(&resymbolizer->search);
    tick_writer_free(&resymbolizer->ticks);
}

static struct module *open_module(struct resymbolizer *resymbolizer, const char *path,
                                  const char *build_id)
{
    struct elf_file file;

    if (!debug_search_find(&resymbolizer->search, (struct debug_query){build_id, path, NULL},
                           &file))
        return NULL;

    struct module *module = module_create(path, MODULE_LOADED);

    module->file = file;
    eh_frame_load(&module->eh_frame, &module->file);
    resymbolizer->matched_modules++;
    return module;
}

static struct module *module_for(struct resymbolizer *resymbolizer, const struct catalog *catalog,
                                 const struct module_def *def)
{
    const char *build_id =
        def->kind == MODULE_KIND_ELF ? catalog_string(catalog, def->build_id) : "";
    uint32_t id = string_pool_intern(&resymbolizer->build_ids, build_id);

    if (id == resymbolizer->modules.count)
        vec_push(&resymbolizer->modules,
                 open_module(resymbolizer, catalog_string(catalog, def->path), build_id));
    return resymbolizer->modules.items[id];
}

static void improve(struct resymbolizer *resymbolizer, const struct catalog *catalog,
                    const struct frame_def *frame)
{
    const struct module_def *def = catalog_module(catalog, frame->module);
    struct module *module =
        frame->rank < RANK_LINES ? module_for(resymbolizer, catalog, def) : NULL;
    struct tick_writer *ticks = &resymbolizer->ticks;
    struct source_chain chain;
    struct error notice = {{0}};

    resymbolizer->unnamed_frames += def->kind == MODULE_KIND_ELF && frame->rank < RANK_NAME;
    if (!module)
        return;
    if (module_symbols_find_name(module, NULL, frame->offset, &chain))
        module_symbols_find_lines(module, frame->offset, &chain, &notice);
    if (notice.message[0])
        tick_writer_add_notice(ticks, notice.message);
    if (symbol_records_rank(&chain) <= frame->rank)
        return;

    uint32_t module_id =
        catalog_add_module(&ticks->catalog, catalog_string(catalog, def->path),
                           catalog_string(catalog, def->build_id), MODULE_KIND_ELF, 0);

    symbol_records_set(ticks, catalog_add_frame(&ticks->catalog, module_id, frame->offset), &chain);
    resymbolizer->improved_frames++;
}

void resymbolizer_run(struct resymbolizer *resymbolizer, const struct catalog *catalog,
                      size_t first)
{
    for (size_t id = MAX(first, 1); id < catalog_count(catalog, TABLE_FRAME); id++) {
        improve(resymbolizer, catalog, catalog_frame(catalog, (uint32_t)id));
        if (tick_writer_wants_keyframe(&resymbolizer->ticks)) {
            tick_writer_flush_definitions(&resymbolizer->ticks);
            tick_writer_keyframe(&resymbolizer->ticks);
        }
    }
    tick_writer_flush_definitions(&resymbolizer->ticks);
}
