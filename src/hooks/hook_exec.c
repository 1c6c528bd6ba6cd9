#include "hooks/hook_exec.h"

#include <alloca.h>
#include <fcntl.h>
#include <paths.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "abi/program_kind.h"
#include "hooks/kernel.h"
#include "hooks/next.h"
#include "hooks/process.h"
#include "hooks/thread.h"

struct program {
    int folder_fd;
    const char *path; /* "" for that descriptor itself */
    bool is_searched;
    bool is_spawned;
};

/* A spawn that changes folder first would find a relative path elsewhere. */
static bool has_moving_spawns;

static enum program_kind judge(const struct program *program, struct program_request *request)
{
    char path[32];

    if (program->is_spawned && has_moving_spawns && program->path[0] != '/' &&
        (!program->is_searched || strchr(program->path, '/')))
        return PROGRAM_UNREADABLE;
    if (program->is_searched)
        return program_kind_search(request, program->path);
    if (program->path[0] || program->folder_fd < 0)
        return program_kind_of(request, program->folder_fd, program->path);
    *hook_setting_put_number(stpcpy(path, "/proc/self/fd/"), (uint64_t)program->folder_fd, 10) =
        '\0';

    enum program_kind kind = program_kind_of(request, AT_FDCWD, path);

    return kind == PROGRAM_MISSING ? PROGRAM_UNREADABLE : kind;
}

static void note_unhooked(const struct program *program)
{
    if (process_is_awake())
        thread_note_program(program->path, PROGRAM_AFTER_ATTACH,
                            !program->is_spawned && !thread_is_vfork_child());
}

/* Sleeping hooks don't follow a program that has dropped them from its environment. */
static bool passes_on(char *const *environment)
{
    return process_is_awake() || (process.stays && hook_environment_has_library(environment));
}

/* The loader would complain about a library that it can't read, as after a chroot. */
static struct hook_environment plan(struct program program, char *const *original)
{
    struct hook_environment environment = {.original = original,
                                           .setting =
                                               process_is_awake() ? process.setting_text : NULL,
                                           .inherited = process.inherited_text};
    int old_errno = errno;

    if (!control.is_preloaded && program.path) {
        note_unhooked(&program);
    } else if (passes_on(original) && program.path) {
        struct program_request request = {.environment = original};
        enum program_kind kind = judge(&program, &request);
        bool is_narrow = kind == PROGRAM_NARROW;
        bool replaces = !program.is_spawned && !thread_is_vfork_child();

        if (environment.setting)
            __atomic_fetch_add(&process.header->own_read_bytes, request.read_bytes,
                               __ATOMIC_RELAXED);
        if ((kind == PROGRAM_WIDE || is_narrow) && access(process.libraries[is_narrow], R_OK) == 0)
            environment.library = process.libraries[is_narrow];
        else if (kind == PROGRAM_WIDE || is_narrow)
            kind = is_narrow ? PROGRAM_LACKS_NARROW_LIBRARY : PROGRAM_LACKS_LIBRARY;
        if (kind != PROGRAM_MISSING && (replaces || !environment.library))
            thread_note_program(program.path, kind, replaces);
    }
    errno = old_errno;
    return environment;
}

/* The result lasts until the enclosing function returns. */
#define ENVIRONMENT_FOR(variables, ...)                                                            \
    __extension__({                                                                                \
        struct hook_environment plan_ = plan((struct program){__VA_ARGS__}, (variables));          \
        size_t room_ = control.is_preloaded ? hook_environment_measure(&plan_) : 0;                \
                                                                                                   \
        room_ ? hook_environment_build(&plan_, alloca(room_)) : plan_.original;                    \
    })

static int note_failure(int result)
{
    if (!thread_is_vfork_child())
        thread_note_program("", PROGRAM_MISSING, true);
    return result;
}

static int run(const char *path, char *const *arguments, char *const *environment, bool is_searched)
{
    environment = ENVIRONMENT_FOR(environment, AT_FDCWD, path, .is_searched = is_searched);
    return note_failure((is_searched ? NEXT(execvpe) : NEXT(execve))(path, arguments, environment));
}

HOOK int execve(const char *path, char *const arguments[], char *const environment[])
{
    return run(path, arguments, environment, false);
}

HOOK int execv(const char *path, char *const arguments[])
{
    return run(path, arguments, environ, false);
}

HOOK int execvpe(const char *command, char *const arguments[], char *const environment[])
{
    return run(command, arguments, environment, true);
}

HOOK int execvp(const char *command, char *const arguments[])
{
    return run(command, arguments, environ, true);
}

