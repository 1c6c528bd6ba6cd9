/* How each property is parsed from its text, and what becomes of it when recordings are merged. */
#include <time.h>

#include "base/units.h"
#include "store/session.h"

struct rule {
    const char *key;
    void (*parse)(struct properties *properties, const char *value);
    /* The caller frees the result. */
    char *(*merge)(const struct rule *rule, const struct session *left,
                   const struct session *right);
    const char *if_different;
    bool is_number; /* for the member at `number_offset`, in place of `parse` */
    size_t number_offset;
};

/* Returns the count of the words if none is the same. */
static size_t find_word(const char *const *words, size_t count, const char *text)
{
    size_t index = 0;

    while (index < count && strcmp(words[index], text) != 0)
        index++;
    return index;
}

static void parse_mode(struct properties *properties, const char *value)
{
    static const char *const words[] = {[MODE_LAUNCHED] = "launched",
                                        [MODE_ATTACHED] = "attached",
                                        [MODE_MERGED] = "merged",
                                        [MODE_FOLDED] = "folded"};
    size_t index = find_word(words, ARRAY_COUNT(words), value);

    properties->mode = index < ARRAY_COUNT(words) ? (enum recording_mode)index : MODE_LAUNCHED;
}

static void parse_hooks(struct properties *properties, const char *value)
{
    static const char *const words[] = {[RECORDED_HOOKS_NONE] = "",
                                        [RECORDED_HOOKS_STARTING] = "starting",
                                        [RECORDED_HOOKS_ON] = "on"};

    properties->hooks = (enum recorded_hooks)find_word(words, ARRAY_COUNT(words), value);
}

/* Version 0.1.0 wrote "various" for inputs that differed, without saying how. */
static void parse_collect(struct properties *properties, const char *value)
{
    properties->collected = collected_parse(value);
    if (!strcmp(value, "various")) {
        properties->collected = COLLECTED_CPU;
        properties->partly_collected = COLLECTED_WALL | COLLECTED_BY_HOOKS;
    }
}

static void parse_partly(struct properties *properties, const char *value)
{
    properties->partly_collected = collected_parse(value);
}

static void parse_ending(struct properties *properties, const char *value)
{
    properties->has_exited = !strcmp(value, "exit");
}

static void parse_signal(struct properties *properties, const char *value)
{
    properties->has_signal = *value;
}

static void parse_start(struct properties *properties, const char *value)
{
    struct tm utc = {0};

    properties->started_s = strptime(value, "%Y-%m-%dT%H:%M:%SZ", &utc) ? timegm(&utc) : 0;
}

/* A user that can't be read must not come out as root. */
static void parse_user(struct properties *properties, const char *value)
{
    const char *colon = strchr(value, ':');
    AUTO_FREE char *id_text = memory_format("%.*s", (int)strcspn(value, ":"), value);
    uint64_t id;
    uint64_t group;

    properties->has_user = true;
    properties->user = colon && units_parse_count(id_text, UINT32_MAX - 1, &id) &&
                               units_parse_count(colon + 1, UINT32_MAX - 1, &group)
                           ? (struct account){(uid_t)id, (gid_t)group}
                           : ACCOUNT_NOBODY;
}

static void parse_number(void *member, const char *value)
{
    uint64_t count;

    *(int64_t *)member = units_parse_count(value, INT64_MAX, &count) ? (int64_t)count : 0;
}

/* Version 0.1.0 dropped the user as it merged, so such a file may be of anyone's process. */
struct account properties_user(const struct properties *properties)
{
    return properties->mode == MODE_MERGED && !properties->has_user ? ACCOUNT_NOBODY
                                                                    : properties->user;
}

static char *keep_if_same(const struct rule *rule, const struct session *left,
                          const struct session *right)
{
    const char *value = session_get(left, rule->key);

    return memory_copy_text(!strcmp(value, session_get(right, rule->key)) ? value
                            : rule->if_different                          ? rule->if_different
                                                                          : "");
}

static char *keep_any(const struct rule *rule, const struct session *left,
                      const struct session *right)
{
    return memory_copy_text(session_get(*session_get(left, rule->key) ? left : right, rule->key));
}

static char *keep_earliest(const struct rule *rule, const struct session *left,
                           const struct session *right)
{
    bool is_left = left->typed.started_s < right->typed.started_s;

    return memory_copy_text(session_get(is_left ? left : right, rule->key));
}

static char *keep_longest_pause(const struct rule *rule, const struct session *left,
                                const struct session *right)
{
    return memory_copy_text(session_get(
        left->typed.attach_pause_ns > right->typed.attach_pause_ns ? left : right, rule->key));
}

static char *keep_missed(const struct rule *rule, const struct session *left,
                         const struct session *right)
{
    enum collected resource = !strcmp(rule->key, "heap_missed") ? COLLECTED_HEAP : COLLECTED_LOCKS;
    const char *reason = session_why_missed(left, resource);

    return memory_copy_text(*reason ? reason : session_why_missed(right, resource));
}

