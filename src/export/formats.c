#include "export/formats.h"

#include "base/text.h"

static const struct export_format formats[] = {
    {"folded", {".folded", ".collapsed"}, .compares = true, .write = folded_write},
    {"svg", {".svg"}, .compares = true, .write = svg_write},
    {"pprof", {".pprof", ".pb.gz", ".pprof.gz", ".prof"}, .is_binary = true, .write = pprof_write},
    {"pyroscope", {NULL}, .is_binary = true, .write = pprof_write_for_pyroscope},
    {"speedscope", {".speedscope.json", ".speedscope", ".json"}, .write = speedscope_write},
};

const struct export_format *export_format_find(const char *name)
{
    for (size_t i = 0; i < ARRAY_COUNT(formats); i++)
        if (!strcmp(formats[i].name, name))
            return &formats[i];
    return NULL;
}

const struct export_format *export_format_infer(const char *path)
{
    for (size_t i = 0; i < ARRAY_COUNT(formats); i++)
        for (const char *const *extension = formats[i].extensions; *extension; extension++)
            if (text_has_extension(path, *extension))
                return &formats[i];
    return NULL;
}
