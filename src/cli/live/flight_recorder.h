/* `dprof record` for a long time: it holds only the recent past, and writes that as a snapshot of
 * its own when there is a reason to, or at each interval. */
#ifndef DPROF_CLI_LIVE_FLIGHT_RECORDER_H
#define DPROF_CLI_LIVE_FLIGHT_RECORDER_H

#include "cli/options.h"

/* Returns the status to exit with. */
int flight_recorder_run(const struct options *options);

#endif
