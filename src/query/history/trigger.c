#include "query/history/trigger.h"

#include "base/text.h"

#define WINDOW_NS NS_PER_S

static enum metric_id find_metric(const char *name)
{
    enum metric_id metric = !strcmp(name, "heap")     ? METRIC_LIVE_BYTES
                            : !strcmp(name, "growth") ? METRIC_GROWTH_BYTES
                                                      : metric_find(name);

    return metric == METRIC_WEIGHT || metric == METRIC_UNREACHABLE_BYTES ? METRIC_NONE : metric;
}

static bool cut_suffix(char *text, const char *suffix)
{
    bool has_it = text_ends_with(text, suffix);

    if (has_it)
        text[strlen(text) - strlen(suffix)] = '\0';
    return has_it;
}

static bool parse_limit(struct trigger *trigger, char *text, struct error *error)
{
    const struct metric *metric = metric_get(trigger->metric);
    uint64_t amount = 0;

    if (metric->unit == UNIT_NS) {
        bool is_valid = cut_suffix(text, "%") && units_parse_decimal(text, &trigger->limit);

        trigger->limit /= 100;
        return is_valid ||
               error_set(error, "a share of one core or thread, as in %s>90%%", metric->name);
    }

    bool is_valid = cut_suffix(text, "/s") != metric->is_balance &&
                    (metric->unit == UNIT_BYTES ? units_parse_size(text, &amount)
                                                : units_parse_count(text, INT64_MAX, &amount));

    trigger->limit = (double)amount / (metric->is_balance ? 1 : (double)NS_PER_S);
    return is_valid ||
           error_set(error, "%s, as in %s>%s%s", metric->is_balance ? "an amount" : "a rate",
                     metric->name, metric->unit == UNIT_BYTES ? "100M" : "1000",
                     metric->is_balance ? "" : "/s");
}

/* Blanks and case mean nothing. */
bool trigger_parse(struct trigger *trigger, const char *text, struct error *error)
{
    AUTO_FREE char *name = memory_copy_text(text);
    char *end = name;

    for (const char *next = text; *next; next++)
        end = stpcpy(end, text_word((char[]){*next, '\0'}).text);
    *end = '\0';

    char *limit = strchr(name, '>');
    char *hold = limit ? strstr(limit, "for") : NULL;

    if (limit)
        *limit++ = '\0';
    if (hold)
        *hold = '\0';
    *trigger = (struct trigger){.text = text, .metric = find_metric(name)};

    return limit && trigger->metric &&
                   (!hold || units_parse_duration(hold + strlen("for"), &trigger->hold_ns))
               ? parse_limit(trigger, limit, error)
               : error_set(error, "a condition in quotes, such as 'cpu>90%%', 'rss>2G', "
                                  "'growth>10M/s' or 'lock-wait>50%% for 5s'");
}

void trigger_free(struct trigger *trigger)
{
    vec_free(&trigger->steps);
    call_tree_free(&trigger->tree);
    series_roles_free(&trigger->roles);
}

/* It is 0 until a whole second has been seen. */
static double measure_rate(struct trigger *trigger, struct trigger_step step)
{
    double amount = 0;
    double measured_ns = 0;
    size_t old_count = 0;

    vec_push(&trigger->steps, step);
    while (trigger->steps.items[old_count].end_ns + WINDOW_NS <= step.end_ns)
        old_count++;
    trigger->steps.count -= old_count;
    memmove(trigger->steps.items, trigger->steps.items + old_count,
            trigger->steps.count * sizeof step);
    for (size_t i = 0; i < trigger->steps.count; i++) {
        amount += (double)trigger->steps.items[i].amount;
        measured_ns += (double)trigger->steps.items[i].measured_ns;
    }
    return step.end_ns >= WINDOW_NS && measured_ns > 0 ? amount / measured_ns : 0;
}

bool trigger_advance(struct trigger *trigger, const struct profile *profile,
                     const struct slice *slice)
{
    struct trigger_step step = {slice->end_ns, profile_measured_in(profile, trigger->metric, slice),
                                0};
    bool has_estimates = metric_get(trigger->metric)->sampled_by;

    if (has_estimates) {
        call_tree_update(&trigger->tree, profile);
        series_roles_update(&trigger->roles, profile, &trigger->tree);
    }
    vec_for_each_value (struct cell, cell, &slice->cells)
        if (has_estimates ? series_roles_counts(&trigger->roles, profile, &trigger->tree,
                                                cell.series, trigger->metric)
                          : metric_includes(trigger->metric,
                                            catalog_series(&profile->catalog, cell.series)->metric))
            cells_add_to(&step.amount, cell.value);
    if (trigger->metric == METRIC_CPU)
        cells_add_to(&step.amount, profile_count_in(profile, METRIC_LOST_TIME, slice));

    const struct metric *metric = metric_get(trigger->metric);
    int64_t reading =
        cells_add(trigger->balance, metric->is_peak ? slice->heap.to_peak_bytes : step.amount);

    cells_add_to(&trigger->balance, step.amount);
    if ((metric->is_balance ? (double)reading : measure_rate(trigger, step)) <= trigger->limit) {
        trigger->true_since_ns = 0;
        trigger->has_fired = false;
        return false;
    }
    trigger->true_since_ns = trigger->true_since_ns ? trigger->true_since_ns : slice->end_ns;
    return !trigger->has_fired && slice->end_ns - trigger->true_since_ns >= trigger->hold_ns;
}
