/* PCRE2's own match limit holds for one starting point in one name. To bound the work on all names
 * together, a callout before each item of the pattern counts steps against a budget. */
#include "query/pattern/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/map.h"
#include "base/text.h"
#include "base/vec.h"
#include "query/pattern/pattern_syntax.h"

enum {
    MAX_TEXT_BYTES = 8192,
    MAX_HEAP_KIB = 8192,
    WORKSPACE_INTS = 3000,
    /* The budget. Each byte of a new name refills some of it. */
    MAX_STEPS = 10000000,
    STEPS_PER_BYTE = 32,
    /* Of that, what backtracking gets for a name if there is an automaton to take over. */
    QUICK_STEPS_PER_BYTE = 8,
    SCANNED_BYTES_PER_STEP = 16,
};

enum answer {
    ANSWER_NO = 1,
    ANSWER_YES,
};

struct pattern {
    pcre2_code *backtracker;
    pcre2_code *automaton; /* reads a name once, but knows no back-references; may be NULL */
    pcre2_match_context *context;
    pcre2_match_data *match;
    struct map answers; /* by the name's hash */
    int64_t steps_left;
    int64_t stop_at; /* the steps left at which this attempt ends */
    size_t position;
    bool has_failed;
};

static int count_step(pcre2_callout_block *block, void *context)
{
    struct pattern *pattern = context;
    size_t scanned = block->current_position - MIN(pattern->position, block->current_position);

    pattern->position = block->current_position;
    pattern->steps_left -= 1 + (int64_t)(scanned / SCANNED_BYTES_PER_STEP);
    return pattern->steps_left > pattern->stop_at ? 0 : PCRE2_ERROR_MATCHLIMIT;
}

static pcre2_code *compile(const char *text, uint32_t options, struct error *error)
{
    PCRE2_SIZE offset = 0;
    int cause = 0;

    options |= PCRE2_AUTO_CALLOUT | PCRE2_DOTALL | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C |
               (text_locale_is_utf8() ? PCRE2_UTF | PCRE2_UCP : 0);

    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, options, &cause, &offset, NULL);

    if (!code)
        pcre2_get_error_message(cause, (PCRE2_UCHAR *)error->message, sizeof error->message);
    return code;
}

static pcre2_code *compile_automaton(const pcre2_code *backtracker, const char *text)
{
    AUTO_FREE char *whole = memory_format(".*(?:%s)", text);
    uint32_t reference_count = 0;
    struct error ignored;

    pcre2_pattern_info(backtracker, PCRE2_INFO_BACKREFMAX, &reference_count);

    pcre2_code *code =
        reference_count ? NULL : compile(whole, PCRE2_ANCHORED | PCRE2_NO_AUTO_POSSESS, &ignored);

    return code;
}

struct pattern *pattern_compile(const char *text, struct error *error)
{
    if (strlen(text) > MAX_TEXT_BYTES) {
        error_format(error, "it is over the limit of %d bytes", MAX_TEXT_BYTES);
        return NULL;
    }

    struct pattern *pattern = memory_zeroed(1, sizeof *pattern);
    char *translated = pattern_syntax_translate(text);

    pattern->backtracker =
        compile(translated, text_locale_is_utf8() ? PCRE2_MATCH_INVALID_UTF : 0, error);
    if (pattern->backtracker)
        pattern->automaton = compile_automaton(pattern->backtracker, translated);
    free(translated);
    if (!pattern->backtracker) {
        free(pattern);
        return NULL;
    }
    pattern->context = memory_check(pcre2_match_context_create(NULL));
    pattern->match = memory_check(pcre2_match_data_create(1, NULL));
    pattern->steps_left = MAX_STEPS;
    pcre2_set_callout(pattern->context, count_step, pattern);
    pcre2_set_heap_limit(pattern->context, MAX_HEAP_KIB);
    return pattern;
}

void pattern_free(struct pattern *pattern)
{
    if (!pattern)
        return;
    pcre2_code_free(pattern->backtracker);
    pcre2_code_free(pattern->automaton);
    pcre2_match_context_free(pattern->context);
    pcre2_match_data_free(pattern->match);
    map_free(&pattern->answers);
    free(pattern);
}

/* Both return PCRE2's result. */
static int backtrack(struct pattern *pattern, const char *name, size_t length, int64_t steps)
{
    pattern->stop_at = MAX(pattern->steps_left - steps, 0);
    return pcre2_match(pattern->backtracker, (PCRE2_SPTR)name, length, 0, 0, pattern->match,
                       pattern->context);
}

static int run_automaton(struct pattern *pattern, const char *name, size_t length)
{
    int workspace[WORKSPACE_INTS];

    pattern->stop_at = 0;
    return pcre2_dfa_match(pattern->automaton, (PCRE2_SPTR)name, length, 0, PCRE2_DFA_SHORTEST,
                           pattern->match, pattern->context, workspace, ARRAY_COUNT(workspace));
}

/* Backtracking is the quicker as a rule, but can take for ever on as little as `(a|aa)*b`. The
 * automaton in its turn refuses invalid UTF-8, and more states than it has room for. */
static int match(struct pattern *pattern, const char *name, size_t length)
{
    int result = PCRE2_ERROR_MATCHLIMIT;

    if (pattern->automaton) {
        result = backtrack(pattern, name, length, QUICK_STEPS_PER_BYTE * (int64_t)length);
        if (result < PCRE2_ERROR_NOMATCH)
            result = run_automaton(pattern, name, length);
    }
    return result < PCRE2_ERROR_NOMATCH ? backtrack(pattern, name, length, MAX_STEPS) : result;
}

bool pattern_matches(struct pattern *pattern, const char *name)
{
    size_t length = strlen(name);
    uint64_t key = hash_bytes(name, length);
    uint64_t answer = map_get(&pattern->answers, key);

    if (answer || pattern->has_failed)
        return answer == ANSWER_YES;
    pattern->steps_left = MIN(pattern->steps_left + STEPS_PER_BYTE * (int64_t)length, MAX_STEPS);

    int result = match(pattern, name, length);

    pattern->has_failed = result < PCRE2_ERROR_NOMATCH;
    map_put(&pattern->answers, key, result >= 0 ? ANSWER_YES : ANSWER_NO);
    return result >= 0;
}

bool pattern_check(const struct pattern *pattern, struct error *error)
{
    return !pattern->has_failed ||
           error_set(error, "the filter's regular expression takes too long to match; simplify it");
}
