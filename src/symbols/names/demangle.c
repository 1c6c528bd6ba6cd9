#include "symbols/names/demangle.h"

#include <inttypes.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdbool.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty.h declares its own */
#include <libiberty/demangle.h>

#include "base/hash.h"
#include "base/vec.h"

enum {
    MAX_SHORT_BYTES = 1024,     /* libiberty's own limit, for a stack of the usual size */
    MAX_OUTPUT_BYTES = 8 << 20, /* back references can double a name at every step */
    MAX_KEPT_BYTES = DEMANGLE_MAX_BYTES - sizeof " [#01234567]",
    MAX_KEPT_DEPTH = 16,
    BASE_STACK_BYTES = 2 << 20,
    STACK_BYTES_PER_CHAR = 512,
    STACK_BYTES_PER_PAIR = 64,
    MAX_STACK_BYTES = 1 << 30,
};

struct demangling {
    const char *mangled;
    int options;
    VEC(char) text;
    jmp_buf on_overflow;
    bool is_done;
};

/* With a callback, the demanglers allocate nothing that a jump would lose. */
static void append(const char *piece, size_t length, void *context)
{
    struct demangling *work = context;

    if (work->text.count > MAX_OUTPUT_BYTES)
        longjmp(work->on_overflow, 1);
    if (length)
        vec_append(&work->text, piece, length);
}

static void *run(void *context)
{
    struct demangling *work = context;

    if (setjmp(work->on_overflow)) {
        work->is_done = true;
        return NULL;
    }
    work->is_done =
        rust_demangle_callback(work->mangled, work->options & ~DMGL_NO_RECURSE_LIMIT, append, work);
    if (!work->is_done) {
        work->text.count = 0;
        work->is_done = cplus_demangle_v3_callback(work->mangled, work->options, append, work);
    }
    return NULL;
}

/* libiberty keeps all its state on the stack: nodes and recursion for each character, and an entry
 * for each pair of a template and a reference. Little of that is ever touched. */
static uint64_t stack_bytes_for(const char *mangled)
{
    uint64_t templates = 0;
    uint64_t references = 0;

    for (const char *next = mangled; *next; next++) {
        templates += *next == 'I';
        references += (*next == 'R' || *next == 'O') && (next[1] == 'T' || next[1] == 'S');
    }
    return BASE_STACK_BYTES + strlen(mangled) * STACK_BYTES_PER_CHAR +
           templates * references * STACK_BYTES_PER_PAIR;
}

static void run_on_large_stack(struct demangling *work)
{
    uint64_t stack_bytes = stack_bytes_for(work->mangled);
    pthread_attr_t attributes;
    pthread_t thread;

    work->options |= DMGL_NO_RECURSE_LIMIT;
    pthread_attr_init(&attributes);
    if (stack_bytes <= MAX_STACK_BYTES &&
        pthread_attr_setstacksize(&attributes, stack_bytes) == 0 &&
        pthread_create(&thread, &attributes, run, work) == 0)
        pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

/* The angles in "operator<<" and "->" open and close nothing. */
static bool is_operator_sign(const char *text, size_t position)
{
    size_t word = strlen("operator");

    if (position && text[position - 1] == '-')
        return true;
    if (position && (text[position - 1] == text[position] || text[position - 1] == '='))
        position -= 1 + (position > 1 && text[position - 1] == '=');
    return position >= word && !strncmp(text + position - word, "operator", word);
}

/* Writes the text with "..." for what lies in more than `kept_depth` brackets. Returns whether all
 * of that fits. */
static bool elide(const char *text, unsigned kept_depth, char result[MAX_KEPT_BYTES + 1])
{
    size_t length = 0;
    size_t depth = 0;
    size_t i = 0;

    for (; text[i] && length + strlen("<...") <= MAX_KEPT_BYTES; i++) {
        bool opens = text[i] == '(' || (text[i] == '<' && !is_operator_sign(text, i));
        bool closes = text[i] == ')' || (text[i] == '>' && !is_operator_sign(text, i));

        depth -= closes && depth;
        if (depth <= kept_depth)
            result[length++] = text[i];
        if (opens && depth++ == kept_depth && text[i + 1] != ')')
            length = (size_t)(stpcpy(result + length, "...") - result);
    }
    result[length] = '\0';
    return !text[i];
}

static char *shorten(const char *text, const char *mangled)
{
    char result[MAX_KEPT_BYTES + 1];

    for (unsigned depth = MAX_KEPT_DEPTH; !elide(text, depth, result) && depth;)
        depth--;
    return memory_format("%s [#%08" PRIx32 "]", result,
                         (uint32_t)hash_bytes(mangled, strlen(mangled)));
}

char *demangle(const char *mangled)
{
    struct demangling work = {.mangled = mangled, .options = DMGL_PARAMS | DMGL_ANSI};
    char *result = NULL;

    if (strlen(mangled) <= MAX_SHORT_BYTES)
        run(&work);
    else
        run_on_large_stack(&work);
    vec_push(&work.text, '\0');
    if (work.is_done)
        result = work.text.count <= DEMANGLE_MAX_BYTES ? memory_copy_text(work.text.items)
                                                       : shorten(work.text.items, mangled);
    vec_free(&work.text);
    return result;
}
