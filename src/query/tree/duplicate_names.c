#include "query/tree/duplicate_names.h"

#define SEVERAL UINT32_MAX

static uint64_t key_of(const struct catalog *catalog, const struct location_def *location)
{
    const char *name = catalog_string(catalog, location->function);

    return hash_bytes(name, strlen(name));
}

/* Returns the one file that a name has had so far, or SEVERAL. A symbol table gives a function its
 * file, without a line, only if there is another of that name. */
static uint32_t add_file(uint32_t known, const struct location_def *location)
{
    bool has_other = !location->line && location->file == location->defined_in;

    return has_other || (known && known != location->defined_in) ? SEVERAL : location->defined_in;
}

/* By string: the file of the functions of that name, in any module and even if no frame is there
 * any more. Returns whether any has several. */
static bool screen_names(u32_vec *files, const struct catalog *catalog)
{
    bool has_several = false;

    vec_resize(files, catalog_count(catalog, TABLE_STRING));
    for (uint32_t id = 1; id < catalog_count(catalog, TABLE_LOCATION); id++) {
        const struct location_def *location = catalog_location(catalog, id);
        uint32_t *file = &files->items[location->function];

        if (location->defined_in) {
            *file = add_file(*file, location);
            has_several |= *file == SEVERAL;
        }
    }
    return has_several;
}

void duplicate_names_find(struct map *names, const struct catalog *catalog)
{
    AUTO_FREE u32_vec files = {0};
    struct map by_module = {0};
    size_t frame_count = screen_names(&files, catalog) ? catalog_count(catalog, TABLE_FRAME) : 0;

    for (uint32_t id = 1; id < frame_count; id++) {
        const struct frame_def *frame = catalog_frame(catalog, id);
        const struct location_def *location;

        for (uint32_t next = frame->location; next; next = location->caller) {
            location = catalog_location(catalog, next);
            if (!location->defined_in || files.items[location->function] != SEVERAL)
                continue;

            uint64_t key = (uint64_t)frame->module << 32 | location->function;
            uint32_t known = (uint32_t)map_get(&by_module, key);
            uint32_t file = add_file(known, location);

            if (file != known)
                map_put(&by_module, key, file);
            if (file != known && file == SEVERAL)
                map_put(names, key_of(catalog, location), true);
        }
    }
    map_free(&by_module);
}

bool duplicate_names_are_equal(const struct map *left, const struct map *right)
{
    for (size_t i = 0; i < left->capacity; i++)
        if (left->slots[i].value && !map_get(right, left->slots[i].key))
            return false;
    return left->count == right->count;
}

char *duplicate_names_qualify(const struct map *names, const struct catalog *catalog,
                              const struct location_def *location)
{
    const char *file = catalog_string(catalog, location->defined_in);

    if (!names || !names->count || !*file || !strcmp(file, LOCATION_GLOBAL) ||
        !map_get(names, key_of(catalog, location)))
        return NULL;
    return memory_format("%s [%s]", catalog_string(catalog, location->function), file);
}
