#include "doctor/report.h"

#include "base/error.h"

void doctor_report(const struct doctor_sink *sink, enum verdict verdict, const char *subject,
                   const char *format, ...)
{
    char text[1024];

    FORMAT_ARGUMENTS(text, sizeof text, format);
    sink->report(sink->context, verdict, subject, text);
}
