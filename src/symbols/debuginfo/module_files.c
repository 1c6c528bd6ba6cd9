#include "symbols/debuginfo/module_files.h"

#include <stdio.h>

static void ask_server(struct module_files *files, const struct debug_sources *sources,
                       const char *build_id)
{
    if (sources->server && debug_search_is_valid_id(build_id))
        files->download = debug_server_request(sources->server, build_id, files->owner);
}

/* Side files are named relative to the file itself, not to a link such as those in .build-id. */
static struct debug_path real_path_of(const struct elf_file *file, struct debug_path opened_as)
{
    char link[40];

    snprintf(link, sizeof link, "/proc/self/fd/%d", file->fd);

    char *real = opened_as.root_fd < 0 ? realpath(link, NULL) : NULL;

    return (struct debug_path){opened_as.root_fd, real ? real : memory_copy_text(opened_as.text),
                               opened_as.user};
}

static void use_dwarf(struct module_files *files, const struct debug_sources *sources,
                      notice_list *notices)
{
    bool is_own = files->own->has_dwarf;

    files->dwarf = is_own ? files->own : &files->debug.elf;
    files->origin.dwarf =
        real_path_of(files->dwarf, is_own ? files->origin.module : files->debug.path);
    if (files->dwarf->supplement_path &&
        !debug_search_find_supplement(&files->origin, files->dwarf, &files->supplement, notices))
        ask_server(files, sources, files->dwarf->supplement_id);
}

void module_files_find(struct module_files *files, void *owner, const struct elf_file *own,
                       struct debug_path path, struct debug_sources *sources, notice_list *notices)
{
    *files = (struct module_files){.owner = owner,
                                   .own = own,
                                   .debug = DEBUG_FILE_CLOSED,
                                   .supplement = DEBUG_FILE_CLOSED,
                                   .origin = {.module = path, .places = &sources->places}};
    if (!own)
        return;
    if (!own->has_dwarf || !own->has_symtab)
        debug_search_find(&files->origin, own, &files->debug, notices);
    if (own->has_dwarf || files->debug.elf.has_dwarf)
        use_dwarf(files, sources, notices);
    else
        ask_server(files, sources, own->build_id);
}

static bool take_download(struct module_files *files, const char *build_id, struct debug_file *file,
                          notice_list *notices)
{
    const char *path = debug_server_result(files->download, notices);
    bool is_taken =
        path && debug_search_check(files->origin.module.text, path, build_id, file, notices);

    debug_server_release(files->download);
    files->download = NULL;
    return is_taken;
}

bool module_files_receive(struct module_files *files, struct debug_sources *sources,
                          notice_list *notices)
{
    struct debug_file file;

    if (files->dwarf) {
        take_download(files, files->dwarf->supplement_id, &files->supplement, notices);
        return false;
    }
    if (!take_download(files, files->own->build_id, &file, notices))
        return false;
    if (!file.elf.has_dwarf && !file.elf.has_symtab) {
        debug_candidates_close_file(&file);
        return false;
    }
    debug_candidates_close_file(&files->debug);
    files->debug = file;
    /* The target chose this file by its build-id, so the paths in it count as the target's. */
    files->debug.path.root_fd = files->origin.module.root_fd;
    files->debug.path.user = files->origin.module.user;
    if (file.elf.has_dwarf)
        use_dwarf(files, sources, notices);
    return true;
}

void module_files_free(struct module_files *files)
{
    debug_server_release(files->download);
    debug_candidates_close_file(&files->debug);
    debug_candidates_close_file(&files->supplement);
    free(files->origin.dwarf.text);
}
