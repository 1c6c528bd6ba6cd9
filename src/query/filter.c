#include "query/filter.h"

#include "base/text.h"

bool filter_parse_states(const char *text, uint32_t *states, struct error *error)
{
    do {
        size_t length = strcspn(text, ",");
        char *name = memory_format("%.*s", (int)length, text);
        enum thread_state state = thread_state_find(name);
        bool is_known = !strcmp(name, thread_state_name(state));

        free(name);
        if (!is_known)
            return error_set(error,
                             "running, runnable, sleeping, disk, io-wait, lock-wait or stopped");
        *states |= 1U << state;
        text += length;
    } while (*text++);
    return true;
}

/* Returns what follows the key, or NULL. A C++ name such as thread::join is no key. */
static char *value_of(char *word, const char *key)
{
    return text_starts_with(word, key) && word[strlen(key)] != ':' ? word + strlen(key) : NULL;
}

static bool take_word(struct filter *filter, char *word, char **pattern, struct error *error)
{
    char *value;
    uint64_t pid;

    if ((value = value_of(word, "thread:"))) {
        filter->only.thread = value;
    } else if ((value = value_of(word, "module:"))) {
        filter->only.module = value;
    } else if ((value = value_of(word, "object:"))) {
        filter->only.object = value;
    } else if ((value = value_of(word, "source:"))) {
        filter->only.source = value;
    } else if ((value = value_of(word, "pid:"))) {
        if (!units_parse_count(value, INT32_MAX, &pid) || !pid)
            return error_set(error, "pid: takes a process id");
        filter->only.pid = (uint32_t)pid;
    } else if ((value = value_of(word, "state:"))) {
        if (!filter_parse_states(value, &filter->only.states, error))
            return error_set(error, "state: takes %s", error->message);
    } else if (*word) {
        char *longer = memory_format("%s%s%s", *pattern, **pattern ? " " : "", word);

        free(*pattern);
        *pattern = longer;
    }
    return !value || *value || error_set(error, "%s needs a name after it", word);
}

static bool compile(struct filter *filter, const char *pattern, struct error *error)
{
    int result = regcomp(&filter->pattern, pattern, REG_EXTENDED | REG_NOSUB);
    char cause[128];

    filter->only.filter = result ? NULL : &filter->pattern;
    regerror(result, &filter->pattern, cause, sizeof cause);
    return !result || error_set(error, "that is no regular expression: %s", cause);
}

struct filter *filter_parse(const char *text, struct error *error)
{
    struct filter *filter = memory_zeroed(1, sizeof *filter);
    char *pattern = memory_copy_text("");
    char *rest = filter->words = memory_copy_text(text);
    bool is_valid = true;

    while (rest && is_valid)
        is_valid = take_word(filter, strsep(&rest, " "), &pattern, error);
    is_valid = is_valid && (!*pattern || compile(filter, pattern, error));
    filter->only.filter_text = filter->pattern_text = pattern;
    if (is_valid)
        return filter;
    filter_free(filter);
    return NULL;
}

void filter_free(struct filter *filter)
{
    if (!filter)
        return;
    if (filter->only.filter)
        regfree(&filter->pattern);
    free(filter->words);
    free(filter->pattern_text);
    free(filter);
}
