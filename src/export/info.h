/* What a snapshot says about itself, as text or JSON. */
#ifndef DPROF_EXPORT_INFO_H
#define DPROF_EXPORT_INFO_H

#include <stdio.h>

#include "store/profile.h"

void info_write_text(FILE *out, const struct profile *profile, uint32_t format_version);
void info_write_json(FILE *out, const struct profile *profile, uint32_t format_version);

#endif
