/* Interned strings with dense ids. Id 0 is the empty string. A string stays where it is until the
 * pool is freed. A zeroed pool is empty. */
#ifndef DPROF_BASE_STRING_POOL_H
#define DPROF_BASE_STRING_POOL_H

#include "base/arena.h"
#include "base/id_index.h"
#include "base/vec.h"

struct string_pool {
    struct arena arena;
    VEC(const char *) texts; /* the string with id N is at N - 1 */
    struct id_index index;
};

/* The bytes must hold no NUL. */
uint32_t string_pool_intern_bytes(struct string_pool *pool, const char *bytes, size_t length);
uint32_t string_pool_intern(struct string_pool *pool, const char *text);
/* Returns 0 if it isn't there. */
uint32_t string_pool_find(const struct string_pool *pool, const char *text);
size_t string_pool_bytes(const struct string_pool *pool);
void string_pool_free(struct string_pool *pool);

static inline const char *string_pool_text(const struct string_pool *pool, uint32_t id)
{
    return id ? pool->texts.items[id - 1] : "";
}

/* One more than the highest id. */
static inline size_t string_pool_count(const struct string_pool *pool)
{
    return pool->texts.count + 1;
}

#endif
