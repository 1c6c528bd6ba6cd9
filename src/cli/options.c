#include "cli/options.h"

#include <errno.h>
#include <getopt.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "query/filter.h"

enum {
    MIN_MEMORY_BYTES = 16 << 20,
    MAX_PIDS = 4096,
    FIRST_LONG_CODE = 256,
    HELP_COLUMN = 26,
};

#define MAX_MEMORY_BYTES (UINT64_C(8) << 30) /* ids of series have 26 bits */

/* The error says what was expected. */
typedef bool option_parser(struct options *options, const char *text, struct error *error);

struct option_spec {
    const char *name;
    char letter;
    const char *argument; /* NULL if it takes none */
    unsigned group;
    option_parser *parse;
    const char *help;
};

static bool for_each_item(struct options *options, const char *list, option_parser *parse,
                          struct error *error)
{
    char *copy = memory_copy_text(list);
    char *rest = copy;
    bool is_valid = true;

    while (rest && is_valid)
        is_valid = parse(options, strsep(&rest, ", \n"), error);
    free(copy);
    return is_valid;
}

static bool parse_pid(struct options *options, const char *text, struct error *error)
{
    uint64_t pid;

    if (!units_parse_count(text, INT32_MAX, &pid) || !pid)
        return error_set(error, "process ids, as in `-p 4711` or `-p \"$(pgrep NAME)\"`");
    for (size_t i = 0; i < options->pids.count; i++)
        if (options->pids.items[i] == (pid_t)pid)
            return true;
    vec_push(&options->pids, (pid_t)pid);
    return options->pids.count <= MAX_PIDS || error_set(error, "at most %d process ids", MAX_PIDS);
}

static bool parse_pids(struct options *options, const char *text, struct error *error)
{
    return for_each_item(options, text, parse_pid, error);
}

/* Wall time includes CPU time, so that is collected in any case. */
static bool parse_resource(struct options *options, const char *text, struct error *error)
{
    bool has_wall = !strcmp(text, "wall") || !strcmp(text, "all");

    options->collects_wall |= has_wall;
    return has_wall || !strcmp(text, "cpu") || error_set(error, "a list of cpu and wall, or all");
}

static bool parse_collect(struct options *options, const char *text, struct error *error)
{
    options->collects_wall = false;
    return for_each_item(options, text, parse_resource, error);
}

static bool parse_paused(struct options *options, const char *text, struct error *error)
{
    (void)text, (void)error;
    return options->starts_paused = true;
}

static bool parse_time(const char *text, uint64_t *time_ns, struct error *error)
{
    return units_parse_duration(text, time_ns) ||
           error_set(error, "a time such as 30, 30s, 500ms, 5m or 1h");
}

static bool parse_duration(struct options *options, const char *text, struct error *error)
{
    return parse_time(text, &options->duration_ns, error) &&
           (options->duration_ns >= NS_PER_MS || error_set(error, "at least 1ms"));
}

static bool parse_from(struct options *options, const char *text, struct error *error)
{
    return parse_time(text, &options->query.range.from_ns, error);
}

static bool parse_to(struct options *options, const char *text, struct error *error)
{
    return parse_time(text, &options->query.range.to_ns, error);
}

static bool parse_frequency(struct options *options, const char *text, struct error *error)
{
    uint64_t hz = 0;
    bool is_valid = units_parse_count(text, SAMPLER_MAX_HZ, &hz) && hz;

    options->frequency_hz = (unsigned)hz;
    return is_valid ||
           error_set(error, "a whole number of samples per second, from 1 to %d", SAMPLER_MAX_HZ);
}

static bool parse_backend(struct options *options, const char *text, struct error *error)
{
    static const char *const names[] = {
        [BACKEND_AUTO] = "auto", [BACKEND_PERF] = "perf", [BACKEND_PTRACE] = "ptrace"};

    for (options->backend = 0; options->backend < ARRAY_COUNT(names); options->backend++)
        if (!strcmp(text, names[options->backend]))
            return true;
    return error_set(error, "auto, perf or ptrace");
}

