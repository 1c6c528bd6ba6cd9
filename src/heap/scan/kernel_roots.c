#include "heap/scan/kernel_roots.h"

#include "base/text.h"
#include "procfs/files.h"

static bool add_descriptor(void *context, const char *link, const char *name)
{
    if (!strcmp(name, "anon_inode:[eventpoll]"))
        vec_push((u32_vec *)context, (uint32_t)strtoul(text_base_name(link), NULL, 10));
    return false;
}

void kernel_roots_list(pid_t tid, u32_vec *descriptors)
{
    descriptors->count = 0;
    procfs_find_descriptor(tid, SIZE_MAX, add_descriptor, descriptors);
}

/* In the lines that start so, a number in hexadecimal follows the mark. */
static void read_numbers(const char *path, const char *start, const char *mark, u64_vec *words)
{
    struct procfs_lines lines = procfs_lines_open(path);

    while (procfs_lines_next(&lines)) {
        const char *found = text_starts_with(lines.line, start) ? strstr(lines.line, mark) : NULL;

        if (found)
            vec_push(words, strtoull(found + strlen(mark), NULL, 16));
    }
    procfs_lines_close(&lines);
}

void kernel_roots_read(pid_t tid, const u32_vec *descriptors, u64_vec *words)
{
    vec_for_each_value (uint32_t, fd, descriptors)
        read_numbers(PROCFS_PATH("%d/fdinfo/%u", tid, fd), "tfd:", "data:", words);
    read_numbers(PROCFS_PATH("%d/timers", tid), "signal:", "/", words);
}
