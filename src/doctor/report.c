#include "doctor/report.h"

#include <stdarg.h>
#include <stdio.h>

void doctor_report(const struct doctor_sink *sink, enum verdict verdict, const char *subject,
                   const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    sink->report(sink->context, verdict, subject, text);
}
