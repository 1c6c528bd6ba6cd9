#include "collect/io/requests.h"

enum {
    MAX_REQUESTS = 1 << 18,
};

/* Those with one key form a ring, and the map has the newest. */
struct request *requests_find(const struct requests *requests, uint64_t key)
{
    const struct request *newest = map_get_pointer(&requests->by_key, key);

    return newest ? newest->next : NULL;
}

void requests_remove(struct requests *requests, uint64_t key)
{
    struct request *newest = map_get_pointer(&requests->by_key, key);
    struct request *oldest = newest ? newest->next : NULL;

    if (!oldest)
        return;
    newest->next = oldest->next;
    if (oldest == newest)
        map_remove(&requests->by_key, key);
    if (oldest->alias && map_get(&requests->keys_by_alias, oldest->alias) == key)
        map_remove(&requests->keys_by_alias, oldest->alias);
    requests->count--;
    free(oldest);
}

bool requests_add(struct requests *requests, uint64_t key, struct request request, bool may_share)
{
    if (!may_share)
        requests_remove(requests, key);
    if (requests->count == MAX_REQUESTS)
        return false;

    struct request *older = map_get_pointer(&requests->by_key, key);
    struct request *added = memory_resize(NULL, 1, sizeof *added);

    *added = request;
    added->next = older ? older->next : added;
    if (older)
        older->next = added;
    map_put(&requests->by_key, key, (uintptr_t)added);
    if (request.alias && key)
        map_put(&requests->keys_by_alias, request.alias, key);
    requests->count++;
    return true;
}

void requests_copy_ids(struct requests *requests, struct catalog_copy *copy)
{
    for (size_t i = 0; i < requests->by_key.capacity; i++) {
        struct request *first = (struct request *)(uintptr_t)requests->by_key.slots[i].value;

        for (struct request *next = first; next; next = next->next == first ? NULL : next->next) {
            next->site = catalog_copy_entry(copy, TABLE_SERIES, next->site);
            next->object = catalog_copy_entry(copy, TABLE_OBJECT, next->object);
        }
    }
}

void requests_free(struct requests *requests)
{
    for (size_t i = 0; i < requests->by_key.capacity; i++) {
        struct request *newest = (struct request *)(uintptr_t)requests->by_key.slots[i].value;
        struct request *next = newest ? newest->next : NULL;

        while (next) {
            struct request *done = next;

            next = done == newest ? NULL : done->next;
            free(done);
        }
    }
    map_free(&requests->by_key);
    map_free(&requests->keys_by_alias);
}
