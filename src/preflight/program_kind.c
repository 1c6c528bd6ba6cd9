#include "preflight/program_kind.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "abi/hook_setting.h"
#include "arch/machine.h"
#include "arch/raw_call.h"
#include "preflight/loader_command.h"
#include "preflight/memory_share.h"

#define LIBC_NAME "libc.so.6"
#define LISTING_VARIABLE "LD_TRACE_LOADED_OBJECTS"
#define DEFAULT_PATH "/bin:/usr/bin"
#define SANITIZER_ENTRY "san_init" /* __asan_init, __tsan_init and so on */

enum {
    LINE_BYTES = 256, /* as much of a script as the kernel reads */
    EXECUTABLE_MODES = 0111,
    MAX_LIBC_PATH_BYTES = 512,
    MAX_INTERPRETERS = 4,
    MAX_SEGMENTS = 64,
    MAX_DYNAMIC_ENTRIES = 512,
    SCAN_STEP_BYTES = 1000,
    WINDOW_BYTES = 1024,
    MAX_SCAN_BYTES = 128 * 1024,
    MAX_VERSIONS = 256,
    NEEDED_VERSION_HASH = 0x069691b5, /* of GLIBC_2.35, the highest that the library uses */
};

/* The last part of a file that was read. Most of what is wanted lies close together. */
struct window {
    uint64_t offset;
    size_t size_bytes;
    char bytes[WINDOW_BYTES];
};

struct program {
    struct program_request *request;
    int fd;
    bool is_compat;
    bool has_other_libc; /* which is left for the caller to check */
    uint64_t segments_at;
    unsigned segment_count;
    struct window *window;
};

/* It takes no more than a window at a time. What is missing reads as zeroes. */
static void read_at(const struct program *program, void *bytes, size_t size_bytes, uint64_t offset)
{
    struct window *window = program->window;

    if (offset < window->offset || offset - window->offset >= window->size_bytes ||
        offset - window->offset + size_bytes > window->size_bytes) {
        long count = offset > INT32_MAX ? 0
                                        : RAW_CALL(SYS_pread64, program->fd, (long)window->bytes,
                                                   WINDOW_BYTES, (long)offset);

        window->offset = offset;
        window->size_bytes = count > 0 ? (size_t)count : 0;
        program->request->read_bytes += window->size_bytes;
    }

    size_t skipped_bytes = (size_t)(offset - window->offset);
    size_t rest_bytes = window->size_bytes - skipped_bytes;

    memset(bytes, 0, size_bytes);
    memcpy(bytes, window->bytes + skipped_bytes, size_bytes < rest_bytes ? size_bytes : rest_bytes);
}

static Elf64_Phdr read_segment(const struct program *program, unsigned index)
{
    Elf32_Phdr compat;
    Elf64_Phdr native;

    if (!program->is_compat) {
        read_at(program, &native, sizeof native, program->segments_at + index * sizeof native);
        return native;
    }
    read_at(program, &compat, sizeof compat, program->segments_at + index * sizeof compat);
    return (Elf64_Phdr){.p_type = compat.p_type,
                        .p_offset = compat.p_offset,
                        .p_vaddr = compat.p_vaddr,
                        .p_filesz = compat.p_filesz};
}

/* A loadable one must hold the address. Its type is PT_NULL if there is none. */
static Elf64_Phdr find_segment(const struct program *program, uint32_t type, uint64_t address)
{
    for (unsigned i = 0; i < program->segment_count && i < MAX_SEGMENTS; i++) {
        Elf64_Phdr segment = read_segment(program, i);

        if (segment.p_type == type &&
            (type != PT_LOAD || address - segment.p_vaddr < segment.p_filesz))
            return segment;
    }
    return (Elf64_Phdr){.p_type = PT_NULL};
}

static Elf64_Dyn read_dynamic(const struct program *program, uint64_t table_at, unsigned index)
{
    Elf32_Dyn compat;
    Elf64_Dyn native;

    if (!program->is_compat) {
        read_at(program, &native, sizeof native, table_at + index * sizeof native);
        return native;
    }
    read_at(program, &compat, sizeof compat, table_at + index * sizeof compat);
    return (Elf64_Dyn){.d_tag = compat.d_tag, .d_un.d_val = compat.d_un.d_val};
}

