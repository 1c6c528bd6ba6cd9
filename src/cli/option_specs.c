#include "cli/option_specs.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "abi/pool.h"
#include "base/clock.h"
#include "base/text.h"
#include "query/filter.h"
#include "query/views/views.h"

enum {
    MIN_MEMORY_BYTES = 16 << 20,
    MAX_PIDS = 4096,
    MAX_FILES = 1000000,
};

#define MAX_MEMORY_BYTES (UINT64_C(8) << 30) /* ids of series have 26 bits */

/* An empty list is one empty item, which no parser takes. */
static bool for_each_item(struct options *options, const char *list, option_parser *parse,
                          struct error *error)
{
    struct word item;

    text_next_item(&list, &item);
    do {
        if (!parse(options, item.text, error))
            return false;
    } while (text_next_item(&list, &item));
    return true;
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

static bool parse_resource(struct options *options, const char *text, struct error *error)
{
    unsigned set = !strcmp(text, "all") ? COLLECTED_ALL : collected_parse(text);

    options->collected |= set;
    return set || error_set(error, "a list of cpu, wall, heap, io, locks and calls, or all");
}

static bool parse_collect(struct options *options, const char *text, struct error *error)
{
    options->has_resources = true;
    options->collected = COLLECTED_CPU; /* wall time includes it */
    return for_each_item(options, text, parse_resource, error);
}

static bool parse_exact(struct options *options, const char *text, struct error *error)
{
    (void)text, (void)error;
    return options->is_exact = true;
}

static bool parse_buffer(struct options *options, const char *text, struct error *error)
{
    uint64_t size_bytes = 0;
    bool is_valid = units_parse_size(text, &size_bytes) && size_bytes >= POOL_MIN_BYTES &&
                    size_bytes <= POOL_MAX_BYTES;

    options->buffer_bytes = size_bytes;
    return is_valid || error_set(error, "a size with its unit, from 1M to 1G");
}

static bool parse_paused(struct options *options, const char *text, struct error *error)
{
    (void)text, (void)error;
    return options->starts_paused = true;
}

static bool parse_time(const char *text, uint64_t *time_ns, struct error *error)
{
    return units_parse_duration(text, time_ns) ||
           error_set(error, "a time such as 30, 30s, 500ms, 1m30s or 1h");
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
    bool is_valid = units_parse_count(text_word(text).text, SAMPLER_MAX_HZ, &hz) && hz;

    options->frequency_hz = (unsigned)hz;
    return is_valid ||
           error_set(error, "a whole number of samples per second, from 1 to %d", SAMPLER_MAX_HZ);
}

static bool parse_backend(struct options *options, const char *text, struct error *error)
{
    static const char *const names[] = {
        [BACKEND_AUTO] = "auto", [BACKEND_PERF] = "perf", [BACKEND_PTRACE] = "ptrace"};

    for (options->backend = 0; options->backend < ARRAY_COUNT(names); options->backend++)
        if (!strcmp(text_word(text).text, names[options->backend]))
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
    for (size_t i = 0; views_list()[i]; i++)
        add_choice(error, views_list()[i]->name);
    options->view = views_find(text_word(text).text);
    return options->view != NULL;
}

static bool parse_metric(struct options *options, const char *text, struct error *error)
{
    options->has_metric = true;
    options->query.metric = metric_find(text_word(text).text);
    return options->query.metric ||
           error_set(error, "a metric such as cpu or wall; `dprof info` lists those in a snapshot");
}

static bool parse_format(struct options *options, const char *text, struct error *error)
{
    for (const char *const *format = options->command->formats; *format; format++) {
        if (!strcmp(text_word(text).text, *format)) {
            options->format = *format;
            options->has_format = true;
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
    bool is_valid = units_parse_count(text_word(text).text, INT32_MAX, &pid) && pid;

    options->query.only.pid = (uint32_t)pid;
    return is_valid || error_set(error, "a process id");
}

static bool parse_source(struct options *options, const char *text, struct error *error)
{
    options->query.only.source = text;
    return *text || error_set(error, "a host or a file's name, as `dprof info` lists them");
}

static bool parse_module(struct options *options, const char *text, struct error *error)
{
    options->query.only.module = text;
    return *text || error_set(error, "a module's file name, such as libc");
}

static bool parse_object(struct options *options, const char *text, struct error *error)
{
    options->query.only.object = text;
    return *text || error_set(error, "part of the name of a file, a socket or a lock");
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
    pattern_free(options->query.only.filter);
    options->query.only.filter = pattern_compile(text, error);
    options->query.only.filter_text = text;
    return options->query.only.filter ||
           error_set(error, "an extended regular expression (%s)", error->message);
}

static bool parse_limit(struct options *options, const char *text, struct error *error)
{
    uint64_t limit = 0;

    options->has_limit = units_parse_count(text_word(text).text, INT32_MAX, &limit);
    options->limit = limit;
    return options->has_limit || error_set(error, "a number of rows, or 0 for all");
}

static bool parse_label(struct options *options, const char *text, struct error *error)
{
    const char *equals = strchr(text, '=');

    vec_push(&options->labels, text);
    return (equals && equals != text && equals[1]) || error_set(error, "KEY=VALUE");
}

static bool parse_range(struct time_range *range, const char *text, struct error *error)
{
    const char *dots = strstr(text, "..");
    char *from = memory_format("%.*s", dots ? (int)(dots - text) : 0, text);

    *range = TIME_RANGE_ALL;

    bool is_valid = dots && (!*from || units_parse_duration(from, &range->from_ns)) &&
                    (!dots[2] || units_parse_duration(dots + 2, &range->to_ns)) &&
                    range->from_ns < range->to_ns;

    free(from);
    return is_valid || error_set(error, "a range such as 10s..20s, ..1m or 5m..");
}

static bool parse_old(struct options *options, const char *text, struct error *error)
{
    return parse_range(&options->side_ranges[SIDE_OLD], text, error);
}

static bool parse_new(struct options *options, const char *text, struct error *error)
{
    return parse_range(&options->side_ranges[SIDE_NEW], text, error);
}

static bool parse_basis(struct options *options, const char *text, struct error *error)
{
    options->basis = !strcmp(text_word(text).text, "totals")  ? BASIS_TOTALS
                     : !strcmp(text_word(text).text, "rates") ? BASIS_RATES
                                                              : BASIS_AUTO;
    return options->basis || error_set(error, "totals or rates");
}

static bool parse_growth_limit(struct options *options, const char *text, struct error *error)
{
    struct word number = text_word(text);

    if (text_ends_with(number.text, "%"))
        number.text[strlen(number.text) - 1] = '\0';
    options->has_growth_limit =
        units_parse_decimal(text_word(number.text).text, &options->growth_limit_percent);
    return options->has_growth_limit || error_set(error, "a percentage such as 10 or 2.5");
}

static bool parse_window(const char *text, uint64_t *time_ns, struct error *error)
{
    return parse_time(text, time_ns, error) &&
           (*time_ns >= NS_PER_S || error_set(error, "at least 1s"));
}

static bool parse_keep(struct options *options, const char *text, struct error *error)
{
    return parse_window(text, &options->keep_ns, error);
}

static bool parse_rotate(struct options *options, const char *text, struct error *error)
{
    return parse_window(text, &options->rotate_ns, error);
}

static bool parse_trigger(struct options *options, const char *text, struct error *error)
{
    vec_resize(&options->triggers, options->triggers.count + 1);
    return trigger_parse(&vec_last(&options->triggers), text, error);
}

static bool parse_max_files(struct options *options, const char *text, struct error *error)
{
    uint64_t count = 0;
    bool is_valid = units_parse_count(text_word(text).text, MAX_FILES, &count) && count;

    options->max_files = count;
    return is_valid || error_set(error, "a number of files, from 1 to %d", MAX_FILES);
}

const struct option_spec option_specs[OPTION_MAX_SPECS + 1] = {
    {"pid", 'p', "PID[,PID...]", TAKES_TARGET | TAKES_PID, parse_pids,
     "running processes, with their children"},
    {"duration", 'd', "TIME", TAKES_TARGET, parse_duration,
     "stop after 30, 30s, 500ms, 1m30s or 1h"},
    {"frequency", 'F', "HZ", TAKES_TARGET, parse_frequency,
     "samples a second (499; with ptrace, 99)"},
    {"collect", 'c', "LIST", TAKES_TARGET, parse_collect,
     "of cpu, wall, heap, io, locks and calls, or all\n(for a command all; for -p, cpu,wall)"},
    {"exact", 0, NULL, TAKES_TARGET, parse_exact, "take a stack for every hooked event"},
    {"buffer", 0, "SIZE", TAKES_TARGET, parse_buffer, "shared memory for the hooks (64M)"},
    {"paused", 0, NULL, TAKES_PAUSE, parse_paused, "start with collection paused, until the key p"},
    {"backend", 0, "NAME", TAKES_TARGET, parse_backend, "auto (the default), perf or ptrace"},
    {"output", 'o', "FILE", TAKES_OUTPUT, parse_output,
     "the file to write; one that exists is kept as .old"},
    {"keep", 0, "TIME", TAKES_WINDOW, parse_keep,
     "hold only so much, and write it on SIGUSR1,\non --when, and at the end"},
    {"when", 0, "CONDITION", TAKES_WINDOW, parse_trigger,
     "such as 'cpu>90%', 'heap>2G', 'growth>10M/s'\nor 'lock-wait>50% for 5s'; may be repeated"},
    {"rotate", 0, "TIME", TAKES_WINDOW, parse_rotate, "write a file for each such interval"},
    {"max-files", 0, "N", TAKES_WINDOW, parse_max_files, "of those, keep only the newest N (100)"},
    {"old", 0, "FROM..TO", TAKES_COMPARISON, parse_old,
     "the range to compare with, such as 10s..20s"},
    {"new", 0, "FROM..TO", TAKES_COMPARISON, parse_new, "the range to compare"},
    {"compare", 0, "BASIS", TAKES_COMPARISON, parse_basis,
     "totals or rates (totals for two whole runs)"},
    {"fail-above", 0, "PERCENT", TAKES_COMPARISON, parse_growth_limit,
     "exit with 3 if the metric has grown by more"},
    {"label", 0, "KEY=VALUE", TAKES_LABELS, parse_label,
     "for every sample in pprof; may be repeated"},
    {"view", 0, "VIEW", TAKES_VIEW, parse_view, NULL},
    {"metric", 0, "METRIC", TAKES_QUERY, parse_metric,
     "cpu (the default), wall, live-bytes, alloc-bytes,\nor another that `dprof info` lists"},
    {"format", 0, "FORMAT", TAKES_FORMAT, parse_format, "the form of the output"},
    {"from", 0, "TIME", TAKES_RANGE, parse_from, "read from this time in the recording"},
    {"to", 0, "TIME", TAKES_RANGE, parse_to, "read up to this time"},
    {"thread", 0, "NAME|TID", TAKES_QUERY, parse_thread, "only these threads"},
    {"process", 0, "PID", TAKES_QUERY, parse_process, "only this process"},
    {"source", 0, "NAME", TAKES_QUERY, parse_source, "only this host or file of a merged snapshot"},
    {"module", 0, "NAME", TAKES_QUERY, parse_module, "only stacks that end in this module"},
    {"object", 0, "TEXT", TAKES_QUERY, parse_object,
     "only files, sockets and locks with this in their names"},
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
