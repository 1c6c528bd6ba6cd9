#include "symbols/module_symbols.h"

#include <inttypes.h>

#include "base/text.h"
#include "symbols/dwarf_index.h"
#include "symbols/elf_symbols.h"
#include "symbols/kernel_symbols.h"
#include "symbols/symbol_name.h"

struct module_symbols {
    struct elf_file debug_file;
    const struct elf_file *dwarf_file; /* NULL if no file has DWARF */
    struct symbol_table table;
    struct string_pool names;
    struct map names_by_start;

    /* The second stage's: */
    bool has_tried_dwarf;
    struct dwarf_index *dwarf;
};

static void load_elf(struct module_symbols *symbols, const struct module *module,
                     struct debug_search *search)
{
    const struct elf_file *own = &module->file;
    const struct elf_file *debug = &symbols->debug_file;

    if (search && (!own->has_dwarf || !own->has_symtab))
        debug_search_find(search,
                          (struct debug_query){own->build_id, module->path, own->debug_link},
                          &symbols->debug_file);
    symbols->dwarf_file = own->has_dwarf ? own : debug->has_dwarf ? debug : NULL;
    elf_symbols_add(&symbols->table, debug->has_symtab ? debug : own);
    elf_symbols_add_stubs(&symbols->table, own);
}

static struct module_symbols *load(struct module *module, struct debug_search *search)
{
    struct module_symbols *symbols = memory_zeroed(1, sizeof *symbols);

    symbols->debug_file = ELF_FILE_CLOSED;
    if (module->state == MODULE_KERNEL)
        kernel_symbols_add(&symbols->table, module->kernel_text);
    else if (module->state == MODULE_LOADED)
        load_elf(symbols, module, search);
    symbol_table_finish(&symbols->table);
    return symbols;
}

/* A symbol without a size ends, at the latest, where the unwind table starts another function. */
static const struct symbol *find_symbol(const struct module *module, uint64_t offset)
{
    const struct symbol *symbol = symbol_table_find(&module->symbols->table, offset);
    struct eh_function function;

    if (symbol && !symbol->has_size && eh_frame_floor(&module->eh_frame, offset, &function) &&
        function.start > symbol->address)
        return NULL;
    if (!symbol && eh_frame_find(&module->eh_frame, offset, &function)) {
        symbol = symbol_table_find(&module->symbols->table, function.start);
        if (symbol && (symbol->has_size || symbol->address != function.start))
            return NULL;
    }
    return symbol;
}

/* Makes each function's name once. Without a symbol, the name is "module+0xSTART". */
static const char *name_of(struct module *module, const struct symbol *symbol, uint64_t start)
{
    struct module_symbols *symbols = module->symbols;
    uint64_t key = start << 1 | (symbol != NULL);
    uint32_t id = (uint32_t)map_get(&symbols->names_by_start, key);

    if (!id) {
        char *name = symbol ? symbol_name_readable(symbol->name)
                            : memory_format("%s+0x%" PRIx64, text_base_name(module->path), start);

        id = string_pool_intern(&symbols->names, name);
        map_put(&symbols->names_by_start, key, id);
        free(name);
    }
    return string_pool_text(&symbols->names, id);
}

bool module_symbols_find_name(struct module *module, struct debug_search *search, uint64_t offset,
                              struct source_chain *chain)
{
    if (!module->symbols)
        module->symbols = load(module, search);

    const struct symbol *symbol = find_symbol(module, offset);
    struct eh_function function;

    chain->quality = SOURCE_UNKNOWN;
    chain->count = 0;
    if (symbol || eh_frame_find(&module->eh_frame, offset, &function)) {
        chain->quality = symbol ? SOURCE_NAME : SOURCE_RANGE;
        chain->places[chain->count++] = (struct source_place){
            .function = name_of(module, symbol, symbol ? symbol->address : function.start),
            .file = ""};
    }
    return module->symbols->dwarf_file && !(symbol && text_ends_with(symbol->name, "@plt"));
}

static void open_dwarf(const struct module *module, struct error *notice)
{
    struct module_symbols *symbols = module->symbols;
    struct error cause;

    symbols->has_tried_dwarf = true;
    symbols->dwarf = dwarf_index_open(symbols->dwarf_file, &cause);
    if (!symbols->dwarf)
        error_format(notice, "%s has no lines: %s", module->path, cause.message);
}

bool module_symbols_find_lines(struct module *module, uint64_t offset, struct source_chain *chain,
                               struct error *notice)
{
    struct source_chain found;

    notice->message[0] = '\0';
    if (!module->symbols->has_tried_dwarf)
        open_dwarf(module, notice);
    if (!module->symbols->dwarf || !dwarf_index_find(module->symbols->dwarf, offset, &found))
        return false;
    /* A row keeps the name that it had before its lines arrived. */
    if (chain->quality == SOURCE_NAME || (chain->count && !found.places[0].function))
        found.places[0].function = chain->places[0].function;
    if (!found.places[0].function)
        return false;
    found.quality = SOURCE_LINES;
    *chain = found;
    return true;
}

void module_symbols_free(struct module *module)
{
    struct module_symbols *symbols = module->symbols;

    if (!symbols)
        return;
    dwarf_index_close(symbols->dwarf);
    elf_file_close(&symbols->debug_file);
    symbol_table_free(&symbols->table);
    string_pool_free(&symbols->names);
    map_free(&symbols->names_by_start);
    free(symbols);
    module->symbols = NULL;
}
