#include "symbols/debuginfo/debug_search.h"

#include <libdeflate.h>

#include "base/os/io.h"
#include "base/text.h"

#define SYSTEM_FOLDER "/usr/lib/debug"
#define MAX_CHECKSUMMED_BYTES (INT64_C(4) << 30) /* other modules' names wait meanwhile */

enum {
    CHUNK_BYTES = 256 * 1024,
    SHOWN_ID_CHARS = 12,
};

struct search {
    const char *build_id;
    const struct elf_file *linker; /* the file whose debug link is being followed, or NULL */
    struct debug_candidates candidates;
    struct debug_file best;
};

bool debug_search_is_valid_id(const char *build_id)
{
    size_t length = strlen(build_id);

    return length >= 4 && length < ELF_BUILD_ID_CHARS &&
           strspn(build_id, "0123456789abcdef") == length;
}

static bool check_crc(const struct elf_file *file, uint32_t expected, struct error *reason)
{
    if (file->status.st_size > MAX_CHECKSUMMED_BYTES)
        return error_set(reason, "it is too large to check without a build-id");

    AUTO_FREE uint8_t *chunk = memory_resize(NULL, CHUNK_BYTES, 1);
    uint64_t size_bytes = (uint64_t)file->status.st_size;
    uint32_t crc = 0;
    bool is_read = true;

    for (uint64_t offset = 0; is_read && offset < size_bytes; offset += CHUNK_BYTES) {
        size_t chunk_bytes = MIN(CHUNK_BYTES, size_bytes - offset);

        is_read = io_read_at(file->fd, chunk, chunk_bytes, offset);
        if (is_read)
            crc = libdeflate_crc32(crc, chunk, chunk_bytes);
    }
    if (!is_read)
        return error_set(reason, "it can't be read to its end");
    return crc == expected || error_set(reason, "its CRC is %08x, not %08x", crc, expected);
}

/* Where both files have a build-id it decides, because tools such as dwz change the CRC. */
static bool check_match(const struct search *search, const struct elf_file *file,
                        struct error *reason)
{
    if (search->linker && (!search->build_id[0] || !file->build_id[0]))
        return check_crc(file, search->linker->debug_link_crc, reason);
    if (!file->build_id[0])
        return error_set(reason, "it has no build-id");
    return !strcmp(file->build_id, search->build_id) ||
           error_set(reason, "its build-id starts %.*s, not %.*s", SHOWN_ID_CHARS, file->build_id,
                     SHOWN_ID_CHARS, search->build_id);
}

static int richness(const struct elf_file *file)
{
    if (file->fd < 0)
        return 0;
    return 1 + (file->mini_debug.size_bytes != 0) + 2 * file->has_symtab + 4 * file->has_dwarf;
}

static void try_candidates(struct search *search)
{
    struct debug_file file;
    struct error reason;

    while (!search->best.elf.has_dwarf && debug_candidates_next(&search->candidates, &file)) {
        if (!check_match(search, &file.elf, &reason)) {
            debug_candidates_reject(&search->candidates, file.path.text, reason.message);
        } else if (richness(&file.elf) > richness(&search->best.elf)) {
            debug_candidates_close_file(&search->best);
            search->best = file;
            continue;
        }
        debug_candidates_close_file(&file);
    }
}

static void try_build_id_folder(struct search *search, struct debug_path like, const char *folder)
{
    debug_candidates_add(&search->candidates, like,
                         memory_format("%s/.build-id/%.2s/%s.debug", folder, search->build_id,
                                       search->build_id + 2));
    try_candidates(search);
}

static void try_places(struct search *search, struct debug_places *places)
{
    for (size_t i = 0; i < places->count; i++)
        try_build_id_folder(search, DEBUG_PATH_OWN, places->paths[i]);
    if (search->best.elf.has_dwarf)
        return;

    const placed_file_vec *files = debug_places_files(places);

    for (size_t i = 0; i < files->count; i++)
        if (!strcmp(files->items[i].build_id, search->build_id))
            debug_candidates_add(&search->candidates, DEBUG_PATH_OWN,
                                 memory_copy_text(files->items[i].path));
    try_candidates(search);
}

static void try_build_id(struct search *search, const struct debug_origin *origin)
{
    if (!debug_search_is_valid_id(search->build_id))
        return;
    try_places(search, origin->places);
    try_build_id_folder(search, origin->module, SYSTEM_FOLDER);
    try_build_id_folder(search, DEBUG_PATH_OWN, SYSTEM_FOLDER);
}

static void try_debug_link(struct search *search, const struct debug_origin *origin,
                           const struct elf_file *own)
{
    static const char *const around[][2] = {{"", ""}, {"", ".debug/"}, {SYSTEM_FOLDER, ""}};
    const char *path = origin->module.text;
    int folder_length = (int)(text_base_name(path) - path);

    if (!own->debug_link || search->best.elf.has_dwarf)
        return;
    search->linker = own;
    debug_candidates_add_placed(&search->candidates, origin->places, own->debug_link);
    for (size_t i = 0; path[0] == '/' && i < ARRAY_COUNT(around); i++)
        debug_candidates_add(&search->candidates, origin->module,
                             memory_format("%s%.*s%s%s", around[i][0], folder_length, path,
                                           around[i][1], own->debug_link));
    try_candidates(search);
}

static bool finish(struct search *search, const char *module_path, struct debug_file *found,
                   notice_list *notices)
{
    *found = search->best;
    debug_candidates_report(&search->candidates, module_path, found->elf.fd >= 0, notices);
    debug_candidates_free(&search->candidates);
    return found->elf.fd >= 0;
}

bool debug_search_find(const struct debug_origin *origin, const struct elf_file *own,
                       struct debug_file *found, notice_list *notices)
{
    struct search search = {.build_id = own->build_id, .best = DEBUG_FILE_CLOSED};

    debug_candidates_exclude(&search.candidates, own);
    try_build_id(&search, origin);
    try_debug_link(&search, origin, own);
    return finish(&search, origin->module.text, found, notices);
}

bool debug_search_find_supplement(const struct debug_origin *origin, const struct elf_file *dwarf,
                                  struct debug_file *found, notice_list *notices)
{
    struct search search = {.build_id = dwarf->supplement_id, .best = DEBUG_FILE_CLOSED};

    try_build_id(&search, origin);
    if (search.best.elf.fd < 0 && dwarf->supplement_id[0]) {
        debug_candidates_add_named(&search.candidates, origin, "", dwarf->supplement_path);
        try_candidates(&search);
    }
    return finish(&search, origin->module.text, found, notices);
}

bool debug_search_check(const char *module_path, const char *path, const char *build_id,
                        struct debug_file *found, notice_list *notices)
{
    struct search search = {.build_id = build_id, .best = DEBUG_FILE_CLOSED};

    debug_candidates_add(&search.candidates, DEBUG_PATH_OWN, memory_copy_text(path));
    try_candidates(&search);
    return finish(&search, module_path, found, notices);
}
