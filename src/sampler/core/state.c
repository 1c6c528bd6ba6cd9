#include "sampler/core/state.h"

#include <stdarg.h>
#include <stdio.h>

void sampler_notice(struct sampler *sampler, const char *format, ...)
{
    struct error notice;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(notice.message, sizeof notice.message, format, arguments);
    va_end(arguments);
    sampler->sink.notice(sampler->sink.context, notice.message);
}
