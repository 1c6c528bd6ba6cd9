#include "query/unseen/notices.h"

#include "base/text.h"
#include "store/import/folded_weights.h"

static const char *path_of(const struct catalog *catalog, uint32_t module)
{
    return catalog_string(catalog, catalog_module(catalog, module)->path);
}

/* A hash of the build-id, which is never 0. */
static uint64_t build_of(const struct catalog *catalog, uint32_t module)
{
    const char *id = catalog_string(catalog, catalog_module(catalog, module)->build_id);

    return hash_bytes(id, strlen(id)) | 1;
}

/* Returns a module that has code without a name, or with `is_any` any code, and that the old side
 * has only in another build. */
static uint32_t find_rebuilt(const struct catalog *old, const struct catalog *new, bool is_any)
{
    struct map known = {0}; /* each module's stem, alone and with its build */
    uint32_t found = 0;

    for (uint32_t id = 1; id < catalog_count(old, TABLE_MODULE); id++) {
        map_put(&known, call_tree_module_stem(path_of(old, id)), 1);
        map_put(&known, hash_mix(call_tree_module_stem(path_of(old, id)), build_of(old, id)), 1);
    }
    for (uint32_t id = 1; !found && id < catalog_count(new, TABLE_FRAME); id++) {
        const struct frame_def *frame = catalog_frame(new, id);
        uint64_t stem = call_tree_module_stem(path_of(new, frame->module));

        if ((is_any || frame->rank < RANK_NAME) && map_get(&known, stem) &&
            !map_get(&known, hash_mix(stem, build_of(new, frame->module))))
            found = frame->module;
    }
    map_free(&known);
    return found;
}

/* Where the lightest stack weighs 1, the weights plainly count samples. */
static void note_sample_weight(const struct profile *old, struct profile *new,
                               enum metric_id metric)
{
    int64_t lightest = MAX(session_is_folded(&old->session) ? profile_find_lightest(old) : 0,
                           session_is_folded(&new->session) ? profile_find_lightest(new) : 0);
    struct error notice;

    if (lightest <= 1 || !metric_get(metric)->is_sampled)
        return;
    error_format(&notice,
                 "`noise` assumes that a sample weighs up to %s, as the lightest stack does",
                 units_format(folded_weights_unit(new, metric), lightest).text);
    session_add_warning(&new->session, notice.message);
}

void notices_add_for_comparison(const struct profile *old, struct profile *new,
                                const struct query *query, const struct view *view)
{
    uint32_t module = find_rebuilt(&old->catalog, &new->catalog, !view || view->is_by_position);
    struct error notice;

    if (module) {
        error_format(&notice,
                     "lines, addresses and unnamed code may have moved, since %.200s is another "
                     "build; they are matched by position",
                     text_base_name(path_of(&new->catalog, module)));
        session_add_warning(&new->session, notice.message);
    }
    note_sample_weight(old, new, query->metric);
}

static bool has_several_sources(const struct catalog *catalog)
{
    uint32_t first = 0;

    for (uint32_t id = 1; id < catalog_count(catalog, TABLE_THREAD); id++) {
        uint32_t source = catalog_thread(catalog, id)->source;

        if (first && source && source != first)
            return true;
        first = first ? first : source;
    }
    return false;
}

void notices_add_for_merge(struct profile *profile, const struct query *query,
                           const struct view *view, bool has_rates)
{
    bool shows_peak = !view || view->is_about_all || metric_get(query->metric)->is_peak;

    if (!has_several_sources(&profile->catalog))
        return;
    if (!view || (query->only.source && has_rates))
        session_add_warning(&profile->session, "rates are per second of the whole merged range, "
                                               "even for a source that covers less");
    if (shows_peak && profile->has_metric[METRIC_GROWTH_BYTES])
        session_add_warning(&profile->session, "a merged heap's peak is an upper bound: peaks "
                                               "within one step count as simultaneous");
}