static bool parse_output(struct options *options, const char *text, struct error *error)
{
    struct stat named;
    struct stat standard;
    /* /dev/stdout and the like are standard output, unless that is a device such as /dev/null. */
    bool is_standard = stat(text, &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
                       named.st_dev == standard.st_dev && named.st_ino == standard.st_ino &&
                       !S_ISCHR(named.st_mode);

    options->output = is_standard ? "-" : text;
    return *text || error_set(error, "a file name");
}

static bool check_place(const char *text, struct error *error)
{
    return access(text, R_OK) == 0 ||
           error_set(error, "a folder or file that can be read (%s)", strerror(errno));
}

static bool parse_symbols(struct options *options, const char *text, struct error *error)
{
    vec_push(&options->symbol_places, text);
    return check_place(text, error);
}

static bool parse_source_folder(struct options *options, const char *text, struct error *error)
{
    vec_push(&options->source_folders, text);
    return check_place(text, error);
}

static bool parse_memory(struct options *options, const char *text, struct error *error)
{
    uint64_t size_bytes = 0;
    bool is_valid = units_parse_size(text, &size_bytes) && size_bytes >= MIN_MEMORY_BYTES &&
                    size_bytes <= MAX_MEMORY_BYTES;

    options->max_memory_bytes = size_bytes;
    return is_valid || error_set(error, "a size with its unit, from 16M to 8G");
}

static void add_choice(struct error *error, const char *choice)
{
    error_format(error, "%s%s%s", error->message, error->message[0] ? ", " : "one of ", choice);
}

static bool parse_view(struct options *options, const char *text, struct error *error)
{
    for (size_t i = 0; views[i]; i++)
        add_choice(error, views[i]->name);
    options->view = view_find(text);
    return options->view != NULL;
}

static bool parse_metric(struct options *options, const char *text, struct error *error)
{
    options->has_metric = true;
    options->query.metric = metric_find(text);
    return options->query.metric ||
           error_set(error, "a metric such as cpu or wall; `dprof info` lists those in a snapshot");
}

static bool parse_format(struct options *options, const char *text, struct error *error)
{
    for (const char *const *format = options->command->formats; *format; format++) {
        if (!strcmp(text, *format)) {
            options->format = *format;
            return true;
        }
        add_choice(error, *format);
    }
    return false;
}

static bool parse_thread(struct options *options, const char *text, struct error *error)
{
    options->query.only.thread = text;
    return *text || error_set(error, "a thread's name or id");
}

static bool parse_process(struct options *options, const char *text, struct error *error)
{
    uint64_t pid = 0;

    units_parse_count(text, INT32_MAX, &pid);
    options->query.only.pid = (uint32_t)pid;
    return pid || error_set(error, "a process id");
}

static bool parse_module(struct options *options, const char *text, struct error *error)
{
    options->query.only.module = text;
    return *text || error_set(error, "a module's file name, such as libc");
}

static bool parse_state(struct options *options, const char *text, struct error *error)
{
    return filter_parse_states(text, &options->query.only.states, error);
}

static bool parse_hide_idle(struct options *options, const char *text, struct error *error)
{
    (void)text, (void)error;
    return options->query.only.hides_idle = true;
}

static bool parse_filter(struct options *options, const char *text, struct error *error)
{
    char cause[128];

    if (options->query.only.filter)
        regfree(&options->filter);

    int result = regcomp(&options->filter, text, REG_EXTENDED | REG_NOSUB);

    options->query.only.filter = result ? NULL : &options->filter;
    options->query.only.filter_text = text;
    regerror(result, &options->filter, cause, sizeof cause);
    return !result || error_set(error, "an extended regular expression (%s)", cause);
}

static bool parse_limit(struct options *options, const char *text, struct error *error)
{
    uint64_t limit = 0;

    options->has_limit = units_parse_count(text, INT32_MAX, &limit);
    options->limit = limit;
    return options->has_limit || error_set(error, "a number of rows, or 0 for all");
}

static const struct option_spec specs[] = {
    {"pid", 'p', "PID[,PID...]", TAKES_TARGET | TAKES_PID, parse_pids,
     "running processes, with their children"},
    {"duration", 'd', "TIME", TAKES_TARGET, parse_duration, "stop after 30, 30s, 500ms, 5m or 1h"},
    {"frequency", 'F', "HZ", TAKES_TARGET, parse_frequency,
     "samples a second (499; with ptrace, 99)"},
    {"collect", 'c', "LIST", TAKES_TARGET, parse_collect, "of cpu and wall, or all (the default)"},
    {"paused", 0, NULL, TAKES_PAUSE, parse_paused, "start with collection paused, until the key p"},
    {"backend", 0, "NAME", TAKES_TARGET, parse_backend, "auto (the default), perf or ptrace"},
    {"output", 'o', "FILE", TAKES_OUTPUT, parse_output,
     "the file to write; one that exists is kept as .old"},
    {"view", 0, "VIEW", TAKES_VIEW, parse_view,
     "functions, threads, waits, modules, tree, callers,\nflame, history, lines, addresses, stacks "
     "or summary"},
    {"metric", 0, "METRIC", TAKES_QUERY, parse_metric,
     "what to measure by: cpu (the default) or wall"},
    {"format", 0, "FORMAT", TAKES_FORMAT, parse_format, "the form of the output"},
    {"from", 0, "TIME", TAKES_RANGE, parse_from, "read from this time in the recording"},
    {"to", 0, "TIME", TAKES_RANGE, parse_to, "read up to this time"},
    {"thread", 0, "NAME|TID", TAKES_QUERY, parse_thread, "only these threads"},
    {"process", 0, "PID", TAKES_QUERY, parse_process, "only this process"},
    {"module", 0, "NAME", TAKES_QUERY, parse_module, "only stacks that end in this module"},
    {"state", 0, "LIST", TAKES_QUERY, parse_state, "only time in these states, such as io-wait"},
    {"hide-idle", 0, NULL, TAKES_QUERY, parse_hide_idle,
     "leave out idle threads' waiting for work"},
    {"filter", 0, "REGEX", TAKES_QUERY, parse_filter, "only stacks with a function that matches"},
    {"limit", 0, "N", TAKES_QUERY, parse_limit, "print N rows, or with 0 all (text: 25; else all)"},
    {"symbols", 0, "DIR", TAKES_SYMBOLS, parse_symbols,
     "look here for debug files too; may be repeated"},
    {"source-dir", 0, "DIR", TAKES_SCREEN, parse_source_folder,
     "look here for source files first; may be repeated"},
    {"max-memory", 0, "SIZE", TAKES_MEMORY, parse_memory,
     "coarsen old history to stay under this (256M)"},
};

static int code_of(size_t index)
{
    return specs[index].letter ? specs[index].letter : FIRST_LONG_CODE + (int)index;
}

static bool apply(struct options *options, int code, const char *word, struct error *error)
{
    for (size_t i = 0; i < ARRAY_COUNT(specs); i++) {
        if (code == ':' && optopt == code_of(i))
            return error_set(error, "%s needs a value: %s", word, specs[i].argument);
        if (code == '?' && optopt == code_of(i))
            return error_set(error, "--%s takes no value", specs[i].name);
        if (code != code_of(i))
            continue;
        if (!(specs[i].group & options->command->takes))
            return error_set(error, "`dprof %s` has no option --%s", options->command->name,
                             specs[i].name);
        error->message[0] = '\0';
        return specs[i].parse(options, optarg, error) ||
               error_set(error, "--%s can't be '%.80s': it takes %s", specs[i].name, optarg,
                         error->message);
    }
    if (optopt > ' ' && optopt < FIRST_LONG_CODE)
        return error_set(error, "there is no option -%c", optopt);
    return error_set(error, "there is no option %s", word);
}

static bool take_target(struct options *options, int count, char **operands, struct error *error)
{
    uint64_t number;

    options->launched = count ? operands : NULL;
    if (count == 1 && units_parse_count(operands[0], INT32_MAX, &number))
        return error_set(error, "to profile process %s, write `-p %s`", operands[0], operands[0]);
    if (count && options->pids.count)
        return error_set(error,
                         "give either -p or a command, not both; several ids go as `-p 1,2`");
    /* On a terminal, `top` has the user pick one. */
    return count || options->pids.count ||
           ((options->command->takes & TAKES_SCREEN) && isatty(STDOUT_FILENO)) ||
           error_set(error, "name a target: `-p PID`, or `-- COMMAND`");
}

/* A view, a state or idle threads that only wall time has make that the metric. */
static bool choose_metric(struct options *options, struct error *error)
{
    const struct narrowing *only = &options->query.only;
    enum metric_id fixed = options->view->metric;

    if (fixed && options->has_metric && options->query.metric != fixed &&
        options->view != &view_summary)
        return error_set(error, "the %s view shows --metric %s alone", options->view->name,
                         metric_get(fixed)->name);
    if (fixed)
        options->query.metric = fixed;
    else if (!options->has_metric && (only->states || only->hides_idle))
        options->query.metric = METRIC_WALL;
    return true;
}

static bool take_operands(struct options *options, int count, char **operands, struct error *error)
{
    if (options->query.range.from_ns >= options->query.range.to_ns)
        return error_set(error, "--to must be later than --from");
    if (!choose_metric(options, error))
        return false;
    if (options->command->takes & TAKES_PID)
        return !count ||
               error_set(error, "to check process %s, write `-p %s`", operands[0], operands[0]);
    if (options->command->takes & TAKES_TARGET)
        return take_target(options, count, operands, error);
    options->file = operands[0];
    if (count > 1)
        return error_set(error, "`dprof %s` reads one snapshot, but '%s' is a second",
                         options->command->name, operands[1]);
    return count || error_set(error, "name a snapshot, or - for standard input");
}

bool options_parse(struct options *options, const struct command *command, int count,
                   char **arguments, struct error *error)
{
    struct option long_options[ARRAY_COUNT(specs) + 2] = {{"help", no_argument, NULL, 'h'}};
    char letters[2 * ARRAY_COUNT(specs) + 4];
    /* A command's own options begin at its name. */
    char *next = stpcpy(letters, command->takes & TAKES_TARGET ? "+:h" : ":h");

    *options = (struct options){.command = command,
                                .collects_wall = true,
                                .max_memory_bytes = PROFILE_DEFAULT_CAP_BYTES,
                                .query = {.metric = METRIC_CPU, .range = TIME_RANGE_ALL},
                                .view = &view_functions,
                                .format = command->formats[0]};
    for (size_t i = 0; i < ARRAY_COUNT(specs); i++) {
        long_options[i + 1] = (struct option){
            specs[i].name, specs[i].argument ? required_argument : no_argument, NULL, code_of(i)};
        if (specs[i].letter)
            next += sprintf(next, "%c:", specs[i].letter);
    }
    for (int code; (code = getopt_long(count, arguments, letters, long_options, NULL)) != -1;) {
        options->wants_help = code == 'h';
        if (options->wants_help || !apply(options, code, arguments[optind - 1], error))
            return options->wants_help;
    }
    return take_operands(options, count - optind, arguments + optind, error);
}

void options_free(struct options *options)
{
    vec_free(&options->pids);
    vec_free(&options->symbol_places);
    vec_free(&options->source_folders);
    if (options->query.only.filter)
        regfree(&options->filter);
}

void options_write_help(FILE *out, const struct command *command)
{
    fprintf(out, "Usage: dprof %s %s\n\n%s.\n\n", command->name, command->usage, command->summary);
    for (size_t i = 0; i < ARRAY_COUNT(specs); i++) {
        const struct option_spec *spec = &specs[i];

        if (!(spec->group & command->takes))
            continue;

        int used = spec->letter ? fprintf(out, "  -%c, ", spec->letter) : fprintf(out, "      ");

        used += fprintf(out, "--%s %s", spec->name, spec->argument ? spec->argument : "");
        fprintf(out, "%*s", HELP_COLUMN - used, "");
        for (const char *next = spec->help; *next; next++)
            fprintf(out, "%c%*s", *next, *next == '\n' ? HELP_COLUMN : 0, "");
        fputc('\n', out);
    }
}
