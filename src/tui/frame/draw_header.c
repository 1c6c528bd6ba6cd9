/* The title, the charts of CPU use and of the resources' gauges, and the quality of the data. */
#include "tui/frame/draw.h"

#include <inttypes.h>

#include "base/text.h"
#include "store/import/folded_weights.h"

enum {
    MIN_CHART_WIDTH = 10,
    FIGURE_MARGINS = 3,
    GAUGE_FIGURE_WIDTH = 20,
    WIDE_WIDTH = 120,
};

#define NOTABLE_SHARE 0.05 /* of a thread */

static char *describe_state(const struct model *model)
{
    const struct times *times = &model->times;

    if (model->status.state == FEED_LOADING)
        return memory_format("LOADING %u%%", model->status.loaded_percent);
    return memory_format("%s %s",
                         times->is_frozen                   ? "FROZEN"
                         : times->played_at_ns              ? "PLAYING"
                         : model->status.state != FEED_LIVE ? model->status.label
                         : model->status.is_paused          ? "PAUSED"
                                                            : "LIVE",
                         units_format_clock(times->all.to_ns).text);
}

static bool shows_part(const struct model *model)
{
    enum view_time time = model_data_pane(model)->view->time;

    return time == TIME_AT_CURSOR || (times_has_selection(&model->times) && time != TIME_ALL);
}

static bool is_recent(const struct model *model)
{
    return model->times.is_recent && model_can_show_recent(model);
}

/* In merged history, the whole slices that stand for a range can be far from it. */
static bool is_range_inexact(const struct model *model)
{
    struct time_range wanted = model->engine.query.range;
    struct time_range covered = model->overview.covered;
    uint64_t longest_ns = TIMES_RECENT_NS + NS_PER_S;

    return model->feed->profile->resolution_ns && covered.to_ns &&
           (covered.from_ns > wanted.from_ns + NS_PER_S ||
            covered.to_ns > wanted.to_ns + NS_PER_S ||
            (is_recent(model) && covered.to_ns - covered.from_ns > longest_ns));
}

static char *describe_range(const struct model *model)
{
    const struct profile *profile = model->feed->profile;
    uint64_t from_ns = model->engine.query.range.from_ns;

    if (shows_part(model) || is_range_inexact(model) || profile->kept.from_ns ||
        profile->kept.to_ns != PROFILE_NO_END)
        return memory_format("%.1f-%.1f s", (double)model->overview.covered.from_ns / NS_PER_S,
                             (double)model->overview.covered.to_ns / NS_PER_S);
    if (is_recent(model) && (!model->times.zero_ns || from_ns > model->times.zero_ns))
        return memory_format("last %" PRIu64 " s", TIMES_RECENT_NS / NS_PER_S);
    if (!from_ns && model->times.all.from_ns)
        from_ns = model->times.all.from_ns;
    return from_ns ? memory_format("since %s", units_format_clock(from_ns).text)
                   : memory_copy_text("all time");
}

static void draw_title(const struct terminal *terminal, const struct model *model)
{
    const struct session *session = &model->feed->profile->session;
    AUTO_FREE char *state = describe_state(model);
    AUTO_FREE char *range = describe_range(model);
    struct label threads = units_format_counted(model->overview.threads, "thread");
    AUTO_FREE char *settings =
        memory_format(model->overview.rate_hz ? "  %.8s %" PRId64 " Hz" : "  %.8s",
                      session_get(session, "backend"), model->overview.rate_hz);
    int state_x = MAX(terminal->width - 1 -
                          (int)(text_width(state) + 2 + text_width(range) + text_width(settings)),
                      terminal->width / 3);
    int x = terminal_put(terminal, 0, 1, MIN(state_x - 2, 24), STYLE_STRONG,
                         session_get(session, "name"));

    x = terminal_put(terminal, 0, x + 1, MIN(state_x - x - 2, 16), STYLE_PLAIN,
                     session_get(session, "pids"));
    terminal_put(terminal, 0, x + 2, state_x - x - 3, STYLE_PLAIN,
                 model->overview.threads ? threads.text : "");
    x = terminal_printf(terminal, 0, state_x,
                        model->times.is_frozen || model->status.is_paused ? STYLE_WARNING
                                                                          : STYLE_STRONG,
                        "%s  ", state);
    x = terminal_printf(terminal, 0, x, shows_part(model) ? STYLE_KEY : STYLE_PLAIN, "%s", range);
    terminal_printf(terminal, 0, x, STYLE_PLAIN, "%s", settings);
}

