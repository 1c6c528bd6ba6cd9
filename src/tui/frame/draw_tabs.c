/* The lines that say where the user is: the resource, the view, and its filter. */
#include "tui/frame/draw.h"

#include "base/text.h"

enum {
    ROOMY_WIDTH = 90,
};

static int draw_tab(struct terminal *terminal, struct spot spot, bool is_current, const char *title)
{
    int end = terminal_printf(terminal, spot.y, spot.x, is_current ? STYLE_KEY : STYLE_PLAIN,
                              is_current ? "[%s]" : "%s", title);

    spot.width = end - spot.x;
    terminal_add_spot(terminal, spot);
    return end + 1;
}

static int draw_resource(struct terminal *terminal, int y, int x, char key, bool is_current,
                         const char *title)
{
    char label[64];

    snprintf(label, sizeof label, "%c %s", key, title);
    return draw_tab(terminal, (struct spot){SPOT_KEY, (size_t)key, y, x, 0}, is_current, label) + 1;
}

/* For what the hooks measure, the metric and its total take the place of the threads' time.
 * Returns the next line. */
static int draw_metric(struct terminal *terminal, const struct model *model, int y, int x)
{
    const struct query_engine *engine = &model->engine;
    const struct query *query = &engine->query;
    const struct metric *metric = metric_get(query->metric);
    bool is_estimate = model->table.scale.is_estimate;
    AUTO_FREE char *total =
        overview_lacks(engine->profile, query->metric)
            ? memory_copy_text("")
            : memory_format(" %s%s%s", query->keeps_gains ? "gains " : "",
                            units_format(metric->unit, engine->total).text,
                            !is_estimate                        ? ""
                            : model->table.scale.is_total_exact ? ", rows estimated"
                                                                : ", estimated");

    if ((int)(strlen(metric->title) + strlen(total)) >= terminal->width - x && is_estimate) {
        free(total);
        total = memory_format(" ~%s", units_format(metric->unit, engine->total).text);
    }
    if ((int)(strlen(metric->title) + strlen(total)) > terminal->width - x) {
        if (terminal->height >= 2 * DRAW_ROOMY_HEIGHT) {
            y++;
            x = 1;
        } else {
            total[0] = '\0';
        }
    }
    x = MAX(terminal->width - 1 - (int)(strlen(metric->title) + strlen(total)), x);
    terminal_add_spot(terminal, (struct spot){SPOT_KEY, 'm', y, x, (int)strlen(metric->title)});
    x = terminal_printf(terminal, y, x, STYLE_KEY, "%s", metric->title);
    terminal_printf(terminal, y, x, STYLE_PLAIN, "%s", total);
    return y + 1;
}

/* Returns the next line. */
static int draw_resources(struct terminal *terminal, const struct model *model, int y)
{
    int x = 1;

    for (size_t i = 0; resources[i]; i++) {
        const struct resource *resource = resources[i];
        bool is_current = resource == resource_of(model->metric) && !model->shows_summary;

        if (is_current || overview_next_metric(resource, model->feed->profile, METRIC_NONE))
            x = draw_resource(terminal, y, x, (char)('1' + i), is_current, resource->title);
    }
    x = draw_resource(terminal, y, x, '0', model->shows_summary, "Summary");
    if (overview_names_metric(model->engine.query.metric))
        return draw_metric(terminal, model, y, x);
    if (!draw_has_usage_line(terminal, model) && draw_usage(terminal, model, y, x - 1) < 0 &&
        terminal->height >= 2 * DRAW_ROOMY_HEIGHT)
        draw_usage(terminal, model, ++y, 1);
    return y + 1;
}

static int tab_width(const struct terminal *terminal, const struct model *model, size_t index)
{
    if (!model_has_tab(model, index))
        return 0;
    return (int)strlen(model->tabs.items[index].view->title) + (index == model->tab_index ? 3 : 1) +
           (terminal->width >= ROOMY_WIDTH);
}

/* Returns one past the last tab that fits whole. A cut leaves room for its mark. */
static size_t find_last_tab(const struct terminal *terminal, const struct model *model,
                            size_t first)
{
    int x = first ? 3 : 1;
    size_t end = first;

    for (size_t i = first; i < model->tabs.count; i++) {
        x += tab_width(terminal, model, i);
        end = x < terminal->width ? i + 1 : end;
    }
    return x - 1 <= terminal->width ? model->tabs.count : end;
}

/* In a narrow window, the tabs on the left make way for the current one. */
static void draw_views(struct terminal *terminal, const struct model *model, int y)
{
    const char *more = terminal->glyphs->ellipsis;
    size_t first = 0;

    while (first < model->tab_index && find_last_tab(terminal, model, first) <= model->tab_index)
        first++;

    size_t end = MAX(find_last_tab(terminal, model, first), model->tab_index + 1);
    int x = first ? terminal_printf(terminal, y, 1, STYLE_FAINT, "%s ", more) : 1;

    for (size_t i = first; i < end; i++)
        if (model_has_tab(model, i))
            x = draw_tab(terminal, (struct spot){SPOT_TAB, i, y, x, 0}, i == model->tab_index,
                         model->tabs.items[i].view->title) +
                (terminal->width >= ROOMY_WIDTH);
    if (end < model->tabs.count)
        terminal_printf(terminal, y, x, STYLE_FAINT, "%s", more);
}

