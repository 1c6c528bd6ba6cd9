/* Sets of resources, as bits and as the words of -c. */
#ifndef DPROF_STORE_COLLECTED_H
#define DPROF_STORE_COLLECTED_H

#include "abi/resources.h"

/* Both take lists with commas between. Unknown words are ignored. The caller frees the text. */
unsigned collected_parse(const char *text);
char *collected_format(unsigned set);
/* For one bit. */
const char *collected_word(enum collected bit);

#endif
