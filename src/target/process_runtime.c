#include "target/process_runtime.h"

enum runtime_id process_runtime_find(const struct process *process)
{
    enum runtime_id found = RUNTIME_NONE;

    for (size_t i = 0; process && i < process->space.mappings.count; i++) {
        const struct module *module = process->space.mappings.items[i].module;
        enum runtime_id id = runtime_of_module(module->path, module->go_table.function_count != 0);

        if (runtime_get(id)->perf_map_advice)
            return id;
        found = found ? found : id;
    }
    return found;
}
