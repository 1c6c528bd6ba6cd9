#include "symbols/kernel_symbols.h"

#include <stdio.h>

#include "base/text.h"

enum {
    LINE_BYTES = 640,
    BUFFER_BYTES = 64 * 1024,
    /* The list has no sizes. This bounds the last symbol before a gap. */
    MAX_FUNCTION_BYTES = 64 * 1024,
};

/* Reads on to the next line of the form "ADDRESS TYPE NAME[\tMODULE]" that names code. */
static bool next_symbol(FILE *list, char line[LINE_BYTES], struct symbol *symbol)
{
    while (fgets_unlocked(line, LINE_BYTES, list)) {
        char *rest = strchr(line, ' ');

        if (!rest || !rest[1] || !strchr("tTwW", rest[1]) || rest[2] != ' ' ||
            text_starts_with(rest + 3, "__pfx_"))
            continue;
        rest[3 + strcspn(rest + 3, "\t\n")] = '\0';
        *symbol = (struct symbol){.address = strtoull(line, NULL, 16),
                                  .name = rest + 3,
                                  .size_bytes = MAX_FUNCTION_BYTES,
                                  .is_local = rest[1] == 't'};
        return true;
    }
    return false;
}

uint64_t kernel_symbols_text_start(void)
{
    FILE *list = fopen("/proc/kallsyms", "re");
    struct symbol symbol = {0};
    char line[LINE_BYTES];

    if (!list)
        return 0;
    next_symbol(list, line, &symbol);
    fclose(list);
    return symbol.address;
}

/* Its bounds are listed in order. */
bool kernel_symbols_find_interrupts(uint64_t *start, uint64_t *end)
{
    FILE *list = fopen("/proc/kallsyms", "re");
    AUTO_FREE char *buffer = memory_resize(NULL, BUFFER_BYTES, 1);
    struct symbol symbol;
    char line[LINE_BYTES];

    *start = *end = 0;
    if (!list)
        return false;
    setvbuf(list, buffer, _IOFBF, BUFFER_BYTES);
    while (!*end && next_symbol(list, line, &symbol)) {
        *start = strcmp(symbol.name, "__irqentry_text_start") ? *start : symbol.address;
        *end = strcmp(symbol.name, "__irqentry_text_end") ? 0 : symbol.address;
    }
    fclose(list);
    return *start && *end > *start;
}

void kernel_symbols_add(struct symbol_table *table, uint64_t text_start)
{
    FILE *list = fopen("/proc/kallsyms", "re");
    struct symbol symbol;
    char line[LINE_BYTES];

    if (!list)
        return;

    AUTO_FREE char *buffer = memory_resize(NULL, BUFFER_BYTES, 1);

    /* procfs asks for reads of 1 KiB, and the list is megabytes long. */
    setvbuf(list, buffer, _IOFBF, BUFFER_BYTES);
    while (next_symbol(list, line, &symbol)) {
        symbol.address -= text_start;
        if (!strcmp(symbol.name, "_etext") || !strcmp(symbol.name, "_einittext"))
            symbol.size_bytes = 0;
        symbol_table_add(table, symbol);
    }
    fclose(list);
}
