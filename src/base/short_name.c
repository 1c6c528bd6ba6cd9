#include "base/short_name.h"

#include "base/text.h"
#include "base/vec.h"

/* Every step works in place, and only ever makes the name shorter. */
static void replace(char *start, const char *end, const char *with)
{
    size_t length = strlen(with);

    memmove(start + length, end, strlen(end) + 1);
    for (size_t i = 0; i < length; i++)
        start[i] = with[i];
}

static void simplify_spelling(char *name)
{
    static const char *const pairs[][2] = {
        {"__cxx11::", ""},
        {"std::__1::", "std::"},
        {"[abi:cxx11]", ""},
        {"(anonymous namespace)::", ""},
        {"basic_string<char, std::char_traits<char>, std::allocator<char> >", "string"},
    };

    for (size_t i = 0; i < ARRAY_COUNT(pairs); i++)
        for (char *next = name; (next = strstr(next, pairs[i][0]));)
            replace(next, next + strlen(pairs[i][0]), pairs[i][1]);
}

/* The brackets in "operator<<", "operator()" and "->" open and close nothing. */
static size_t token_length(const char *next)
{
    static const char *const signs[] = {"<=>", "<<", ">>", "->", "()", "[]", "<", ">"};
    size_t word = strlen("operator");

    for (size_t i = 0; text_starts_with(next, "operator") && i < ARRAY_COUNT(signs); i++)
        if (text_starts_with(next + word, signs[i]))
            return word + strlen(signs[i]);
    return text_starts_with(next, "->") ? 2 : 1;
}

/* Returns what follows the token, or the whole bracketed group, at `next`. */
static char *skip_group(char *next)
{
    int depth = 0;

    do {
        size_t length = token_length(next);

        if (length == 1)
            depth += (strchr("<([{", *next) != NULL) - (strchr(">)]}", *next) != NULL);
        next += length;
    } while (*next && depth > 0);
    return next;
}

static void collapse(char *name, char opening, const char *ellipsis)
{
    for (char *next = name; *next;) {
        char *end = skip_group(next);

        if (*next == opening && next > name && (size_t)(end - next) > strlen(ellipsis) + 2) {
            replace(next + 1, end - 1, ellipsis);
            end = next + strlen(ellipsis) + 2;
        }
        next = end;
    }
}

/* The first of that text outside any brackets, or NULL. */
static char *find_outside(char *next, const char *end, const char *text)
{
    for (; *next && (!end || next < end); next = skip_group(next))
        if (text_starts_with(next, text))
            return next;
    return NULL;
}

/* Rust's "<Type as Trait>::method" becomes "Type::method". */
static void drop_trait(char *name)
{
    char *end = *name == '<' ? skip_group(name) : name;

    if (!text_starts_with(end, "::") || end == name)
        return;

    char *trait = find_outside(name + 1, end - 1, " as ");

    replace(trait ? trait : end - 1, end, "");
    replace(name, name + 1, "");
}

static void drop_return_type(char *name)
{
    const char *parameters = find_outside(name, NULL, "(");
    const char *operator_word = find_outside(name, NULL, "operator");
    const char *start = name;

    if (operator_word && (!parameters || operator_word < parameters))
        parameters = operator_word;
    for (char *space = name; parameters && (space = find_outside(space, parameters, " "));)
        start = ++space;
    replace(name, start, "");
}

/* Removes every template argument list, and the last scope's parameters with what follows them. */
static void drop_brackets(char *name)
{
    for (char *next = name; *next;) {
        char *end = skip_group(next);

        if (next > name && *next == '(' && !find_outside(end, NULL, "::"))
            *next = '\0';
        else if (next > name + 2 && *next == '<' && text_starts_with(next - 2, "::"))
            replace(next -= 2, end, "");
        else if (next > name && (*next == '<' || *next == '('))
            replace(next, end, "");
        else
            next = end;
    }
}

/* Returns where the name starts without as many outer scopes as it takes. `kept` of them stay. */
static char *skip_scopes(char *name, size_t width, size_t kept)
{
    while (text_width(name) > width) {
        char *scope = find_outside(name, NULL, "::");
        char *last = scope;

        for (size_t i = 0; last && i < kept; i++)
            last = find_outside(last + 2, NULL, "::");
        if (!last || !last[2])
            break;
        name = scope + 2;
    }
    return name;
}

