#include "query/cpu/cpu_gaps.h"

#include "base/text.h"

static void add_nameless(const struct query_engine *engine, uint32_t series, struct cpu_gaps *gaps,
                         int64_t *by_module)
{
    const struct catalog *catalog = &engine->profile->catalog;
    const struct frame_def *frame = catalog_frame(catalog, engine->sums.frames.items[series]);
    const struct module_def *module = catalog_module(catalog, frame->module);
    bool has_caller = catalog_stack(catalog, query_series(engine, series)->stack)->parent;
    int64_t time_ns = query_cpu_ns(engine, series);

    if (module->kind != MODULE_KIND_MARKER) {
        cells_add_to(&gaps->unnamed_ns, time_ns);
        cells_add_to(&by_module[frame->module], time_ns);
        if (by_module[frame->module] > by_module[gaps->worst])
            gaps->worst = frame->module;
    } else if (catalog_is_marker(catalog, module, "[unsampled]")) {
        cells_add_to(&gaps->unsampled_ns, time_ns);
    } else if (catalog_is_marker(catalog, module, "[kernel]") && !has_caller) {
        cells_add_to(&gaps->callerless_ns, time_ns);
    } else if (catalog_is_marker(catalog, module, "[kernel]") ||
               catalog_is_marker(catalog, module, "[dprof]")) {
        return;
    }
    if (frame->rank < RANK_RANGE && module->kind != MODULE_KIND_KERNEL)
        cells_add_to(&gaps->unsplit_ns, time_ns);
}

struct cpu_gaps cpu_gaps_measure(const struct query_engine *engine)
{
    const struct catalog *catalog = &engine->profile->catalog;
    int64_t *by_module = memory_zeroed(catalog_count(catalog, TABLE_MODULE), sizeof *by_module);
    struct cpu_gaps gaps = {0};

    for (uint32_t id = 1; id < engine->series_values.count; id++) {
        int64_t time_ns = query_cpu_ns(engine, id);

        if (!time_ns || !engine->sums.frames.items[id])
            continue;
        cells_add_to(&gaps.cpu_ns, time_ns);
        if (catalog_frame(catalog, engine->sums.frames.items[id])->rank < RANK_NAME)
            add_nameless(engine, id, &gaps, by_module);
    }
    free(by_module);
    return gaps;
}

/* The runtime with a JIT whose threads spent most time in code that has no file. */
static enum runtime_id find_jit(const struct query_engine *engine)
{
    const struct catalog *catalog = &engine->profile->catalog;
    uint32_t *sets = call_tree_find_runtimes(&engine->tree);
    struct map set_of_pid = {0};
    int64_t sums[RUNTIME_MAX] = {0};
    enum runtime_id most = RUNTIME_NONE;

    /* Unwinding can stop at such code, so the process's other stacks tell. */
    for (uint32_t id = 1; engine->tree.runtimes && id < engine->series_nodes.count; id++) {
        uint64_t key = catalog_thread(catalog, query_series(engine, id)->thread)->pid + 1ULL;

        if (sets[engine->series_nodes.items[id]])
            map_put(&set_of_pid, key,
                    map_get(&set_of_pid, key) | sets[engine->series_nodes.items[id]]);
    }
    for (uint32_t id = 1; set_of_pid.count && id < engine->series_nodes.count; id++) {
        const struct frame_def *leaf = catalog_frame(catalog, engine->sums.frames.items[id]);
        uint64_t key = catalog_thread(catalog, query_series(engine, id)->thread)->pid + 1ULL;

        if (leaf->rank >= RANK_NAME ||
            catalog_module(catalog, leaf->module)->kind != MODULE_KIND_ANONYMOUS)
            continue;
        for (enum runtime_id runtime = 0; runtime < RUNTIME_MAX; runtime++)
            if ((map_get(&set_of_pid, key) >> runtime & 1) && runtime_get(runtime)->perf_map_advice)
                cells_add_to(&sums[runtime], query_cpu_ns(engine, id));
    }
    for (enum runtime_id runtime = 0; runtime < RUNTIME_MAX; runtime++)
        most = sums[runtime] > sums[most] ? runtime : most;
    map_free(&set_of_pid);
    free(sets);
    return most;
}

char *cpu_gaps_describe_unnamed(const struct query_engine *engine, const struct cpu_gaps *gaps)
{
    const struct catalog *catalog = &engine->profile->catalog;
    const struct module_def *worst = catalog_module(catalog, gaps->worst);
    struct label share = units_format_share(gaps->unnamed_ns, gaps->cpu_ns);

    if (!gaps->unnamed_ns || gaps->unnamed_ns < gaps->cpu_ns / 100)
        return memory_format("%s of the CPU time is in code without a name.", share.text);
    return memory_format("%s of the CPU time is in code without a name; most is in %.200s, so %s.",
                         share.text, text_base_name(catalog_string(catalog, worst->path)),
                         worst->kind == MODULE_KIND_ANONYMOUS
                             ? runtime_advise_perf_map(find_jit(engine))
                             : "install its debug package, or use --symbols or DEBUGINFOD_URLS");
}

char *cpu_gaps_describe_unsampled(const struct query_engine *engine, const struct cpu_gaps *gaps)
{
    return memory_format(
        "%s of the CPU time has no stack; %s.",
        units_format_share(gaps->unsampled_ns, gaps->cpu_ns).text,
        profile_level(engine->profile, METRIC_UNCOVERED_THREADS, engine->query.range.to_ns)
            ? "some threads can't be sampled, and the notices say why"
            : "a higher rate with -F catches more of such brief work");
}
