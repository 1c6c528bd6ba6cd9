#include "base/error.h"

void error_format(struct error *error, const char *format, ...)
{
    struct error formatted; /* the arguments may include the previous message */

    FORMAT_ARGUMENTS(formatted.message, sizeof formatted.message, format);
    *error = formatted;
}