/* While the feed is live, each column is a whole second and the chart scrolls. Afterwards it spans
 * the run. */
static struct time_range chart_range(const struct model *model, size_t *width)
{
    struct time_range all = model->times.all;

    if (!model->times.is_recent || shows_part(model))
        return all;

    uint64_t end_ns = all.to_ns < NS_PER_S ? NS_PER_S : all.to_ns / NS_PER_S * NS_PER_S;

    *width = MIN(*width, end_ns / NS_PER_S);
    return (struct time_range){end_ns - *width * NS_PER_S, MIN(end_ns, all.to_ns)};
}

/* The top of the chart is its highest column, and for time at least one core or thread. */
static void draw_sparkline(const struct terminal *terminal, const struct model *model,
                           const struct timeline *timeline, int y, int x, size_t width)
{
    struct time_range range = chart_range(model, &width);
    AUTO_FREE double *bins = memory_zeroed(width, sizeof *bins);
    const struct metric *metric = metric_get(timeline->metric);
    double top = metric->unit == UNIT_NS || metric->is_balance ? 1 : 1.0 / NS_PER_S;
    struct time_range shown = model->overview.covered;
    struct bin_span span = timeline_span(range, width, shown.from_ns, shown.to_ns);

    timeline_fill_bins(timeline, range, bins, width);
    for (size_t i = 0; i < width; i++)
        top = bins[i] > top ? bins[i] : top;
    for (size_t i = 0; i < width; i++)
        terminal_put(terminal, y, x + (int)i, 1,
                     !shows_part(model) || (i >= span.first && i < span.end) ? STYLE_CHART
                                                                             : STYLE_FAINT,
                     terminal_level(terminal, bins[i] / top));
}

static bool has_serious_flaws(const struct overview *overview)
{
    return overview->lost || overview->dropped || overview->uncovered_threads ||
           overview_has_many_truncated(overview);
}

/* A figure of memory, which has a chart if there is room. */
struct memory_figure {
    char text[64];
    const struct timeline *timeline;
};

static struct memory_figure describe_heap(const struct model *model)
{
    static const char *const titles[2][2] = {{"Heap", "All heap"}, {"New heap", "All new heap"}};
    const struct profile *profile = model->feed->profile;
    struct time_range range = model->engine.query.range;
    const struct gauge *gauge = model->gauges;
    struct memory_figure figure = {0};
    char amount[sizeof(struct label) + 1];

    while (resources[gauge - model->gauges] != resource_of(METRIC_LIVE_BYTES))
        gauge++;
    snprintf(amount, sizeof amount, "%s%s",
             overview_is_estimate(profile, METRIC_LIVE_BYTES, range) ? "~" : "",
             units_format(UNIT_BYTES, profile_measure_heap(profile, range).end_bytes).text);
    snprintf(figure.text, sizeof figure.text, "%s %9.16s%c",
             titles[session_is_attached_late(&profile->session)]
                   [query_is_filtered(&model->engine.query.only)],
             amount, gauge->is_low ? '+' : ' ');
    figure.timeline = &gauge->timeline;
    return figure;
}

static struct memory_figure describe_rss(const struct model *model, bool has_room)
{
    const struct profile *profile = model->feed->profile;
    uint64_t end_ns = model->engine.query.range.to_ns;
    int64_t limit_bytes = has_room && profile->session.typed.mode != MODE_MERGED
                              ? profile_level(profile, METRIC_MEMORY_LIMIT, end_ns)
                              : 0;
    struct memory_figure figure = {.timeline = &model->rss};

    snprintf(figure.text, sizeof figure.text, "%s%s %8.16s%s%.16s",
             query_is_filtered(&model->engine.query.only) ? "All " : "",
             overview_name_resident(&model->engine),
             units_format(UNIT_BYTES, profile_rss_bytes(profile, end_ns)).text,
             limit_bytes > 0 ? ", limit " : "",
             limit_bytes > 0 ? units_format(UNIT_BYTES, limit_bytes).text : "");
    return figure;
}

/* The figures share the room with the chart of CPU use, from `x` on. Where it is short, the last
 * ones go. Returns the width of each chart. */
