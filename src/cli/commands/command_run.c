#include <unistd.h>

#include "cli/message.h"
#include "cli/options.h"
#include "loading/hook_library.h"
#include "tracer/launch.h"

/* A service must start even if it can't have the hooks. */
static int run(const struct options *options)
{
    struct error error;
    AUTO_FREE char *library = hook_library_choose(options->launched, &error);
    struct hook_environment environment = {
        .original = environ, .library = library, .setting = HOOK_NO_SETTING};
    size_t room_bytes = library ? hook_environment_measure(&environment) : 0;
    AUTO_FREE void *room = memory_zeroed(room_bytes + 1, 1);

    if (!library)
        message_print("running it without the hooks: %s", error.message);

    int status =
        launch_in_place(options->launched,
                        room_bytes ? hook_environment_build(&environment, room) : environ, &error);

    message_fail(&error);
    return status;
}

const struct command command_run = {
    .name = "run",
    .usage = "-- COMMAND [ARG...]",
    .summary = "Become the command, with the hooks loaded but asleep",
    .takes = TAKES_COMMAND,
    .run = run,
};
