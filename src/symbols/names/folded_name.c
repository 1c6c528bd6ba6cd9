#include "symbols/names/folded_name.h"

#include <ctype.h>

#include "symbols/names/symbol_name.h"

enum {
    MAX_LISTED = 3,
    MAX_LISTED_BYTES = 512,
};

typedef VEC(char *) name_vec;

/* C libraries make their aliases weak, versioned or reserved names, such as __libc_malloc. */
static bool is_likely_alias(const struct symbol *symbol)
{
    const char *name = symbol->name;

    return !symbol_name_is_mangled(name) &&
           (symbol->is_weak || strchr(name, '@') ||
            (name[0] == '_' && (name[1] == '_' || isupper((unsigned char)name[1]))));
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* A constructor's or destructor's variants read the same, and count once. */
static name_vec list_functions(const struct symbol_table *table, const struct symbol *symbol)
{
    const struct symbol *aliases = table->aliases.items;
    size_t end = vec_count_up_to(aliases, table->aliases.count, sizeof *aliases, symbol->address);
    name_vec names = {0};
    size_t kept = 0;

    for (; end && aliases[end - 1].address == symbol->address; end--)
        if (!is_likely_alias(&aliases[end - 1]))
            vec_push(&names, symbol_name_readable(aliases[end - 1].name));
    if (names.count && !is_likely_alias(symbol))
        vec_push(&names, symbol_name_readable(symbol->name));
    vec_sort(&names, compare_names);
    for (size_t i = 0; i < names.count; i++) {
        if (kept && !strcmp(names.items[i], names.items[kept - 1]))
            free(names.items[i]);
        else
            names.items[kept++] = names.items[i];
    }
    names.count = kept;
    return names;
}

static char *join(const name_vec *names)
{
    char *first = names->items[0];
    char *second = names->items[1];

    if (names->count == 2)
        return memory_format("%s [or %.*s]", first, MAX_LISTED_BYTES, second);
    if (names->count == MAX_LISTED)
        return memory_format("%s [or %.*s or %.*s]", first, MAX_LISTED_BYTES, second,
                             MAX_LISTED_BYTES, names->items[2]);
    return memory_format("%s [or %.*s or %zu others]", first, MAX_LISTED_BYTES, second,
                         names->count - 2);
}

char *folded_name(const struct symbol_table *table, const struct symbol *symbol)
{
    AUTO_FREE name_vec names = list_functions(table, symbol);
    char *name = names.count > 1 ? join(&names) : symbol_name_readable(symbol->name);

    for (size_t i = 0; i < names.count; i++)
        free(names.items[i]);
    return name;
}
