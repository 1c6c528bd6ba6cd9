/* A report on standard output, as the options describe it. */
#ifndef DPROF_CLI_PRINT_REPORT_H
#define DPROF_CLI_PRINT_REPORT_H

#include "cli/options.h"

/* Whether the profile has the metric and the thread that the options ask for. */
bool print_report_check(const struct profile *profile, const struct options *options,
                        struct error *error);
/* Returns the status to exit with. */
int print_report(const struct profile *profile, const struct options *options);
/* The same beside a baseline, for profiles that have been checked. It applies --fail-above. */
int print_report_compared(const struct profile *profile, const struct baseline *baseline,
                          const struct options *options);

#endif
