#include "abi/program_kind.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/hook_setting.h"
#include "abi/memory_share.h"
#include "abi/raw_call_x86_64.h"

#define WIDE_LOADER "/lib64/ld-linux-x86-64.so.2"
#define NARROW_LOADER "/lib/ld-linux.so.2"
#define DEFAULT_PATH "/bin:/usr/bin"
#define NEEDED_VERSION "GLIBC_2.35" /* the highest that the library uses */
#define SANITIZER_ENTRY "san_init"  /* __asan_init, __tsan_init and so on */

enum {
    LINE_BYTES = 256, /* as much of a script as the kernel reads */
    EXECUTABLE_MODES = 0111,
    MAX_INTERPRETERS = 4,
    MAX_SEGMENTS = 64,
    MAX_DYNAMIC_ENTRIES = 512,
    SCAN_STEP_BYTES = 1024,
    MAX_SCAN_BYTES = 128 * 1024,
    MAX_NAME_BYTES = 32,
};

struct program {
    struct program_request *request;
    int fd;
    bool is_narrow;
    uint64_t segments_at;
    unsigned segment_count;
};

/* What is missing reads as zeroes. libc's pread would be a cancellation point. */
static void read_at(const struct program *program, void *bytes, size_t size_bytes, uint64_t offset)
{
    memset(bytes, 0, size_bytes);

    long count = offset > INT32_MAX ? 0
                                    : RAW_CALL(SYS_pread64, program->fd, (long)bytes,
                                               (long)size_bytes, (long)offset);

    program->request->read_bytes += count > 0 ? (size_t)count : 0;
}

static Elf64_Phdr read_segment(const struct program *program, unsigned index)
{
    Elf32_Phdr narrow;
    Elf64_Phdr wide;

    if (!program->is_narrow) {
        read_at(program, &wide, sizeof wide, program->segments_at + index * sizeof wide);
        return wide;
    }
    read_at(program, &narrow, sizeof narrow, program->segments_at + index * sizeof narrow);
    return (Elf64_Phdr){.p_type = narrow.p_type,
                        .p_offset = narrow.p_offset,
                        .p_vaddr = narrow.p_vaddr,
                        .p_filesz = narrow.p_filesz};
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
    Elf32_Dyn narrow;
    Elf64_Dyn wide;

    if (!program->is_narrow) {
        read_at(program, &wide, sizeof wide, table_at + index * sizeof wide);
        return wide;
    }
    read_at(program, &narrow, sizeof narrow, table_at + index * sizeof narrow);
    return (Elf64_Dyn){.d_tag = narrow.d_tag, .d_un.d_val = narrow.d_un.d_val};
}

static bool names_sanitizer(const char *libraries)
{
    static const char *const names[] = {"libasan.", "libtsan.", "liblsan.", "libclang_rt."};

    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strstr(libraries, names[i]))
            return true;
    return false;
}

struct dynamic_tables {
    uint64_t entries_at;
    uint64_t strings_at;
    uint64_t string_bytes;
};

static struct dynamic_tables find_tables(const struct program *program)
{
    uint64_t entries_at = find_segment(program, PT_DYNAMIC, 0).p_offset;
    uint64_t values[DT_STRSZ + 1] = {0};
    Elf64_Dyn entry;

    for (unsigned i = 0; i < MAX_DYNAMIC_ENTRIES && !(values[DT_STRTAB] && values[DT_STRSZ]) &&
                         (entry = read_dynamic(program, entries_at, i)).d_tag;
         i++)
        if ((uint64_t)entry.d_tag <= DT_STRSZ)
            values[entry.d_tag] = entry.d_un.d_val;

    Elf64_Phdr segment = find_segment(program, PT_LOAD, values[DT_STRTAB]);

    return (struct dynamic_tables){
        entries_at, segment.p_offset + values[DT_STRTAB] - segment.p_vaddr, values[DT_STRSZ]};
}

/* Whether a name of a symbol or a version ends so. */
static bool has_name(const struct program *program, struct dynamic_tables tables, const char *end)
{
    char bytes[SCAN_STEP_BYTES + MAX_NAME_BYTES];

    for (uint64_t at = 0; at < tables.string_bytes && at < MAX_SCAN_BYTES; at += SCAN_STEP_BYTES) {
        uint64_t rest_bytes = tables.string_bytes - at;

        read_at(program, bytes, sizeof bytes, tables.strings_at + at);
        if (memmem(bytes, rest_bytes < sizeof bytes ? (size_t)rest_bytes : sizeof bytes, end,
                   strlen(end) + 1))
            return true;
    }
    return false;
}

