#include "store/session.h"

#include "base/text.h"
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

bool session_store(struct session *session, const char *key, const char *value)
{
    struct property *property = find(session, key);

    if (property ? is_same(property->value, value)
                 : session->properties.count == SESSION_MAX_PROPERTIES)
        return false;
    if (!property) {
        vec_push(&session->properties, (struct property){copy_bounded(key), NULL});
        property = &vec_last(&session->properties);
    }
    free(property->value);
    property->value = copy_bounded(value);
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
    session->typed = (struct properties){0};
}

bool session_has_hooks_on(const struct session *session)
{
    return session->typed.hooks == RECORDED_HOOKS_STARTING ||
           session->typed.hooks == RECORDED_HOOKS_ON;
}

bool session_used_ptrace(const struct session *session)
{
    return !strcmp(session_get(session, "backend"), "ptrace");
}

bool session_is_attached_late(const struct session *session)
{
    return session->typed.attached_ns != 0;
}

bool session_is_folded(const struct session *session)
{
    return session->typed.mode == MODE_FOLDED;
}

/* Version 0.1.0 had only notices for this. */
static const char *find_missed_in_notices(const struct session *session, enum collected resource)
{
    static const char *const openings[] = {"a heap can't be seen: ",
                                           "a program's I/O and locks can't be seen: "};

    for (size_t i = 0; i < session->notices.count; i++)
        for (size_t j = 0; j < ARRAY_COUNT(openings); j++)
            if (text_starts_with(session->notices.items[i], openings[j]) &&
                (resource == COLLECTED_HEAP ||
                 !text_ends_with(session->notices.items[i], "where no hook reaches")))
                return session->notices.items[i] + strlen(openings[j]);
    return "";
}

const char *session_why_missed(const struct session *session, enum collected resource)
{
    const char *heap = session_get(session, "heap_missed");
    const char *hooks = session_get(session, "hooks_missed");

    if (!*heap && !*hooks)
        return find_missed_in_notices(session, resource);
    return resource == COLLECTED_HEAP && *heap ? heap : hooks;
}

struct session session_copy(const struct session *session)
{
    struct session copy = {.typed = session->typed};

    for (size_t i = 0; i < session->properties.count; i++)
        session_store(&copy, session->properties.items[i].key, session->properties.items[i].value);
    for (size_t i = 0; i < session->notices.count; i++)
        session_add_warning(&copy, session->notices.items[i]);
    return copy;
}

bool session_ran_to_its_end(const struct session *session)
{
    return session->typed.mode != MODE_ATTACHED && session->typed.has_exited &&
           !session->typed.has_signal;
}