static int draw_memory(const struct terminal *terminal, const struct model *model, int y, int x,
                       int end_x)
{
    const struct profile *profile = model->feed->profile;
    bool has_heap = profile_has(profile, METRIC_LIVE_BYTES);
    struct memory_figure figures[2];
    int count = 0;
    int fitting = 0;
    int room = end_x - x;

    if (has_heap)
        figures[count++] = describe_heap(model);
    if (profile_has(profile, METRIC_RSS))
        figures[count++] = describe_rss(model, !has_heap || terminal->width >= WIDE_WIDTH);
    while (fitting < count && room >= (int)strlen(figures[fitting].text) + FIGURE_MARGINS)
        room -= (int)strlen(figures[fitting++].text) + FIGURE_MARGINS;

    int chart_width = room / (fitting + 1);

    for (x = end_x; fitting--; x -= (int)strlen(figures[fitting].text) + FIGURE_MARGINS) {
        x -= chart_width;
        terminal_printf(terminal, y, x - 1 - (int)strlen(figures[fitting].text), STYLE_STRONG, "%s",
                        figures[fitting].text);
        if (chart_width)
            draw_sparkline(terminal, model, figures[fitting].timeline, y, x, (size_t)chart_width);
    }
    return chart_width;
}

static void draw_gauge(const struct terminal *terminal, const struct model *model, size_t index,
                       int y, int x, int end_x)
{
    const struct resource_gauge *gauge = &resources[index]->gauge;
    const struct timeline *timeline = &model->gauges[index].timeline;
    double mean = timeline_measure(timeline, model->overview.covered).mean;

    x = terminal_printf(terminal, y, x, STYLE_STRONG, "%s %*s%c ",
                        query_is_filtered(&model->engine.query.only) ? gauge->title_under_filter
                                                                     : gauge->title,
                        gauge->width, timeline_format(gauge->metric, mean).text,
                        model->gauges[index].is_low ? '+' : ' ');
    if (end_x > x)
        draw_sparkline(terminal, model, timeline, y, x, (size_t)(end_x - x));
}

int draw_usage(const struct terminal *terminal, const struct model *model, int y, int x)
{
    const char *prefix =
        model->feed->profile->has_metric[METRIC_WAIT] ? "thread time: " : "CPU time: ";
    AUTO_FREE char *usage = overview_describe_usage(&model->engine, false);
    int room = terminal->width - 1 - x;

    if ((int)(strlen(prefix) + strlen(usage)) > room || !*usage)
        prefix = "";
    if ((int)strlen(usage) > room) {
        free(usage);
        usage = overview_describe_usage(&model->engine, true);
    }

    int start_x = terminal->width - 1 - (int)(strlen(prefix) + strlen(usage));

    if (start_x < x && x > 1)
        return -1;
    x = terminal_printf(terminal, y, MAX(start_x, 1), STYLE_FAINT, "%s", prefix);
    terminal_printf(terminal, y, x, STYLE_PLAIN, "%s", usage);
    return start_x;
}

/* The tabs that waits bring leave it no room, unless the window is wide. Gauges that are measured
 * need the whole line. */
bool draw_has_usage_line(const struct terminal *terminal, const struct model *model)
{
    const struct profile *profile = model->feed->profile;

    for (size_t i = 0; resources[i]; i++)
        if (resources[i]->gauge.title && profile_has_exact(profile, resources[i]->gauge.metric))
            return false;
    return profile->has_metric[METRIC_WAIT_CALLS] && terminal->height >= 2 * DRAW_ROOMY_HEIGHT &&
           terminal->width < WIDE_WIDTH;
}

/* One that nobody asked for, and that only estimates feed, is shown only for a finding. */
static bool shows_gauge(const struct model *model, size_t index)
{
    const struct profile *profile = model->feed->profile;
    enum metric_id metric = resources[index]->gauge.metric;

    return profile_has_exact(profile, metric) ||
           (profile_has(profile, metric) &&
            timeline_measure(&model->gauges[index].timeline, model->times.all).maximum >=
                NOTABLE_SHARE);
}

