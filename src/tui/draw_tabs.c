/* The lines that say where the user is: the resource, the view, and what narrows it. */
#include "tui/draw.h"

#include "base/text.h"
#include "tui/resources.h"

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

/* It takes the longest form that fits after `x`, and else a line of its own. Returns the next line.
 */
static int draw_usage(const struct terminal *terminal, const struct model *model, int y, int x)
{
    const char *prefix =
        model->feed->profile->has_metric[METRIC_WAIT] ? "thread time: " : "CPU time: ";
    char *usage = overview_describe_usage(&model->engine, false);
    int room = terminal->width - 1 - x;

    if ((int)(strlen(prefix) + strlen(usage)) > room || !*usage)
        prefix = "";
    if ((int)strlen(usage) > room) {
        free(usage);
        usage = overview_describe_usage(&model->engine, true);
    }

    int width = (int)(strlen(prefix) + strlen(usage));
    bool takes_line = width > room && terminal->height >= 2 * DRAW_ROOMY_HEIGHT;

    if (width <= room || takes_line) {
        y += takes_line;
        x = terminal_printf(terminal, y, MAX(terminal->width - 1 - width, 1), STYLE_FAINT, "%s",
                            prefix);
        terminal_printf(terminal, y, x, STYLE_PLAIN, "%s", usage);
    }
    free(usage);
    return y + 1;
}

/* Returns the next line. */
static int draw_resources(struct terminal *terminal, const struct model *model, int y)
{
    int x = 1;

    for (const struct resource *resource = resources; resource->key; resource++) {
        bool is_current = resource == resource_of(model->metric) && !model->shows_summary;

        if (is_current || resource_next_metric(resource, model->feed->profile, METRIC_NONE))
            x = draw_resource(terminal, y, x, resource->key, is_current,
                              is_current && resource->metrics[1] ? metric_get(model->metric)->title
                                                                 : resource->title);
    }
    x = draw_resource(terminal, y, x, '0', model->shows_summary, "Summary");
    return draw_usage(terminal, model, y, x - 1);
}

/* In a narrow window, the tabs on the left make way for the current one. */
static void draw_views(struct terminal *terminal, const struct model *model, int y)
{
    size_t first = model->tab_index;
    int used = (int)strlen(model->tabs[first].view->title) + 3;
    int x = 1;

    while (first &&
           (used += (int)strlen(model->tabs[first - 1].view->title) + 1) <= terminal->width)
        first--;
    for (size_t i = first; i < model->tab_count; i++)
        if (model_has_tab(model, i))
            x = draw_tab(terminal, (struct spot){SPOT_TAB, i, y, x, 0}, i == model->tab_index,
                         model->tabs[i].view->title) +
                (terminal->width >= ROOMY_WIDTH);
}

static void draw_trail(struct terminal *terminal, const struct model *model, int y)
{
    size_t first = model->opened_count - 1;
    const char *base =
        model->tabs[model->shows_summary ? model->tab_count : model->tab_index].view->title;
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

static int draw_states(const struct terminal *terminal, int y, int x, const struct narrowing *only)
{
    for (enum thread_state state = 0; state < STATE_COUNT; state++)
        x = draw_limit(terminal, y, x, "state",
                       only->states >> state & 1 ? thread_state_name(state) : NULL);
    return draw_limit(terminal, y, x, "on", only->subject && *only->subject ? only->subject : NULL);
}

/* Returns the next line. */
static int draw_narrowing(const struct terminal *terminal, const struct model *model, int y)
{
    const struct narrowing *only = &model->engine.query.only;
    char pid[16];
    int x = 1;

    snprintf(pid, sizeof pid, "%u", only->pid);
    x = draw_limit(terminal, y, x, "thread",
                   only->thread_key && only->thread_key == model->pick.thread_key
                       ? model->pick.thread_label
                       : only->thread);
    x = draw_limit(terminal, y, x, "process", only->pid ? pid : NULL);
    x = draw_limit(terminal, y, x, "stacks through", only->filter ? only->filter_text : NULL);
    x = draw_limit(terminal, y, x, "module", only->module);
    x = draw_states(terminal, y, x, only);
    x = draw_limit(terminal, y, x, "threads that are", only->hides_idle ? "not idle" : NULL);
    return y + (x > 1);
}

int draw_tabs(struct terminal *terminal, const struct model *model, int y)
{
    if (terminal->height < DRAW_ROOMY_HEIGHT)
        return y;
    y = draw_resources(terminal, model, y);
    if (model->opened_count)
        draw_trail(terminal, model, y++);
    else if (!model->shows_summary)
        draw_views(terminal, model, y++);
    return draw_narrowing(terminal, model, y);
}
