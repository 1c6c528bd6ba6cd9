#include "symbols/module_symbols.h"

#include <errno.h>
#include <inttypes.h>

#include "arch/machine.h"
#include "base/string_pool.h"
#include "base/text.h"
#include "base/units.h"
#include "symbols/dwarf/index.h"
#include "symbols/elf/elf_symbols.h"
#include "symbols/elf/mini_debug.h"
#include "symbols/kernel_symbols.h"
#include "symbols/names/folded_name.h"
#include "symbols/names/namesakes.h"
#include "symbols/names/symbol_name.h"

struct module_symbols {
    struct module_files files;
    struct symbol_table table;
    struct string_pool names;
    struct map names_by_start;
    struct map postponed; /* the offsets that were looked up during a download */

    /* The second stage's: */
    bool has_tried_dwarf;
    struct dwarf_index *dwarf;
};

static void add_mini_debug(struct module *module, const struct elf_file *file, notice_list *notices)
{
    struct elf_file mini;
    struct error cause;

    if (!mini_debug_open(&mini, file, &cause)) {
        notice_list_add(notices, "%s lacks the names in its MiniDebugInfo: %s", module->path,
                        cause.message);
        return;
    }
    elf_symbols_add(&module->symbols->table, &mini);
    elf_file_close(&mini);
}

static void add_elf_symbols(struct module *module, notice_list *notices)
{
    const struct elf_file *own = &module->file;
    const struct elf_file *debug = &module->symbols->files.debug.elf;
    const struct elf_file *file = debug->has_symtab ? debug : own;
    const struct elf_file *with_mini = own->mini_debug.size_bytes ? own : debug;
    uint64_t size_bytes = MAX(file->symbol_bytes, own->symbol_bytes);

    if (own->is_damaged && !debug->has_symtab)
        notice_list_add(notices, "%s is cut short or damaged, and may lack names and lines",
                        module->path);
    if (module->is_from_memory && !module->is_hooks && !debug->has_symtab)
        notice_list_add(notices,
                        "%s has only its exported names: its file is deleted or out of reach; "
                        "give a copy with --symbols, or run dprof as root",
                        module->path);
    if (size_bytes > SYMBOL_TABLE_MAX_BYTES) {
        notice_list_add(notices, "%s lacks names: its %s of symbols are over the limit of %s",
                        module->path, units_format(UNIT_BYTES, (int64_t)size_bytes).text,
                        units_format(UNIT_BYTES, SYMBOL_TABLE_MAX_BYTES).text);
        return;
    }
    module->symbols->table.keeps_aliases = own->may_be_folded || debug->may_be_folded;
    elf_symbols_add(&module->symbols->table, file);
    if (!file->has_symtab && with_mini->mini_debug.size_bytes)
        add_mini_debug(module, with_mini, notices);
    namesakes_mark(&module->symbols->table);
    elf_symbols_add_stubs(&module->symbols->table, own);
    if (symbol_table_is_full(&module->symbols->table))
        notice_list_add(notices, "%s lacks some names: its symbols are damaged", module->path);
}

/* Takes back the notices from `first` on, which put the blame on the file. */
static void report_out_of_memory(const struct module *module, const char *what,
                                 notice_list *notices, size_t first)
{
    while (notices->count > first)
        free(notices->items[--notices->count]);
    notice_list_add(notices, "%s may lack %s: " OUT_OF_MEMORY_CAUSE, module->path, what);
}

/* The names that were made from an earlier table stay, since answers refer to them. */
static void load_table(struct module *module, notice_list *notices)
{
    struct module_symbols *symbols = module->symbols;
    size_t notice_count = notices->count;

    errno = 0;
    symbol_table_free(&symbols->table);
    map_free(&symbols->names_by_start);
    if (module->state == MODULE_KERNEL)
        kernel_symbols_add(&symbols->table, module->kernel_text);
    else if (module->state == MODULE_LOADED)
        add_elf_symbols(module, notices);
    if (errno == ENOMEM)
        report_out_of_memory(module, "names", notices, notice_count);
    symbol_table_finish(&symbols->table);
}

