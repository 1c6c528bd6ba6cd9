#include "store/io_object.h"

#include <stdio.h>

#include "base/text.h"
#include "base/vec.h"

enum io_operation io_operation_of_call(const char *call)
{
    static const char *const calls[IO_OPERATION_COUNT] = {
        [IO_READ] = " read readv pread64 preadv preadv2 recvfrom recvmsg recvmmsg recvmmsg_time64 ",
        [IO_WRITE] = (" write writev pwrite64 pwritev pwritev2 sendto sendmsg sendmmsg sendfile "
                      "sendfile64 "),
        [IO_SYNC] = " fsync fdatasync sync_file_range syncfs ",
        [IO_ACCEPT] = " accept accept4 ",
        [IO_CONNECT] = " connect "};
    enum io_operation operation = 0;
    char word[32];

    snprintf(word, sizeof word, " %s ", call);
    while (operation < IO_OPERATION_COUNT && !strstr(calls[operation], word))
        operation++;
    return operation;
}

unsigned io_operation_of(const struct catalog *catalog, uint32_t series)
{
    const struct object_def *object =
        catalog_object(catalog, catalog_series(catalog, series)->object);
    unsigned operation = object->call ? io_operation_of_call(catalog_string(catalog, object->call))
                                      : object->address % IO_OBJECT_ADDRESSES;

    return (operation & IO_OPERATION_MASK) < IO_OPERATION_COUNT ? operation : IO_READ;
}

const char *io_kind_of_name(const char *name)
{
    static const char *const kinds[][2] = {
        {"/dev/shm/", "file"}, {"/dev/", "device"},   {"/", "file"},
        {"pipe:", "pipe"},     {"socket:", "socket"}, {"anon_inode:", "event"},
        {"tcp", "tcp"},        {"udp", "udp"},        {"unix", "unix"}};

    for (size_t i = 0; i < ARRAY_COUNT(kinds); i++)
        if (text_starts_with(name, kinds[i][0]))
            return kinds[i][1];
    return "other";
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