static void draw_trail(struct terminal *terminal, const struct model *model, int y)
{
    size_t first = model->opened_count - 1;
    const char *base =
        (model->shows_summary ? &model->summary : &model->tabs.items[model->tab_index])
            ->view->title;
    int used = (int)(strlen(base) + text_width(model->opened[first].title)) + 10;
    int x = terminal_printf(terminal, y, 1, STYLE_PLAIN, "%s", base);

    terminal_add_spot(terminal, (struct spot){SPOT_TAB, model->tab_index, y, 1, x});
    while (first &&
           (used += (int)text_width(model->opened[first - 1].title) + 3) <= terminal->width)
        first--;
    if (first)
        x = terminal_printf(terminal, y, x, STYLE_FAINT, " %s %s", terminal->glyphs->separator,
                            terminal->glyphs->ellipsis);
    for (size_t i = first; i < model->opened_count; i++) {
        x = terminal_printf(terminal, y, x, STYLE_FAINT, " %s ", terminal->glyphs->separator);
        x = terminal_printf(terminal, y, x, i + 1 == model->opened_count ? STYLE_KEY : STYLE_PLAIN,
                            "%s", model->opened[i].title);
    }
}

static int draw_limit(const struct terminal *terminal, int y, int x, const char *kind,
                      const char *value)
{
    if (!value)
        return x;
    x = terminal_printf(terminal, y, x, STYLE_PLAIN, "%s%s ", x > 1 ? "; " : "Only ", kind);
    return terminal_printf(terminal, y, x, STYLE_KEY, "%s", value);
}

/* Returns the next line. */
static int draw_filter(const struct terminal *terminal, const struct model *model, int y)
{
    const struct query_filter *only = &model->engine.query.only;
    char pid[16];
    int x = 1;

    snprintf(pid, sizeof pid, "%u", only->pid);
    x = draw_limit(terminal, y, x, "thread",
                   only->thread_key && only->thread_key == model->pick.thread_key
                       ? model->pick.thread_label
                       : only->thread);
    x = draw_limit(terminal, y, x, "process", only->pid ? pid : NULL);
    x = draw_limit(terminal, y, x, "source", only->source);
    x = draw_limit(terminal, y, x, "stacks through", only->filter ? only->filter_text : NULL);
    x = draw_limit(terminal, y, x, "module", only->module);
    x = draw_limit(terminal, y, x, "objects with", only->object);
    for (enum thread_state state = 0; state < STATE_COUNT; state++)
        if (only->states >> state & 1)
            x = draw_limit(terminal, y, x, "state", thread_state_name(state));
    x = draw_limit(terminal, y, x, "on", only->subject && *only->subject ? only->subject : NULL);
    x = draw_limit(terminal, y, x, "in", only->site_key ? model->pick.site_label : NULL);
    x = draw_limit(terminal, y, x, "threads that are", only->hides_idle ? "not idle" : NULL);
    return y + (x > 1);
}

/* Returns the next line. */
static int draw_comparison(const struct terminal *terminal, const struct model *model, int y)
{
    const struct comparison *comparison = model->comparison;
    struct time_range range =
        profile_covered(comparison->baseline.profile, comparison->baseline.range);
    AUTO_FREE char *text = comparison_describe(comparison);
    int x = terminal_printf(terminal, y, 1, STYLE_PLAIN, "Against ");

    if (model->feed->baseline)
        x = terminal_put(terminal, y, x, terminal->width / 4, STYLE_KEY,
                         model->feed->baseline_name);
    else
        x = terminal_printf(terminal, y, x, STYLE_KEY, "%.1f-%.1f s",
                            (double)range.from_ns / NS_PER_S, (double)range.to_ns / NS_PER_S);
    if (overview_lacks(comparison->baseline.profile, model->engine.query.metric))
        terminal_printf(terminal, y, x, STYLE_WARNING, ": that has no such data, so all looks new");
    else if (model_compares(model, model->table.view))
        terminal_printf(terminal, y, x, STYLE_PLAIN, ": %s", text);
    else
        terminal_printf(terminal, y, x, STYLE_PLAIN, ": this view shows only the new side");
    return y + 1;
}

int draw_tabs(struct terminal *terminal, const struct model *model, int y)
{
    if (terminal->height < DRAW_ROOMY_HEIGHT)
        return y;
    if (!session_is_folded(&model->feed->profile->session))
        y = draw_resources(terminal, model, y);
    if (model->opened_count)
        draw_trail(terminal, model, y++);
    else if (!model->shows_summary)
        draw_views(terminal, model, y++);
    if (model->comparison)
        y = draw_comparison(terminal, model, y);
    return draw_filter(terminal, model, y);
}