static void free_symbols(struct module_symbols *symbols)
{
    dwarf_index_close(symbols->dwarf);
    module_files_free(&symbols->files);
    symbol_table_free(&symbols->table);
    string_pool_free(&symbols->names);
    map_free(&symbols->names_by_start);
    map_free(&symbols->postponed);
    free(symbols);
}

static void load(struct module *module, struct debug_sources *sources, notice_list *notices)
{
    module->symbols = memory_zeroed(1, sizeof *module->symbols);
    module->free_symbols = free_symbols;
    module_files_find(
        &module->symbols->files, module, module->state == MODULE_LOADED ? &module->file : NULL,
        (struct debug_path){module->root_fd, module->path, module->user}, sources, notices);
    load_table(module, notices);
}

/* A symbol without a size ends, at the latest, where the unwind table starts another function. A
 * bare label within one of that table's functions counts as the function. */
static const struct symbol *find_symbol(const struct module *module, uint64_t offset)
{
    const struct symbol *symbol = symbol_table_find(&module->symbols->table, offset);
    struct cfi_fde function;

    if ((symbol && symbol->has_size) || !cfi_table_floor(&module->eh_frame, offset, &function))
        return symbol;
    if (symbol && function.start > symbol->address)
        return NULL;
    if (offset >= function.end || (symbol && !symbol->is_label))
        return symbol;

    const struct symbol *first = symbol_table_find(&module->symbols->table, function.start);

    return first && !first->has_size && first->address == function.start &&
                   !(symbol && !symbol->is_local)
               ? first
               : symbol;
}

static char *make_name(const struct module *module, const struct symbol *symbol, uint64_t start)
{
    if (!symbol)
        return memory_format("%s+0x%" PRIx64, text_base_name(module->path), start);

    char *name = folded_name(&module->symbols->table, symbol);

    if (start == symbol->address)
        return name;

    char *part = memory_format("%s+0x%" PRIx64, name, start - symbol->address);

    free(name);
    return part;
}

static const char *keep(struct module_symbols *symbols, const char *text)
{
    return string_pool_text(&symbols->names, string_pool_intern(&symbols->names, text));
}

/* Makes each name once. Without a symbol it is "module+0xSTART", and for a part of a variable it is
 * "variable+0xOFFSET". */
static struct source_place place_of(struct module *module, const struct symbol *symbol,
                                    uint64_t start)
{
    struct module_symbols *symbols = module->symbols;
    uint64_t key = start << 1 | (symbol != NULL);
    struct source_place place = {.function = map_get_pointer(&symbols->names_by_start, key),
                                 .file = ""};

    if (!place.function) {
        AUTO_FREE char *name = make_name(module, symbol, start);

        place.function = keep(symbols, name);
        map_put(&symbols->names_by_start, key, (uintptr_t)place.function);
    }
    if (symbol && symbol->unit)
        place.file = place.defined_in = keep(symbols, symbols->table.units.items[symbol->unit - 1]);
    return place;
}

bool module_symbols_find_name(struct module *module, struct debug_sources *sources, uint64_t offset,
                              struct source_chain *chain, notice_list *notices)
{
    if (!module->symbols)
        load(module, sources, notices);

    const struct symbol *symbol = find_symbol(module, offset);
    struct cfi_fde function;

    chain->quality = SOURCE_UNKNOWN;
    chain->count = 0;
    if (symbol || cfi_table_find(&module->eh_frame, offset, &function)) {
        chain->quality = symbol ? SOURCE_NAME : SOURCE_RANGE;
        chain->places[chain->count++] = place_of(module, symbol,
                                                 !symbol               ? function.start
                                                 : symbol->is_variable ? offset
                                                                       : symbol->address);
    }
    if (module_symbols_is_downloading(module)) {
        map_put(&module->symbols->postponed, offset, true);
        return false;
    }
    return module->symbols->files.dwarf && !(symbol && text_ends_with(symbol->name, "@plt"));
}

