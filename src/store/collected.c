#include "store/collected.h"

#include "abi/hook_setting.h"
#include "base/text.h"
#include "base/vec.h"

/* In the order of the bits. */
static const struct {
    const char *word;
    uint64_t hook_flags;
} kinds[] = {{"cpu", 0},
             {"wall", 0},
             {"heap", HOOK_WANTS_HEAP},
             {"io", HOOK_WANTS_IO},
             {"locks", HOOK_WANTS_LOCKS},
             {"calls", HOOK_WANTS_CALLS}};

_Static_assert(COLLECTED_ALL == (1 << ARRAY_COUNT(kinds)) - 1, "each bit has a word");

unsigned collected_parse(const char *text)
{
    unsigned set = 0;

    for (size_t length; *text; text += length + (text[length] == ',')) {
        length = strcspn(text, ",");
        for (size_t i = 0; i < ARRAY_COUNT(kinds); i++)
            if (strlen(kinds[i].word) == length && text_starts_with(text, kinds[i].word))
                set |= 1U << i;
    }
    return set;
}

char *collected_format(unsigned set)
{
    char text[128] = "";
    char *end = text;

    for (size_t i = 0; i < ARRAY_COUNT(kinds); i++)
        if (set >> i & 1)
            end = stpcpy(stpcpy(end, end > text ? "," : ""), kinds[i].word);
    return memory_copy_text(text);
}

const char *collected_word(enum collected bit)
{
    return kinds[__builtin_ctz(bit)].word;
}

uint64_t collected_hook_flags(unsigned set)
{
    uint64_t flags = 0;

    for (size_t i = 0; i < ARRAY_COUNT(kinds); i++)
        flags |= set >> i & 1 ? kinds[i].hook_flags : 0;
    return flags;
}
