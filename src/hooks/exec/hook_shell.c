/* The hooks for system and popen. libc starts their shell out of sight, with the program's own
 * environment. So that shell is told to set the hooks' variables, and to become another. */
#include <alloca.h>
#include <fcntl.h>
#include <paths.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hooks/bind/next.h"
#include "hooks/exec/environment.h"
#include "hooks/exec/exec_plan.h"
#include "hooks/io/descriptors.h"

#define QUOTED_QUOTE "'\\''"

enum {
    MAX_COMMAND_BYTES = 100 << 10, /* the kernel takes no argument of 128 KiB */
    WORDING_BYTES = 64,
};

static char *put_quoted(char *text, const char *word)
{
    *text++ = '\'';
    for (; *word; word++)
        text = *word == '\'' ? stpcpy(text, QUOTED_QUOTE) : mempcpy(text, word, 1);
    return stpcpy(text, "' ");
}

static size_t measure_quoted(const char *word)
{
    size_t size_bytes = sizeof "'' ";

    for (; *word; word++)
        size_bytes += *word == '\'' ? strlen(QUOTED_QUOTE) : 1;
    return size_bytes;
}

/* The hooks' two variables end a list that has the library. */
static char *const *find_variables(const struct exec_plan *plan, void *room)
{
    char *const *list = hook_environment_build(&plan->environment, room);

    while (list[2])
        list++;
    return list;
}

/* Returns 0 if the command has to stay as it is. Whether it can be an option depends on the libc.
 */
static size_t measure(const char *command, char *const *variables)
{
    size_t size_bytes = measure_quoted(command) + measure_quoted(variables[0]) +
                        measure_quoted(variables[1]) + WORDING_BYTES;

    if (command[0] != '-' && command[0] != '+' && size_bytes <= MAX_COMMAND_BYTES &&
        exec_plan_has_stack(size_bytes))
        return size_bytes;
    thread_note_program(_PATH_BSHELL, PROGRAM_SILENT, false);
    return 0;
}

static const char *wrap(const char *command, char *const *variables, char *text)
{
    char *end = put_quoted(put_quoted(stpcpy(text, "export "), variables[0]), variables[1]);

    if (strchr(variables[0], ':'))
        end = stpcpy(end, ENVIRONMENT_FILLER "=");
    stpcpy(put_quoted(stpcpy(end, "; exec " _PATH_BSHELL " -c "), command), "sh");
    return text;
}

/* The result lasts until the enclosing function returns. */
#define WRAPPED(command)                                                                           \
    __extension__({                                                                                \
        struct exec_plan plan_ =                                                                   \
            exec_plan_make((struct program){AT_FDCWD, _PATH_BSHELL, .is_spawned = true}, environ); \
        char *const *variables_ = plan_.environment.library && environment_can_read_text(command)  \
                                      ? find_variables(&plan_, alloca(plan_.room_bytes))           \
                                      : NULL;                                                      \
        size_t size_ = variables_ ? measure((command), variables_) : 0;                            \
                                                                                                   \
        size_ ? wrap((command), variables_, alloca(size_)) : (command);                            \
    })

HOOK int system(const char *command)
{
    return NEXT(system)(WRAPPED(command));
}

HOOK FILE *popen(const char *command, const char *mode)
{
    FILE *stream = NEXT(popen)(WRAPPED(command), mode);

    if (stream)
        DESCRIPTORS_OPENED(fileno_unlocked(stream), naming_by_asking(opened));
    return stream;
}
