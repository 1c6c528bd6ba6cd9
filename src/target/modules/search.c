#include "target/modules/search.h"

#include <unistd.h>

#include "base/os/io.h"
#include "base/text.h"
#include "procfs/maps.h"
#include "target/modules/descriptors.h"

struct search {
    struct module_table *table;
    const struct module_claim *claim;
    struct mapping mapping;
};

static void take_line(void *context, const struct maps_line *line)
{
    struct search *search = context;
    const struct module_claim *claim = search->claim;

    if (!search->mapping.module && line->is_executable && line->start < claim->end &&
        line->end > claim->start)
        search->mapping =
            (struct mapping){.start = line->start,
                             .end = line->end,
                             .file_offset = line->file_offset,
                             .module = module_table_get(search->table, claim->pid, line)};
}

static bool has_build_id(const struct module *module, const struct module_claim *claim)
{
    return module->state == MODULE_LOADED && !strcmp(module->file.build_id, claim->build_id);
}

static struct module *open_mapping(struct search *search, pid_t tid, const char *real_path)
{
    const struct module_claim *claim = search->claim;
    struct error ignored;

    if (!search->mapping.module ||
        !module_table_resolve(search->table, tid, &search->mapping, &ignored))
        return NULL;

    struct module *module = search->mapping.module;
    const char *name = text_base_name(real_path ? real_path : claim->path);

    return has_build_id(module, claim) &&
                   (claim->build_id[0] || !strcmp(text_base_name(module->path), name))
               ? module
               : NULL;
}

/* With a NULL path, any will do. */
static struct module *find_loaded(const struct module_table *table,
                                  const struct module_claim *claim, const char *real_path)
{
    for (size_t i = table->modules.count; claim->build_id[0] && i--;) {
        struct module *module = table->modules.items[i];

        if (has_build_id(module, claim) && (!real_path || !strcmp(module->path, real_path)) &&
            !elf_file_has_changed(&module->file))
            return module;
    }
    return NULL;
}

/* The library may be deleted and unloaded by now, with its file still open. */
static struct module *find_open(struct module_table *table, const struct module_claim *claim)
{
    int fd = module_descriptors_open_build(claim->tid, claim->path, claim->build_id);
    struct module *module =
        fd >= 0 ? module_table_adopt(table, claim->tid ? claim->tid : getpid(), claim->path, fd)
                : NULL;

    return module && has_build_id(module, claim) ? module : NULL;
}

struct module *module_search(struct module_table *table, const struct module_claim *claim)
{
    struct search search = {.table = table, .claim = claim};
    char *real_path = realpath(claim->path, NULL);
    struct module *module = real_path ? find_loaded(table, claim, real_path) : NULL;
    struct stat status;

    if (!module && claim->tid && procfs_read_maps(claim->tid, take_line, &search))
        module = open_mapping(&search, claim->tid, real_path);

    int fd = !module && real_path ? account_open_regular(table->user, -1, real_path) : -1;

    if (fd >= 0 && fstat(fd, &status) == 0) {
        struct maps_line line = {
            .device = status.st_dev, .inode = status.st_ino, .path = real_path};

        search.mapping = (struct mapping){.module = module_table_get(table, claim->pid, &line)};
        module = open_mapping(&search, getpid(), real_path);
    }
    io_close(&fd);
    free(real_path);
    if (!module)
        module = find_open(table, claim);
    /* An earlier load, or another process, may have had the same build under another name. */
    return module ? module : find_loaded(table, claim, NULL);
}
