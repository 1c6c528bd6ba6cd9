/* The files that describe a module besides its own: a debug file, and the supplement that dwz made
 * for it. What isn't on this machine is asked of a server. One thread finds and receives them; they
 * don't change once `download` is NULL, and other threads may then read them. */
#ifndef DPROF_SYMBOLS_DEBUGINFO_MODULE_FILES_H
#define DPROF_SYMBOLS_DEBUGINFO_MODULE_FILES_H

#include "symbols/debuginfo/debug_search.h"
#include "symbols/debuginfo/debug_server.h"

/* Where to look, besides the system's folders. */
struct debug_sources {
    struct debug_places places;
    struct debug_server *server; /* may be NULL */
};

struct module_files {
    void *owner; /* of its downloads */
    const struct elf_file *own;
    struct debug_file debug;
    struct debug_file supplement;
    const struct elf_file *dwarf; /* the module's own file, the debug file, or NULL */
    struct debug_origin origin;   /* owns the text of `dwarf` */
    struct download *download;
};

/* The structure must stay at its address. `own` is the module's file, or NULL if it has none. */
void module_files_find(struct module_files *files, void *owner, const struct elf_file *own,
                       struct debug_path path, struct debug_sources *sources, notice_list *notices);
/* Waits for the download and takes its file, which may start another. Returns whether the debug
 * file has changed. */
bool module_files_receive(struct module_files *files, struct debug_sources *sources,
                          notice_list *notices);
void module_files_free(struct module_files *files);

#endif