static char *merge_collect(const struct rule *rule, const struct session *left,
                           const struct session *right)
{
    (void)rule;
    return collected_format(left->typed.collected | right->typed.collected);
}

static char *merge_partly(const struct rule *rule, const struct session *left,
                          const struct session *right)
{
    (void)rule;
    return collected_format(left->typed.partly_collected | right->typed.partly_collected |
                            (left->typed.collected ^ right->typed.collected));
}

static char *merge_ending(const struct rule *rule, const struct session *left,
                          const struct session *right)
{
    (void)rule;
    return memory_copy_text(session_ran_to_its_end(left) && session_ran_to_its_end(right) ? "exit"
                                                                                          : "");
}

static char *merge_user(const struct rule *rule, const struct session *left,
                        const struct session *right)
{
    struct account user = properties_user(&left->typed);
    struct account other = properties_user(&right->typed);

    (void)rule;
    account_drop_privileges(&user, other);
    if (other.id == user.id && other.group != user.group)
        user.group = ACCOUNT_NOBODY.group;
    return memory_format("%u:%u", user.id, user.group);
}

#define NUMBER(name)                                                                               \
    .key = #name, .is_number = true, .number_offset = offsetof(struct properties, name)

/* The merger itself sets `mode` and `started_ns`. */
static const struct rule rules[] = {
    {.key = "name", .merge = keep_if_same, .if_different = "merged"},
    {.key = "command", .merge = keep_if_same},
    {.key = "pids", .merge = keep_if_same},
    {.key = "mode", .parse = parse_mode},
    {.key = "started", .parse = parse_start, .merge = keep_earliest},
    {NUMBER(started_ns)},
    {.key = "ended_by", .parse = parse_ending, .merge = merge_ending},
    {.key = "signal", .parse = parse_signal},
    {.key = "oom_killed", .merge = keep_any},
    {.key = "host", .merge = keep_if_same, .if_different = "several"},
    {.key = "kernel", .merge = keep_if_same, .if_different = "various"},
    {.key = "machine", .merge = keep_if_same, .if_different = "various"},
    {.key = "cpu", .merge = keep_if_same},
    {NUMBER(cpus), .merge = keep_if_same},
    {.key = "collect", .parse = parse_collect, .merge = merge_collect},
    {.key = "collect_partly", .parse = parse_partly, .merge = merge_partly},
    {.key = "backend", .merge = keep_if_same, .if_different = "mixed"},
    {NUMBER(frequency_hz), .merge = keep_if_same},
    {.key = "dprof_version", .merge = keep_if_same},
    {.key = "user", .parse = parse_user, .merge = merge_user},
    {.key = "hooks", .parse = parse_hooks},
    {NUMBER(attached_ns), .merge = keep_any},
    {NUMBER(attach_pause_ns), .merge = keep_longest_pause},
    {.key = "heap_unseen", .merge = keep_any},
    {.key = "hooks_unseen", .merge = keep_any},
    {.key = "wakers_unseen", .merge = keep_any},
    {.key = "syscalls_missed", .merge = keep_any},
    {.key = "heap_missed", .merge = keep_missed},
    {.key = "hooks_missed", .merge = keep_missed},
    {.key = "children_missed", .merge = keep_any},
    {.key = "faults_missed", .merge = keep_any},
    {.key = "scan", .merge = keep_if_same},
    {NUMBER(scan_pause_ns), .merge = keep_any},
    {.key = "scan_missed", .merge = keep_any},
    {.key = "io_missed", .merge = keep_any},
    {.key = "libraries_missed", .merge = keep_any},
    {.key = "releases_missed", .merge = keep_any},
};

bool properties_set(struct session *session, const char *key, const char *value)
{
    if (!session_store(session, key, value))
        return false;
    for (const struct rule *rule = rules; rule < rules + ARRAY_COUNT(rules); rule++) {
        if (rule->is_number && !strcmp(rule->key, key))
            parse_number((char *)&session->typed + rule->number_offset, session_get(session, key));
        else if (rule->parse && !strcmp(rule->key, key))
            rule->parse(&session->typed, session_get(session, key));
    }
    return true;
}

/* A rule can read other properties than its own, so none is set until all are known. */
void properties_merge(struct session *merged, const struct session *input, bool is_first)
{
    char *values[ARRAY_COUNT(rules)] = {0};

    for (size_t i = 0; i < ARRAY_COUNT(rules); i++)
        if (rules[i].merge)
            values[i] = rules[i].merge(&rules[i], is_first ? input : merged, input);
    for (size_t i = 0; i < ARRAY_COUNT(rules); i++) {
        if (values[i] && (*values[i] || *session_get(merged, rules[i].key)))
            properties_set(merged, rules[i].key, values[i]);
        free(values[i]);
    }
}
