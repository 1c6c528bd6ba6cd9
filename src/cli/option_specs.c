/* The table of options, and how each one's value is parsed. */
#include "cli/options.h"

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

#define LISTED(word, ...) #word ", "
#define RESOURCE_CHOICES EACH_RESOURCE(LISTED) "or all"

static bool parse_resource(struct options *options, const char *text, struct error *error)
{
    unsigned set = !strcmp(text, "all") ? COLLECTED_USUALLY : collected_parse(text);

    options->collected |= set;
    return set || error_set(error, "a list of " RESOURCE_CHOICES);
}

static bool parse_collect(struct options *options, const char *text, struct error *error)
{
    options->has_resources = true;
    options->collected = COLLECTED_CPU; /* wall time includes it */
    return for_each_item(options, text, parse_resource, error);
}

static bool parse_flag(void *is_set, const char *text, struct error *error)
{
    (void)text, (void)error;
    return *(bool *)is_set = true;
}

static bool parse_buffer(struct options *options, const char *text, struct error *error)
{
    return (units_parse_size(text, &options->buffer_bytes) &&
            options->buffer_bytes >= POOL_MIN_BYTES && options->buffer_bytes <= POOL_MAX_BYTES) ||
           error_set(error, "a size with its unit, from 1M to 1G");
}

static bool parse_time(void *time_ns, const char *text, struct error *error)
{
    return units_parse_duration(text, time_ns) ||
           error_set(error, "a time such as 30, 30s, 500ms, 1m30s or 1h");
}

