#include "collect/consumers.h"

#define EACH_CONSUMER(X)                                                                           \
    X(heap_consumer)                                                                               \
    X(io_consumer)                                                                                 \
    X(locks_consumer)                                                                              \
    X(calls_consumer)

#define DECLARE(name) extern const struct consumer_ops name;
#define LIST(name) &(name),

EACH_CONSUMER(DECLARE)

const struct consumer_ops *const all_consumers[] = {EACH_CONSUMER(LIST) NULL};
