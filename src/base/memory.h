/* Allocation that never returns NULL.
 *
 * Every size that comes from outside is checked against a limit before it gets here, so a failure
 * means that the machine is out of memory, and dprof aborts. The target is unaffected: the kernel
 * removes perf events, the tracer lets go, and a snapshot stays readable up to its last block. */
#ifndef DPROF_BASE_MEMORY_H
#define DPROF_BASE_MEMORY_H

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define ARRAY_COUNT(array) (sizeof(array) / sizeof((array)[0]))
/* Frees a local pointer or vector, which needs an initializer, when it goes out of scope. */
#define AUTO_FREE __attribute__((cleanup(memory_free_local)))

static inline void memory_free_local(void *local)
{
    void *block;

    memcpy(&block, local, sizeof block); /* a vector starts with its items */
    free(block);
}

void *memory_zeroed(size_t count, size_t size_bytes) __attribute__((returns_nonnull));
void *memory_resize(void *block, size_t count, size_t size_bytes) __attribute__((returns_nonnull));
char *memory_copy_text(const char *text) __attribute__((returns_nonnull));
char *memory_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* Returns a block that a library has allocated, or aborts if that is NULL. */
void *memory_check(void *block);
/* Sets what to do before saying that memory has run out, or with NULL nothing. */
void memory_set_last_act(void (*act)(void));
/* The limit on dprof's own memory, as in "`ulimit -v`", or NULL if it has none. */
const char *memory_name_limit(void);

#endif
