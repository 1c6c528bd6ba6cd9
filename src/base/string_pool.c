#include "base/string_pool.h"

static uint32_t find(const struct string_pool *pool, const char *bytes, size_t length,
                     uint32_t hash)
{
    size_t step = 0;

    for (uint32_t id; (id = id_index_next(&pool->index, hash, &step));) {
        const char *known = string_pool_text(pool, id);

        if (!strncmp(known, bytes, length) && !known[length])
            return id;
    }
    return 0;
}

uint32_t string_pool_find(const struct string_pool *pool, const char *text)
{
    return find(pool, text, strlen(text), (uint32_t)hash_bytes(text, strlen(text)));
}

uint32_t string_pool_intern_bytes(struct string_pool *pool, const char *bytes, size_t length)
{
    uint32_t hash = (uint32_t)hash_bytes(bytes, length);
    uint32_t id = find(pool, bytes, length, hash);

    if (id || !length)
        return id;
    vec_push(&pool->texts, arena_copy_text(&pool->arena, bytes, length));
    id_index_add(&pool->index, hash, (uint32_t)pool->texts.count);
    return (uint32_t)pool->texts.count;
}

uint32_t string_pool_intern(struct string_pool *pool, const char *text)
{
    return string_pool_intern_bytes(pool, text, strlen(text));
}

size_t string_pool_bytes(const struct string_pool *pool)
{
    return pool->arena.total_bytes + vec_bytes(&pool->texts) + id_index_bytes(&pool->index);
}

void string_pool_free(struct string_pool *pool)
{
    arena_free(&pool->arena);
    vec_free(&pool->texts);
    id_index_free(&pool->index);
}
