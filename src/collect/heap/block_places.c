#include "collect/heap/block_places.h"

enum {
    LARGE_BYTES = 512 * 1024, /* the hooks record every block of this size */
    REGION_BITS = 20,
    HEADER_BYTES = 64,
};

static size_t count_up_to(const struct block_places *places, uint64_t address)
{
    return vec_count_up_to(places->large.items, places->large.count, sizeof *places->large.items,
                           address);
}

static void add_large(struct block_places *places, struct large_block block)
{
    size_t end = count_up_to(places, block.end - 1);
    size_t first = end;

    while (first && places->large.items[first - 1].end > block.start)
        first--;
    vec_reserve(&places->large, places->large.count + 1);
    memmove(places->large.items + first + 1, places->large.items + end,
            (places->large.count - end) * sizeof block);
    places->large.items[first] = block;
    places->large.count += 1 - (end - first);
}

void block_places_add(struct block_places *places, uint64_t address, uint64_t size_bytes)
{
    if (size_bytes >= LARGE_BYTES && address + size_bytes > address) {
        add_large(places, (struct large_block){address, address + size_bytes});
    } else if (address >> REGION_BITS != places->last_region) {
        places->last_region = address >> REGION_BITS;
        map_put(&places->small_regions, places->last_region, true);
    }
}

uint64_t block_places_find_large(const struct block_places *places, uint64_t address)
{
    const struct large_block *block = vec_floor(&places->large, address + HEADER_BYTES);

    return block && address < block->end ? block->start : 0;
}

bool block_places_is_near_small(const struct block_places *places, uint64_t address)
{
    return map_get(&places->small_regions, address >> REGION_BITS) != 0;
}

void block_places_free(struct block_places *places)
{
    vec_free(&places->large);
    map_free(&places->small_regions);
    places->last_region = 0;
}
