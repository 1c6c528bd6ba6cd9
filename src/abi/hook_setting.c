#include "abi/hook_setting.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "abi/pool.h"

#define SEPARATORS ": "

enum {
    FIELD_COUNT = sizeof(struct hook_setting) / sizeof(uint64_t),
};

static const char digits[] = "0123456789abcdef";

char *hook_setting_put_number(char *text, uint64_t number, unsigned base)
{
    if (number >= base)
        text = hook_setting_put_number(text, number / base, base);
    *text = digits[number % base];
    return text + 1;
}

uint64_t hook_setting_take_number(const char **text, unsigned base)
{
    uint64_t number = 0;

    for (const char *digit; (digit = memchr(digits, **text, base)); ++*text)
        number = number * base + (uint64_t)(digit - digits);
    return number;
}

void hook_setting_format(const struct hook_setting *setting, char text[HOOK_SETTING_BYTES])
{
    uint64_t fields[FIELD_COUNT];

    memcpy(fields, setting, sizeof fields);
    text = stpcpy(text, HOOK_VARIABLE);
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        *text++ = i ? ':' : '=';
        text = hook_setting_put_number(text, fields[i], 16);
    }
    *text = '\0';
}

bool hook_setting_parse(const char *text, struct hook_setting *setting)
{
    uint64_t fields[FIELD_COUNT] = {0};
    size_t index = 0;

    if (strlen(text) >= HOOK_SETTING_BYTES)
        return false;
    for (text += strlen(HOOK_VARIABLE); *text && index < FIELD_COUNT; index++) {
        text++;
        fields[index] = hook_setting_take_number(&text, 16);
    }
    memcpy(setting, fields, sizeof fields);
    return index == FIELD_COUNT && !*text && setting->version == POOL_VERSION;
}

/* A name that starts with a zero byte is in no folder, and goes with its socket. */
unsigned hook_setting_address(const struct hook_setting *setting, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};

    char *end =
        hook_setting_put_number(stpcpy(address->sun_path + 1, "dprof-"), setting->socket, 16);

    return (unsigned)(end - (char *)address);
}

bool hook_environment_is_variable(const char *entry, const char *name)
{
    size_t length = strlen(name);

    return !strncmp(entry, name, length) && entry[length] == '=';
}

/* Of several, the loader takes the last. */
const char *hook_environment_find(char *const *environment, const char *name)
{
    const char *found = NULL;

    for (; environment && *environment; environment++)
        if (hook_environment_is_variable(*environment, name))
            found = *environment;
    return found;
}

static bool ends_with(const char *text, size_t length, const char *end)
{
    return length >= strlen(end) && !memcmp(text + length - strlen(end), end, strlen(end));
}

static bool is_hook_library(const char *path, size_t length)
{
    return ends_with(path, length, HOOK_LIBRARY) || ends_with(path, length, HOOK_COMPAT_LIBRARY);
}

bool hook_environment_names_library(const char *entry)
{
    return hook_environment_is_variable(entry, HOOK_PRELOAD_VARIABLE) &&
           (strstr(entry, HOOK_LIBRARY) || strstr(entry, HOOK_COMPAT_LIBRARY));
}

char *hook_environment_copy_preloads(char *text, const char *list)
{
    while (*list) {
        size_t length = strcspn(list, SEPARATORS);
        size_t whole_length = length + (list[length] != '\0');

        if (!is_hook_library(list, length))
            text = (char *)memmove(text, list, whole_length) + whole_length;
        list += whole_length;
    }
    return text;
}

static const char *find_preloads(const struct hook_environment *environment)
{
    const char *entry = hook_environment_find(environment->original, HOOK_PRELOAD_VARIABLE);

    return entry ? entry : HOOK_PRELOAD_VARIABLE "=";
}

/* With the two variables and the terminator. */
static size_t count_entries(const struct hook_environment *environment)
{
    size_t count = 0;

    while (environment->original && environment->original[count])
        count++;
    return count + 3;
}

size_t hook_environment_measure(const struct hook_environment *environment)
{
    const char *preloads = find_preloads(environment);

    if (!environment->library && !hook_environment_names_library(preloads))
        return 0;
    return count_entries(environment) * sizeof(char *) + strlen(preloads) +
           (environment->library ? strlen(environment->library) : 0) + 2;
}

char *const *hook_environment_build(const struct hook_environment *environment, void *room)
{
    const char *found = hook_environment_find(environment->original, HOOK_VARIABLE);
    const char **entry = room;
    char *preloads = (char *)(entry + count_entries(environment));
    const char *users = hook_environment_find(environment->original, HOOK_PRELOAD_VARIABLE);
    char *start = stpcpy(preloads, HOOK_PRELOAD_VARIABLE "=");

    if (environment->library)
        start = stpcpy(stpcpy(start, environment->library), ":");

    char *end = hook_environment_copy_preloads(start, find_preloads(environment) +
                                                          sizeof HOOK_PRELOAD_VARIABLE);

    /* A last separator stands for a variable of the user's that is empty. */
    if (environment->library && end == start && (!users || hook_environment_names_library(users)))
        start = --end;
    *end = '\0';
    for (char *const *old = environment->original; old && *old; old++)
        if (!hook_environment_names_library(*old) &&
            !hook_environment_is_variable(*old, HOOK_VARIABLE))
            *entry++ = *old;
    *entry = NULL;
    if (environment->library ||
        (end != start && !hook_environment_find(room, HOOK_PRELOAD_VARIABLE)))
        *entry++ = preloads;
    if (environment->library)
        *entry++ = found && strcmp(found, HOOK_NO_SETTING) != 0 ? found : environment->setting;
    *entry = NULL;
    return room;
}
