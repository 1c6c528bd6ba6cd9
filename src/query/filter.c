#include "query/filter.h"

#include "base/text.h"

bool filter_parse_states(const char *text, uint32_t *states, struct error *error)
{
    struct word name;

    text_next_item(&text, &name);
    do {
        enum thread_state state = thread_state_find(name.text);

        if (strcmp(name.text, thread_state_name(state)) != 0)
            return error_set(error,
                             "running, runnable, sleeping, disk, io-wait, lock-wait or stopped");
        *states |= 1U << state;
    } while (text_next_item(&text, &name));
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

static struct word peek_item(const char *list)
{
    struct word item;

    text_next_item(&list, &item);
    return item;
}

/* A list of states goes on after a comma and a space. */
static char *next_word(char **rest)
{
    char *end = *rest + strcspn(*rest, " ");

    while (value_of(*rest, "state:") && *end && end[-1] == ',' &&
           thread_state_find(peek_item(end).text))
        end += 1 + strcspn(end + 1, " ");

    char *word = *rest;

    *rest = *end ? end + 1 : NULL;
    *end = '\0';
    return word;
}

struct filter *filter_parse(const char *text, struct error *error)
{
    struct filter *filter = memory_zeroed(1, sizeof *filter);
    char *pattern = memory_copy_text("");
    char *rest = filter->words = memory_copy_text(text);
    bool is_valid = true;

    while (rest && is_valid)
        is_valid = take_word(filter, next_word(&rest), &pattern, error);
    if (is_valid && *pattern) {
        filter->only.filter = pattern_compile(pattern, error);
        is_valid = filter->only.filter ||
                   error_set(error, "that is no regular expression: %s", error->message);
    }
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
    pattern_free(filter->only.filter);
    free(filter->words);
    free(filter->pattern_text);
    free(filter);
}

bool filter_check(const struct query_filter *only, const struct profile *profile,
                  struct error *error)
{
    struct call_tree tree = {0};

    if (!only->filter)
        return true;
    call_tree_update(&tree, profile);
    for (uint32_t id = 1; id < tree.functions.count; id++)
        pattern_matches(only->filter, call_tree_function_name(&tree, id));
    call_tree_free(&tree);
    return pattern_check(only->filter, error);
}
