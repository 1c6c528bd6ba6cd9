#include "symbols/names/symbol_table.h"

#include <limits.h>

void symbol_table_add(struct symbol_table *table, struct symbol symbol)
{
    symbol.name = arena_copy_text(&table->names, symbol.name, strlen(symbol.name));
    vec_push(&table->symbols, symbol);
}

uint32_t symbol_table_add_unit(struct symbol_table *table, const char *name)
{
    if (table->units.count == SYMBOL_MAX_UNITS || symbol_table_is_full(table))
        return 0;
    vec_push(&table->units, arena_copy_text(&table->names, name, strnlen(name, NAME_MAX)));
    return (uint32_t)table->units.count;
}

/* "malloc" comes before "__libc_malloc", and "free" before "cfree". */
static int compare_symbols(const void *left_item, const void *right_item)
{
    const struct symbol *left = left_item;
    const struct symbol *right = right_item;
    int order = COMPARE(left->address, right->address);

    if (!order)
        order = COMPARE(right->has_size, left->has_size);
    if (!order)
        order = COMPARE(left->is_label, right->is_label);
    if (!order)
        order = COMPARE(left->is_local, right->is_local);
    if (!order)
        order = COMPARE(strspn(left->name, "_"), strspn(right->name, "_"));
    if (!order)
        order = COMPARE(strcspn(left->name, "@"), strcspn(right->name, "@"));
    return order ? order : strcmp(left->name, right->name);
}

/* The kernel's long list comes in order of address, and then only aliases need sorting. */
static void sort(struct symbol_table *table)
{
    struct symbol *symbols = table->symbols.items;
    size_t count = table->symbols.count;

    for (size_t i = 1; i < count; i++) {
        if (symbols[i].address < symbols[i - 1].address) {
            vec_sort(&table->symbols, compare_symbols);
            return;
        }
    }
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && symbols[end].address == symbols[first].address)
            end++;
        if (end - first > 1)
            qsort(symbols + first, end - first, sizeof *symbols, compare_symbols);
    }
}

/* NASM calls a label within a function "function.label". */
static bool is_label_inside(const struct symbol *label, const struct symbol *function)
{
    if (label->has_size || label->address - function->address >= function->size_bytes)
        return false;
    if (function->has_size)
        return true;

    size_t length = strlen(function->name);

    return label->is_label && !strncmp(label->name, function->name, length) &&
           label->name[length] == '.';
}

void symbol_table_finish(struct symbol_table *table)
{
    struct symbol *symbols = table->symbols.items;
    size_t kept = 0;

    sort(table);
    for (size_t i = 0; i < table->symbols.count; i++) {
        const struct symbol *last = kept ? &symbols[kept - 1] : NULL;

        if (!last || (last->address != symbols[i].address && !is_label_inside(&symbols[i], last)))
            symbols[kept++] = symbols[i];
        else if (table->keeps_aliases && symbols[i].has_size && !symbols[i].is_variable &&
                 symbols[i].size_bytes == last->size_bytes)
            vec_push(&table->aliases, symbols[i]);
    }
    table->symbols.count = kept;
}

const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t address)
{
    const struct symbol *symbol = vec_floor(&table->symbols, address);

    return symbol && address - symbol->address < symbol->size_bytes ? symbol : NULL;
}

void symbol_table_free(struct symbol_table *table)
{
    vec_free(&table->symbols);
    vec_free(&table->aliases);
    vec_free(&table->units);
    arena_free(&table->names);
}