bool program_kind_names_sanitizer(const char *libraries)
{
    static const char *const names[] = {"libasan.", "libtsan.", "liblsan.", "libclang_rt."};

    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strstr(libraries, names[i]))
            return true;
    return false;
}

/* Returns 0 if there is no such entry. */
static uint64_t find_dynamic(const struct program *program, uint64_t entries_at, int64_t tag)
{
    Elf64_Dyn entry;

    for (unsigned i = 0;
         i < MAX_DYNAMIC_ENTRIES && (entry = read_dynamic(program, entries_at, i)).d_tag; i++)
        if (entry.d_tag == tag)
            return entry.d_un.d_val;
    return 0;
}

/* The same for an entry that has an address, as an offset in the file. */
static uint64_t find_table(const struct program *program, uint64_t entries_at, int64_t tag)
{
    uint64_t address = find_dynamic(program, entries_at, tag);
    Elf64_Phdr segment = find_segment(program, PT_LOAD, address);

    return address ? segment.p_offset + address - segment.p_vaddr : 0;
}

/* A runtime that is linked into the program shows among its dynamic symbols. */
static bool exports_sanitizer(const struct program *program, uint64_t strings_at,
                              uint64_t size_bytes)
{
    char bytes[SCAN_STEP_BYTES + sizeof SANITIZER_ENTRY];

    for (uint64_t at = 0; at < size_bytes && at < MAX_SCAN_BYTES; at += SCAN_STEP_BYTES) {
        read_at(program, bytes, sizeof bytes, strings_at + at);
        if (memmem(bytes, size_bytes - at < sizeof bytes ? (size_t)(size_bytes - at) : sizeof bytes,
                   SANITIZER_ENTRY, sizeof SANITIZER_ENTRY))
            return true;
    }
    return false;
}

static bool is_sanitized(const struct program *program)
{
    uint64_t entries_at = find_segment(program, PT_DYNAMIC, 0).p_offset;
    uint64_t strings_at = find_table(program, entries_at, DT_STRTAB);
    char name[32] = "";

    /* Those entries come first. */
    for (unsigned i = 0; i < MAX_DYNAMIC_ENTRIES && !program_kind_names_sanitizer(name); i++) {
        Elf64_Dyn entry = read_dynamic(program, entries_at, i);

        if (entry.d_tag != DT_NEEDED)
            break;
        read_at(program, name, sizeof name - 1, strings_at + entry.d_un.d_val);
    }
    return program_kind_names_sanitizer(name) ||
           exports_sanitizer(program, strings_at, find_dynamic(program, entries_at, DT_STRSZ));
}

/* Reads the start of a file that has just been opened, of at least an ELF header's size. Returns
 * whether it is one. */
static bool read_start(struct program *program, char *start, size_t size_bytes)
{
    Elf32_Ehdr compat;
    Elf64_Ehdr native;

    program->window->size_bytes = 0;
    read_at(program, start, size_bytes, 0);
    memcpy(&compat, start, sizeof compat);
    memcpy(&native, start, sizeof native);
    program->is_compat = start[EI_CLASS] == ELFCLASS32;
    program->segments_at = program->is_compat ? compat.e_phoff : native.e_phoff;
    program->segment_count = program->is_compat ? compat.e_phnum : native.e_phnum;
    return !memcmp(start, ELFMAG, SELFMAG);
}

static int open_file(int folder_fd, const char *path)
{
    return (int)RAW_CALL(SYS_openat, folder_fd, (long)path, O_CLOEXEC | O_LARGEFILE);
}

/* Both word sizes lay out a version's definition alike. */
static bool defines_needed_version(const struct program *libc)
{
    uint64_t at = find_table(libc, find_segment(libc, PT_DYNAMIC, 0).p_offset, DT_VERDEF);
    Elf64_Verdef version = {0};

    for (unsigned i = 0; at && i < MAX_VERSIONS && version.vd_hash != NEEDED_VERSION_HASH; i++) {
        read_at(libc, &version, sizeof version, at);
        at = version.vd_next ? at + version.vd_next : 0;
    }
    return version.vd_hash == NEEDED_VERSION_HASH;
}

/* The loader is no guide: some of glibc 2.34 have the version, and their libc only uses it. It
 * closes `fd`, which may be an errno below 0. */
