#include "target/modules/descriptors.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

#include "base/os/io.h"
#include "base/text.h"
#include "symbols/elf/elf_file.h"

enum {
    MAX_DESCRIPTORS = 4096, /* a server may have a million */
};

static int try_descriptor(const char *folder, const char *number,
                          const struct descriptor_test *test)
{
    char *link = memory_format("%s/%s", folder, number);
    char name[PATH_MAX] = "";
    int fd = readlink(link, name, sizeof name - 1) > 0 && name[0] == '/' &&
                     test->is_likely(test->context, link, name)
                 ? io_open_regular(link)
                 : -1;

    if (fd >= 0 && !test->is_wanted(test->context, fd))
        io_close(&fd);
    free(link);
    return fd;
}

static int search(pid_t tid, const struct descriptor_test *test)
{
    char *folder = memory_format("/proc/%d/fd", tid);
    DIR *list = opendir(folder);
    const struct dirent *entry;
    int fd = -1;

    for (int i = 0; list && fd < 0 && i < MAX_DESCRIPTORS && (entry = readdir(list)); i++)
        fd = try_descriptor(folder, entry->d_name, test);
    if (list)
        closedir(list);
    free(folder);
    return fd;
}

int module_descriptors_open(pid_t tid, const struct descriptor_test *test)
{
    int fd = tid ? search(tid, test) : -1;

    return fd >= 0 ? fd : search(getpid(), test);
}

struct build {
    const char *path;
    const char *id;
};

/* A library that is loaded as /proc/self/fd/N has the descriptor's number for its name. dprof's
 * own copies from memory lack the names. */
static bool may_be_build(const void *context, const char *link, const char *name)
{
    const struct build *build = context;
    const char *own = text_base_name(build->path);
    const char *base = text_base_name(name);

    if (text_starts_with(name, "/memfd:dprof-"))
        return false;
    if (text_starts_with(base, own) && !strcmp(base + strlen(own), " (deleted)"))
        return true;
    return *build->id && (!strcmp(own, text_base_name(link)) || text_starts_with(name, "/memfd:") ||
                          text_ends_with(base, ".so") || strstr(base, ".so."));
}

static bool is_build(const void *context, int fd)
{
    struct elf_file file;
    struct error ignored;
    bool is_same = elf_file_open(&file, dup(fd), &ignored) && !file.is_damaged &&
                   !strcmp(file.build_id, ((const struct build *)context)->id);

    elf_file_close(&file);
    return is_same;
}

int module_descriptors_open_build(pid_t tid, const char *path, const char *build_id)
{
    struct build build = {path, build_id};

    return module_descriptors_open(tid, &(struct descriptor_test){may_be_build, is_build, &build});
}
