#include "collect/consumers.h"

#include "abi/resources.h"

#define DECLARE(word, ...) extern const struct consumer_ops word##_consumer;
#define ADDRESS(word, ...) &word##_consumer,

EACH_HOOKED_RESOURCE(DECLARE)

const struct consumer_ops *const all_consumers[] = {EACH_HOOKED_RESOURCE(ADDRESS) NULL};
