#include "cli/options.h"

#include <getopt.h>
#include <unistd.h>

#include "abi/pool.h"
#include "query/resources/resource.h"
#include "query/views/views.h"

enum {
    FIRST_LONG_CODE = 256,
    HELP_COLUMN = 26,
    HELP_WIDTH = 79,
};

static int code_of(size_t index)
{
    return option_specs[index].letter ? option_specs[index].letter : FIRST_LONG_CODE + (int)index;
}

static bool parse_value(struct options *options, const struct option_spec *spec,
                        struct error *error)
{
    error_format(error, "%s", spec->expected ? spec->expected : "");
    return spec->parse ? spec->parse(options, optarg, error)
                       : spec->parse_member((char *)options + spec->offset, optarg, error);
}

static bool apply(struct options *options, int code, const char *word, struct error *error)
{
    for (size_t i = 0; option_specs[i].name; i++) {
        if (code == ':' && optopt == code_of(i))
            return error_set(error, "%s needs a value: %s", word, option_specs[i].argument);
        if (code == '?' && optopt == code_of(i))
            return error_set(error, "--%s takes no value", option_specs[i].name);
        if (code != code_of(i))
            continue;
        if (!(option_specs[i].group & options->command->takes))
            return error_set(error, "`dprof %s` has no option --%s", options->command->name,
                             option_specs[i].name);
        return parse_value(options, &option_specs[i], error) ||
               error_set(error, "--%s can't be '%.80s': it takes %s", option_specs[i].name, optarg,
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
    const struct query_filter *only = &options->query.only;
    enum metric_id fixed = options->view->metric;

    if (fixed && options->has_metric && resource_of(fixed)->has_metrics_as_columns &&
        resource_of(fixed) == resource_of(options->query.metric))
        return true;
    if (fixed && options->has_metric && options->query.metric != fixed &&
        options->query.metric != options->view->spare_metric && !options->view->is_about_all)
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
    if (options->command->takes & TAKES_COMMAND) {
        options->launched = operands;
        return count || error_set(error, "name a command, as in `dprof run -- COMMAND`");
    }
    if (options->command->takes & TAKES_TARGET)
        return take_target(options, count, operands, error);
    options->file = operands[0];
    options->files = operands;
    options->file_count = (size_t)count;
    if (count > 1 && !(options->command->takes & TAKES_FILES))
        return error_set(error, "`dprof %s` reads one snapshot, but '%s' is a second",
                         options->command->name, operands[1]);
    return count || error_set(error, "name a snapshot, or - for standard input");
}

bool options_parse(struct options *options, const struct command *command, int count,
                   char **arguments, struct error *error)
{
    struct option long_options[OPTION_MAX_SPECS + 2] = {{"help", no_argument, NULL, 'h'}};
    char letters[2 * OPTION_MAX_SPECS + 4];
    /* A command's own options begin at its name. */
    char *next = stpcpy(letters, command->takes & (TAKES_TARGET | TAKES_COMMAND) ? "+:h" : ":h");

    *options = (struct options){.command = command,
                                .collected = COLLECTED_CPU | COLLECTED_WALL,
                                .buffer_bytes = POOL_DEFAULT_BYTES,
                                .max_memory_bytes = PROFILE_DEFAULT_CAP_BYTES,
                                .query = {.metric = METRIC_CPU, .range = TIME_RANGE_ALL},
                                .view = &view_functions,
                                .format = command->formats[0]};
    for (size_t i = 0; option_specs[i].name; i++) {
        long_options[i + 1] = (struct option){
            option_specs[i].name, option_specs[i].argument ? required_argument : no_argument, NULL,
            code_of(i)};
        if (option_specs[i].letter)
            next += sprintf(next, "%c:", option_specs[i].letter);
    }
    for (int code; (code = getopt_long(count, arguments, letters, long_options, NULL)) != -1;) {
        options->wants_help = code == 'h';
        if (options->wants_help || !apply(options, code, arguments[optind - 1], error))
            return options->wants_help;
    }
    if (!take_operands(options, count - optind, arguments + optind, error))
        return false;
    if (options->launched && !options->has_resources)
        options->collected = COLLECTED_USUALLY;
    if (options->scans)
        options->collected |= COLLECTED_HEAP;
    return true;
}

bool options_check_collected(const struct options *options, enum metric_id metric,
                             struct error *error)
{
    const struct metric *wanted = metric_get(metric);

    if (wanted->is_always_collected)
        return true;
    if (!wanted->collected)
        return error_set(error, "only folded stacks have a weight");
    if ((options->collected & wanted->collected) ||
        (wanted->sampled_by && (options->collected & COLLECTED_WALL)))
        return true;
    return wanted->has_states ? error_set(error, "wall time needs `-c cpu,wall`")
                              : error_set(error, "%s needs `-c %s`", wanted->name,
                                          collected_word(wanted->collected));
}

bool options_show_screen(const struct options *options)
{
    return (options->command->takes & TAKES_SCREEN) && isatty(STDOUT_FILENO) &&
           !options->has_format && !options->has_growth_limit;
}

const struct view *options_fixed_view(const struct options *options)
{
    return options_show_screen(options) ? NULL : options->view;
}

void options_free(struct options *options)
{
    vec_free(&options->triggers);
    vec_free(&options->labels);
    vec_free(&options->pids);
    vec_free(&options->symbol_places);
    vec_free(&options->source_folders);
    pattern_free(options->query.only.filter);
}

static void write_views(FILE *out)
{
    int used = HELP_COLUMN;

    for (const struct view *const *view = views_list(); *view; view++) {
        if (used + (int)strlen((*view)->name) + 2 > HELP_WIDTH)
            used = fprintf(out, "\n%*s", HELP_COLUMN, "") - 1;
        used += fprintf(out, "%s%s%s", used > HELP_COLUMN ? " " : "", (*view)->name,
                        view[1] ? "," : "");
    }
}

void options_write_help(FILE *out, const struct command *command)
{
    fprintf(out, "Usage: dprof %s %s\n\n%s.\n\n", command->name, command->usage, command->summary);
    for (size_t i = 0; option_specs[i].name; i++) {
        const struct option_spec *spec = &option_specs[i];

        if (!(spec->group & command->takes))
            continue;

        int used = spec->letter ? fprintf(out, "  -%c, ", spec->letter) : fprintf(out, "      ");

        used += fprintf(out, "--%s %s", spec->name, spec->argument ? spec->argument : "");
        fprintf(out, "%s%*s", used < HELP_COLUMN ? "" : "\n",
                HELP_COLUMN - (used < HELP_COLUMN ? used : 0), "");
        if (!spec->help)
            write_views(out);
        for (const char *next = spec->help; next && *next; next++)
            fprintf(out, "%c%*s", *next, *next == '\n' ? HELP_COLUMN : 0, "");
        fputc('\n', out);
    }
}

static void write_values(FILE *out, const struct command *command, const char *option)
{
    static const char *const fixed[][2] = {
        {"backend", "auto\nperf\nptrace\n"}, {"collect", "all\n"}, {"compare", "totals\nrates\n"}};

    for (unsigned bit = 1; !strcmp(option, "collect") && (bit & COLLECTED_ALL); bit <<= 1)
        fprintf(out, "%s\n", collected_word(bit));
    for (size_t i = 0; i < ARRAY_COUNT(fixed); i++)
        if (!strcmp(option, fixed[i][0]))
            fputs(fixed[i][1], out);
    for (size_t i = 0; !strcmp(option, "view") && views_list()[i]; i++)
        fprintf(out, "%s\n", views_list()[i]->name);
    for (enum metric_id id = 0; !strcmp(option, "metric") && id < METRIC_COUNT; id++)
        if (metric_get(id)->title)
            fprintf(out, "%s\n", metric_get(id)->name);
    for (enum thread_state state = 0; !strcmp(option, "state") && state < STATE_COUNT; state++)
        fprintf(out, "%s\n", thread_state_name(state));
    for (size_t i = 0; !strcmp(option, "format") && i < ARRAY_COUNT(command->formats); i++)
        if (command->formats[i])
            fprintf(out, "%s\n", command->formats[i]);
}

void options_write_completions(FILE *out, const struct command *command, const char *word)
{
    bool lists_options = !strcmp(word, "-");

    for (const struct option_spec *spec = option_specs; word[0] == '-' && spec->name; spec++) {
        if (!(spec->group & command->takes))
            continue;
        if (lists_options)
            fprintf(out, "--%s\n", spec->name);
        else if (word[1] == '-' ? !strcmp(word + 2, spec->name)
                                : word[1] == spec->letter && !word[2])
            write_values(out, command, spec->name);
    }
    if (lists_options)
        fputs("--help\n", out);
}