bool module_symbols_is_downloading(const struct module *module)
{
    return module->symbols && module->symbols->files.download;
}

offset_vec module_symbols_receive(struct module *module, struct debug_sources *sources,
                                  notice_list *notices)
{
    struct module_symbols *symbols = module->symbols;
    bool has_changed = module_files_receive(&symbols->files, sources, notices);
    offset_vec offsets = {0};

    if (has_changed)
        load_table(module, notices);
    for (size_t i = 0; (has_changed || symbols->files.dwarf) && i < symbols->postponed.capacity;
         i++)
        if (symbols->postponed.slots[i].value)
            vec_push(&offsets, symbols->postponed.slots[i].key);
    map_free(&symbols->postponed);
    return offsets;
}

/* Such a variable is one lock, and not worth a search. The sizes are glibc's, for either word size.
 */
static bool is_bare_lock(const struct symbol *variable, uint64_t offset, bool is_compat)
{
    uint32_t size_bytes = variable->size_bytes;

    return offset == variable->address &&
           (size_bytes == sizeof(int) ||
            size_bytes == (is_compat ? ARCH_COMPAT_MUTEX_BYTES : sizeof(pthread_mutex_t)) ||
            size_bytes == (is_compat ? ARCH_COMPAT_RWLOCK_BYTES : sizeof(pthread_rwlock_t)));
}

static bool find_member(struct module_symbols *symbols, const struct symbol *variable,
                        uint64_t offset, struct source_chain *chain, notice_list *notices)
{
    char *name = symbol_name_readable(variable->name);
    const char *member = dwarf_index_find_lock(symbols->dwarf, name, variable->address,
                                               offset - variable->address, notices);

    free(name);
    if (member) {
        chain->quality = SOURCE_LINES;
        chain->places[0].function = member;
    }
    return member != NULL;
}

/* DWARF knows that a function from a header is one in every unit. Only the symbol table tells apart
 * two files of one name, as "util.c #1" and "util.c #2". */
static void keep_unit(struct source_place *found, const char *unit)
{
    size_t length = found->defined_in ? strlen(found->defined_in) : 0;

    if (unit && !found->is_global &&
        (!length || (!strncmp(unit, found->defined_in, length) && unit[length] == ' ')))
        found->defined_in = unit;
}

static bool find_lines(struct module *module, uint64_t offset, struct source_chain *chain,
                       notice_list *notices)
{
    struct module_symbols *symbols = module->symbols;
    const struct symbol *symbol = symbol_table_find(&symbols->table, offset);
    struct source_chain found;

    if (!symbols->has_tried_dwarf)
        symbols->dwarf = dwarf_index_open(&symbols->files, notices);
    symbols->has_tried_dwarf = true;
    if (symbols->dwarf && symbol && symbol->is_variable)
        return !is_bare_lock(symbol, offset, module->file.is_compat) &&
               find_member(symbols, symbol, offset, chain, notices);
    if (!symbols->dwarf || !dwarf_index_find(symbols->dwarf, offset, &found, notices))
        return false;
    if (found.quality < SOURCE_LINES && !found.places[0].function)
        found.quality = chain->quality;
    /* A row keeps the name that it had before its lines arrived. */
    if (chain->quality == SOURCE_NAME || (chain->count && !found.places[0].function))
        found.places[0].function = chain->places[0].function;
    if (!found.places[0].function)
        return false;
    keep_unit(&found.places[0], chain->count ? chain->places[0].defined_in : NULL);
    *chain = found;
    return true;
}

bool module_symbols_find_lines(struct module *module, uint64_t offset, struct source_chain *chain,
                               notice_list *notices)
{
    size_t notice_count = notices->count;

    errno = 0;

    bool is_found = find_lines(module, offset, chain, notices);

    if (errno == ENOMEM) {
        report_out_of_memory(module, "lines and inlined calls", notices, notice_count);
        chain->quality = MIN(chain->quality, SOURCE_NAME);
    }
    return is_found;
}
