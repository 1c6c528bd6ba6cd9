#include "preflight/loader_command.h"

#include <stdbool.h>
#include <string.h>

static bool takes_value(const char *option)
{
    static const char *const options[] = {"--library-path", "--inhibit-rpath", "--argv0",
                                          "--glibc-hwcaps-prepend", "--glibc-hwcaps-mask"};

    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        if (!strcmp(option, options[i]))
            return true;
    return false;
}

const char *loader_command_find_program(char *const *arguments)
{
    if (!arguments || !*arguments)
        return NULL;
    for (arguments++; *arguments && !strncmp(*arguments, "--", 2); arguments++) {
        if (takes_value(*arguments) && arguments[1])
            arguments++;
        else if (strcmp(*arguments, "--inhibit-cache") != 0)
            return NULL;
    }
    return *arguments && strchr(*arguments, '/') ? *arguments : NULL;
}
