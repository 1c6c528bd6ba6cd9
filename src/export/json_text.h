/* Helpers over Jansson for text that may be any bytes. */
#ifndef DPROF_EXPORT_JSON_TEXT_H
#define DPROF_EXPORT_JSON_TEXT_H

#include <jansson.h>

#include "store/session.h"

/* All output is ASCII, so that it stays text on any terminal. */
#define JSON_TEXT_FLAGS JSON_ENSURE_ASCII

/* Bytes that aren't UTF-8 become escapes such as \xff. */
json_t *json_text_string(const char *text);
json_t *json_text_notices(const struct session *session);

#endif
