#include "target/modules/table.h"

#include <unistd.h>

#include "abi/hook_setting.h"
#include "base/text.h"
#include "preflight/program_kind.h"
#include "target/modules/copies.h"
#include "target/modules/source.h"

#define DELETED_SUFFIX " (deleted)"
#define MEMORY_PREFIX "/memfd:"

enum {
    MAX_IDLE_SWEEPS = 3,
};

static bool is_named(const char *name, const char *wanted)
{
    const char *rest = text_starts_with(name, wanted) ? name + strlen(wanted) : NULL;

    return rest && (!*rest || !strcmp(rest, DELETED_SUFFIX));
}

bool module_table_names_hooks(const char *path)
{
    const char *name =
        text_starts_with(path, MEMORY_PREFIX) ? path + strlen(MEMORY_PREFIX) : text_base_name(path);

    return is_named(name, HOOK_LIBRARY) || is_named(name, HOOK_COMPAT_LIBRARY);
}

static struct module *add(struct module_table *table, const char *path, dev_t device, ino_t inode,
                          uint64_t identity)
{
    bool has_image = inode || !strcmp(path, MODULE_VDSO);
    struct module *module = module_create(path, has_image ? MODULE_UNOPENED : MODULE_ANONYMOUS);

    module->is_hooks = module_table_names_hooks(path);
    module->is_sanitizer = program_kind_names_sanitizer(path);
    module->device = device;
    module->inode = inode;
    module->identity = identity;
    vec_push(&table->modules, module);
    map_put(&table->current, identity, (uintptr_t)module);
    return module;
}

static bool is_from_kernel(const char *path)
{
    return !strcmp(path, MODULE_VDSO) || !strcmp(path, "[vsyscall]") || !strcmp(path, "[uprobes]");
}

struct module *module_table_get(struct module_table *table, pid_t pid, const struct maps_line *line)
{
    const char *path = line->path;
    ino_t inode = line->inode;

    if (!*path || text_starts_with(path, "//anon") || text_starts_with(path, "/dev/zero") ||
        text_starts_with(path, "/anon_hugepage")) {
        path = "[anonymous]";
        inode = 0;
    }
    /* Processes of different word sizes have different vDSOs under the one name. */
    dev_t device = inode ? line->device : !strcmp(path, MODULE_VDSO) && line->start <= UINT32_MAX;
    size_t length =
        strlen(path) - (text_ends_with(path, DELETED_SUFFIX) ? strlen(DELETED_SUFFIX) : 0);
    pid_t owner = inode || is_from_kernel(path) ? 0 : pid;
    uint64_t identity =
        hash_mix(hash_mix(hash_mix(hash_bytes(path, length), device), inode), (uint64_t)owner);
    struct module *module = map_get_pointer(&table->current, identity);

    if (!module) {
        AUTO_FREE char *bare_path = memory_format("%.*s", (int)length, path);

        module = add(table, bare_path, device, inode, identity);
        module->pid = owner;
    }
    module->idle_sweeps = 0;
    return module;
}

void module_table_inherit(struct module_table *table, pid_t pid, struct address_space *space)
{
    vec_for_each (struct mapping, mapping, &space->mappings)
        if (mapping->module->pid)
            mapping->module =
                module_table_get(table, pid, &(struct maps_line){.path = mapping->module->path});
}

/* A file can be overwritten in place between two mappings, and one that was out of reach through
 * one process may be open to the next. */
static bool is_outdated(const struct module *module)
{
    return module->state == MODULE_UNREADABLE ||
           (module->state == MODULE_LOADED && elf_file_has_changed(&module->file));
}

bool module_table_note_user(struct module_table *table, pid_t tid)
{
    struct task_status status;

    if (geteuid() != 0)
        return true;
    if (!procfs_read_status(tid, &status))
        return false;
    account_drop_privileges(&table->user, (struct account){status.users[1], status.group});
    return true;
}

/* Takes the descriptor, which may be -1. */
static bool load(struct module_table *table, pid_t tid, struct module *module, int fd,
                 struct error *error)
{
    module->state = MODULE_UNREADABLE;

    bool is_loaded = fd >= 0 && module_load(module, fd, error);

