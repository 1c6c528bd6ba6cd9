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
    for (text += sizeof HOOK_VARIABLE; *text && index < FIELD_COUNT; text++) {
        const char *digit = strchr(digits, *text);

        if (digit)
            fields[index] = fields[index] << 4 | (uint64_t)(digit - digits);
        else
            index++;
    }
    memcpy(setting, fields, sizeof fields);
    return index == FIELD_COUNT - 1 && setting->version == POOL_VERSION;
}

/* A name that starts with a zero byte is in no folder, and goes with its socket. */
unsigned hook_setting_address(const struct hook_setting *setting, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};

    char *end =
        hook_setting_put_number(stpcpy(address->sun_path + 1, "dprof-"), setting->socket, 16);

    return (unsigned)(end - (char *)address);
}

static bool is_variable(const char *entry, const char *name)
{
    size_t length = strlen(name);

    return !strncmp(entry, name, length) && entry[length] == '=';
}

/* Of several, the loader takes the last. */
const char *hook_environment_find(char *const *environment, const char *name)
{
    const char *found = NULL;

    for (; environment && *environment; environment++)
        if (is_variable(*environment, name))
            found = *environment;
    return found;
}

static bool ends_with(const char *text, size_t length, const char *end)
{
    return length >= strlen(end) && !memcmp(text + length - strlen(end), end, strlen(end));
}

static bool is_hook_library(const char *path, size_t length)
{
    return ends_with(path, length, HOOK_LIBRARY) || ends_with(path, length, HOOK_NARROW_LIBRARY);
}

static const char *preloads_of(const struct hook_environment *environment)
{
    const char *entry = hook_environment_find(environment->original, HOOK_PRELOAD_VARIABLE);

    return entry ? entry + sizeof HOOK_PRELOAD_VARIABLE : "";
}

static bool names_library(const char *list)
{
    return strstr(list, HOOK_LIBRARY) || strstr(list, HOOK_NARROW_LIBRARY);
}

bool hook_environment_has_library(char *const *environment)
{
    return names_library(preloads_of(&(struct hook_environment){.original = environment}));
}

static const char *choose_setting(const struct hook_environment *environment)
{
    const char *found = hook_environment_find(environment->original, HOOK_VARIABLE);

    if (!environment->library)
        return NULL;
    if (found && !(environment->inherited && !strcmp(found, environment->inherited)))
        return found;
    return found && environment->setting && !strcmp(found, environment->setting)
               ? found
               : environment->setting;
}

static bool is_right(const struct hook_environment *environment)
{
    const char *list = preloads_of(environment);
    const char *library = environment->library;

    if (library) {
        if (strcspn(list, SEPARATORS) != strlen(library) ||
            strncmp(list, library, strlen(library)) != 0)
            return false;
        list += strlen(library);
    }
    return !names_library(list) && choose_setting(environment) ==
                                       hook_environment_find(environment->original, HOOK_VARIABLE);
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
    if (is_right(environment))
        return 0;
    return count_entries(environment) * sizeof(char *) + sizeof HOOK_PRELOAD_VARIABLE +
           (environment->library ? strlen(environment->library) : 0) +
           strlen(preloads_of(environment)) + 2;
}

/* Returns whether the list has anything in it. */
static bool put_preloads(const struct hook_environment *environment, char *text)
{
    char *start = stpcpy(text, HOOK_PRELOAD_VARIABLE "=");
    char *end = stpcpy(start, environment->library ? environment->library : "");

    for (const char *list = preloads_of(environment); *list; list += *list != '\0') {
        size_t length = strcspn(list, SEPARATORS);

        if (length && !is_hook_library(list, length)) {
            if (end != start)
                *end++ = ':';
            end = mempcpy(end, list, length);
        }
        list += length;
    }
    *end = '\0';
    return end != start;
}

char *const *hook_environment_build(const struct hook_environment *environment, void *room)
{
    const char *setting = choose_setting(environment);
    const char **entry = room;
    char *preloads = (char *)(entry + count_entries(environment));

    for (char *const *old = environment->original; old && *old; old++)
        if (!is_variable(*old, HOOK_PRELOAD_VARIABLE) && !is_variable(*old, HOOK_VARIABLE))
            *entry++ = *old;
    if (put_preloads(environment, preloads))
        *entry++ = preloads;
    if (setting)
        *entry++ = setting;
    *entry = NULL;
    return room;
}
