/* What Pyroscope takes under its default settings, and a query's result cut down to that. */
#ifndef DPROF_EXPORT_PYROSCOPE_H
#define DPROF_EXPORT_PYROSCOPE_H

#include "base/error.h"
#include "query/query.h"

enum {
    PYROSCOPE_MAX_SAMPLES = 16000,
    PYROSCOPE_MAX_BYTES = 4 << 20, /* without compression */
    PYROSCOPE_MAX_DEPTH = 1000,    /* it drops the innermost frames beyond that */
    PYROSCOPE_MAX_LABEL_BYTES = 2048,
};

enum sample_detail {
    SAMPLE_OF_STACK,    /* the path to `node`, with the labels of `series` */
    SAMPLE_OF_FUNCTION, /* the function at `node`, called by "[other]" */
    SAMPLE_OF_NOTHING,  /* "[other]" alone */
};

struct store_sample {
    int64_t value;
    uint32_t node;
    uint32_t series;
    enum sample_detail detail;
};

typedef VEC(struct store_sample) store_sample_vec;

/* One sample for each path of functions and set of labels that gained, the heaviest first. */
store_sample_vec pyroscope_gather(const struct query_engine *engine);
/* At most `limit` samples, and at least one, with the same sum. The lightest lose their callers,
 * and only if that is not enough their function. */
store_sample_vec pyroscope_reduce(const struct query_engine *engine, const store_sample_vec *all,
                                  size_t limit);

/* Each label is KEY=VALUE. */
bool pyroscope_check_labels(const char *const *labels, size_t count, struct error *error);
bool pyroscope_check_age(uint64_t start_ns, struct error *error);

#endif
