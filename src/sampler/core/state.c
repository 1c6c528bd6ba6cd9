#include "sampler/core/state.h"

#include <stdio.h>

void sampler_notice(struct sampler *sampler, const char *format, ...)
{
    struct error notice;

    FORMAT_ARGUMENTS(notice.message, sizeof notice.message, format);
    sampler->sink.notice(sampler->sink.context, notice.message);
}
