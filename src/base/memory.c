#include "base/memory.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    LARGE_BYTES = 4 << 20,
};

static void (*_Atomic last_act)(void);

void memory_set_last_act(void (*act)(void))
{
    last_act = act;
}

const char *memory_name_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        return "`ulimit -v`";
    if (getrlimit(RLIMIT_DATA, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        return "`ulimit -d`";
    return NULL;
}

void *memory_check(void *block)
{
    if (block)
        return block;

    void (*act)(void) = last_act;
    const char *limit = memory_name_limit();

    if (act)
        act();
    fprintf(stderr, "dprof: out of memory%s%s; a lower --max-memory may help\n",
            limit ? " under " : "", limit ? limit : "");
    abort();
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
    return advise(memory_check(calloc(count ? count : 1, size_bytes ? size_bytes : 1)),
                  count * size_bytes);
}

void *memory_resize(void *block, size_t count, size_t size_bytes)
{
    return advise(memory_check(reallocarray(block, count ? count : 1, size_bytes ? size_bytes : 1)),
                  count * size_bytes);
}

char *memory_copy_text(const char *text)
{
    return memory_check(strdup(text));
}

char *memory_format(const char *format, ...)
{
    va_list arguments;
    char *text = NULL;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return memory_check(length < 0 ? NULL : text);
}
