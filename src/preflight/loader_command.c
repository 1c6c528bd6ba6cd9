#include "preflight/loader_command.h"

#include <string.h>

static bool is_harmless(const char *option)
{
    static const char *const options[] = {"--inhibit-cache",        "--library-path",
                                          "--inhibit-rpath",        "--argv0",
                                          "--glibc-hwcaps-prepend", "--glibc-hwcaps-mask"};

    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        if (!strcmp(option, options[i]))
            return true;
    return false;
}

/* The options of glibc's and musl's loaders all take a value, except for these. */
static bool is_flag(const char *option)
{
    return !strcmp(option, "--") || !strcmp(option, "--inhibit-cache") ||
           !strcmp(option, "--list") || !strcmp(option, "--verify") || strchr(option, '=');
}

struct loader_command loader_command_parse(char *const *arguments)
{
    bool is_plain = true;

    if (!arguments || !*arguments)
        return (struct loader_command){0};
    for (arguments++; *arguments && !strncmp(*arguments, "--", 2); arguments++) {
        is_plain &= is_harmless(*arguments);
        arguments += !is_flag(*arguments) && arguments[1];
    }
    return (struct loader_command){*arguments, is_plain && *arguments && strchr(*arguments, '/')};
}
