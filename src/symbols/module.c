#include "symbols/module.h"

#include <errno.h>

struct module *module_create(const char *path, enum module_state state)
{
    struct module *module = memory_zeroed(1, sizeof *module);

    module->path = memory_copy_text(path);
    module->state = state;
    module->root_fd = -1;
    module->file = ELF_FILE_CLOSED;
    return module;
}

bool module_load(struct module *module, int fd, struct error *error)
{
    module->state = MODULE_UNREADABLE;
    if (!elf_file_open(&module->file, fd, error))
        return false;
    eh_frame_load(&module->eh_frame, &module->file);
    go_table_load(&module->go_table, &module->file);
    if (errno == ENOMEM && !module->eh_frame.index_count && !module->go_table.function_count) {
        elf_file_close(&module->file);
        return error_set(error, OUT_OF_MEMORY_CAUSE);
    }
    module->state = MODULE_LOADED;
    return true;
}

void module_destroy(struct module *module)
{
    if (!module)
        return;
    if (module->symbols)
        module->free_symbols(module->symbols);
    map_free(&module->rules);
    map_free(&module->facts);
    go_table_free(&module->go_table);
    eh_frame_free(&module->eh_frame);
    elf_file_close(&module->file);
    free(module->path);
    free(module);
}
