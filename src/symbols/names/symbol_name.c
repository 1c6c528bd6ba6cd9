#include "symbols/names/symbol_name.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "symbols/names/demangle.h"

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

size_t symbol_name_stem_length(const char *symbol)
{
    size_t length = strcspn(symbol, "@.");

    while (symbol[length] &&
           (!length || (symbol[length] == '.' && !is_clone_suffix(symbol + length))))
        length += 1 + strcspn(symbol + length + 1, "@.");
    return length;
}

char *symbol_name_readable(const char *symbol)
{
    AUTO_FREE char *name = memory_format("%.*s", (int)symbol_name_stem_length(symbol), symbol);
    AUTO_FREE char *demangled = name[0] == '_' ? demangle(name) : NULL;
    return memory_format("%s%s", demangled ? demangled : name,
                         text_ends_with(symbol, "@plt") ? "@plt" : "");
}

bool symbol_name_is_mangled(const char *symbol)
{
    return text_starts_with(symbol, "_Z") || text_starts_with(symbol, "_R");
}

/* Rust's older scheme is that of C++, with a hash for the last part. */
bool symbol_name_is_rust(const char *symbol)
{
    size_t hash_length = strlen("17h0123456789abcdefE");
    size_t length = text_starts_with(symbol, "_ZN") ? symbol_name_stem_length(symbol) : 0;

    return text_starts_with(symbol, "_R") ||
           (length > hash_length && text_starts_with(symbol + length - hash_length, "17h"));
}