    /* Of a process that has ended, only the owner of its file is known. */
    if (is_loaded && !module_table_note_user(table, tid))
        account_drop_privileges(
            &table->user, (struct account){module->file.status.st_uid, module->file.status.st_gid});
    module->user = table->user;
    return is_loaded;
}

struct module *module_table_adopt(struct module_table *table, pid_t tid, const char *path, int fd)
{
    struct stat status = {0};
    struct error ignored;

    fstat(fd, &status);

    struct module *module = module_table_get(
        table, tid,
        &(struct maps_line){.device = status.st_dev, .inode = status.st_ino, .path = path});

    if (is_outdated(module))
        module = add(table, module->path, module->device, module->inode, module->identity);
    if (module->state == MODULE_UNOPENED) {
        module->root_fd = process_root_share(&table->roots, tid);
        load(table, tid, module, fd, &ignored);
    } else {
        close(fd);
    }
    return module;
}

static bool open_module(struct module_table *table, pid_t tid, struct mapping *mapping,
                        struct error *error)
{
    struct module *module = mapping->module;
    bool is_opened = true;

    if (is_outdated(module)) {
        struct module *newest = map_get_pointer(&table->current, module->identity);

        module = newest && !is_outdated(newest)
                     ? newest
                     : add(table, module->path, module->device, module->inode, module->identity);
        mapping->module = module;
    }
    if (module->state == MODULE_UNOPENED) {
        module->root_fd = process_root_share(&table->roots, tid);
        module_source_correct_path(tid, module);
        is_opened = load(table, tid, module, module_source_open(tid, mapping, error), error);
    }
    return is_opened;
}

static bool resolve_copy(struct module_table *table, pid_t tid, struct mapping *mapping)
{
    struct module_copy copy;
    struct error ignored;

    if (!module_copies_find(tid, mapping, &copy))
        return false;

    struct mapping original = {.start = copy.line.start,
                               .end = copy.line.end,
                               .module = module_table_get(table, tid, &copy.line)};

    free((char *)copy.line.path);
    if (!open_module(table, tid, &original, &ignored) ||
        !module_copies_match(tid, mapping, original.module, copy.bias))
        return false;
    mapping->module = original.module;
    mapping->bias = copy.bias;
    return mapping->is_resolved = true;
}

bool module_table_resolve(struct module_table *table, pid_t tid, struct mapping *mapping,
                          struct error *error)
{
    if (mapping->is_copy)
        return true;
    if (table->before_opening && mapping->module->state == MODULE_UNOPENED)
        table->before_opening(table->opening_context);

    bool is_opened = open_module(table, tid, mapping, error);

    /* A file that only backs huge pages can start with the header that was copied to it. */
    if (mapping->module->state != MODULE_LOADED || mapping->module->file.is_damaged ||
        mapping->module->is_from_memory)
        mapping->is_copy = resolve_copy(table, tid, mapping);
    if (!mapping->is_copy)
        mapping_resolve(mapping);
    return is_opened || mapping->is_copy;
}

static void sweep_roots(struct module_table *table)
{
    for (size_t i = table->roots.count; i--;) {
        struct process_root *root = &table->roots.items[i];
        bool is_used = false;

        for (size_t j = 0; j < table->modules.count && !is_used; j++)
            is_used = table->modules.items[j]->root_fd == root->fd;
        if (!is_used) {
            close(root->fd);
            *root = table->roots.items[--table->roots.count];
        }
    }
}

void module_table_sweep(struct module_table *table)
{
    size_t kept = 0;

    vec_for_each_value (struct module *, module, &table->modules) {
        if (module->idle_sweeps++ < MAX_IDLE_SWEEPS) {
            table->modules.items[kept++] = module;
            continue;
        }
        if (map_get_pointer(&table->current, module->identity) == module)
            map_remove(&table->current, module->identity);
        module_destroy(module);
    }
    table->modules.count = kept;
    sweep_roots(table);
}

void module_table_free(struct module_table *table)
{
    for (size_t i = 0; i < table->modules.count; i++)
        module_destroy(table->modules.items[i]);
    vec_free(&table->modules);
    map_free(&table->current);
    sweep_roots(table);
    vec_free(&table->roots);
}