static enum program_kind kind_by_libc(const struct program *program, int fd)
{
    struct program libc = {.request = program->request, .fd = fd, .window = program->window};
    char start[sizeof(Elf64_Ehdr)];

    if (libc.fd < 0)
        return libc.fd == -ENOENT ? PROGRAM_OLD : PROGRAM_UNREADABLE;
    read_start(&libc, start, sizeof start);

    bool is_new = libc.is_compat == program->is_compat && defines_needed_version(&libc);

    RAW_CALL(SYS_close, libc.fd);
    if (!is_new)
        return PROGRAM_OLD;
    return program->is_compat ? PROGRAM_COMPAT : PROGRAM_NATIVE;
}

static int open_usual_libc(bool is_compat)
{
    static const char *const paths[2][3] = {{ARCH_LIBRARY_PATHS(LIBC_NAME)},
                                            {ARCH_COMPAT_LIBRARY_PATHS(LIBC_NAME)}};
    int fd = -ENOENT;

    for (size_t i = 0; fd == -ENOENT && i < sizeof *paths / sizeof **paths; i++)
        fd = open_file(AT_FDCWD, paths[is_compat][i]);
    return fd;
}

static const char *usual_loader_of(const struct program *program)
{
    return program->is_compat ? ARCH_COMPAT_LOADER : ARCH_LOADER;
}

static bool is_loader(const struct program *program)
{
    Elf64_Phdr entries = find_segment(program, PT_DYNAMIC, 0);
    char name[sizeof ARCH_LOADER] = "";

    if (entries.p_type == PT_DYNAMIC)
        read_at(program, name, sizeof name - 1,
                find_table(program, entries.p_offset, DT_STRTAB) +
                    find_dynamic(program, entries.p_offset, DT_SONAME));
    return !strcmp(name, strrchr(usual_loader_of(program), '/') + 1);
}

static enum program_kind kind_of_elf(const struct program *program)
{
    char loader[sizeof ARCH_LOADER];
    Elf64_Phdr interpreter = find_segment(program, PT_INTERP, 0);

    if (interpreter.p_type == PT_NULL)
        return is_loader(program) ? PROGRAM_LOADER : PROGRAM_STATIC;
    read_at(program, loader, sizeof loader, interpreter.p_offset);
    if (strncmp(loader, usual_loader_of(program), sizeof loader) != 0)
        return PROGRAM_FOREIGN;
    if (is_sanitized(program))
        return PROGRAM_SANITIZED;
    return program->has_other_libc ? PROGRAM_NATIVE
                                   : kind_by_libc(program, open_usual_libc(program->is_compat));
}

/* A loader works only with its own libc, which lies beside it. */
static int open_libc_of(const struct program *loader, int folder_fd, const char *path)
{
    const char *slash = strrchr(path, '/');
    size_t length = slash ? (size_t)(slash + 1 - path) : 0;
    char libc_path[MAX_LIBC_PATH_BYTES];
    struct stat64 own;
    struct stat64 usual;

    if (fstatat64(folder_fd, path, &own, 0) == 0 &&
        fstatat64(AT_FDCWD, usual_loader_of(loader), &usual, 0) == 0 &&
        own.st_dev == usual.st_dev && own.st_ino == usual.st_ino)
        return open_usual_libc(loader->is_compat);
    if (length + sizeof LIBC_NAME > sizeof libc_path)
        return -ENOENT;
    stpcpy(mempcpy(libc_path, path, length), LIBC_NAME);
    return open_file(folder_fd, libc_path);
}

/* The kind of the program that the loader at that path is told to run. */
static __attribute__((noinline)) enum program_kind kind_of_loaded(const struct program *loader,
                                                                  int folder_fd, const char *path)
{
    struct program_request *request = loader->request;
    bool can_read = !request->can_read || request->can_read(request->arguments);
    struct loader_command command = loader_command_parse(can_read ? request->arguments : NULL);
    struct program loaded = {.request = request, .window = loader->window, .has_other_libc = true};
    char start[sizeof(Elf64_Ehdr)];
    struct stat64 status;

    if (!command.is_plain || fstatat64(AT_FDCWD, command.program, &status, 0) != 0 ||
        !S_ISREG(status.st_mode) || (loaded.fd = open_file(AT_FDCWD, command.program)) < 0)
        return PROGRAM_LOADER;

    enum program_kind kind =
        read_start(&loaded, start, sizeof start) ? kind_of_elf(&loaded) : PROGRAM_LOADER;

    RAW_CALL(SYS_close, loaded.fd);
    return kind == PROGRAM_NATIVE ? kind_by_libc(loader, open_libc_of(loader, folder_fd, path))
                                  : kind;
}

