/* The paths at which one debug file may be, tried in turn, and why those that exist were passed
 * over. More can be added after the first have been tried. One thread uses a list, and a zeroed one
 * is empty. */
#ifndef DPROF_SYMBOLS_DEBUGINFO_DEBUG_CANDIDATES_H
#define DPROF_SYMBOLS_DEBUGINFO_DEBUG_CANDIDATES_H

#include "base/map.h"
#include "base/os/account.h"
#include "symbols/debuginfo/debug_places.h"
#include "symbols/debuginfo/notice_list.h"
#include "symbols/elf/elf_file.h"

/* A path as seen from a root folder, where -1 is dprof's own, and by a user. */
struct debug_path {
    int root_fd;
    char *text;
    struct account user;
};

/* For paths that no target has had a say in. */
#define DEBUG_PATH_OWN ((struct debug_path){.root_fd = -1})

struct debug_file {
    struct elf_file elf;
    struct debug_path path; /* owned */
};

#define DEBUG_FILE_CLOSED ((struct debug_file){.elf.fd = -1, .path.root_fd = -1})

/* Where a module is, and the file that holds its DWARF. Side files are looked for near these, and
 * under no other root. Nothing is owned. */
struct debug_origin {
    struct debug_path module;
    struct debug_path dwarf;
    struct debug_places *places;
};

struct debug_candidates {
    VEC(struct debug_path) paths;
    size_t tried_count;
    struct map seen; /* files, by device and inode */
    char *rejections;
    size_t rejected_count;
};

/* Takes the text, for a path that is seen as `like` is. */
void debug_candidates_add(struct debug_candidates *list, struct debug_path like, char *text);
/* Adds the files of that name in the user's places. */
void debug_candidates_add_placed(struct debug_candidates *list, struct debug_places *places,
                                 const char *name);
/* Adds a side file that DWARF names relative to a folder, which may be "": first where it was
 * built, and then where it may have been moved to. */
void debug_candidates_add_named(struct debug_candidates *list, const struct debug_origin *origin,
                                const char *folder, const char *name);
/* Leaves this file out, whichever path leads to it. */
void debug_candidates_exclude(struct debug_candidates *list, const struct elf_file *file);

/* Opens the next one that is a regular and whole ELF file. The caller closes it. */
bool debug_candidates_next(struct debug_candidates *list, struct debug_file *file);
void debug_candidates_reject(struct debug_candidates *list, const char *path, const char *reason);

/* Adds a notice that lists the rejected files, if there are any. */
void debug_candidates_report(const struct debug_candidates *list, const char *module_path,
                             bool has_match, notice_list *notices);
void debug_candidates_free(struct debug_candidates *list);
void debug_candidates_close_file(struct debug_file *file);

#endif
