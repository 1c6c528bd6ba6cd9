/* What can be collected: the words of -c, as bits, and what each asks of the hooks. */
#ifndef DPROF_STORE_COLLECTED_H
#define DPROF_STORE_COLLECTED_H

#include <stdint.h>

enum collected {
    COLLECTED_CPU = 1 << 0,
    COLLECTED_WALL = 1 << 1,
    COLLECTED_HEAP = 1 << 2,
    COLLECTED_IO = 1 << 3,
    COLLECTED_LOCKS = 1 << 4,
    COLLECTED_CALLS = 1 << 5,
    COLLECTED_BY_HOOKS = COLLECTED_HEAP | COLLECTED_IO | COLLECTED_LOCKS | COLLECTED_CALLS,
    COLLECTED_ALL = COLLECTED_CPU | COLLECTED_WALL | COLLECTED_BY_HOOKS,
};

/* Both take lists with commas between. Unknown words are ignored. The caller frees the text. */
unsigned collected_parse(const char *text);
char *collected_format(unsigned set);
/* For one bit. */
const char *collected_word(enum collected bit);
/* As in struct hook_setting. */
uint64_t collected_hook_flags(unsigned set);

#endif
