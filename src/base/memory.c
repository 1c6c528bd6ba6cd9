#include "base/memory.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    LARGE_BYTES = 4 << 20,
};

static void *checked(void *block)
{
    if (!block) {
        fputs("dprof: out of memory; a lower --max-memory may help\n", stderr);
        abort();
    }
    return block;
}

/* Queries read large arrays out of order, which costs far less on huge pages. */
static void *advise(void *block, size_t size_bytes)
{
    if (size_bytes >= LARGE_BYTES) {
        size_t lead_bytes = (uintptr_t)block % (size_t)getpagesize();

        madvise((char *)block - lead_bytes, lead_bytes + size_bytes, MADV_HUGEPAGE);
    }
    return block;
}

void *memory_zeroed(size_t count, size_t size_bytes)
{
    return advise(checked(calloc(count ? count : 1, size_bytes ? size_bytes : 1)),
                  count * size_bytes);
}

void *memory_resize(void *block, size_t count, size_t size_bytes)
{
    return advise(checked(reallocarray(block, count ? count : 1, size_bytes ? size_bytes : 1)),
                  count * size_bytes);
}

char *memory_copy_text(const char *text)
{
    return checked(strdup(text));
}

char *memory_format(const char *format, ...)
{
    va_list arguments;
    char *text = NULL;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}
