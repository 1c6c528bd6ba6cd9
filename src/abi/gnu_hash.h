/* Searches a loaded module's DT_GNU_HASH table, in this process or in another. */
#ifndef DPROF_ABI_GNU_HASH_H
#define DPROF_ABI_GNU_HASH_H

#include <stdint.h>

enum {
    GNU_HASH_SEED = 5381,
    GNU_HASH_MAX_CHAIN = 4096, /* ends the search of a table that is damaged or unreadable */
};

/* The table's 32-bit words: this header, the Bloom filter, the buckets and the chains. */
enum {
    GNU_HASH_BUCKET_COUNT,
    GNU_HASH_FIRST_SYMBOL,
    GNU_HASH_FILTER_WORDS,
    GNU_HASH_HEADER_WORDS = 4,
};

struct gnu_hash {
    uint32_t (*read)(const void *context, uint64_t position); /* counted in 32-bit words */
    const void *context;
    uint32_t bucket_count;
    uint64_t buckets;
    uint64_t chains; /* plus a symbol's index: its hash, with bit 0 set if it ends its chain */
};

static inline struct gnu_hash gnu_hash_open(uint32_t (*read)(const void *, uint64_t),
                                            const void *context, unsigned word_bytes)
{
    uint32_t count = read(context, GNU_HASH_BUCKET_COUNT);
    uint64_t buckets = GNU_HASH_HEADER_WORDS + (uint64_t)read(context, GNU_HASH_FILTER_WORDS) *
                                                   (word_bytes / sizeof(uint32_t));

    return (struct gnu_hash){read, context, count, buckets,
                             buckets + count - read(context, GNU_HASH_FIRST_SYMBOL)};
}

/* The index of the next symbol after `after` whose name has the same hash, or 0. */
static inline uint32_t gnu_hash_next(struct gnu_hash table, const char *name, uint32_t after)
{
    uint32_t hash = GNU_HASH_SEED;

    for (; *name; name++)
        hash = hash * 33 + (uint8_t)*name;

    uint32_t first = table.bucket_count
                         ? table.read(table.context, table.buckets + hash % table.bucket_count)
                         : 0;

    for (uint32_t index = after ? after : first; index && index - first < GNU_HASH_MAX_CHAIN;
         index++) {
        uint32_t link = table.read(table.context, table.chains + index);

        if (index > after && (link | 1) == (hash | 1))
            return index;
        if (link & 1)
            break;
    }
    return 0;
}

#endif
