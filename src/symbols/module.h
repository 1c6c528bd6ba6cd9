/* A file of code as a target has mapped it, or the kernel, or code that has no file.
 *
 * The collecting thread creates, loads and frees a module, and owns `rules` and `facts`. Once it is
 * loaded, the symbolizer's threads read the rest, and own `symbols`. */
#ifndef DPROF_SYMBOLS_MODULE_H
#define DPROF_SYMBOLS_MODULE_H

#include <sys/types.h>

#include "base/map.h"
#include "base/os/account.h"
#include "symbols/elf/eh_frame.h"
#include "symbols/elf/go_table.h"

enum module_state {
    MODULE_UNOPENED, /* mapped, but no sample has been in it */
    MODULE_LOADED,
    MODULE_UNREADABLE,
    MODULE_ANONYMOUS,
    MODULE_KERNEL,
};

struct module {
    char *path; /* as the target sees it */
    dev_t device;
    ino_t inode;
    pid_t pid;         /* for code that a process has made for itself, else 0 */
    uint64_t identity; /* its key in the module table */
    enum module_state state;
    bool is_hooks;       /* dprof's own library */
    bool is_from_memory; /* its file was out of reach, and this is what the target has loaded of it
                          */
    bool is_sanitizer;   /* a runtime of one */
    int root_fd;         /* the target's root folder if that isn't dprof's, else -1; not owned */
    struct account user; /* for the paths that its file names */
    struct elf_file file;
    struct cfi_table eh_frame;
    struct go_table go_table;
    uint64_t kernel_text; /* for the kernel: the address that offsets count from */

    struct map rules;         /* from an address to a union unwind_rule_word */
    struct map facts;         /* what else the unwinder has read from the instructions */
    uint64_t facts_expiry_ns; /* for anonymous code, which can change */
    /* For anonymous code: addresses that were lately found to hold no copy of a file's. */
    struct {
        uint64_t start;
        uint64_t end;
        uint64_t expiry_ns;
    } plain;
    struct module_symbols *symbols;
    void (*free_symbols)(struct module_symbols *symbols); /* set with `symbols` */
    unsigned idle_sweeps; /* how many sweeps in a row have found it unmapped */

    /* For whoever receives samples: the module's id in its catalog, and the catalog's epoch. */
    uint32_t catalog_id;
    uint32_t catalog_epoch;
};

/* A place in the code. For a caller, the offset is that of the call's last byte. */
struct code_frame {
    struct module *module;
    uint64_t offset;
};

struct module *module_create(const char *path, enum module_state state);
/* Takes the descriptor. On failure the module becomes unreadable. */
bool module_load(struct module *module, int fd, struct error *error);
void module_destroy(struct module *module);

#endif