/* The entries for libraries come first. A runtime that is linked into the program shows among its
 * dynamic symbols. */
static bool is_sanitized(const struct program *program)
{
    struct dynamic_tables tables = find_tables(program);
    char name[MAX_NAME_BYTES] = "";

    for (unsigned i = 0; i < MAX_DYNAMIC_ENTRIES && !names_sanitizer(name); i++) {
        Elf64_Dyn entry = read_dynamic(program, tables.entries_at, i);

        if (entry.d_tag != DT_NEEDED)
            break;
        read_at(program, name, sizeof name - 1, tables.strings_at + entry.d_un.d_val);
    }
    return names_sanitizer(name) || has_name(program, tables, SANITIZER_ENTRY);
}

static void take_header(struct program *program, const char *start)
{
    Elf32_Ehdr narrow;
    Elf64_Ehdr wide;

    memcpy(&narrow, start, sizeof narrow);
    memcpy(&wide, start, sizeof wide);
    program->is_narrow = start[EI_CLASS] == ELFCLASS32;
    program->segments_at = program->is_narrow ? narrow.e_phoff : wide.e_phoff;
    program->segment_count = program->is_narrow ? narrow.e_phnum : wide.e_phnum;
}

static int open_file(int folder_fd, const char *path)
{
    return (int)RAW_CALL(SYS_openat, folder_fd, (long)path, O_CLOEXEC | O_LARGEFILE);
}

/* libc works only with the loader of its own release, which defines that release's version too. */
static bool is_new_enough(struct program_request *request, const char *loader_path)
{
    struct program loader = {.request = request, .fd = open_file(AT_FDCWD, loader_path)};
    char start[sizeof(Elf64_Ehdr)];

    if (loader.fd < 0)
        return false;
    read_at(&loader, start, sizeof start, 0);
    take_header(&loader, start);

    bool has_version = has_name(&loader, find_tables(&loader), NEEDED_VERSION);

    RAW_CALL(SYS_close, loader.fd);
    return has_version;
}

static enum program_kind kind_of_elf(struct program program, const char *start)
{
    char loader[sizeof WIDE_LOADER];

    take_header(&program, start);

    Elf64_Phdr interpreter = find_segment(&program, PT_INTERP, 0);
    const char *usual_loader = program.is_narrow ? NARROW_LOADER : WIDE_LOADER;

    if (interpreter.p_type == PT_NULL)
        return PROGRAM_STATIC;
    read_at(&program, loader, sizeof loader, interpreter.p_offset);
    if (strncmp(loader, usual_loader, sizeof loader) != 0)
        return PROGRAM_FOREIGN;
    if (is_sanitized(&program))
        return PROGRAM_SANITIZED;
    if (!is_new_enough(program.request, usual_loader))
        return PROGRAM_OLD;
    return program.is_narrow ? PROGRAM_NARROW : PROGRAM_WIDE;
}

static enum program_kind kind_of_file(struct program_request *request, int folder_fd,
                                      const char *path, unsigned depth)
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

    struct program program = {.request = request, .fd = fd};

    read_at(&program, start, LINE_BYTES, 0);

    enum program_kind kind =
        memcmp(start, ELFMAG, SELFMAG) ? PROGRAM_MISSING : kind_of_elf(program, start);
    char *interpreter = start + 2 + strspn(start + 2, " \t");

    RAW_CALL(SYS_close, fd);
    if (kind != PROGRAM_MISSING)
        return kind;
    interpreter[strcspn(interpreter, " \t\n")] = '\0';
    /* execvp gives a file of no known format to the shell. */
    return kind_of_file(request, AT_FDCWD, strncmp(start, "#!", 2) ? "/bin/sh" : interpreter,
                        depth + 1);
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
    enum program_kind kind = kind_of_file(request, folder_fd, path, 0);

    if (kind != PROGRAM_WIDE && kind != PROGRAM_NARROW)
        return kind;
    if (preloads && names_sanitizer(preloads))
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

            if (kind != PROGRAM_MISSING && RAW_CALL(SYS_access, (long)path, X_OK) == 0)
                return kind;
        }
        folder += length;
        if (!*folder)
            return PROGRAM_MISSING;
    }
}
