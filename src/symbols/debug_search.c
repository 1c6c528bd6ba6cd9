#include "symbols/debug_search.h"

#include <fts.h>

#include "base/io.h"
#include "base/text.h"

#define SYSTEM_FOLDER "/usr/lib/debug"

struct debug_candidate {
    uint32_t build_id;
    char *path;
};

static bool open_elf(const char *path, struct elf_file *file)
{
    struct error ignored;
    int fd = io_open_regular(path);

    return fd >= 0 && elf_file_open(file, fd, &ignored);
}

static int richness(const struct elf_file *file)
{
    return file->fd < 0 ? 0 : 1 + file->has_symtab + 2 * file->has_dwarf;
}

static void consider(const char *path, const char *build_id, struct elf_file *best)
{
    struct elf_file file;

    if (best->has_dwarf || !open_elf(path, &file))
        return;
    if (!strcmp(file.build_id, build_id) && richness(&file) > richness(best)) {
        elf_file_close(best);
        *best = file;
    } else {
        elf_file_close(&file);
    }
}

static void index_place(struct debug_search *search, const char *place)
{
    char *roots[] = {memory_copy_text(place), NULL};
    FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    struct elf_file file;

    for (FTSENT *entry; tree && (entry = fts_read(tree));) {
        if ((entry->fts_info != FTS_F && entry->fts_info != FTS_SL) ||
            !open_elf(entry->fts_path, &file))
            continue;
        if (file.build_id[0])
            vec_push(&search->candidates,
                     (struct debug_candidate){string_pool_intern(&search->build_ids, file.build_id),
                                              memory_copy_text(entry->fts_path)});
        elf_file_close(&file);
    }
    if (tree)
        fts_close(tree);
    free(roots[0]);
}

static void consider_and_free(char *path, const char *build_id, struct elf_file *best)
{
    consider(path, build_id, best);
    free(path);
}

static void consider_by_build_id(const char *folder, const char *build_id, struct elf_file *best)
{
    consider_and_free(memory_format("%s/.build-id/%.2s/%s.debug", folder, build_id, build_id + 2),
                      build_id, best);
}

static void search_places(struct debug_search *search, const char *build_id, struct elf_file *best)
{
    for (size_t i = 0; i < search->place_count; i++)
        consider_by_build_id(search->places[i], build_id, best);
    if (best->has_dwarf)
        return;
    for (size_t i = 0; !search->is_indexed && i < search->place_count; i++)
        index_place(search, search->places[i]);
    search->is_indexed = true;

    uint32_t id = string_pool_intern(&search->build_ids, build_id);

    for (size_t i = 0; i < search->candidates.count; i++)
        if (search->candidates.items[i].build_id == id)
            consider(search->candidates.items[i].path, build_id, best);
}

static void search_debug_link(struct debug_query query, struct elf_file *best)
{
    static const char *const around[][2] = {{"", ""}, {"", ".debug/"}, {SYSTEM_FOLDER, ""}};
    int folder_length = (int)(text_base_name(query.path) - query.path);

    for (size_t i = 0; i < ARRAY_COUNT(around); i++)
        consider_and_free(memory_format("%s%.*s%s%s", around[i][0], folder_length, query.path,
                                        around[i][1], query.debug_link),
                          query.build_id, best);
}

bool debug_search_find(struct debug_search *search, struct debug_query query,
                       struct elf_file *found)
{
    size_t length = strlen(query.build_id);

    *found = ELF_FILE_CLOSED;
    /* The id may come from a snapshot, and becomes part of a path. */
    if (length < 4 || strspn(query.build_id, "0123456789abcdef") != length)
        return false;
    search_places(search, query.build_id, found);
    consider_by_build_id(SYSTEM_FOLDER, query.build_id, found);
    if (query.debug_link && query.path[0] == '/')
        search_debug_link(query, found);
    return found->fd >= 0;
}

void debug_search_free(struct debug_search *search)
{
    for (size_t i = 0; i < search->candidates.count; i++)
        free(search->candidates.items[i].path);
    vec_free(&search->candidates);
    string_pool_free(&search->build_ids);
}
