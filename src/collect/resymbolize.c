#include "collect/resymbolize.h"

#include "collect/record/symbol_records.h"
#include "symbols/module_symbols.h"

struct known_module {
    struct module *module; /* NULL without a usable build-id */
    bool is_improved;
};

void resymbolizer_init(struct resymbolizer *resymbolizer, const char *const *places,
                       size_t place_count)
{
    *resymbolizer = (struct resymbolizer){0};
    debug_places_init(&resymbolizer->sources.places, places, place_count);
    vec_push(&resymbolizer->modules, (struct known_module){0});
    tick_writer_init(&resymbolizer->ticks);
}

void resymbolizer_allow_downloads(struct resymbolizer *resymbolizer)
{
    resymbolizer->sources.server = debug_server_create();
}

void resymbolizer_free(struct resymbolizer *resymbolizer)
{
    for (size_t i = 0; i < resymbolizer->modules.count; i++)
        module_destroy(resymbolizer->modules.items[i].module);
    vec_free(&resymbolizer->modules);
    string_pool_free(&resymbolizer->build_ids);
    debug_server_destroy(resymbolizer->sources.server);
    debug_places_free(&resymbolizer->sources.places);
    tick_writer_free(&resymbolizer->ticks);
}

/* The module's own file is the one at its recorded path, or else the best stand-in. The notices are
 * dropped: that path often holds another build, and the search for symbols repeats the rest. */
static void find_own_file(struct resymbolizer *resymbolizer, struct module *module)
{
    struct debug_origin origin = {.module = {.root_fd = -1, .text = module->path},
                                  .places = &resymbolizer->sources.places};
    struct debug_file found;
    notice_list dropped = {0};

    if (debug_search_check(module->path, module->path, module->file.build_id, &found, &dropped) ||
        debug_search_find(&origin, &module->file, &found, &dropped)) {
        module->file = found.elf;
        free(found.path.text);
        eh_frame_load(&module->eh_frame, &module->file);
    }
    notice_list_free(&dropped);
}

/* A module for which there is no file yet has its build-id alone, which a server may know. */
static struct module *open_module(struct resymbolizer *resymbolizer, const char *path,
                                  const char *build_id)
{
    if (!debug_search_is_valid_id(build_id))
        return NULL;

    struct module *module = module_create(path, MODULE_LOADED);

    memcpy(module->file.build_id, build_id, strlen(build_id) + 1);
    find_own_file(resymbolizer, module);
    return module;
}

static struct known_module *module_for(struct resymbolizer *resymbolizer,
                                       const struct catalog *catalog, const struct module_def *def)
{
    const char *build_id =
        def->kind == MODULE_KIND_ELF ? catalog_string(catalog, def->build_id) : "";
    uint32_t id = string_pool_intern(&resymbolizer->build_ids, build_id);

    if (id == resymbolizer->modules.count)
        vec_push(
            &resymbolizer->modules,
            (struct known_module){
                .module = open_module(resymbolizer, catalog_string(catalog, def->path), build_id)});
    return &resymbolizer->modules.items[id];
}

static void look_up(struct resymbolizer *resymbolizer, struct module *module, uint64_t offset,
                    struct source_chain *chain)
{
    struct debug_sources *sources = &resymbolizer->sources;
    notice_list notices = {0};
    bool may_have_lines = module_symbols_find_name(module, sources, offset, chain, &notices);

    while (module_symbols_is_downloading(module)) {
        free(module_symbols_receive(module, sources, &notices).items);
        may_have_lines = module_symbols_find_name(module, sources, offset, chain, &notices);
    }
    if (may_have_lines)
        module_symbols_find_lines(module, offset, chain, &notices);
    for (size_t i = 0; i < notices.count; i++)
        tick_writer_add_notice(&resymbolizer->ticks, notices.items[i]);
    notice_list_free(&notices);
}

/* Lines that were found without their side files leave the rank as it is. */
static bool is_better(const struct source_chain *chain, const struct catalog *catalog,
                      const struct frame_def *frame)
{
    enum symbol_rank rank = symbol_records_rank(chain);

    if (rank != frame->rank)
        return rank > frame->rank;
    return chain->count && chain->places[chain->count - 1].line &&
           !catalog_location(catalog, frame->location)->line;
}

static void improve(struct resymbolizer *resymbolizer, const struct catalog *catalog,
                    const struct frame_def *frame)
{
    const struct module_def *def = catalog_module(catalog, frame->module);
    struct known_module *known =
        frame->rank < RANK_LINES ? module_for(resymbolizer, catalog, def) : NULL;
    struct tick_writer *ticks = &resymbolizer->ticks;
    struct source_chain chain;

    resymbolizer->unnamed_frames += def->kind == MODULE_KIND_ELF && frame->rank < RANK_NAME;
    if (!known || !known->module)
        return;
    look_up(resymbolizer, known->module, frame->offset, &chain);
    if (!is_better(&chain, catalog, frame))
        return;

    uint32_t module_id =
        catalog_add_module(&ticks->catalog, catalog_string(catalog, def->path),
                           catalog_string(catalog, def->build_id), MODULE_KIND_ELF, 0);

    symbol_records_set(ticks, catalog_add_frame(&ticks->catalog, module_id, frame->offset), &chain);
    resymbolizer->improved_frames++;
    resymbolizer->improved_modules += !known->is_improved;
    known->is_improved = true;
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
