#include "store/session.h"

#include "store/catalog.h"

static char *copy_bounded(const char *text)
{
    return memory_format("%.*s", CATALOG_MAX_STRING_BYTES, text);
}

static bool is_same(const char *stored, const char *text)
{
    return !strncmp(stored, text, CATALOG_MAX_STRING_BYTES);
}

static struct property *find(const struct session *session, const char *key)
{
    for (size_t i = 0; i < session->properties.count; i++)
        if (is_same(session->properties.items[i].key, key))
            return &session->properties.items[i];
    return NULL;
}

bool session_set(struct session *session, const char *key, const char *value)
{
    struct property *property = find(session, key);

    if (property && !is_same(property->value, value)) {
        free(property->value);
        property->value = copy_bounded(value);
        return true;
    }
    if (property || session->properties.count == SESSION_MAX_PROPERTIES)
        return false;
    vec_push(&session->properties, (struct property){copy_bounded(key), copy_bounded(value)});
    return true;
}

static bool add_once(struct session *session, const char *notice)
{
    for (size_t i = 0; i < session->notices.count; i++)
        if (is_same(session->notices.items[i], notice))
            return false;
    vec_push(&session->notices, copy_bounded(notice));
    return true;
}

bool session_add_notice(struct session *session, const char *notice)
{
    bool is_full = session->notices.count >= SESSION_MAX_NOTICES;

    return add_once(session, is_full ? "further notices were left out" : notice);
}

void session_add_warning(struct session *session, const char *warning)
{
    add_once(session, warning);
}

const char *session_get(const struct session *session, const char *key)
{
    const struct property *property = find(session, key);

    return property ? property->value : "";
}

void session_free(struct session *session)
{
    for (size_t i = 0; i < session->properties.count; i++) {
        free(session->properties.items[i].key);
        free(session->properties.items[i].value);
    }
    for (size_t i = 0; i < session->notices.count; i++)
        free(session->notices.items[i]);
    vec_free(&session->properties);
    vec_free(&session->notices);
}

bool session_has_hooks_on(const struct session *session)
{
    const char *state = session_get(session, "hooks");

    return *state && strcmp(state, "off") != 0;
}

bool session_is_attached_late(const struct session *session)
{
    return *session_get(session, "attached_ns");
}

bool session_is_folded(const struct session *session)
{
    return !strcmp(session_get(session, "mode"), "folded");
}

struct session session_copy(const struct session *session)
{
    struct session copy = {0};

    for (size_t i = 0; i < session->properties.count; i++)
        session_set(&copy, session->properties.items[i].key, session->properties.items[i].value);
    for (size_t i = 0; i < session->notices.count; i++)
        session_add_warning(&copy, session->notices.items[i]);
    return copy;
}

bool session_ran_to_its_end(const struct session *session)
{
    return strcmp(session_get(session, "mode"), "attached") != 0 &&
           !strcmp(session_get(session, "ended_by"), "exit") && !*session_get(session, "signal");
}
