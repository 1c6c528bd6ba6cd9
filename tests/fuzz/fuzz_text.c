/* The parsers of text from a target: its JIT map, and what /proc says of it. */
#include "fuzz.h"

#include <ctype.h>

#include "collect/io/descriptor_text.h"
#include "procfs/limits/cgroup_memory.h"
#include "procfs/limits/oom_log.h"
#include "procfs/maps.h"
#include "procfs/memory/resident.h"
#include "procfs/socket_table.h"
#include "procfs/task.h"
#include "store/io_object.h"
#include "symbols/jit_map.h"

void fuzz_jit_map(const uint8_t *data, size_t size_bytes)
{
    const char *line = (const char *)data;
    const char *end = line + size_bytes;
    struct jit_map map = {0};

    for (const char *next; line < end && (next = memchr(line, '\n', (size_t)(end - line)));
         line = next + 1) {
        uint64_t address = strtoull(isxdigit((unsigned char)*line) ? line : "0", NULL, 16);
        const struct jit_entry *entry;

        jit_map_add_line(&map, line, (size_t)(next - line), 0);
        entry = jit_map_find(&map, address);
        if (entry && (address < entry->start || address >= entry->end))
            abort();
    }
    jit_map_free(&map);
}

/* The text serves as a process's list of groups and as a mount's line at once. */
static void fuzz_limits(const char *text, bool is_v1)
{
    AUTO_FREE char *line = memory_copy_text(text);
    struct cgroup_name name = cgroup_parse_name(text);
    struct cgroup_folder folder =
        cgroup_parse_mount(line, name.path ? name : (struct cgroup_name){"/a/b", is_v1});
    struct oom_log log = {0};
    struct oom_kill kill;

    /* The walk to a group's ancestors relies on that slash. */
    if (folder.path && !strchr("/", folder.path[folder.mount_length]))
        abort();
    cgroup_parse_reclaimable(text, is_v1);
    oom_log_parse(&log, text, &kill);
    free(folder.path);
    free(name.path);
}

void fuzz_proc(const uint8_t *data, size_t size_bytes)
{
    static const char *const tables[] = {"tcp", "tcp6", "udp", "udp6", "unix"};
    char *text = memcpy(memory_zeroed(size_bytes + 1, 1), data, size_bytes);
    char *copy = memory_copy_text(text);
    struct task_stat stat;
    struct task_status status;
    struct blocked_call call;
    struct maps_line line;
    struct resident_bytes resident;
    struct fault_counts faults;
    uint64_t inode;

    procfs_parse_stat(text, &stat);
    procfs_parse_status(text, &status);
    procfs_parse_call(text, &call);
    procfs_parse_resident(text, &resident);
    procfs_parse_faults(text, &faults);
    fuzz_limits(text, size_bytes % 2);
    free(descriptor_text_join(size_bytes % 2 ? text + 1 : "", text));
    free(descriptor_text_address(io_kind_of_name(text), size_bytes % 2, data, size_bytes));
    procfs_parse_maps_line(copy, &line);
    free(socket_table_parse_line(tables[size_bytes % ARRAY_COUNT(tables)], text, &inode));
    free(copy);
    free(text);
}
