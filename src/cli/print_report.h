/* A report on standard output, as the options describe it. */
#ifndef DPROF_CLI_PRINT_REPORT_H
#define DPROF_CLI_PRINT_REPORT_H

#include "cli/options.h"

/* Whether the profile has the metric and the thread that the options ask for. */
bool print_report_check(const struct profile *profile, const struct options *options,
                        struct error *error);
/* Returns the status to exit with. `baseline` may be NULL; with one, --fail-above applies. */
int print_report(const struct profile *profile, const struct baseline *baseline,
                 const struct options *given);

#endif
