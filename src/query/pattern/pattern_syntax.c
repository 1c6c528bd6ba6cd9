/* PCRE2 has a converter of its own, but that is experimental, drops GNU's escapes, and lets `a+?`
 * and `a*+` take Perl's meaning. */
#include "query/pattern/pattern_syntax.h"

#include "base/text.h"
#include "base/vec.h"

#define DIGITS "0123456789"

struct translation {
    const char *next;
    VEC(char) out;
    VEC(size_t) groups; /* where in `out` those that are open start */
    size_t atom;        /* where the last thing that can be repeated starts */
    bool is_class;      /* it stands for any of several characters */
    bool is_repeated;
};

static void put(struct translation *work, const char *text)
{
    vec_append(&work->out, text, strlen(text));
}

static void copy(struct translation *work, size_t length)
{
    vec_append(&work->out, work->next, length);
    work->next += length;
}

static void copy_escape(struct translation *work)
{
    static const char *const anchors[][2] = {
        {"\\<", "\\b(?=\\w)"}, {"\\>", "\\b(?<=\\w)"}, {"\\`", "^"}, {"\\'", "$"}};

    for (size_t i = 0; i < ARRAY_COUNT(anchors); i++) {
        if (text_starts_with(work->next, anchors[i][0])) {
            put(work, anchors[i][1]);
            work->next += 2;
            return;
        }
    }
    /* A back-reference has one digit. */
    if (work->next[1] >= '1' && work->next[1] <= '9') {
        put(work, (char[]){'\\', 'g', '{', work->next[1], '}', '\0'});
        work->next += 2;
    } else {
        copy(work, strnlen(work->next, 2));
    }
}

static void put_member(struct translation *work, char member)
{
    if (strchr("\\[]^-:.=", member))
        put(work, "\\");
    vec_push(&work->out, member);
}

/* In brackets, a backslash is itself, and so is the x in [.x.] and [=x=]. */
static void copy_member(struct translation *work)
{
    const char *next = work->next;
    const char *class_end = text_starts_with(next, "[:") ? strstr(next, ":]") : NULL;

    if (class_end) {
        copy(work, (size_t)(class_end + 2 - next));
    } else if (strnlen(next, 5) == 5 && next[0] == '[' && strchr(".=", next[1]) &&
               next[3] == next[1] && next[4] == ']') {
        put_member(work, next[2]);
        work->next += 5;
    } else if (*next == '-') {
        copy(work, 1);
    } else {
        put_member(work, *work->next++);
    }
}

static void copy_brackets(struct translation *work)
{
    copy(work, work->next[1] == '^' ? 2 : 1);
    for (bool is_first = true; *work->next && (is_first || *work->next != ']'); is_first = false)
        copy_member(work);
    copy(work, strnlen(work->next, 1));
}

/* Returns 0 if the text starts with no repetition. */
static size_t measure_repetition(const char *text)
{
    if (*text != '{')
        return strchr("*+?", *text) != NULL;

    size_t length = 1 + strspn(text + 1, DIGITS);

    if (text[length] == ',')
        length += 1 + strspn(text + length + 1, DIGITS);
    return length > 1 && text[length] == '}' ? length + 1 : 0;
}

static char *copy_last_atom(const struct translation *work)
{
    return memory_format("%.*s", (int)(work->out.count - work->atom),
                         work->out.count ? work->out.items + work->atom : "");
}

/* PCRE2's automaton keeps a state for each length of `.+`, but only one for `..*`. */
static bool unroll_plus(struct translation *work)
{
    if (*work->next != '+' || work->is_repeated || !work->is_class)
        return false;

    char *atom = copy_last_atom(work);

    put(work, atom);
    put(work, "*");
    free(atom);
    work->next++;
    return work->is_repeated = true;
}

/* A second repetition repeats the first, where Perl would make that lazy or possessive. */
static void copy_repetition(struct translation *work, size_t length)
{
    if (work->is_repeated) {
        AUTO_FREE char *atom = copy_last_atom(work);

        work->out.count = work->atom;
        put(work, "(?:");
        put(work, atom);
        put(work, ")");
    }
    if (text_starts_with(work->next, "{,")) {
        copy(work, 1);
        put(work, "0");
        length--;
    }
    copy(work, length);
    work->is_repeated = true;
}

static void open_group(struct translation *work)
{
    vec_push(&work->groups, work->out.count);
    /* POSIX gives "(*" no meaning, and PCRE2's settings that start so stay out of reach. */
    if (work->next[1] == '*') {
        put(work, "(|");
        work->next++;
    } else {
        copy(work, work->next[1] == '?' ? 2 : 1);
    }
}

/* One that closes nothing is a character. */
static void close_group(struct translation *work)
{
    if (work->groups.count)
        work->atom = work->groups.items[--work->groups.count];
    else
        put(work, "\\");
    copy(work, 1);
}

static void copy_atom(struct translation *work)
{
    bool continues_character = text_locale_is_utf8() && (*work->next & 0xc0) == 0x80;

    work->atom = continues_character ? work->atom : work->out.count;
    work->is_repeated = false;
    work->is_class = strchr(".[", *work->next) ||
                     (*work->next == '\\' && work->next[1] && strchr("wWsS", work->next[1]));
    if (*work->next == '\\')
        copy_escape(work);
    else if (*work->next == '[')
        copy_brackets(work);
    else if (*work->next == '(')
        open_group(work);
    else if (*work->next == ')')
        close_group(work);
    else
        copy(work, 1);
}

char *pattern_syntax_translate(const char *text)
{
    struct translation work = {.next = text};

    while (*work.next) {
        size_t length = measure_repetition(work.next);

        if (!length)
            copy_atom(&work);
        else if (!unroll_plus(&work))
            copy_repetition(&work, length);
    }
    vec_push(&work.out, '\0');
    vec_free(&work.groups);
    return work.out.items;
}
