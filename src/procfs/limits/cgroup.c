#include "procfs/limits/cgroup.h"

#include <unistd.h>

#include "procfs/files.h"

enum {
    /* Positions in a line of mountinfo, from 0. */
    MOUNT_ROOT = 3,
    MOUNT_POINT = 4,
};

/* The list has commas between its words, and ends at a colon or with its line. */
static bool lists_memory(const char *list)
{
    for (size_t length;; list += length + 1) {
        length = strcspn(list, ",:\n");
        if (length == strlen("memory") && !strncmp(list, "memory", length))
            return true;
        if (list[length] != ',')
            return false;
    }
}

/* Where both versions are mounted, the controller belongs to version 1 if a line says so. */
struct cgroup_name cgroup_parse_name(const char *text)
{
    AUTO_FREE char *copy = memory_copy_text(text);
    const char *unified = NULL;

    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        const char *controllers = strchr(line, ':');
        const char *path = controllers ? strchr(controllers + 1, ':') : NULL;

        if (!path || path[1] != '/')
            continue;
        if (lists_memory(controllers + 1))
            return (struct cgroup_name){memory_copy_text(path + 1), true};
        if (!strncmp(line, "0::", 3))
            unified = path + 1;
    }
    return (struct cgroup_name){unified ? memory_copy_text(unified) : NULL, false};
}

struct cgroup_name cgroup_read_name(pid_t pid)
{
    AUTO_FREE byte_vec text = {0};

    procfs_read_file(PROCFS_PATH("%d/cgroup", pid), &text);
    return cgroup_parse_name((const char *)text.items);
}

/* A space, for example, is written as \040. */
static char *unescape(char *text)
{
    char *out = text;

    for (const char *in = text; *in; out++) {
        bool is_escape = in[0] == '\\' && strspn(in + 1, "01234567") >= 3;

        *out = (char)(is_escape ? (in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0') : *in);
        in += is_escape ? 4 : 1;
    }
    *out = '\0';
    return text;
}

/* The rest of the path, which is empty or starts with a slash. NULL if it is outside the root. */
static const char *path_below(const char *path, const char *root)
{
    size_t length = strcmp(root, "/") ? strlen(root) : 0;

    if (strncmp(path, root, length) != 0)
        return NULL;
    path += length;
    if ((*path && *path != '/') || !strcmp(path, "/..") || !strncmp(path, "/../", 4))
        return NULL;
    return strcmp(path, "/") ? path : "";
}

struct cgroup_folder cgroup_parse_mount(char *line, struct cgroup_name name)
{
    const char *type = name.is_v1 ? " - cgroup " : " - cgroup2 ";
    struct cgroup_folder folder = {.is_v1 = name.is_v1};
    char *fields[MOUNT_POINT + 1];

    if (!strstr(line, type) || (name.is_v1 && !lists_memory(strrchr(line, ' ') + 1)))
        return folder;
    for (size_t i = 0; i < ARRAY_COUNT(fields); i++)
        if (!(fields[i] = strsep(&line, " ")))
            return folder;

    const char *rest = path_below(name.path, unescape(fields[MOUNT_ROOT]));

    if (rest) {
        folder.mount_length = strlen(unescape(fields[MOUNT_POINT]));
        folder.path = memory_format("%s%s", fields[MOUNT_POINT], rest);
    }
    return folder;
}

static size_t length_below_mount(struct cgroup_folder folder)
{
    return strlen(folder.path) - folder.mount_length;
}

struct cgroup_folder cgroup_find_folder(struct cgroup_name name)
{
    struct procfs_lines lines = procfs_lines_open("/proc/self/mountinfo");
    struct cgroup_folder best = {0};

    while (procfs_lines_next(&lines)) {
        struct cgroup_folder folder = cgroup_parse_mount(lines.line, name);

        /* A later mount may cover this one. */
        if (folder.path && access(folder.path, X_OK) == 0 &&
            (!best.path || length_below_mount(folder) > length_below_mount(best))) {
            free(best.path);
            best = folder;
        } else {
            free(folder.path);
        }
    }
    procfs_lines_close(&lines);
    return best;
}
