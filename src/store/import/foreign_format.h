/* Names other tools' files, so that a refusal can say what to do with one. */
#ifndef DPROF_STORE_IMPORT_FOREIGN_FORMAT_H
#define DPROF_STORE_IMPORT_FOREIGN_FORMAT_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Both take the start of a file, and return whether they know its kind. The first goes by
 * signatures. The second guesses, and so is for a file that is no folded stacks either. */
bool foreign_format_by_signature(const uint8_t *bytes, size_t size_bytes, struct error *error);
bool foreign_format_by_content(const uint8_t *bytes, size_t size_bytes, struct error *error);

#endif
