#include "symbols/debuginfo/debug_places.h"

#include <fts.h>

#include "base/os/io.h"
#include "symbols/elf/elf_file.h"

void debug_places_init(struct debug_places *places, const char *const *paths, size_t count)
{
    *places = (struct debug_places){.paths = paths, .count = count};
    pthread_mutex_init(&places->lock, NULL);
}

void debug_places_free(struct debug_places *places)
{
    vec_free(&places->files);
    arena_free(&places->texts);
}

static const char *keep(struct debug_places *places, const char *text)
{
    return arena_copy_text(&places->texts, text, strlen(text));
}

static void add_file(struct debug_places *places, const char *path)
{
    struct elf_file file;
    struct error ignored;
    int fd = io_open_regular(path);

    if (fd < 0 || !elf_file_open(&file, fd, &ignored))
        return;
    vec_push(&places->files, (struct placed_file){keep(places, path), keep(places, file.build_id),
                                                  file.is_package});
    elf_file_close(&file);
}

/* Sorted, so that the choice among equal files doesn't depend on the file system. */
static int compare_names(const FTSENT **left, const FTSENT **right)
{
    return strcmp((*left)->fts_name, (*right)->fts_name);
}

static void add_tree(struct debug_places *places, const char *path)
{
    char *roots[] = {memory_copy_text(path), NULL};
    FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, compare_names);

    for (FTSENT *entry; tree && (entry = fts_read(tree));)
        if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
            add_file(places, entry->fts_path);
    if (tree)
        fts_close(tree);
    free(roots[0]);
}

const placed_file_vec *debug_places_files(struct debug_places *places)
{
    pthread_mutex_lock(&places->lock);
    for (size_t i = 0; !places->is_listed && i < places->count; i++)
        add_tree(places, places->paths[i]);
    places->is_listed = true;
    pthread_mutex_unlock(&places->lock);
    return &places->files;
}
