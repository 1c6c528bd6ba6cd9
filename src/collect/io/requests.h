/* A process's asynchronous requests that are under way. Sites and objects are those of the
 * persistent catalog. A zeroed table is empty. */
#ifndef DPROF_COLLECT_IO_REQUESTS_H
#define DPROF_COLLECT_IO_REQUESTS_H

#include "base/map.h"
#include "store/catalog_copy.h"

struct request {
    struct request *next;     /* a later one with the same key */
    uint64_t timestamp;       /* of its submission */
    uint64_t alias;           /* another key that leads to it, or 0 */
    uint64_t accounted_bytes; /* that /proc/PID/io is expected to count for it */
    uint32_t site;
    uint32_t object; /* 0 until it is known, or if the request is no I/O */
    int fd;
    unsigned operation; /* a HOOK_IO_ value, with the flags of store/io_object.h */
    bool is_ambiguous;  /* it shares its key with an unlike one */
    bool reuses_stack;
};

struct requests {
    struct map by_key;
    struct map keys_by_alias;
    size_t count;
};

/* With `may_share`, it queues behind any with that key, and otherwise takes their place. Returns
 * false if there are too many. */
bool requests_add(struct requests *requests, uint64_t key, struct request request, bool may_share);
/* Both are about the oldest with that key. */
struct request *requests_find(const struct requests *requests, uint64_t key);
void requests_remove(struct requests *requests, uint64_t key);
void requests_copy_ids(struct requests *requests, struct catalog_copy *copy);
void requests_free(struct requests *requests);

#endif
