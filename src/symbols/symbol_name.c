#include "symbols/symbol_name.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty.h declares its own */
#include <libiberty/demangle.h>

#include "base/memory.h"
#include "base/text.h"

enum {
    MAX_MANGLED_BYTES = 4096, /* the demanglers keep their state on the stack */
};

static bool is_clone_suffix(const char *suffix)
{
    static const char *const words[] = {".cold",       ".constprop", ".isra",
                                        ".part",       ".lto_priv",  ".llvm",
                                        ".localalias", ".__uniq",    ".specialized"};

    for (size_t i = 0; i < ARRAY_COUNT(words); i++) {
        if (text_starts_with(suffix, words[i])) {
            const char *rest = suffix + strlen(words[i]);

            if (!*rest ||
                (*rest == '.' && (isdigit((unsigned char)rest[1]) || is_clone_suffix(rest))))
                return true;
        }
    }
    return false;
}

char *symbol_name_readable(const char *symbol)
{
    bool is_stub = text_ends_with(symbol, "@plt");
    char *name = memory_format("%.*s", MAX_MANGLED_BYTES, symbol);

    for (char *next = name; *next; next++) {
        if (next > name && (*next == '@' || (*next == '.' && is_clone_suffix(next)))) {
            *next = '\0';
            break;
        }
    }

    char *demangled =
        name[0] == '_' ? cplus_demangle(name, DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI) : NULL;
    char *readable = memory_format("%s%s", demangled ? demangled : name, is_stub ? "@plt" : "");

    free(demangled);
    free(name);
    return readable;
}
