/* The title, the chart of CPU use, the quality of the data, and the tabs. */
#include "tui/draw.h"

#include <inttypes.h>

#include "base/text.h"

enum {
    MIN_CHART_WIDTH = 10,
    SERIOUS_TRUNCATED_COUNT = 5,
    ROOMY_HEIGHT = 8, /* below this, only the title is left */
};

static char *describe_state(const struct model *model)
{
    struct label clock = units_format_clock(model_end_ns(model));

    if (model->status.state == FEED_LOADING)
        return memory_format("LOADING %u%%", model->status.loaded_percent);
    return memory_format("%s %s",
                         model->frozen_ns                   ? "FROZEN"
                         : model->status.state == FEED_LIVE ? "LIVE"
                                                            : model->status.label,
                         clock.text);
}

static char *describe_range(const struct model *model)
{
    uint64_t from_ns = model->query.range.from_ns;

    if (model->feed->profile->kept.from_ns || model->feed->profile->kept.to_ns != PROFILE_NO_END)
        return memory_format("%.1f-%.1f s", (double)model->overview.covered.from_ns / NS_PER_S,
                             (double)model->overview.covered.to_ns / NS_PER_S);
    if (model->is_recent && (!model->zero_ns || from_ns > model->zero_ns))
        return memory_format("last %" PRIu64 " s", MODEL_RECENT_NS / NS_PER_S);
    return from_ns ? memory_format("since %s", units_format_clock(from_ns).text)
                   : memory_copy_text("all time");
}

static bool is_narrowed(const struct query *query)
{
    return query->thread_key || query->thread;
}

static char *describe_threads(const struct model *model)
{
    int64_t count = model->overview.threads;

    if (is_narrowed(&model->shown))
        return memory_format("thread %s",
                             model->shown.thread_key ? model->thread_label : model->shown.thread);
    return count ? memory_format("%s thread%s", units_format(UNIT_COUNT, count).text,
                                 count == 1 ? "" : "s")
                 : memory_copy_text("");
}

static void draw_title(const struct terminal *terminal, const struct model *model)
{
    const struct session *session = &model->feed->profile->session;
    char *state = describe_state(model);
    char *range = describe_range(model);
    char *threads = describe_threads(model);
    char *settings = memory_format(
        "  %s  %.8s %" PRId64 " Hz", range, session_get(session, "backend"),
        model->overview.rate_hz ? model->overview.rate_hz
                                : strtol(session_get(session, "frequency_hz"), NULL, 10));
    int state_x = MAX(terminal->width - 1 - (int)(text_width(state) + text_width(settings)),
                      terminal->width / 3);
    int x = terminal_put(terminal, 0, 1, MIN(state_x - 2, 24), STYLE_STRONG,
                         session_get(session, "name"));

    x = terminal_put(terminal, 0, x + 1, MIN(state_x - x - 2, 16), STYLE_PLAIN,
                     session_get(session, "pids"));
    x = terminal_put(terminal, 0, x + 2, state_x - x - 3,
                     is_narrowed(&model->shown) ? STYLE_KEY : STYLE_PLAIN, threads);
    if (model->query.filter)
        terminal_put(terminal, 0, x + 2, state_x - x - 3, STYLE_KEY, "filtered");
    x = terminal_printf(terminal, 0, state_x, model->frozen_ns ? STYLE_WARNING : STYLE_STRONG, "%s",
                        state);
    terminal_printf(terminal, 0, x, STYLE_PLAIN, "%s", settings);
    free(state);
    free(range);
    free(threads);
    free(settings);
}

/* While the feed is live, each column is a whole second and the chart scrolls. Afterwards it spans
 * the run. */
static struct time_range chart_range(const struct model *model, size_t *width)
{
    struct time_range all =
        profile_covered(model->feed->profile, (struct time_range){0, model_end_ns(model)});

    if (!model->is_recent)
        return all;

    uint64_t end_ns = all.to_ns < NS_PER_S ? NS_PER_S : all.to_ns / NS_PER_S * NS_PER_S;

    *width = MIN(*width, end_ns / NS_PER_S);
    return (struct time_range){end_ns - *width * NS_PER_S, MIN(end_ns, all.to_ns)};
}

/* The top of the chart is one core, or as many as the highest column needs. */
static void draw_sparkline(const struct terminal *terminal, const struct model *model, int y, int x,
                           size_t width)
{
    struct time_range range = chart_range(model, &width);
    double *bins = memory_zeroed(width, sizeof *bins);
    double top = 1;

    overview_chart(&model->engine, &model->shown, range, bins, width);
    for (size_t i = 0; i < width; i++)
        top = MAX(top, bins[i]);
    for (size_t i = 0; i < width; i++)
        terminal_put(
            terminal, y, x + (int)i, 1, STYLE_CHART,
            terminal->glyphs->levels[bins[i] < 0 ? 0 : 1 + (int)(bins[i] / top * 7 + 0.5)]);
    free(bins);
}

/* A few cut stacks are usual, and don't bend the numbers. */
static bool has_serious_flaws(const struct overview *overview)
{
    return overview->lost || overview->uncovered_threads ||
           (overview->truncated >= SERIOUS_TRUNCATED_COUNT &&
            overview->truncated >= overview->samples / 100);
}

/* Returns the next line. Serious flaws in the data get one of their own. */
static int draw_chart(const struct terminal *terminal, const struct model *model, int y)
{
    struct time_range now = model->overview.covered;
    char *flaws = overview_describe_flaws(&model->overview);
    bool is_serious = has_serious_flaws(&model->overview);
    bool is_slight = *flaws && !is_serious;
    char *samples =
        memory_format("%s%s%s", overview_describe_samples(&model->overview, &model->shown).text,
                      is_slight ? ", " : "", is_slight ? flaws : "");
    int samples_x = terminal->width - 1 - MAX((int)strlen(samples), 14);
    double cores;

    overview_chart(&model->engine, &model->shown, now, &cores, 1);

    int x = terminal_printf(terminal, y, 1, STYLE_STRONG, "CPU %4.0f%% ", MAX(cores, 0) * 100);

    if (samples_x - x - 2 >= MIN_CHART_WIDTH) {
        draw_sparkline(terminal, model, y, x, (size_t)(samples_x - x - 2));
        terminal_printf(terminal, y, samples_x, STYLE_PLAIN, "%14s", samples);
    }
    if (is_serious)
        terminal_printf(terminal, ++y, 1, STYLE_WARNING, "%s", flaws);
    free(samples);
    free(flaws);
    return y + 1;
}

static void draw_tabs(const struct terminal *terminal, const struct model *model, int y)
{
    size_t first = model->tab_index;
    int used = (int)strlen(model->tabs[first].view->title) + 3;
    int x = 1;

    /* In a narrow window, the tabs on the left make way for the current one. */
    while (first &&
           (used += (int)strlen(model->tabs[first - 1].view->title) + 2) <= terminal->width)
        first--;
    for (size_t i = first; i < model->tab_count; i++)
        x = terminal_printf(terminal, y, x, i == model->tab_index ? STYLE_KEY : STYLE_PLAIN,
                            i == model->tab_index ? "[%s]" : " %s ", model->tabs[i].view->title);
}

int draw_header(const struct terminal *terminal, const struct model *model)
{
    draw_title(terminal, model);
    if (terminal->height < ROOMY_HEIGHT)
        return 1;

    int y = draw_chart(terminal, model, 1);

    draw_tabs(terminal, model, y);
    return y + 1;
}
