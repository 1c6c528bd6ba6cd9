#include "sampler/module_table.h"

#include "base/text.h"
#include "sampler/module_source.h"

#define DELETED_SUFFIX " (deleted)"

enum {
    MAX_IDLE_SWEEPS = 3,
};

static uint64_t identity_of(const char *path, size_t length, dev_t device, ino_t inode)
{
    return hash_mix(hash_mix(hash_bytes(path, length), device), inode);
}

static uint64_t module_identity(const struct module *module)
{
    return identity_of(module->path, strlen(module->path), module->device, module->inode);
}

static struct module *add(struct module_table *table, const char *path, dev_t device, ino_t inode)
{
    bool has_image = inode || !strcmp(path, MODULE_VDSO);
    struct module *module = module_create(path, has_image ? MODULE_UNOPENED : MODULE_ANONYMOUS);

    module->device = device;
    module->inode = inode;
    vec_push(&table->modules, module);
    map_put(&table->current, module_identity(module), (uintptr_t)module);
    return module;
}

struct module *module_table_get(struct module_table *table, pid_t pid, const struct maps_line *line)
{
    const char *path = line->path;
    ino_t inode = line->inode;

    (void)pid;

    if (!*path || text_starts_with(path, "//anon") || text_starts_with(path, "/dev/zero") ||
        text_starts_with(path, "/anon_hugepage")) {
        path = "[anonymous]";
        inode = 0;
    }
    /* Processes of different word sizes have different vDSOs under the one name. */
    dev_t device = inode ? line->device : !strcmp(path, MODULE_VDSO) && line->start <= UINT32_MAX;
    size_t length =
        strlen(path) - (text_ends_with(path, DELETED_SUFFIX) ? strlen(DELETED_SUFFIX) : 0);
    struct module *module =
        map_get_pointer(&table->current, identity_of(path, length, device, inode));

    if (!module) {
        char *bare_path = memory_format("%.*s", (int)length, path);

        module = add(table, bare_path, device, inode);
        free(bare_path);
    }
    module->idle_sweeps = 0;
    return module;
}

/* A file can be overwritten in place between two mappings, and one that was out of reach through
 * one process may be open to the next. */
static bool is_outdated(const struct module *module)
{
    return module->state == MODULE_UNREADABLE ||
           (module->state == MODULE_LOADED && elf_file_has_changed(&module->file));
}

bool module_table_resolve(struct module_table *table, pid_t tid, struct mapping *mapping,
                          struct error *error)
{
    struct module *module = mapping->module;
    bool is_opened = true;

    if (is_outdated(module)) {
        struct module *newest = map_get_pointer(&table->current, module_identity(module));

        module = newest && !is_outdated(newest)
                     ? newest
                     : add(table, module->path, module->device, module->inode);
        mapping->module = module;
    }
    if (module->state == MODULE_UNOPENED) {
        int fd = module_source_open(tid, mapping, error);

        module->state = MODULE_UNREADABLE;
        is_opened = fd >= 0 && module_load(module, fd, error);
    }
    mapping_resolve(mapping);
    return is_opened;
}

void module_table_sweep(struct module_table *table)
{
    size_t kept = 0;

    for (size_t i = 0; i < table->modules.count; i++) {
        struct module *module = table->modules.items[i];

        if (module->idle_sweeps++ < MAX_IDLE_SWEEPS) {
            table->modules.items[kept++] = module;
            continue;
        }
        if (map_get_pointer(&table->current, module_identity(module)) == module)
            map_remove(&table->current, module_identity(module));
        module_destroy(module);
    }
    table->modules.count = kept;
}

void module_table_free(struct module_table *table)
{
    for (size_t i = 0; i < table->modules.count; i++)
        module_destroy(table->modules.items[i]);
    vec_free(&table->modules);
    map_free(&table->current);
}