/* A gauge gets what the threads' time leaves. */
static void draw_usage_line(const struct terminal *terminal, const struct model *model, int y)
{
    size_t i = 0;

    while (resources[i] && !(resources[i]->gauge.title && shows_gauge(model, i)))
        i++;

    int usage_x = -1;

    for (int chart_width = MIN_CHART_WIDTH; resources[i] && chart_width >= 0 && usage_x < 0;
         chart_width -= MIN_CHART_WIDTH)
        usage_x = draw_usage(terminal, model, y, GAUGE_FIGURE_WIDTH + chart_width);
    if (resources[i] && usage_x >= 0)
        draw_gauge(terminal, model, i, y, 1, usage_x - 2);
    else
        draw_usage(terminal, model, y, 1);
}

/* Gauges with a title share a line, and each also takes the room of absent ones before it. Their
 * figures are the whole target's, even under a filter. Returns the next line. */
static int draw_gauges(const struct terminal *terminal, const struct model *model, int y)
{
    int count = 0;
    int place = 0;
    int x = 1;

    if (draw_has_usage_line(terminal, model)) {
        draw_usage_line(terminal, model, y);
        return y + 1;
    }
    for (size_t i = 0; resources[i]; i++)
        count += resources[i]->gauge.title != NULL;
    if (terminal->height < 2 * DRAW_ROOMY_HEIGHT || terminal->width < count * 2 * MIN_CHART_WIDTH)
        return y;
    for (size_t i = 0; resources[i]; i++) {
        if (!resources[i]->gauge.title)
            continue;

        int end_x = terminal->width * ++place / count - 1;

        if (shows_gauge(model, i)) {
            draw_gauge(terminal, model, i, y, x, end_x);
            x = end_x + 2;
        }
    }
    return y + (x > 1);
}

static int draw_alerts(const struct terminal *terminal, const struct model *model, int y)
{
    for (size_t i = 0; resources[i]; i++) {
        AUTO_FREE char *alert =
            resources[i]->describe_alert
                ? resources[i]->describe_alert(model->feed->profile, model->engine.query.range)
                : NULL;

        if (alert)
            terminal_printf(terminal, y++, 1, STYLE_WARNING, "%s", alert);
    }
    return y;
}

/* Returns the next line. Serious flaws in the data get one of their own. */
static int draw_chart(const struct terminal *terminal, const struct model *model, int y)
{
    AUTO_FREE char *flaws = overview_describe_flaws(&model->overview);
    bool is_serious = has_serious_flaws(&model->overview);
    bool is_slight = *flaws && !is_serious;
    AUTO_FREE char *samples = memory_format(
        "%s%s%s", overview_describe_samples(&model->overview, &model->engine.query).text,
        is_slight ? ", " : "", is_slight ? flaws : "");
    int samples_x = terminal->width - 1 - MAX((int)strlen(samples), 14);
    double cores = timeline_measure(&model->cpu, model->overview.covered).mean;
    int x = terminal_printf(terminal, y, 1, STYLE_STRONG, "CPU %5s ",
                            timeline_format(METRIC_CPU, cores).text);

    if (samples_x - x - 2 >= MIN_CHART_WIDTH) {
        int width = draw_memory(terminal, model, y, x, samples_x - 2);

        if (width > 0)
            draw_sparkline(terminal, model, &model->cpu, y, x, (size_t)width);
        terminal_printf(terminal, y, samples_x, STYLE_PLAIN, "%14s", samples);
    }
    y = draw_gauges(terminal, model, y + 1);
    if (is_serious)
        terminal_printf(terminal, y++, 1, STYLE_WARNING, "%s", flaws);
    return draw_alerts(terminal, model, y);
}

/* Folded stacks have no times to show. */
static int draw_bare_title(const struct terminal *terminal, const struct model *model)
{
    const struct metric *metric = metric_get(model->metric);
    int x = terminal_put(terminal, 0, 1, terminal->width / 2, STYLE_STRONG,
                         session_get(&model->feed->profile->session, "name"));

    terminal_printf(
        terminal, 0, x + 2, STYLE_PLAIN, "folded stacks  %s %s", metric->title,
        units_format(folded_weights_unit(model->feed->profile, model->metric), model->engine.total)
            .text);
    return 1;
}

int draw_header(const struct terminal *terminal, const struct model *model)
{
    if (session_is_folded(&model->feed->profile->session))
        return draw_bare_title(terminal, model);
    draw_title(terminal, model);
    return terminal->height < DRAW_ROOMY_HEIGHT ? 1 : draw_chart(terminal, model, 1);
}
