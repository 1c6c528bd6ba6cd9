/* A filter as it is typed, on the first line, and a name to match on each of the others. */
#include "fuzz.h"

#include <locale.h>

#include "query/filter.h"

void fuzz_pattern(const uint8_t *data, size_t size_bytes)
{
    char *text = memcpy(memory_zeroed(size_bytes + 1, 1), data, size_bytes);
    char *rest = text;
    struct error error;

    setlocale(LC_CTYPE, size_bytes % 2 ? "C.UTF-8" : "C");

    struct filter *filter = filter_parse(strsep(&rest, "\n"), &error);

    while (filter && filter->only.filter && rest)
        pattern_matches(filter->only.filter, strsep(&rest, "\n"));
    filter_free(filter);
    free(text);
}
