#include "doctor/modules.h"

#include "base/text.h"
#include "sampler/core/detour_pc.h"
#include "symbols/debuginfo/debug_search.h"
#include "target/jit_file.h"

enum {
    NAMED_MODULES = 4,
};

#define SYMBOLS_REMEDY "install their debug packages, or use --symbols DIR or DEBUGINFOD_URLS"

/* The modules that lack something. */
struct shortfall {
    size_t count;
    struct error names; /* the first few */
};

struct module_check {
    const struct doctor_sink *sink;
    struct debug_places places;
    struct map seen;
    size_t count;
    struct shortfall unreadable, unnamed, unlined, untabled;
    bool has_jit_code;
    bool has_own_root;
};

static void count_module(struct shortfall *shortfall, const struct module *module)
{
    if (shortfall->count++ < NAMED_MODULES)
        error_format(&shortfall->names, "%s%s%.60s", shortfall->names.message,
                     shortfall->count > 1 ? ", " : "", text_base_name(module->path));
}

static void inspect_file(struct module_check *check, const struct module *module)
{
    const struct elf_file *own = &module->file;
    struct debug_origin origin = {.module = {module->root_fd, module->path, module->user},
                                  .places = &check->places};
    struct debug_file debug = DEBUG_FILE_CLOSED;
    notice_list notices = {0};
    bool has_go_table = module->go_table.function_count > 0;

    if (!own->has_dwarf)
        debug_search_find(&origin, own, &debug, &notices);
    if (!own->has_symtab && !debug.elf.has_symtab && !own->mini_debug.size_bytes && !has_go_table)
        count_module(&check->unnamed, module);
    if (!own->has_dwarf && !debug.elf.has_dwarf)
        count_module(&check->unlined, module);
    if (!module->eh_frame.index_count && !has_go_table)
        count_module(&check->untabled, module);
    for (size_t i = 0; i < notices.count; i++)
        doctor_report(check->sink, VERDICT_LIMITED, "debug files", "%s", notices.items[i]);
    check->has_own_root |= module->root_fd >= 0;
    notice_list_free(&notices);
    debug_candidates_close_file(&debug);
}

static void inspect_mapping(struct module_check *check, struct module_table *modules, pid_t tid,
                            struct mapping *mapping)
{
    struct error ignored;

    if (mapping->module->pid && !detour_pc_is_own_page(tid, mapping))
        check->has_jit_code = true;
    if (!mapping->module->inode || mapping->module->is_hooks ||
        map_get(&check->seen, mapping->module->identity))
        return;
    map_put(&check->seen, mapping->module->identity, true);
    check->count++;
    if (module_table_resolve(modules, tid, mapping, &ignored))
        inspect_file(check, mapping->module);
    else
        count_module(&check->unreadable, mapping->module);
}

/* With no text for it, nothing is said if all is well. */
static void report(const struct module_check *check, const char *subject,
                   const struct shortfall *shortfall, const char *well, const char *lack,
                   const char *remedy)
{
    if (shortfall->count)
        doctor_report(check->sink, VERDICT_LIMITED, subject, "%s in %zu of %zu modules (%s%s); %s",
                      lack, shortfall->count, check->count, shortfall->names.message,
                      shortfall->count > NAMED_MODULES ? " and more" : "", remedy);
    else if (well && check->count > check->unreadable.count)
        doctor_report(check->sink, VERDICT_WORKS, subject, "%s", well);
}

static void check_jit_map(const struct doctor_sink *sink, const struct thread *thread)
{
    struct jit_limits limits = {.work = 1, .map_bytes = 1 << 20};
    struct jit_file file;

    jit_file_init(&file, thread);
    jit_file_find(&file);
    jit_file_read(&file, &limits);
    if (file.state == JIT_FILE_FOLLOWED)
        doctor_report(sink, VERDICT_WORKS, "JIT code", "it is named from %s", file.path);
    else
        doctor_report(sink, VERDICT_LIMITED, "JIT code", "it has no names, since %s is %s; %s",
                      file.path,
                      file.state == JIT_FILE_ABSENT    ? "missing"
                      : file.state == JIT_FILE_STALE   ? "older than the process"
                      : file.state == JIT_FILE_FOREIGN ? "not the process's own"
                                                       : "not readable",
                      runtime_advise_perf_map(target_find_runtime(thread->process)));
    jit_file_free(&file);
}

void doctor_modules(const struct doctor_sink *sink, struct target *target,
                    const struct thread *thread)
{
    const struct address_space *space = &thread->process->space;
    struct module_check check = {.sink = sink};

    debug_places_init(&check.places, NULL, 0);
    for (size_t i = 0; i < space->mappings.count; i++)
        inspect_mapping(&check, &target->modules, thread->tid, &space->mappings.items[i]);
    if (check.has_own_root)
        doctor_report(sink, VERDICT_WORKS, "container", "its files are read through its own root");
    report(&check, "files", &check.unreadable, NULL, "there are only offsets",
           "those can't be read, so run dprof with sudo");
    report(&check, "names", &check.unnamed, "every function has one",
           "only exported functions have them", SYMBOLS_REMEDY);
    report(&check, "lines", &check.unlined, "every module has them", "there are none",
           "build with -g, or " SYMBOLS_REMEDY);
    report(&check, "callers", &check.untabled, "every module has unwind tables",
           "there are no unwind tables",
           "build with -fasynchronous-unwind-tables or -fno-omit-frame-pointer");
    if (check.has_jit_code)
        check_jit_map(sink, thread);
    debug_places_free(&check.places);
    map_free(&check.seen);
}
