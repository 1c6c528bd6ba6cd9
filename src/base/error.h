/* The cause of a failure, as a sentence for the user. A function that can fail returns false or
 * NULL and fills in its `struct error`; only src/cli prints it. */
#ifndef DPROF_BASE_ERROR_H
#define DPROF_BASE_ERROR_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

/* In a function like printf: formats the arguments that follow `format`, and cuts what won't fit.
 */
#define FORMAT_ARGUMENTS(text, size_bytes, format)                                                 \
    do {                                                                                           \
        va_list arguments_;                                                                        \
        va_start(arguments_, format);                                                              \
        vsnprintf(text, size_bytes, format, arguments_);                                           \
        va_end(arguments_);                                                                        \
    } while (0)

struct error {
    char message[768];
};

void error_format(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Sets the message and yields false, for `return error_set(...)`. */
#define error_set(error, ...) (error_format((error), __VA_ARGS__), false)

#endif
