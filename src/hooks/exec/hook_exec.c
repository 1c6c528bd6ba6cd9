/* The hooks for running programs. */
#include <alloca.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <unistd.h>

#include "hooks/bind/next.h"
#include "hooks/core/thread.h"
#include "hooks/exec/exec_plan.h"
#include "hooks/io/descriptors.h"

/* Yields the result of `call`, which is to use `environment`. The hooks' variables must not be what
 * makes that too long. */
#define WITH_HOOKS(call, is_too_long, ...)                                                         \
    __extension__({                                                                                \
        struct exec_plan plan_ =                                                                   \
            exec_plan_make((struct program){__VA_ARGS__, .arguments = arguments}, environment);    \
        int old_errno_ = errno;                                                                    \
                                                                                                   \
        if (plan_.room_bytes)                                                                      \
            environment = hook_environment_build(&plan_.environment, alloca(plan_.room_bytes));    \
                                                                                                   \
        int result = (call);                                                                       \
                                                                                                   \
        if (plan_.environment.library && (is_too_long)) {                                          \
            errno = old_errno_;                                                                    \
            environment = plan_.environment.original;                                              \
            result = (call);                                                                       \
        }                                                                                          \
        result;                                                                                    \
    })
#define EXECUTE(call, ...) note_failure(WITH_HOOKS(call, errno == E2BIG, __VA_ARGS__))

static int note_failure(int result)
{
    if (!thread_is_vfork_child())
        thread_note_program("", PROGRAM_MISSING, true);
    return result;
}

static int run(const char *path, char *const *arguments, char *const *environment, bool is_searched)
{
    return EXECUTE((is_searched ? NEXT(execvpe) : NEXT(execve))(path, arguments, environment),
                   AT_FDCWD, path, .is_searched = is_searched);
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
    return EXECUTE(NEXT(fexecve)(fd, arguments, environment), fd, "", .is_spawned = false);
}

HOOK int execveat(int fd, const char *path, char *const arguments[], char *const environment[],
                  int flags)
{
    return EXECUTE(NEXT(execveat)(fd, path, arguments, environment, flags), fd, path,
                   .is_spawned = false);
}

static int run_list(const char *path, const char *volatile first, va_list rest, bool is_searched,
                    bool has_environment)
{
    size_t count = first != NULL;
    va_list counted;

    va_copy(counted, rest);
    while (first && va_arg(counted, char *))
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

static bool has_chdir_actions;

#define SPAWN_HOOK(name, version, next, is_searched)                                               \
    HOOK __typeof__(posix_spawn) name;                                                             \
    int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,              \
             const posix_spawnattr_t *attributes, char *const arguments[],                         \
             char *const environment[])                                                            \
    {                                                                                              \
        return WITH_HOOKS(next(pid, path, actions, attributes, arguments, environment),            \
                          result == E2BIG, AT_FDCWD, path, is_searched, true, has_chdir_actions);  \
    }                                                                                              \
    HOOK_VERSION(name, version)

SPAWN_HOOK(spawn, "posix_spawn@@" ARCH_SPAWN_VERSION, NEXT(posix_spawn), false);
SPAWN_HOOK(spawn_command, "posix_spawnp@@" ARCH_SPAWN_VERSION, NEXT(posix_spawnp), true);
#ifdef ARCH_OLD_SPAWN_VERSION
/* The old ones give a file of no known format to the shell. */
SPAWN_HOOK(old_spawn, "posix_spawn@" ARCH_OLD_SPAWN_VERSION, NEXT_OLD(posix_spawn), false);
SPAWN_HOOK(old_spawn_command, "posix_spawnp@" ARCH_OLD_SPAWN_VERSION, NEXT_OLD(posix_spawnp), true);
#endif

int pidfd_spawn(int *fd, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const arguments[],
                char *const environment[]);
__typeof__(pidfd_spawn) pidfd_spawnp;

/* Only a reference to this version finds it, so a program that probes for the function isn't
 * fooled. */
#define DESCRIPTOR_SPAWN_HOOK(name, is_searched)                                                   \
    HOOK __typeof__(pidfd_spawn) name##_hook;                                                      \
    int name##_hook(int *fd, const char *path, const posix_spawn_file_actions_t *actions,          \
                    const posix_spawnattr_t *attributes, char *const arguments[],                  \
                    char *const environment[])                                                     \
    {                                                                                              \
        __typeof__(name) *next = NEXT(name);                                                       \
        int failure =                                                                              \
            next ? WITH_HOOKS(next(fd, path, actions, attributes, arguments, environment),         \
                              result == E2BIG, AT_FDCWD, path, is_searched, true,                  \
                              has_chdir_actions)                                                   \
                 : ENOSYS;                                                                         \
                                                                                                   \
        if (!failure && fd)                                                                        \
            DESCRIPTORS_OPENED(*fd, naming_by_asking(opened));                                     \
        return failure;                                                                            \
    }                                                                                              \
    HOOK_VERSION(name##_hook, #name "@GLIBC_2.39")

DESCRIPTOR_SPAWN_HOOK(pidfd_spawn, false);
DESCRIPTOR_SPAWN_HOOK(pidfd_spawnp, true);

HOOK int posix_spawn_file_actions_addchdir_np(posix_spawn_file_actions_t *actions, const char *path)
{
    has_chdir_actions = true;
    return NEXT(posix_spawn_file_actions_addchdir_np)(actions, path);
}

HOOK int posix_spawn_file_actions_addfchdir_np(posix_spawn_file_actions_t *actions, int fd)
{
    has_chdir_actions = true;
    return NEXT(posix_spawn_file_actions_addfchdir_np)(actions, fd);
}

static __attribute__((used)) void *prepare_vfork(void)
{
    thread_expect_vfork();
    return (void *)NEXT(vfork);
}

ARCH_DEFINE_JUMP(vfork, prepare_vfork);
