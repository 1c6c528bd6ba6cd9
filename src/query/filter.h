/* A filter as it is typed on the screen: a regular expression for function names, and any of
 * thread:NAME|TID, pid:PID, module:NAME, object:TEXT and state:NAME. */
#ifndef DPROF_QUERY_FILTER_H
#define DPROF_QUERY_FILTER_H

#include "base/error.h"
#include "query/query.h"

/* Holds what `only` points to. */
struct filter {
    struct query_filter only;
    char *words;
    char *pattern_text;
};

/* Returns NULL if the text is wrong. */
struct filter *filter_parse(const char *text, struct error *error);
void filter_free(struct filter *filter);
/* Whether the regular expression, if any, stays within its limits on all of a profile's names. */
bool filter_check(const struct query_filter *only, const struct profile *profile,
                  struct error *error);

/* Adds a state, or several with commas between. The error says what was expected. */
bool filter_parse_states(const char *text, uint32_t *states, struct error *error);

#endif
