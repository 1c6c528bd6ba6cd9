#include "export/formats.h"

#include "base/text.h"
#include "query/resources/overview.h"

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

char *export_title(const struct query_engine *engine)
{
    const struct session *session = &engine->profile->session;
    const struct query *query = &engine->query;
    const char *pids = session_get(session, "pids");

    return memory_format(
        "%s%s%.40s: %s%s%s%s", session_get(session, "name"), *pids ? " " : "", pids,
        metric_get(query->metric)->title, query->keeps_gains ? ", gains only" : "",
        query_picks_threads(&query->only) || query_picks_stacks(&query->only) ||
                query->only.hides_idle
            ? ", filtered"
            : "",
        overview_is_estimate(engine->profile, query->metric, query->range) ? ", estimated" : "");
}

uint64_t export_start_ns(const struct query_engine *engine)
{
    uint64_t started_ns = (uint64_t)engine->profile->session.typed.started_ns;

    return started_ns ? started_ns + profile_covered(engine->profile, engine->query.range).from_ns
                      : 0;
}
