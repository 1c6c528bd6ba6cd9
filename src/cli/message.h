/* Messages on standard error, and exit statuses. */
#ifndef DPROF_CLI_MESSAGE_H
#define DPROF_CLI_MESSAGE_H

#include "base/error.h"
#include "store/session.h"

enum {
    STATUS_SUCCESS = 0,
    STATUS_FAILURE = 1,
    STATUS_USAGE = 2,
    STATUS_GROWN = 3,
};

/* One line that starts with "dprof: ". Whatever it quotes stays text. */
void message_print(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Prints the error, and returns STATUS_FAILURE. */
int message_fail(const struct error *error);
/* Prints the notices from `*printed` on, and counts them there. */
void message_print_notices(const struct session *session, size_t *printed);

/* A line that overwrites itself, shown only if dprof is in a terminal's foreground. */
bool message_has_status_line(void);
void message_show_status(const char *format, ...) __attribute__((format(printf, 1, 2)));
void message_clear_status(void);

/* A path as a shell needs it. The caller frees the result. */
char *message_quote(const char *path);
/* Flushes standard output, and returns the status to exit with. */
int message_finish_output(void);

#endif
