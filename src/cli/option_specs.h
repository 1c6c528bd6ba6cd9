/* Each option, declared once, for parsing and for --help. */
#ifndef DPROF_CLI_OPTION_SPECS_H
#define DPROF_CLI_OPTION_SPECS_H

#include "cli/options.h"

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

/* Ends with one that has no name. */
extern const struct option_spec option_specs[OPTION_MAX_SPECS + 1];

#endif
