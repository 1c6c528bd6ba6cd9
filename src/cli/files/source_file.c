#include "cli/files/source_file.h"

#include <errno.h>

#include "base/os/account.h"
#include "base/os/io.h"
#include "base/text.h"
#include "symbols/elf/elf_file.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    MAX_SOURCE_BYTES = 16 << 20,
};

/* A moved tree holds some tail of the path. The longest is the most likely to be the same file. */
static int open_in_folder(const char *folder, const char *file, struct account user)
{
    int fd = -1;

    for (const char *tail = file; tail && fd < 0; tail = strchr(tail, '/')) {
        tail += strspn(tail, "/");

        AUTO_FREE char *path = memory_format("%s/%s", folder, tail);

        fd = strstr(tail, "../") ? account_open_regular(user, -1, path) : io_open_regular(path);
    }
    return fd;
}

/* The path is the target's word, and `..` could lead it out of a folder that the user has named. */
static int open_source(const struct source_request *request)
{
    struct account user = properties_user(&request->session->typed);
    int fd = -1;

    for (size_t i = 0; i < request->folders->count && fd < 0; i++)
        fd = open_in_folder(request->folders->items[i], request->file, user);
    return fd < 0 ? account_open_regular(user, -1, request->file) : fd;
}

/* The binary may be gone or rebuilt. The build that ran is then no newer than the recording. */
static void check_age(const struct source_request *request, time_t changed, struct error *note)
{
    int fd = io_open_regular(request->module_path);
    struct elf_file binary = ELF_FILE_CLOSED;
    struct error ignored;
    bool exists = fd >= 0 && elf_file_open(&binary, fd, &ignored);
    bool is_same = exists && !strcmp(binary.build_id, request->build_id);
    time_t recorded = request->session->typed.started_s;

    if ((is_same && changed > binary.status.st_mtime) || (recorded && changed > recorded))
        error_format(note, "This file is newer than %s, so the lines may be off.",
                     text_base_name(request->module_path));
    else if (exists && !is_same)
        error_format(note,
                     "%s here is another build than the one that ran, so the lines may be off.",
                     text_base_name(request->module_path));
    elf_file_close(&binary);
}

char *source_file_read(const struct source_request *request, struct error *note)
{
    int fd = open_source(request);
    struct stat status;
    char *text = NULL;

    if (fd < 0 || fstat(fd, &status) != 0) {
        error_format(note, "%s; name its tree with --source-dir: %s",
                     errno == ENOENT ? "The file is missing" : "The file can't be read",
                     request->file);
    } else if (status.st_size > MAX_SOURCE_BYTES) {
        error_format(note, "The file is over the limit of %d MiB.", MAX_SOURCE_BYTES >> 20);
    } else {
        text = memory_zeroed((size_t)status.st_size + 1, 1);
        io_read_at(fd, text, (size_t)status.st_size, 0);
        if (text_starts_with(text, BYTE_ORDER_MARK))
            memmove(text, text + strlen(BYTE_ORDER_MARK),
                    strlen(text) - strlen(BYTE_ORDER_MARK) + 1);
        check_age(request, status.st_mtime, note);
    }
    io_close(&fd);
    return text;
}
