#include "hooks/exec/environment.h"

#include <elf.h>
#include <string.h>

#include "abi/hook_setting.h"
#include "hooks/sys/kernel.h"

enum {
    KNOWN_PAGES = 16,
};

/* The pages that were lately found readable. */
struct probes {
    uintptr_t pages[KNOWN_PAGES]; /* each one's number, plus 1 */
};

static bool is_ours(const char *entry)
{
    return hook_environment_is_variable(entry, HOOK_VARIABLE) ||
           hook_environment_is_variable(entry, ENVIRONMENT_FILLER) ||
           hook_environment_names_library(entry);
}

/* Where the user's own preloads share an entry with the library, they keep it. */
static void keep_users_preloads(char **list)
{
    char *shared = NULL;

    for (; *list; list++) {
        if (hook_environment_names_library(*list))
            shared = *list;
        else if (hook_environment_is_variable(*list, HOOK_PRELOAD_VARIABLE))
            return;
    }
    if (shared) {
        char *value = shared + sizeof HOOK_PRELOAD_VARIABLE;
        char *end = value + strlen(value);
        char *new_end = hook_environment_copy_preloads(value, value);

        if (new_end != value || end[-1] == ':')
            memset(new_end, 0, (size_t)(end - new_end));
    }
}

/* Returns how many entries it has taken out. With `in_pairs`, an odd one stays without a value. */
static size_t take_out(char **list, bool in_pairs)
{
    size_t count = 0;
    size_t kept = 0;

    for (char **entry = list; *entry; entry++)
        count += is_ours(*entry);

    bool keeps_one = in_pairs && count % 2;

    count -= keeps_one;
    for (char **entry = list; *entry; entry++) {
        bool goes = is_ours(*entry);

        if (goes && in_pairs) {
            char *end = keeps_one ? strchr(*entry, '=') + 1 : *entry;

            memset(end, 0, strlen(end));
            goes = !keeps_one;
            keeps_one = false;
        }
        if (!goes)
            list[kept++] = *entry;
    }
    list[kept] = NULL;
    return count;
}

/* Go and others find the auxiliary vector by the end of the first list. So the room that is freed
 * there becomes entries of the vector that mean nothing. */
void environment_clean(char **first)
{
    keep_users_preloads(first);
    if (environ && environ != first) {
        keep_users_preloads(environ);
        take_out(environ, false);
    }

    size_t count = take_out(first, true);

    while (*first)
        first++;
    for (size_t i = 0; i < count; i++)
        first[1 + i] = i % 2 ? NULL : (char *)AT_IGNORE;
}

static bool can_read_page(struct probes *probes, const void *address)
{
    uintptr_t number = (uintptr_t)address / ARCH_MIN_PAGE_BYTES + 1;

    if (probes->pages[number % KNOWN_PAGES] != number && !kernel_can_read(address, 1))
        return false;
    probes->pages[number % KNOWN_PAGES] = number;
    return true;
}

static bool can_read_text(struct probes *probes, const char *text)
{
    while (can_read_page(probes, text)) {
        size_t rest_bytes = ARCH_MIN_PAGE_BYTES - (uintptr_t)text % ARCH_MIN_PAGE_BYTES;

        if (memchr(text, '\0', rest_bytes))
            return true;
        text += rest_bytes;
    }
    return false;
}

bool environment_can_read_text(const char *text)
{
    return can_read_text(&(struct probes){0}, text);
}

bool environment_can_read(char *const *environment)
{
    struct probes probes = {0};

    for (char *const *entry = environment; entry; entry++) {
        if (!can_read_page(&probes, entry) ||
            !can_read_page(&probes, (const char *)(entry + 1) - 1))
            return false;
        if (!*entry)
            break;
        if (!can_read_text(&probes, *entry))
            return false;
    }
    return true;
}
