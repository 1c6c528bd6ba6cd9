/* What a shell offers when Tab is pressed. */
#ifndef DPROF_CLI_COMPLETION_H
#define DPROF_CLI_COMPLETION_H

#include "cli/options.h"

/* Writes a line for each value that may follow that word, or for each option if the word is "-". */
void completion_write(FILE *out, const struct command *command, const char *word);

#endif
