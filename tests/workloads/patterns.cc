// It is never run: compiling it is a few seconds of work for g++.
#include <regex>

bool matches(const char *pattern, const char *text)
{
    return std::regex_match(text, std::regex(pattern));
}
