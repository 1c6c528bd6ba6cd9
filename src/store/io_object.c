#include "store/io_object.h"

unsigned io_operation_of(const struct catalog *catalog, uint32_t series)
{
    unsigned operation = catalog_object(catalog, catalog_series(catalog, series)->object)->address %
                         IO_OBJECT_ADDRESSES;

    return (operation & IO_OPERATION_MASK) < IO_OPERATION_COUNT ? operation : IO_READ;
}

const char *io_operation_name(unsigned operation)
{
    static const char *const names[IO_OPERATION_MASK + 1] = {
        "async read", "async write", "async sync", "async accept", "async connect"};

    return names[operation & IO_OPERATION_MASK] +
           (operation & IO_IS_ASYNCHRONOUS ? 0 : strlen("async "));
}

const char *io_operation_verb(unsigned operation)
{
    static const char *const verbs[IO_OPERATION_MASK + 1] = {"reading", "writing", "syncing",
                                                             "accepting on", "connecting"};

    return verbs[operation & IO_OPERATION_MASK];
}
