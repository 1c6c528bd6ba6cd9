/* Calls of instrumented functions, summed by path. */
#include "hooks/calls/instrumented.h"
#include "hooks/calls/paths.h"

static void stop(void)
{
    PATHS_OWN = NULL;
}

const struct resource calls_resource = {.load = instrumented_start, .stop = stop};