/* Go's "host/path/package.(*Type).Method" has its brackets in the middle, and no parameters. */
static bool is_go(const char *name)
{
    const char *bracket = name + strcspn(name, "([<: ");

    if (*bracket == '(')
        return bracket > name && bracket[-1] == '.';
    return (!*bracket || *bracket == '[') && *name != '/' && strchr(name, '.') &&
           memchr(name, '/', (size_t)(bracket - name));
}

static char *drop_folders(const char *name, size_t cut_width, const char *ellipsis)
{
    const char *start = name;

    while (text_width(start) > cut_width && start[strcspn(start, "/([")] == '/')
        start = strchr(start, '/') + 1;
    return memory_format("%s%s", start > name && text_width(start) <= cut_width ? ellipsis : "",
                         start);
}

/* Only its offset tells "module+0x1f0" from its neighbours, so the module gives way. */
static char *keep_offset(const char *name, size_t cut_width, const char *ellipsis)
{
    const char *offset = strrchr(name, '+');

    if (!offset || !text_starts_with(offset, "+0x") || strlen(offset) > cut_width)
        return NULL;

    size_t kept = MIN(cut_width - strlen(offset), (size_t)(offset - name));

    while (kept && ((unsigned char)name[kept] & 0xc0) == 0x80)
        kept--;
    return memory_format("%.*s%s%s", (int)kept, name, ellipsis, offset);
}

static char *shorten(const char *full, size_t width, const char *ellipsis)
{
    size_t cut_width = width - MIN(text_width(ellipsis), width);
    char *unnamed = text_width(full) > width ? keep_offset(full, cut_width, ellipsis) : NULL;

    if (unnamed)
        return unnamed;
    if (text_width(full) > width && is_go(full))
        return drop_folders(full, cut_width, ellipsis);

    char *name = memory_copy_text(full);

    /* The brackets in Python's "py::<module>:file" are the name itself. */
    if (text_width(name) <= width || (!strstr(name, "::") && !strpbrk(name, "(<")) ||
        text_starts_with(name, "py::"))
        return name;
    simplify_spelling(name);
    if (text_width(name) > width)
        collapse(name, '(', ellipsis);
    if (text_width(name) > width)
        drop_trait(name);
    if (text_width(name) > width)
        collapse(name, '<', ellipsis);
    if (text_width(name) > width)
        drop_return_type(name);
    if (text_width(name) > width && text_width(skip_scopes(name, cut_width, 1)) > cut_width)
        drop_brackets(name);

    const char *start = text_width(name) > width ? skip_scopes(name, cut_width, 0) : name;
    char *result = memory_format(
        "%s%s", start > name && text_width(start) <= cut_width ? ellipsis : "", start);

    free(name);
    return result;
}

/* Where the note starts in "parse [json.c]" or "f() [or g()]", or NULL. */
static const char *find_note(const char *name)
{
    const char *end = name + strlen(name);
    int depth = 0;

    for (const char *next = end; text_ends_with(name, "]") && next-- > name + 2;) {
        depth += (*next == ']') - (*next == '[');
        if (!depth)
            return next[-1] == ' ' ? next - 1 : NULL;
    }
    return NULL;
}

/* A note tells a function from others, so it outlasts the name's details. */
char *short_name(const char *full, size_t width, const char *ellipsis)
{
    const char *note = text_width(full) > width ? find_note(full) : NULL;

    if (!note)
        return shorten(full, width, ellipsis);

    bool is_brief = !text_starts_with(note, " [or ") || text_width(note) <= width / 2;
    AUTO_FREE char *kept = is_brief ? memory_copy_text(note) : memory_format(" [or %s]", ellipsis);
    AUTO_FREE char *bare = memory_format("%.*s", (int)(note - full), full);
    AUTO_FREE char *name = shorten(bare, width - MIN(text_width(kept), width / 2), ellipsis);
    return memory_format("%s%s", name, kept);
}
