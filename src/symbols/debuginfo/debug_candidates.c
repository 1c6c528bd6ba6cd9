#include "symbols/debuginfo/debug_candidates.h"

#include <errno.h>

#include "base/text.h"

enum {
    MAX_LISTED_REJECTIONS = 8,
};

void debug_candidates_add(struct debug_candidates *list, struct debug_path like, char *text)
{
    for (size_t i = 0; i < list->paths.count; i++) {
        if (list->paths.items[i].root_fd == like.root_fd &&
            list->paths.items[i].user.id == like.user.id &&
            !strcmp(list->paths.items[i].text, text)) {
            free(text);
            return;
        }
    }
    vec_push(&list->paths, (struct debug_path){like.root_fd, text, like.user});
}

void debug_candidates_add_placed(struct debug_candidates *list, struct debug_places *places,
                                 const char *name)
{
    const placed_file_vec *files = debug_places_files(places);

    for (size_t i = 0; i < files->count; i++)
        if (!strcmp(text_base_name(files->items[i].path), name))
            debug_candidates_add(list, DEBUG_PATH_OWN, memory_copy_text(files->items[i].path));
}

static void add_near(struct debug_candidates *list, struct debug_path near, const char *path)
{
    int folder_length = path[0] == '/' ? 0 : (int)(text_base_name(near.text) - near.text);

    debug_candidates_add(list, near, memory_format("%.*s%s", folder_length, near.text, path));
}

void debug_candidates_add_named(struct debug_candidates *list, const struct debug_origin *origin,
                                const char *folder, const char *name)
{
    AUTO_FREE char *built = text_join_path(folder, name);
    const char *const paths[] = {built, name, text_base_name(name)};

    for (size_t i = 0; i < ARRAY_COUNT(paths); i++) {
        add_near(list, origin->dwarf, paths[i]);
        add_near(list, origin->module, paths[i]);
    }
    debug_candidates_add_placed(list, origin->places, text_base_name(name));
}

static uint64_t identity_of(const struct elf_file *file)
{
    return hash_mix(hash_mix(0, file->status.st_dev), file->status.st_ino);
}

void debug_candidates_exclude(struct debug_candidates *list, const struct elf_file *file)
{
    map_put(&list->seen, identity_of(file), true);
}

void debug_candidates_reject(struct debug_candidates *list, const char *path, const char *reason)
{
    char *earlier = list->rejections;

    if (list->rejected_count++ >= MAX_LISTED_REJECTIONS)
        return;
    list->rejections =
        memory_format("%s%s%.400s (%s)", earlier ? earlier : "", earlier ? ", " : "", path, reason);
    free(earlier);
}

/* The reason stays empty if there is no such file, or if it has been tried under another name. */
static bool try_path(struct debug_candidates *list, struct debug_path path, struct elf_file *file,
                     struct error *reason)
{
    int fd = account_open_regular(path.user, path.root_fd, path.text);

    reason->message[0] = '\0';
    if (fd < 0 && errno != ENOENT && errno != ENOTDIR)
        error_format(reason, "%s", errno == EINVAL ? "it is not a regular file" : strerror(errno));
    if (fd < 0 || !elf_file_open(file, fd, reason))
        return false;

    bool is_new = !map_get(&list->seen, identity_of(file));

    debug_candidates_exclude(list, file);
    if (is_new && !file->is_damaged)
        return true;
    if (is_new)
        error_format(reason, "it is cut short or damaged");
    elf_file_close(file);
    return false;
}

bool debug_candidates_next(struct debug_candidates *list, struct debug_file *file)
{
    struct error reason;

    *file = DEBUG_FILE_CLOSED;
    while (list->tried_count < list->paths.count) {
        struct debug_path path = list->paths.items[list->tried_count++];

        if (try_path(list, path, &file->elf, &reason)) {
            file->path = (struct debug_path){path.root_fd, memory_copy_text(path.text), path.user};
            return true;
        }
        if (reason.message[0])
            debug_candidates_reject(list, path.text, reason.message);
    }
    return false;
}

void debug_candidates_report(const struct debug_candidates *list, const char *module_path,
                             bool has_match, notice_list *notices)
{
    const char *outcome = has_match ? "found a debug file after passing over"
                                    : "found no matching debug file, and passed over";

    if (list->rejected_count > MAX_LISTED_REJECTIONS)
        notice_list_add(notices, "%s: %s %s and %zu more", module_path, outcome, list->rejections,
                        list->rejected_count - MAX_LISTED_REJECTIONS);
    else if (list->rejected_count)
        notice_list_add(notices, "%s: %s %s", module_path, outcome, list->rejections);
}

void debug_candidates_free(struct debug_candidates *list)
{
    for (size_t i = 0; i < list->paths.count; i++)
        free(list->paths.items[i].text);
    vec_free(&list->paths);
    map_free(&list->seen);
    free(list->rejections);
}

void debug_candidates_close_file(struct debug_file *file)
{
    elf_file_close(&file->elf);
    free(file->path.text);
    *file = DEBUG_FILE_CLOSED;
}
