/* What the address of an I/O object holds: the operation, and how it was timed. The numbers are
 * part of the snapshot format. */
#ifndef DPROF_STORE_IO_OBJECT_H
#define DPROF_STORE_IO_OBJECT_H

#include "store/catalog.h"

enum io_operation {
    IO_READ = 0,
    IO_WRITE = 1,
    IO_SYNC = 2,
    IO_ACCEPT = 3,
    IO_CONNECT = 4,
    IO_OPERATION_COUNT,
    IO_OPERATION_MASK = 7,
};

enum {
    IO_IS_ASYNCHRONOUS = 1 << 3, /* timed from submission to completion */
    IO_IS_UPPER_BOUND = 1 << 4,  /* the completion may have been seen late */
    IO_OBJECT_ADDRESSES = 1 << 5,
};

/* IO_OPERATION_COUNT for a system call that is no I/O on the descriptor in its first argument. */
enum io_operation io_operation_of_call(const char *call);
/* With its flags, for a series whose metric has operations, or for a wait in such a call. */
unsigned io_operation_of(const struct catalog *catalog, uint32_t series);
/* "file", "tcp" and so on, for what /proc or a socket table has for a descriptor. */
const char *io_kind_of_name(const char *name);
/* "read", "async write"; "reading", "syncing". */
const char *io_operation_name(unsigned operation);
const char *io_operation_verb(unsigned operation);

#endif
