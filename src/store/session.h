/* What a recording says about itself: named properties, and notices for the user. Both are
 * bounded, and a zeroed session is empty. */
#ifndef DPROF_STORE_SESSION_H
#define DPROF_STORE_SESSION_H

#include <stdbool.h>

#include "base/vec.h"
#include "store/properties.h"

enum {
    SESSION_MAX_PROPERTIES = 64,
    SESSION_MAX_NOTICES = 64,
};

struct property {
    char *key;
    char *value;
};

struct session {
    VEC(struct property) properties;
    VEC(char *) notices;
    struct properties typed; /* follows the texts */
};

/* Both cut their text at the limit for strings, and return whether anything changed. The first
 * leaves `typed` alone; properties_set keeps that up to date too. */
bool session_store(struct session *session, const char *key, const char *value);
bool session_add_notice(struct session *session, const char *notice);

/* A notice that the reader itself raises. It is kept however many the recording has. */
void session_add_warning(struct session *session, const char *warning);

/* For showing. Returns "" for a property that isn't set. */
const char *session_get(const struct session *session, const char *key);
/* Whether the hooks are collecting or about to, and whether they were attached to a running
 * process. */
bool session_has_hooks_on(const struct session *session);
bool session_is_attached_late(const struct session *session);
bool session_used_ptrace(const struct session *session);
/* Whether it was read from folded stacks, which have no times, threads or modules. */
bool session_is_folded(const struct session *session);
/* Why the hooks miss some process's heap, I/O, locks or calls, as part of a sentence; or "". */
const char *session_why_missed(const struct session *session, enum collected resource);
struct session session_copy(const struct session *session);
void session_free(struct session *session);
/* Whether it is of a command that exited by itself, or was merged from such recordings alone. */
bool session_ran_to_its_end(const struct session *session);

/* As session_store, and it parses the value if the key has a typed one. */
bool properties_set(struct session *session, const char *key, const char *value);
/* Adds those of one more input. What has no rule for that is left out. */
void properties_merge(struct session *merged, const struct session *input, bool is_first);
/* Whose rights apply to the paths that the recording names. */
struct account properties_user(const struct properties *properties);

#endif