HOOK int fexecve(int fd, char *const arguments[], char *const environment[])
{
    return note_failure(
        NEXT(fexecve)(fd, arguments, ENVIRONMENT_FOR(environment, fd, "", .is_spawned = false)));
}

HOOK int execveat(int fd, const char *path, char *const arguments[], char *const environment[],
                  int flags)
{
    return note_failure(NEXT(execveat)(
        fd, path, arguments, ENVIRONMENT_FOR(environment, fd, path, .is_spawned = false), flags));
}

static int run_list(const char *path, const char *first, va_list rest, bool is_searched,
                    bool has_environment)
{
    size_t count = 1;
    va_list counted;

    va_copy(counted, rest);
    while (va_arg(counted, char *))
        count++;
    va_end(counted);

    const char **arguments = alloca((count + 1) * sizeof *arguments);

    arguments[0] = first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(rest, char *);
    return run(path, (char *const *)arguments,
               has_environment ? va_arg(rest, char *const *) : environ, is_searched);
}

#define LIST_HOOK(name, is_searched, has_environment)                                              \
    HOOK int name(const char *path, const char *first, ...)                                        \
    {                                                                                              \
        va_list rest;                                                                              \
                                                                                                   \
        va_start(rest, first);                                                                     \
                                                                                                   \
        int result = run_list(path, first, rest, is_searched, has_environment);                    \
                                                                                                   \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

LIST_HOOK(execl, false, false)
LIST_HOOK(execlp, true, false)
LIST_HOOK(execle, false, true)

#define SPAWN_HOOK(name, version, next, is_searched)                                               \
    HOOK __typeof__(posix_spawn) name;                                                             \
    int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,              \
             const posix_spawnattr_t *attributes, char *const arguments[],                         \
             char *const environment[])                                                            \
    {                                                                                              \
        return next(pid, path, actions, attributes, arguments,                                     \
                    ENVIRONMENT_FOR(environment, AT_FDCWD, path, is_searched, true));              \
    }                                                                                              \
    HOOK_VERSION(name, version)

/* The old ones give a file of no known format to the shell. */
SPAWN_HOOK(spawn, "posix_spawn@@GLIBC_2.15", NEXT(posix_spawn), false);
SPAWN_HOOK(spawn_command, "posix_spawnp@@GLIBC_2.15", NEXT(posix_spawnp), true);
SPAWN_HOOK(old_spawn, "posix_spawn@" ARCH_FIRST_SPAWN_VERSION, NEXT_OLD(posix_spawn), false);
SPAWN_HOOK(old_spawn_command, "posix_spawnp@" ARCH_FIRST_SPAWN_VERSION, NEXT_OLD(posix_spawnp),
           true);

HOOK int posix_spawn_file_actions_addchdir_np(posix_spawn_file_actions_t *actions, const char *path)
{
    has_moving_spawns = true;
    return NEXT(posix_spawn_file_actions_addchdir_np)(actions, path);
}

HOOK int posix_spawn_file_actions_addfchdir_np(posix_spawn_file_actions_t *actions, int fd)
{
    has_moving_spawns = true;
    return NEXT(posix_spawn_file_actions_addfchdir_np)(actions, fd);
}

void hook_exec_prepare_shell(void)
{
    char *entry = (char *)hook_environment_find(environ, HOOK_PRELOAD_VARIABLE);
    const char *setting = hook_environment_find(environ, HOOK_VARIABLE);

    if (!control.is_preloaded || !entry || !hook_environment_has_library(environ)) {
        thread_note_program(_PATH_BSHELL,
                            control.is_preloaded ? PROGRAM_SILENT : PROGRAM_AFTER_ATTACH, false);
        return;
    }
    if (!setting ||
        (!strcmp(setting, process.inherited_text) && strcmp(setting, process.setting_text) != 0))
        thread_note_program(_PATH_BSHELL, PROGRAM_AFTER_ATTACH, false);

    const char *wanted =
        hook_environment_find(ENVIRONMENT_FOR(environ, AT_FDCWD, _PATH_BSHELL, .is_spawned = true),
                              HOOK_PRELOAD_VARIABLE);

    if (wanted != entry)
        stpcpy(entry,
               wanted && strlen(wanted) <= strlen(entry) ? wanted : HOOK_PRELOAD_VARIABLE "=");
}

HOOK int system(const char *command)
{
    hook_exec_prepare_shell();
    return NEXT(system)(command);
}

__attribute__((used)) static void *prepare_vfork(void)
{
    thread_announce();
    if (process.owner && !process.owner->pid)
        process.owner->pid = (uint32_t)getpid();
    locals.has_vforked = true;
    return (void *)NEXT(vfork);
}

ARCH_DEFINE_JUMP(vfork, prepare_vfork);
