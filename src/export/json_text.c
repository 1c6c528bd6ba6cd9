#include "export/json_text.h"

#include "base/text.h"

json_t *json_text_string(const char *text)
{
    AUTO_FREE char *escaped = text_escape(text, TEXT_UTF8);
    return json_string_nocheck(escaped);
}

json_t *json_text_notices(const struct session *session)
{
    json_t *notices = json_array();

    for (size_t i = 0; i < session->notices.count; i++)
        json_array_append_new(notices, json_text_string(session->notices.items[i]));
    return notices;
}
