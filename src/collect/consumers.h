/* The resources that the hooks report. */
#ifndef DPROF_COLLECT_CONSUMERS_H
#define DPROF_COLLECT_CONSUMERS_H

#include "collect/feed/consumer.h"

/* Up to a NULL. */
extern const struct consumer_ops *const all_consumers[];

#endif
