#include "target/modules/descriptors.h"

#include <unistd.h>

#include "base/os/io.h"
#include "base/text.h"
#include "procfs/files.h"
#include "symbols/elf/elf_file.h"

enum {
    MAX_DESCRIPTORS = 4096, /* a server may have a million */
};

struct search {
    const struct descriptor_test *test;
    int fd;
};

static bool try_descriptor(void *context, const char *link, const char *name)
{
    struct search *search = context;
    const struct descriptor_test *test = search->test;

    if (name[0] == '/' && test->is_likely(test->context, link, name))
        search->fd = io_open_regular(link);
    if (search->fd >= 0 && !test->is_wanted(test->context, search->fd))
        io_close(&search->fd);
    return search->fd >= 0;
}

int module_descriptors_open(pid_t tid, const struct descriptor_test *test)
{
    struct search search = {test, -1};

    if (!tid || !procfs_find_descriptor(tid, MAX_DESCRIPTORS, try_descriptor, &search))
        procfs_find_descriptor(getpid(), MAX_DESCRIPTORS, try_descriptor, &search);
    return search.fd;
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
