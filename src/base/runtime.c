#include "base/runtime.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "base/vec.h"

static const struct runtime runtimes[] = {
    [RUNTIME_NONE] = {.modules = {NULL}},
    /* Python */
    {.modules = {"python", "libpython"},
     .function_prefixes = {"_PyEval_EvalFrame", "PyEval_EvalCode"},
     .hides = {[RUNTIME_HIDES_FRAMES] =
                   "Python's functions can't be seen, only those of its interpreter.",
               [RUNTIME_HIDES_HEAP] = ("Python's small objects can't be seen, unless it runs "
                                       "with PYTHONMALLOC=malloc."),
               [RUNTIME_HIDES_LOCKS] =
                   "Only hooks tell Python's locks from its queues; asyncio's aren't seen.",
               [RUNTIME_HIDES_CYCLES] = "A deadlock of Python's locks can't be found."}},
    /* Java */
    {.modules = {"libjvm"},
     .hides = {[RUNTIME_HIDES_HEAP] = "Java's objects can't be seen, only the JVM's native memory.",
               [RUNTIME_HIDES_LOCKS] =
                   "Java's java.util.concurrent locks can't be told from its queues.",
               [RUNTIME_HIDES_CYCLES] =
                   "A deadlock of Java's locks can't be found; `jstack PID` finds it."},
     .perf_map_advice = "run `jcmd PID Compiler.perfmap` once the program has warmed up"},
    /* Node.js */
    {.modules = {"node", "nodejs", "libnode"},
     .hides = {[RUNTIME_HIDES_HEAP] =
                   "JavaScript's objects can't be seen, only node's native memory."},
     .perf_map_advice = "start node with --perf-basic-prof"},
    /* Go */
    {.has_go_table = true,
     .function_prefixes = {"runtime.goexit", "runtime.mstart", "runtime.mcall", "runtime.rt0_go",
                           "runtime.asmcgocall", "runtime.systemstack"},
     .hides = {[RUNTIME_HIDES_WAITS] = "Goroutines that wait can't be seen, only Go's threads.",
               [RUNTIME_HIDES_HEAP] = "Go's own heap can't be seen, only that of C code.",
               [RUNTIME_HIDES_IO] = ("Go's own I/O is seen only while it blocks a thread, unless "
                                     "you use `-c syscalls` without `-c io`."),
               [RUNTIME_HIDES_LOCKS] = "Go's mutexes and channels can't be seen.",
               [RUNTIME_HIDES_CYCLES] = "A deadlock of goroutines can't be found."}},
    /* Rust */
    {.function_prefixes = {"std::rt::lang_start", "std::sys::", "<std::sys::"}},
    /* Perl */
    {.function_prefixes = {"Perl_runops_"},
     .hides = {[RUNTIME_HIDES_FRAMES] = "Perl's subroutines can't be seen, only the "
                                        "functions of its interpreter."}},
    /* Lua */
    {.function_prefixes = {"lua_pcall", "lua_resume", "luaV_execute"},
     .hides = {[RUNTIME_HIDES_FRAMES] =
                   "Lua's functions can't be seen, only those of its interpreter."}},
    /* Ruby */
    {.modules = {"ruby", "libruby"},
     .function_prefixes = {"ruby_run_node", "rb_vm_exec"},
     .hides = {[RUNTIME_HIDES_FRAMES] =
                   "Ruby's methods can't be seen, only the functions of its interpreter.",
               [RUNTIME_HIDES_HEAP] =
                   "Ruby's objects can't be seen, only the pages and buffers that hold them.",
               [RUNTIME_HIDES_LOCKS] =
                   "Waits for Ruby's mutexes, monitors and VM lock can't be seen.",
               [RUNTIME_HIDES_CYCLES] = "A deadlock of Ruby's locks can't be found."}},
    /* PHP */
    {.modules = {"php", "php-fpm", "php-cgi", "libphp"},
     .function_prefixes = {"zend_execute", "php_execute_script"},
     .hides = {[RUNTIME_HIDES_FRAMES] =
                   "PHP's functions can't be seen, only those of its interpreter.",
               [RUNTIME_HIDES_HEAP] =
                   "PHP's values can't be seen, unless it runs with USE_ZEND_ALLOC=0."}},
    /* Tcl */
    {.modules = {"libtcl"},
     .hides = {[RUNTIME_HIDES_FRAMES] =
                   "Tcl's procedures can't be seen, only the functions of its interpreter."}},
    /* awk */
    {.modules = {"gawk", "mawk"},
     .hides = {[RUNTIME_HIDES_FRAMES] =
                   "An awk script's functions can't be seen, only those of its interpreter."}},
    /* Free Pascal */
    {.function_prefixes = {"SYSTEM_$$_"},
     .hides = {[RUNTIME_HIDES_HEAP] =
                   "Free Pascal's own heap can't be seen, unless the program uses cmem.",
               [RUNTIME_HIDES_IO] = "Free Pascal's own I/O can't be seen, only that of C code."}},
};

_Static_assert(ARRAY_COUNT(runtimes) <= RUNTIME_MAX, "a set has a bit for each");

const struct runtime *runtime_get(enum runtime_id id)
{
    return &runtimes[id < ARRAY_COUNT(runtimes) ? id : RUNTIME_NONE];
}

static bool has_prefix(const char *name, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (name[0] == (*prefixes)[0] && text_starts_with(name, *prefixes))
            return true;
    return false;
}

static bool is_named(const char *name, const char *stem)
{
    if (!text_starts_with(name, stem))
        return false;
    name += strlen(stem);
    name += name[0] == '-' && isdigit((unsigned char)name[1]);
    return !*name || isdigit((unsigned char)*name) || text_starts_with(name, ".so");
}

enum runtime_id runtime_of_module(const char *path, bool has_go_table)
{
    for (enum runtime_id id = 0; has_go_table && id < ARRAY_COUNT(runtimes); id++)
        if (runtimes[id].has_go_table)
            return id;
    for (enum runtime_id id = 0; id < ARRAY_COUNT(runtimes); id++)
        for (const char *const *stem = runtimes[id].modules; *stem; stem++)
            if (is_named(text_base_name(path), *stem))
                return id;
    return RUNTIME_NONE;
}

enum runtime_id runtime_of_function(const char *name)
{
    for (enum runtime_id id = 0; id < ARRAY_COUNT(runtimes); id++)
        if (has_prefix(name, runtimes[id].function_prefixes))
            return id;
    return RUNTIME_NONE;
}

bool runtime_any_hides(unsigned set, enum runtime_gap gap)
{
    for (enum runtime_id id = 0; id < ARRAY_COUNT(runtimes); id++)
        if ((set >> id & 1) && runtimes[id].hides[gap])
            return true;
    return false;
}

const char *runtime_advise_perf_map(enum runtime_id id)
{
    return runtimes[id].perf_map_advice ? runtimes[id].perf_map_advice
                                        : "have its runtime write a perf map, if it can";
}
