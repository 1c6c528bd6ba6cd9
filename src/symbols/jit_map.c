#include "symbols/jit_map.h"

enum {
    PAGE_BYTES = 16 * 1024,
    MAX_CODE_BYTES = 64 << 20,
    MAX_NAME_BYTES = 2048,
    MOVES_PER_WORK = 128,
};

typedef VEC(struct jit_entry) entry_vec;

static int digit_value(char letter)
{
    if (letter >= '0' && letter <= '9')
        return letter - '0';
    return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'f' ? (letter | 0x20) - 'a' + 10 : -1;
}

/* Takes a number and the blanks after it. */
static bool parse_number(const char **next, const char *end, uint64_t *value)
{
    if (end - *next > 2 && !memcmp(*next, "0x", 2))
        *next += 2;

    const char *first = *next;

    for (*value = 0; *next < end && digit_value(**next) >= 0 && !(*value >> 60); ++*next)
        *value = *value << 4 | (uint64_t)digit_value(**next);

    const char *after = *next;

    while (*next < end && (**next == ' ' || **next == '\t'))
        ++*next;
    return after > first && *next > after;
}

static entry_vec *page_at(struct jit_map *map, uint64_t address)
{
    entry_vec *page = map_get_pointer(&map->pages, address / PAGE_BYTES);

    if (!page) {
        page = memory_zeroed(1, sizeof *page);
        map_put(&map->pages, address / PAGE_BYTES, (uintptr_t)page);
        map->entry_bytes += sizeof *page;
    }
    return page;
}

/* The entry lies within the page. Returns how many others it had to touch. */
static size_t insert(entry_vec *page, struct jit_entry entry, uint64_t written_ns)
{
    struct jit_entry pieces[3];
    size_t piece_count = 0;

    vec_reserve(page, page->count + 2);

    struct jit_entry *items = page->items;
    size_t count = page->count;
    size_t end = vec_count_up_to(items, count, sizeof *items, entry.end - 1);
    size_t first = end;

    for (; first && items[first - 1].end > entry.start; first--) {
        const struct jit_entry *old = &items[first - 1];

        entry.since_ns = MAX(entry.since_ns, old->name == entry.name ? old->since_ns : written_ns);
    }
    if (first < end && items[first].start < entry.start) {
        pieces[piece_count] = items[first];
        pieces[piece_count++].end = entry.start;
    }
    pieces[piece_count++] = entry;
    if (first < end && items[end - 1].end > entry.end) {
        pieces[piece_count] = items[end - 1];
        pieces[piece_count++].start = entry.end;
    }
    memmove(items + first + piece_count, items + end, (count - end) * sizeof *items);
    memcpy(items + first, pieces, piece_count * sizeof *items);
    page->count = count - (end - first) + piece_count;
    return count - first;
}

static size_t add_entry(struct jit_map *map, struct jit_entry entry, uint64_t written_ns)
{
    size_t work = 0;

    for (struct jit_entry part = entry; part.start < entry.end; part.start = part.end) {
        entry_vec *page = page_at(map, part.start);
        size_t old_bytes = vec_bytes(page);

        part.end = part.start + MIN(entry.end - part.start, PAGE_BYTES - part.start % PAGE_BYTES);
        work += 1 + insert(page, part, written_ns) / MOVES_PER_WORK;
        map->entry_bytes += vec_bytes(page) - old_bytes;
    }
    return work;
}

size_t jit_map_add_line(struct jit_map *map, const char *line, size_t length, uint64_t written_ns)
{
    const char *end = line + length - (length && line[length - 1] == '\r');
    struct jit_entry entry = {.since_ns = map->cleared_ns};
    uint64_t size_bytes;

    if (!parse_number(&line, end, &entry.start) || !parse_number(&line, end, &size_bytes) ||
        !size_bytes || size_bytes > MAX_CODE_BYTES || entry.start + size_bytes < entry.start ||
        line == end || memchr(line, '\0', (size_t)(end - line)))
        return 1;

    uint32_t id =
        string_pool_intern_bytes(&map->names, line, MIN((size_t)(end - line), MAX_NAME_BYTES));

    entry.end = entry.start + size_bytes;
    entry.name = string_pool_text(&map->names, id);
    return add_entry(map, entry, written_ns);
}

const struct jit_entry *jit_map_find(const struct jit_map *map, uint64_t address)
{
    const entry_vec *page = map_get_pointer(&map->pages, address / PAGE_BYTES);
    const struct jit_entry *entry = page ? vec_floor(page, address) : NULL;

    return entry && address < entry->end ? entry : NULL;
}

size_t jit_map_bytes(const struct jit_map *map)
{
    return map->entry_bytes + map->pages.capacity * sizeof *map->pages.slots +
           string_pool_bytes(&map->names);
}

void jit_map_clear(struct jit_map *map, uint64_t now_ns)
{
    if (!map->pages.count)
        return;
    jit_map_free(map);
    map->cleared_ns = now_ns;
}

void jit_map_free(struct jit_map *map)
{
    for (size_t i = 0; i < map->pages.capacity; i++) {
        entry_vec *page = (entry_vec *)(uintptr_t)map->pages.slots[i].value;

        if (page)
            vec_free(page);
        free(page);
    }
    map_free(&map->pages);
    string_pool_free(&map->names);
    *map = (struct jit_map){0};
}
