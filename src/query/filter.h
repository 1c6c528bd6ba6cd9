/* A filter as it is typed on the screen: a regular expression for function names, and any of
 * thread:NAME|TID, pid:PID, module:NAME, object:TEXT and state:NAME. */
#ifndef DPROF_QUERY_FILTER_H
#define DPROF_QUERY_FILTER_H

#include "base/error.h"
#include "query/query.h"

/* Holds what `only` points to. */
struct filter {
    struct narrowing only;
    regex_t pattern;
    char *words;
    char *pattern_text;
};

/* Returns NULL if the text is wrong. */
struct filter *filter_parse(const char *text, struct error *error);
void filter_free(struct filter *filter);

/* Adds a state, or several with commas between. The error says what was expected. */
bool filter_parse_states(const char *text, uint32_t *states, struct error *error);

#endif
