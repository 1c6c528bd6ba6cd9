/* A user's extended regular expression, matched within limits on time and memory. */
#ifndef DPROF_QUERY_PATTERN_PATTERN_H
#define DPROF_QUERY_PATTERN_PATTERN_H

#include "base/error.h"

struct pattern;

/* Returns NULL if the text is wrong or too large. */
struct pattern *pattern_compile(const char *text, struct error *error);
void pattern_free(struct pattern *pattern);

/* Answers are remembered, so each name costs once. Past a limit nothing more matches, so whoever
 * shows a result has to check the pattern first. */
bool pattern_matches(struct pattern *pattern, const char *name);
/* Whether every answer so far was true. */
bool pattern_check(const struct pattern *pattern, struct error *error);

#endif
