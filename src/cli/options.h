/* The command line, and the commands that take it. */
#ifndef DPROF_CLI_OPTIONS_H
#define DPROF_CLI_OPTIONS_H

#include <stdio.h>

#include "query/diff/comparison.h"
#include "query/history/trigger.h"
#include "sampler/sampler.h"

/* The groups of options, and of operands, that a command can take. */
enum {
    TAKES_TARGET = 1 << 0, /* -p or a command, and how to sample it; otherwise, a snapshot */
    TAKES_OUTPUT = 1 << 1,
    TAKES_SYMBOLS = 1 << 2,
    TAKES_MEMORY = 1 << 3,
    TAKES_RANGE = 1 << 4,
    TAKES_QUERY = 1 << 5,
    TAKES_VIEW = 1 << 6,
    TAKES_FORMAT = 1 << 7,
    TAKES_SCREEN = 1 << 8,
    TAKES_PAUSE = 1 << 9,
    TAKES_PID = 1 << 10, /* and no operand */
    TAKES_COMMAND = 1 << 11,
    TAKES_FILES = 1 << 12, /* one or more */
    TAKES_COMPARISON = 1 << 13,
    TAKES_LABELS = 1 << 14,
    TAKES_WINDOW = 1 << 15,
};

struct options;

struct command {
    const char *name;
    const char *usage; /* what follows the name */
    const char *summary;
    unsigned takes;
    const char *formats[6]; /* for --format, the default first; ends with NULL */
    /* Refuses options that don't go together. May be NULL. */
    bool (*check)(const struct options *options, struct error *error);
    int (*run)(const struct options *options);
};

extern const struct command command_top, command_record, command_replay, command_report,
    command_export, command_diff, command_merge, command_info, command_symbolize, command_run,
    command_doctor;

struct options {
    const struct command *command;
    bool wants_help;

    pid_vec pids;
    char *const *launched; /* the command to start, or NULL */
    enum sampler_backend backend;
    unsigned frequency_hz;
    uint64_t duration_ns;
    bool has_resources; /* -c was given */
    unsigned collected; /* as in enum collected */
    bool is_exact;
    bool scans;
    uint64_t buffer_bytes;
    bool starts_paused;

    uint64_t keep_ns;
    uint64_t rotate_ns;
    VEC(struct trigger) triggers;
    uint64_t max_files; /* 0 if it wasn't given */

    const char *file; /* the first of the next */
    char *const *files;
    size_t file_count;
    const char *output;
    text_vec symbol_places;
    text_vec source_folders;
    uint64_t max_memory_bytes;

    struct query query; /* its range is the one to read */
    bool has_metric;
    const struct view *view;
    const char *format;
    bool has_format;
    bool has_limit;
    uint64_t limit;
    text_vec labels;

    struct time_range side_ranges[SIDE_COUNT]; /* empty unless given */
    enum basis basis;
    bool has_growth_limit;
    double growth_limit_percent;
};

/* `arguments` starts at the command's name. The options must stay at their address, and be freed
 * even after a failure, which is a usage error. */
bool options_parse(struct options *options, const struct command *command, int count,
                   char **arguments, struct error *error);
/* Whether the metric needs none of the hooks that aren't asked for; `error` names the remedy. */
bool options_check_collected(const struct options *options, enum metric_id metric,
                             struct error *error);
/* For replay and diff: whether they show the screen, and not a report. */
bool options_show_screen(const struct options *options);
/* The view of a report, or NULL for the screen. */
const struct view *options_fixed_view(const struct options *options);
void options_free(struct options *options);
void options_write_help(FILE *out, const struct command *command);
/* For a shell: a line for each value that may follow that word, or for each option after "-". */
void options_write_completions(FILE *out, const struct command *command, const char *word);

enum {
    OPTION_MAX_SPECS = 64,
};

/* The error says what was expected. */
typedef bool option_parser(struct options *options, const char *text, struct error *error);

struct option_spec {
    const char *name;
    char letter;
    const char *argument; /* NULL if it takes none */
    unsigned group;
    const char *help; /* NULL for the list of views */
    option_parser *parse;
    /* Or, for an option that only sets the member of struct options at `offset`: */
    bool (*parse_member)(void *member, const char *text, struct error *error);
    size_t offset;
    const char *expected; /* the error, if the parser sets none */
};

/* Each option, declared once for parsing and for --help. The last has no name. */
extern const struct option_spec option_specs[OPTION_MAX_SPECS + 1];

#endif
