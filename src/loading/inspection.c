#include "loading/inspection.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>

#include "base/os/io.h"
#include "procfs/files.h"
#include "procfs/maps.h"
#include "procfs/program.h"

enum {
    MAX_OBJECTS = 8192,
    USUAL_STACK_BYTES = 8 << 20,
};

struct scan {
    struct inspection *inspection;
    struct maps_line last; /* without its path */
    uint64_t file_start; /* of the present run of one file's mappings, until its object is added */
};

/* Modules are known by what they define, since their names and files can be anything. */
static enum object_role find_role(const struct remote_image *image)
{
    static const char *const symbols[ROLE_COUNT] = {
        [ROLE_LIBC] = "gnu_get_libc_version", [ROLE_LOADER] = "_rtld_global",
        [ROLE_HOOKS] = HOOK_CONTROL_SYMBOL,   [ROLE_SANITIZER] = "__sanitizer_set_report_path",
        [ROLE_ALLOCATOR] = "malloc",
    };

    for (enum object_role role = ROLE_LIBC; role < ROLE_COUNT; role++)
        if (remote_image_address(image, symbols[role]))
            return role;
    return ROLE_OTHER;
}

static void add_object(struct inspection *inspection, uint64_t start, const struct maps_line *line)
{
    struct loaded_object object = {.start = start, .device = line->device, .inode = line->inode};

    if (inspection->objects.count == MAX_OBJECTS ||
        !remote_image_open(&object.image, inspection->memory_fd, start))
        return;
    object.role = find_role(&object.image);
    inspection->role_counts[object.role]++;
    vec_push(&inspection->objects, object);
}

static uint64_t first_stack_bytes(pid_t pid)
{
    struct rlimit limit = {.rlim_cur = USUAL_STACK_BYTES};

    prlimit(pid, RLIMIT_STACK, NULL, &limit);
    return MIN(limit.rlim_cur, (rlim_t)USUAL_STACK_BYTES);
}

/* Without a guard page below it, nothing tells where a stack ends. */
static void add_stack(struct scan *scan, const struct maps_line *line)
{
    struct inspection *inspection = scan->inspection;

    if (!strcmp(line->path, "[stack]"))
        vec_push(&inspection->stacks,
                 (struct stack_region){
                     MIN(line->start,
                         MAX(line->end - first_stack_bytes(inspection->pid), scan->last.end)),
                     line->end});
    else if (line->is_readable && !line->inode && !scan->last.is_readable &&
             scan->last.end == line->start)
        vec_push(&inspection->stacks, (struct stack_region){line->start, line->end});
}

static void visit(void *context, const struct maps_line *line)
{
    struct scan *scan = context;

    if (line->inode != scan->last.inode || line->device != scan->last.device)
        scan->file_start = line->inode && !line->file_offset ? line->start : 0;
    if (line->is_executable && scan->file_start) {
        add_object(scan->inspection, scan->file_start, line);
        scan->file_start = 0;
    }
    add_stack(scan, line);
    scan->last = *line;
}

static void read_auxiliary(struct inspection *inspection)
{
    uint64_t values[AT_SECURE + 1];

    procfs_read_auxiliary(inspection->tid, inspection->is_compat, values, ARRAY_COUNT(values));

    const struct loaded_object *program = vec_floor(&inspection->objects, values[AT_ENTRY]);

    inspection->program = program && values[AT_ENTRY] < program->image.end ? program : NULL;
    inspection->is_static = inspection->program && !values[AT_BASE] && program->role != ROLE_LOADER;
    inspection->is_privileged = values[AT_SECURE] != 0;
}

static void find_control(struct inspection *inspection)
{
    for (size_t i = 0; i < inspection->objects.count && !inspection->control; i++) {
        const struct loaded_object *object = &inspection->objects.items[i];
        uint64_t address = object->role == ROLE_HOOKS
                               ? remote_image_address(&object->image, HOOK_CONTROL_SYMBOL)
                               : 0;
        struct hook_control control;

        if (address && inspection_read(inspection, address, &control, sizeof control) &&
            control.state != HOOKS_DUPLICATE)
            inspection->control = address;
    }
}

bool inspection_take(struct inspection *inspection, pid_t pid, pid_t tid)
{
    struct scan scan = {.inspection = inspection};
    const char *path = PROCFS_PATH("%d/task/%d/mem", pid, tid);

    *inspection =
        (struct inspection){.pid = pid, .tid = tid, .memory_fd = open(path, O_RDWR | O_CLOEXEC)};
    if (inspection->memory_fd < 0)
        return false;
    if (!procfs_read_maps(tid, visit, &scan)) {
        errno = ESRCH;
        return false;
    }
    inspection->is_compat = scan.last.end <= UINT32_MAX;
    read_auxiliary(inspection);
    find_control(inspection);
    return true;
}

void inspection_free(struct inspection *inspection)
{
    if (inspection->pid)
        io_close(&inspection->memory_fd);
    vec_free(&inspection->objects);
    vec_free(&inspection->stacks);
    *inspection = (struct inspection){0};
}

const struct loaded_object *inspection_find_role(const struct inspection *inspection,
                                                 enum object_role role)
{
    for (size_t i = 0; i < inspection->objects.count; i++)
        if (inspection->objects.items[i].role == role)
            return &inspection->objects.items[i];
    return NULL;
}

const struct loaded_object *inspection_find_file(const struct inspection *inspection, dev_t device,
                                                 ino_t inode)
{
    for (size_t i = 0; i < inspection->objects.count; i++)
        if (inspection->objects.items[i].device == device &&
            inspection->objects.items[i].inode == inode)
            return &inspection->objects.items[i];
    return NULL;
}

bool inspection_read(const struct inspection *inspection, uint64_t address, void *bytes,
                     size_t size_bytes)
{
    return io_read_at(inspection->memory_fd, bytes, size_bytes, address);
}

bool inspection_write(const struct inspection *inspection, uint64_t address, const void *bytes,
                      size_t size_bytes)
{
    return io_write_at(inspection->memory_fd, bytes, size_bytes, address);
}
