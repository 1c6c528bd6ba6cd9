/* Describes the machine and the settings in a recording's properties. */
#ifndef DPROF_COLLECT_HOST_H
#define DPROF_COLLECT_HOST_H

#include "sampler/sampler.h"
#include "store/snapshot/tick_writer.h"

/* `command` is the launched command's arguments, or NULL for processes that were running. */
void host_describe(struct tick_writer *ticks, const struct sampler *sampler,
                   const struct sampler_config *config, char *const *command);

#endif