static bool parse_duration(struct options *options, const char *text, struct error *error)
{
    return parse_time(&options->duration_ns, text, error) &&
           (options->duration_ns >= NS_PER_MS || error_set(error, "at least 1ms"));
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

static bool parse_place(void *places, const char *text, struct error *error)
{
    vec_push((text_vec *)places, text);
    return access(text, R_OK) == 0 ||
           error_set(error, "a folder or file that can be read (%s)", strerror(errno));
}

static bool parse_memory(struct options *options, const char *text, struct error *error)
{
    return (units_parse_size(text, &options->max_memory_bytes) &&
            options->max_memory_bytes >= MIN_MEMORY_BYTES &&
            options->max_memory_bytes <= MAX_MEMORY_BYTES) ||
           error_set(error, "a size with its unit, from 16M to 8G");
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

static bool parse_name(void *name, const char *text, struct error *error)
{
    (void)error;
    *(const char **)name = text;
    return *text;
}

static bool parse_process(struct options *options, const char *text, struct error *error)
{
    uint64_t pid = 0;
    bool is_valid = units_parse_count(text_word(text).text, INT32_MAX, &pid) && pid;

    options->query.only.pid = (uint32_t)pid;
    return is_valid || error_set(error, "a process id");
}

static bool parse_state(struct options *options, const char *text, struct error *error)
{
    return filter_parse_states(text, &options->query.only.states, error);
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
    options->has_limit = units_parse_count(text_word(text).text, INT32_MAX, &options->limit);
    return options->has_limit || error_set(error, "a number of rows, or 0 for all");
}

static bool parse_label(struct options *options, const char *text, struct error *error)
{
    const char *equals = strchr(text, '=');

    vec_push(&options->labels, text);
    return (equals && equals != text && equals[1]) || error_set(error, "KEY=VALUE");
}

static bool parse_range(void *member, const char *text, struct error *error)
{
    struct time_range *range = member;
    const char *dots = strstr(text, "..");
    AUTO_FREE char *from = memory_format("%.*s", dots ? (int)(dots - text) : 0, text);

    *range = TIME_RANGE_ALL;

    bool is_valid = dots && (!*from || units_parse_duration(from, &range->from_ns)) &&
                    (!dots[2] || units_parse_duration(dots + 2, &range->to_ns)) &&
                    range->from_ns < range->to_ns;

    return is_valid || error_set(error, "a range such as 10s..20s, ..1m or 5m..");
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

static bool parse_window(void *time_ns, const char *text, struct error *error)
{
    return parse_time(time_ns, text, error) &&
           (*(uint64_t *)time_ns >= NS_PER_S || error_set(error, "at least 1s"));
}

static bool parse_trigger(struct options *options, const char *text, struct error *error)
{
    vec_resize(&options->triggers, options->triggers.count + 1);
    return trigger_parse(&vec_last(&options->triggers), text, error);
}

static bool parse_max_files(struct options *options, const char *text, struct error *error)
{
    return (units_parse_count(text_word(text).text, MAX_FILES, &options->max_files) &&
            options->max_files) ||
           error_set(error, "a number of files, from 1 to %d", MAX_FILES);
}

#define MEMBER(parser, name) .parse_member = (parser), .offset = offsetof(struct options, name)

const struct option_spec option_specs[OPTION_MAX_SPECS + 1] = {
    {"pid", 'p', "PID[,PID...]", TAKES_TARGET | TAKES_PID, "running processes, with their children",
     .parse = parse_pids},
    {"duration", 'd', "TIME", TAKES_TARGET, "stop after 30, 30s, 500ms, 1m30s or 1h",
     .parse = parse_duration},
    {"frequency", 'F', "HZ", TAKES_TARGET, "samples a second (499; with ptrace, 99)",
     .parse = parse_frequency},
    {"collect", 'c', "LIST", TAKES_TARGET,
     "of " RESOURCE_CHOICES "\nbut syscalls (default: all; with -p, cpu,wall)",
     .parse = parse_collect},
    {"exact", 0, NULL, TAKES_TARGET, "take a stack for every hooked event",
     MEMBER(parse_flag, is_exact)},
    {"scan", 0, NULL, TAKES_TARGET, "at the end, find the heap that nothing points to",
     MEMBER(parse_flag, scans)},
    {"buffer", 0, "SIZE", TAKES_TARGET, "shared memory for the hooks (64M)", .parse = parse_buffer},
    {"paused", 0, NULL, TAKES_PAUSE, "start with collection paused, until the key p",
     MEMBER(parse_flag, starts_paused)},
    {"backend", 0, "NAME", TAKES_TARGET, "auto (the default), perf or ptrace",
     .parse = parse_backend},
    {"output", 'o', "FILE", TAKES_OUTPUT, "the file to write; one that exists is kept as .old",
     .parse = parse_output},
    {"keep", 0, "TIME", TAKES_WINDOW,
     "hold only so much, and write it on SIGUSR1,\non --when, and at the end",
     MEMBER(parse_window, keep_ns)},
    {"when", 0, "CONDITION", TAKES_WINDOW,
     "such as 'cpu>90%', 'heap>2G', 'growth>10M/s'\nor 'lock-wait>50% for 5s'; may be repeated",
     .parse = parse_trigger},
    {"rotate", 0, "TIME", TAKES_WINDOW, "write a file for each such interval",
     MEMBER(parse_window, rotate_ns)},
    {"max-files", 0, "N", TAKES_WINDOW, "of those, keep only the newest N (100)",
     .parse = parse_max_files},
    {"old", 0, "FROM..TO", TAKES_COMPARISON, "the range to compare with, such as 10s..20s",
     MEMBER(parse_range, side_ranges[SIDE_OLD])},
    {"new", 0, "FROM..TO", TAKES_COMPARISON, "the range to compare",
     MEMBER(parse_range, side_ranges[SIDE_NEW])},
    {"compare", 0, "BASIS", TAKES_COMPARISON, "totals or rates (totals for two whole runs)",
     .parse = parse_basis},
    {"fail-above", 0, "PERCENT", TAKES_COMPARISON, "exit with 3 if the metric has grown by more",
     .parse = parse_growth_limit},
    {"label", 0, "KEY=VALUE", TAKES_LABELS, "for every sample in pprof; may be repeated",
     .parse = parse_label},
    {"view", 0, "VIEW", TAKES_VIEW, NULL, .parse = parse_view},
    {"metric", 0, "METRIC", TAKES_QUERY,
     "cpu (the default), wall, live-bytes, alloc-bytes,\nor another that `dprof info` lists",
     .parse = parse_metric},
    {"format", 0, "FORMAT", TAKES_FORMAT, "the form of the output", .parse = parse_format},
    {"from", 0, "TIME", TAKES_RANGE, "read from this time in the recording",
     MEMBER(parse_time, query.range.from_ns)},
    {"to", 0, "TIME", TAKES_RANGE, "read up to this time", MEMBER(parse_time, query.range.to_ns)},
    {"thread", 0, "NAME|TID", TAKES_QUERY, "only these threads",
     MEMBER(parse_name, query.only.thread), .expected = "a thread's name or id"},
    {"process", 0, "PID", TAKES_QUERY, "only this process", .parse = parse_process},
    {"source", 0, "NAME", TAKES_QUERY, "only this host or file of a merged snapshot",
     MEMBER(parse_name, query.only.source),
     .expected = "a host or a file's name, as `dprof info` lists them"},
    {"module", 0, "NAME", TAKES_QUERY, "only stacks that end in this module",
     MEMBER(parse_name, query.only.module), .expected = "a module's file name, such as libc"},
    {"object", 0, "TEXT", TAKES_QUERY, "only files, sockets and locks with this in their names",
     MEMBER(parse_name, query.only.object),
     .expected = "part of the name of a file, a socket or a lock"},
    {"state", 0, "LIST", TAKES_QUERY, "only time in these states, such as io-wait",
     .parse = parse_state},
    {"hide-idle", 0, NULL, TAKES_QUERY, "leave out idle threads' waiting for work",
     MEMBER(parse_flag, query.only.hides_idle)},
    {"filter", 0, "REGEX", TAKES_QUERY, "only stacks with a function that matches",
     .parse = parse_filter},
    {"limit", 0, "N", TAKES_QUERY, "print N rows, or with 0 all (text: 25; else all)",
     .parse = parse_limit},
    {"symbols", 0, "DIR", TAKES_SYMBOLS, "look here for debug files too; may be repeated",
     MEMBER(parse_place, symbol_places)},
    {"source-dir", 0, "DIR", TAKES_SCREEN, "look here for source files first; may be repeated",
     MEMBER(parse_place, source_folders)},
    {"max-memory", 0, "SIZE", TAKES_MEMORY, "coarsen old history to stay under this (256M)",
     .parse = parse_memory},
};
