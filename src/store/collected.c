#include "store/collected.h"

#include "base/text.h"
#include "base/vec.h"

#define WORD(word, ...) #word,

static const char *const words[] = {EACH_RESOURCE(WORD)};

unsigned collected_parse(const char *text)
{
    unsigned set = 0;

    for (size_t length; *text; text += length + (text[length] == ',')) {
        length = strcspn(text, ",");
        for (size_t i = 0; i < RESOURCE_COUNT; i++)
            if (strlen(words[i]) == length && text_starts_with(text, words[i]))
                set |= 1U << i;
    }
    return set;
}

char *collected_format(unsigned set)
{
    char text[128] = "";
    char *end = text;

    for (size_t i = 0; i < RESOURCE_COUNT; i++)
        if (set >> i & 1)
            end = stpcpy(stpcpy(end, end > text ? "," : ""), words[i]);
    return memory_copy_text(text);
}

const char *collected_word(enum collected bit)
{
    return words[__builtin_ctz(bit)];
}
