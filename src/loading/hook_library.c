#include "loading/hook_library.h"

#include <unistd.h>

#include "abi/stub_call.h"
#include "base/os/io.h"
#include "base/text.h"
#include "preflight/memory_share.h"
#include "preflight/own_calls.h"
#include "procfs/remote_elf.h"
#include "procfs/task.h"
#include "symbols/elf/elf_file.h"

bool hook_library_explain(enum program_kind kind, const char *name, struct error *error)
{
    static const char *const reasons[PROGRAM_KIND_COUNT] = {
        [PROGRAM_STATIC] = "is linked statically, so it can't load the hooks",
        [PROGRAM_PRIVILEGED] = "is setuid or setgid, so it isn't given the hooks",
        [PROGRAM_FOREIGN] = "uses another libc or loader, such as musl, so it can't load the hooks",
        [PROGRAM_SANITIZED] = "is built with a sanitizer, which the hooks would break",
        [PROGRAM_UNREADABLE] = "can't be read, so it isn't known to be fit for the hooks",
        [PROGRAM_OLD] = ("has a glibc that is older than 2.35 or in an unusual place, so it can't "
                         "load the hooks"),
        [PROGRAM_LIMITED] = ("has a `ulimit -v` or -d below " MEMORY_SHARE_LEAST_TEXT
                             ", of which the hooks would take too much"),
        [PROGRAM_LOADER] = ("only lists libraries, or is a loader that isn't plainly given a "
                            "program's path, so it isn't given the hooks"),
        [PROGRAM_FILTERED] =
            "starts under a seccomp filter that forbids calls of the hooks, so it isn't given them",
        [PROGRAM_CONFINED] =
            ("has forbidden itself, or may have, the clock or a call that its hooks need, "
             "so they sleep"),
        [PROGRAM_UNCHECKED] = ("was started where no hook could check it, as by Go or by a program "
                               "without hooks; such programs get none"),
        [PROGRAM_SILENT] =
            "has hooks that never reported, as when it is cut off in other namespaces",
        [PROGRAM_AFTER_ATTACH] = ("was started by a process that got the hooks while it ran, and "
                                  "so has none"),
        [PROGRAM_LACKS_LIBRARY] =
            ("has no access to " HOOK_LIBRARY "; install dprof where its user can read it"),
        [PROGRAM_LACKS_COMPAT_LIBRARY] = ("is a 32-bit program, and " HOOK_COMPAT_LIBRARY
                                          " is out of reach; build dprof with gcc-multilib")};

    return error_set(error, "%s %s", name,
                     kind < PROGRAM_KIND_COUNT && reasons[kind] ? reasons[kind] : "has no hooks");
}

/* Beside dprof in a build tree, near it in a tree that was moved, or where it was installed. */
char *hook_library_find(bool is_compat)
{
    const char *name = is_compat ? HOOK_COMPAT_LIBRARY : HOOK_LIBRARY;
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    int length = program ? (int)(text_base_name(program) - program) : 0;
    char *places[] = {memory_format("%.*s%s", length, program ? program : "", name),
                      memory_format("%.*s../lib/dprof/%s", length, program ? program : "", name),
                      memory_format("%s/%s", HOOKS_FOLDER, name)};
    char *found = NULL;

    for (size_t i = 0; i < ARRAY_COUNT(places); i++) {
        if (!found && places[i][0] == '/' && access(places[i], R_OK) == 0)
            found = realpath(places[i], NULL);
        free(places[i]);
    }
    return found;
}

char *hook_library_choose(char *const *command, struct error *error)
{
    enum program_kind kind = program_kind_search(
        &(struct program_request){.environment = environ, .arguments = command}, command[0]);
    bool is_compat = kind == PROGRAM_COMPAT;
    char *path = NULL;

    if (kind <= PROGRAM_COMPAT && procfs_has_seccomp_filter(getpid()) && !own_calls_rehearse())
        kind = PROGRAM_FILTERED;
    if (kind <= PROGRAM_COMPAT) {
        path = hook_library_find(is_compat);
        kind = is_compat ? PROGRAM_LACKS_COMPAT_LIBRARY : PROGRAM_LACKS_LIBRARY;
    }
    if (path && !strpbrk(path, " :$"))
        return path;
    if (path)
        error_format(
            error, "LD_PRELOAD can't name %s; move dprof to a path without a space, : or $", path);
    else
        hook_library_explain(kind, text_base_name(command[0]), error);
    free(path);
    return NULL;
}

static bool read_bytes(const struct elf_file *file, uint64_t offset, uint64_t size_bytes,
                       byte_vec *bytes)
{
    vec_resize(bytes, MIN(size_bytes, (uint64_t)file->status.st_size));
    return bytes->count == size_bytes && io_read_at(file->fd, bytes->items, bytes->count, offset);
}

static bool read_parts(const struct elf_file *file, struct hook_library *library)
{
    struct elf_range stub = file->hook_stub;
    uint64_t image_bytes = sizeof(Elf64_Ehdr);

    for (size_t i = 0; i < file->segments.count; i++)
        image_bytes =
            MAX(image_bytes, file->segments.items[i].p_offset + file->segments.items[i].p_filesz);
    if (!stub.size_bytes || stub.size_bytes > STUB_MAX_BYTES ||
        !read_bytes(file, 0, image_bytes, &library->image))
        return false;
    remote_elf_drop_sections((union elf_header *)library->image.items);
    return read_bytes(file, stub.offset, stub.size_bytes, &library->stub);
}

bool hook_library_read(struct hook_library *library, bool is_compat)
{
    struct elf_file file = ELF_FILE_CLOSED;
    struct error error;

    if (library->path)
        return true;
    library->path = hook_library_find(is_compat);

    int fd = library->path ? io_open_regular(library->path) : -1;

    if (fd < 0 || !elf_file_open(&file, fd, &error) || !read_parts(&file, library))
        hook_library_free(library);
    elf_file_close(&file);
    return library->path != NULL;
}

void hook_library_free(struct hook_library *library)
{
    free(library->path);
    library->path = NULL;
    vec_free(&library->image);
    vec_free(&library->stub);
}
