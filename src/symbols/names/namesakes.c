#include "symbols/names/namesakes.h"

#include "base/map.h"
#include "symbols/names/symbol_name.h"

#define LTO_SUFFIX ".lto_priv."

/* What is known of a name: these flags, and in the bits below them the first unit that has it. */
enum {
    NAME_IS_STATIC = SYMBOL_MAX_UNITS + 1,
    NAME_IS_GLOBAL = NAME_IS_STATIC << 1,
    NAME_IS_SHARED = NAME_IS_STATIC << 2,
};

static uint64_t hash_stem(const struct symbol *symbol)
{
    return hash_bytes(symbol->name, symbol_name_stem_length(symbol->name));
}

static void number_units(struct symbol_table *table)
{
    struct map totals = {0};

    for (size_t i = 0; i < table->units.count; i++) {
        uint64_t key = hash_bytes(table->units.items[i], strlen(table->units.items[i]));

        map_put(&totals, key, map_get(&totals, key) + 1);
    }
    for (size_t i = 0; i < table->units.count; i++) {
        const char **name = &table->units.items[i];
        uint64_t key = hash_bytes(*name, strlen(*name));
        size_t number = map_get(&totals, ~key) + 1;

        if (map_get(&totals, key) > 1) {
            AUTO_FREE char *numbered = memory_format("%s #%zu", *name, number);

            map_put(&totals, ~key, number);
            *name = arena_copy_text(&table->names, numbered, strlen(numbered));
        }
    }
    map_free(&totals);
}

/* Link-time optimisation merges the files, and gcc then numbers their static names. */
static void add_lto_units(struct symbol_table *table)
{
    struct map units = {0};

    for (size_t i = 0; i < table->symbols.count; i++) {
        struct symbol *symbol = &table->symbols.items[i];
        const char *suffix = strstr(symbol->name, LTO_SUFFIX);
        unsigned long number = suffix ? strtoul(suffix + strlen(LTO_SUFFIX), NULL, 10) : 0;

        if (suffix && !map_get(&units, number)) {
            AUTO_FREE char *name = memory_format("#%lu", number + 1);

            map_put(&units, number, symbol_table_add_unit(table, name));
        }
        if (suffix)
            symbol->unit = map_get(&units, number) & SYMBOL_MAX_UNITS;
    }
    map_free(&units);
}

/* `originals` gets each pair of a name and a unit that has it without a clone's suffix. Rust's
 * names are unique, and its compiler only repeats a function in several units. */
static void list_names(struct symbol_table *table, struct map *names, struct map *originals)
{
    struct symbol *symbols = table->symbols.items;

    for (size_t i = 0; i < table->symbols.count; i++) {
        if (symbols[i].unit && symbol_name_is_rust(symbols[i].name))
            symbols[i].unit = 0;
        if (!symbols[i].unit)
            continue;

        uint64_t stem = hash_stem(&symbols[i]);

        map_put(names, stem, NAME_IS_STATIC);
        if (!symbols[i].name[symbol_name_stem_length(symbols[i].name)] ||
            strstr(symbols[i].name, LTO_SUFFIX))
            map_put(originals, hash_mix(stem, symbols[i].unit), true);
    }
    for (size_t i = 0; names->count && i < table->symbols.count; i++)
        if (!symbols[i].unit && map_get(names, hash_stem(&symbols[i])))
            map_put(names, hash_stem(&symbols[i]), NAME_IS_STATIC | NAME_IS_GLOBAL);
}

/* The clones of a global function are static, as "parse.cold" is. */
static void count_owner(struct symbol *symbol, struct map *names, const struct map *originals)
{
    uint64_t stem = hash_stem(symbol);
    uint64_t known = map_get(names, stem);
    uint64_t first = known & SYMBOL_MAX_UNITS;

    if (known & NAME_IS_GLOBAL && !map_get(originals, hash_mix(stem, symbol->unit)))
        symbol->unit = 0;
    else if (known & NAME_IS_GLOBAL || (first && first != symbol->unit))
        map_put(names, stem, known | NAME_IS_SHARED);
    else
        map_put(names, stem, known | symbol->unit);
}

void namesakes_mark(struct symbol_table *table)
{
    struct symbol *symbols = table->symbols.items;
    struct map names = {0};
    struct map originals = {0};

    number_units(table);
    add_lto_units(table);
    list_names(table, &names, &originals);
    for (size_t i = 0; i < table->symbols.count; i++)
        if (symbols[i].unit)
            count_owner(&symbols[i], &names, &originals);
    for (size_t i = 0; i < table->symbols.count; i++)
        if (symbols[i].unit && !(map_get(&names, hash_stem(&symbols[i])) & NAME_IS_SHARED))
            symbols[i].unit = 0;
    map_free(&names);
    map_free(&originals);
}
