/* From POSIX's extended regular expressions, with GNU's escapes, to PCRE2's. */
#ifndef DPROF_QUERY_PATTERN_PATTERN_SYNTAX_H
#define DPROF_QUERY_PATTERN_PATTERN_SYNTAX_H

/* Mistakes are left in, for PCRE2 to name. The caller frees the result. */
char *pattern_syntax_translate(const char *text);

#endif
