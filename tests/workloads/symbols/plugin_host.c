/* plugin_host ROUNDS MILLISECONDS PLUGIN...: loads each plugin in turn, runs it and unloads it. It
 * prints each address of plugin_run, and calls the first plugin from run_first alone. */
#include "../workload.h"

#include <dlfcn.h>

typedef void plugin_function(long length_ms);

static volatile int last_caller; /* keeps the two callers from being merged */

FRAME void run_first(plugin_function *run, long length_ms)
{
    run(length_ms);
    last_caller = 1;
}

FRAME void run_other(plugin_function *run, long length_ms)
{
    run(length_ms);
    last_caller = 2;
}

int main(int count, char **arguments)
{
    for (long round = 0; round < number_argument(count, arguments, 1, 1); round++) {
        for (int i = 3; i < count; i++) {
            void *plugin = dlopen(arguments[i], RTLD_NOW);
            void *run = plugin ? dlsym(plugin, "plugin_run") : NULL;

            if (!run)
                return 2;
            wait_for_go();
            printf("%p\n", run);
            (i == 3 ? run_first : run_other)((plugin_function *)run,
                                             number_argument(count, arguments, 2, 0));
            dlclose(plugin);
        }
    }
    return 0;
}
