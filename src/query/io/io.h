/* I/O: what its views and its descriptor share. */
#ifndef DPROF_QUERY_IO_IO_H
#define DPROF_QUERY_IO_IO_H

#include "query/table/view.h"

extern const struct view view_io, view_latency, view_io_details;

#endif