static enum program_kind kind_of_file(struct program_request *request, struct window *window,
                                      int folder_fd, const char *path, unsigned depth)
{
    char start[LINE_BYTES + 1] = "";
    struct stat64 status;

    if (depth > MAX_INTERPRETERS || fstatat64(folder_fd, path, &status, 0) != 0 ||
        !S_ISREG(status.st_mode) || !(status.st_mode & EXECUTABLE_MODES))
        return PROGRAM_MISSING;
    if (status.st_mode & (S_ISUID | S_ISGID))
        return PROGRAM_PRIVILEGED;

    int fd = open_file(folder_fd, path);

    if (fd < 0)
        return PROGRAM_UNREADABLE;

    struct program program = {.request = request, .fd = fd, .window = window};
    enum program_kind kind =
        read_start(&program, start, LINE_BYTES) ? kind_of_elf(&program) : PROGRAM_MISSING;
    char *interpreter = start + 2 + strspn(start + 2, " \t");

    RAW_CALL(SYS_close, fd);
    if (kind == PROGRAM_LOADER && !depth)
        return kind_of_loaded(&program, folder_fd, path);
    if (kind != PROGRAM_MISSING)
        return kind;
    interpreter[strcspn(interpreter, " \t\n")] = '\0';
    /* execvp gives a file of no known format to the shell. */
    return kind_of_file(request, window, AT_FDCWD,
                        strncmp(start, "#!", 2) ? "/bin/sh" : interpreter, depth + 1);
}

bool program_kind_is_sanitized(const char *path)
{
    return kind_of_file(&(struct program_request){0}, &(struct window){0}, AT_FDCWD, path, 0) ==
           PROGRAM_SANITIZED;
}

static bool is_limited(void)
{
    uint64_t space[2] = {UINT64_MAX};
    uint64_t data[2] = {UINT64_MAX};

    RAW_CALL(SYS_prlimit64, 0, RLIMIT_AS, 0, (long)space);
    RAW_CALL(SYS_prlimit64, 0, RLIMIT_DATA, 0, (long)data);
    return memory_share_of(space[0], data[0]) < MEMORY_SHARE_LEAST_BYTES;
}

enum program_kind program_kind_of(struct program_request *request, int folder_fd, const char *path)
{
    const char *preloads = hook_environment_find(request->environment, HOOK_PRELOAD_VARIABLE);
    enum program_kind kind = kind_of_file(request, &(struct window){0}, folder_fd, path, 0);

    if (kind != PROGRAM_NATIVE && kind != PROGRAM_COMPAT)
        return kind;
    if (hook_environment_find(request->environment, LISTING_VARIABLE))
        return PROGRAM_LOADER;
    if (preloads && program_kind_names_sanitizer(preloads))
        return PROGRAM_SANITIZED;
    return is_limited() ? PROGRAM_LIMITED : kind;
}

enum program_kind program_kind_search(struct program_request *request, const char *command)
{
    const char *variable = hook_environment_find(environ, "PATH");
    char path[PATH_MAX];

    if (strchr(command, '/'))
        return program_kind_of(request, AT_FDCWD, command);
    for (const char *folder = variable ? variable + sizeof "PATH" : DEFAULT_PATH;; folder++) {
        size_t length = strcspn(folder, ":");

        if (length + strlen(command) + 2 <= sizeof path) {
            stpcpy(stpcpy(mempcpy(path, folder, length), length ? "/" : ""), command);

            enum program_kind kind = program_kind_of(request, AT_FDCWD, path);

            if (kind != PROGRAM_MISSING &&
                RAW_CALL(ARCH_SYS_ACCESS, ARCH_ACCESS_ARGUMENTS(path, X_OK)) == 0)
                return kind;
        }
        folder += length;
        if (!*folder)
            return PROGRAM_MISSING;
    }
}
