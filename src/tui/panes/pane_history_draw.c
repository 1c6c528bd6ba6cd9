/* The history as it looks: a chart of the run, its axis with the marks, and a strip for each
 * thread. */
#include <math.h>

#include "tui/panes/page.h"

enum {
    LABEL_WIDTH = 15,
    WIDE_LABEL_WIDTH = 23, /* with room for any name and id */
    MIN_WIDTH_FOR_LABELS = 40,
    MIN_WIDTH_FOR_WIDE_LABELS = 120,
    MAX_CHART_HEIGHT = 14,
    CURSOR_ROOM = 2,        /* at each end of the axis, where the cursor often is */
    LINES_BESIDE_CHART = 3, /* the caption, the axis and the legend */
};

#define BARELY_RUNNING 0.02

struct drawing {
    struct terminal *terminal;
    struct model *model;
    struct time_range chart;
    int x; /* where the chart starts */
    size_t columns;
    struct bin_span cursor;
    struct bin_span selection;
};

static bool covers(struct bin_span span, size_t column)
{
    return column >= span.first && column < span.end;
}

/* The columns whose middles lie in the range, and at least one. */
static struct bin_span span_of(const struct drawing *drawing, struct time_range range)
{
    struct bin_span span =
        timeline_span(drawing->chart, drawing->columns, range.from_ns, range.to_ns);

    if (span.first < span.end) {
        span.first = MIN((size_t)(MAX(span.from, 0) + 0.5), drawing->columns - 1);
        span.end = MAX((size_t)(MIN(span.to, (double)drawing->columns) + 0.5), span.first + 1);
    }
    return span;
}

static double seconds(uint64_t time_ns)
{
    return (double)time_ns / NS_PER_S;
}

static void draw_caption(const struct drawing *drawing, int y)
{
    const struct model *model = drawing->model;
    const struct times *times = &model->times;
    struct time_range cursor = times_cursor(times);
    struct timeline_extremes there = timeline_measure(&model->history, cursor);
    int x = terminal_printf(
        drawing->terminal, y, 1, STYLE_STRONG, "At %.1f s: %s", seconds(cursor.from_ns),
        timeline_format(model->metric,
                        metric_get(model->metric)->is_peak ? there.maximum : there.mean)
            .text);
    struct time_range range = profile_covered(
        times->profile, times_has_selection(times) ? times_range(times) : times->all);
    struct timeline_extremes extremes = timeline_measure(&model->history, range);
    AUTO_FREE char *figures = memory_format(" min %s, mean %s, max %s",
                                            timeline_format(model->metric, extremes.minimum).text,
                                            timeline_format(model->metric, extremes.mean).text,
                                            timeline_format(model->metric, extremes.maximum).text);
    AUTO_FREE char *label = memory_format("%s %.1f-%.1f s:",
                                          times->is_selecting          ? "Selecting"
                                          : times_has_selection(times) ? "Selected"
                                                                       : "All",
                                          seconds(range.from_ns), seconds(range.to_ns));

    /* The axis shows the range too, so where room is short its label gives way. */
    x = MAX(x + 2, drawing->x + 3);
    if (x + (int)(strlen(label) + strlen(figures)) <= drawing->terminal->width)
        x = terminal_printf(drawing->terminal, y, x,
                            times_has_selection(times) ? STYLE_KEY : STYLE_PLAIN, "%s", label);
    terminal_printf(drawing->terminal, y, x, STYLE_PLAIN, "%s", figures);
}

static enum style column_style(const struct drawing *drawing, size_t column, enum style usual)
{
    if (covers(drawing->cursor, column))
        return STYLE_STRONG;
    return times_has_selection(&drawing->model->times) && !covers(drawing->selection, column)
               ? STYLE_FAINT
               : usual;
}

static void draw_scale(const struct drawing *drawing, int y, double value)
{
    if (drawing->x > 1)
        terminal_printf(drawing->terminal, y, 1, STYLE_FAINT, "%*s", drawing->x - 2,
                        timeline_format(drawing->model->metric, value).text);
}

/* A chart of time reaches at least one core. One of a change can go below zero. */
static void draw_chart(const struct drawing *drawing, int y, int height)
{
    const struct model *model = drawing->model;
    AUTO_FREE double *bins = memory_zeroed(drawing->columns, sizeof *bins);
    double top = metric_get(model->metric)->is_sampled;
    double bottom = 0;

    timeline_fill_bins(&model->history, drawing->chart, bins, drawing->columns);
    for (size_t i = 0; i < drawing->columns; i++) {
        top = bins[i] > top ? bins[i] : top;
        bottom = bins[i] < bottom ? bins[i] : bottom;
    }
    draw_scale(drawing, y + height - 1, bottom);
    draw_scale(drawing, y, top);
    for (size_t i = 0; i < drawing->columns; i++) {
        double share = top > bottom ? (bins[i] - bottom) / (top - bottom) : 0;
        int eighths = isnan(bins[i]) ? 0 : MAX((int)(share * height * 8 + 0.5), 1);

        for (int line = height - 1; line >= 0 && eighths > 0; line--, eighths -= 8)
            terminal_put(drawing->terminal, y + line, drawing->x + (int)i, 1,
                         column_style(drawing, i, STYLE_CHART),
                         drawing->terminal->glyphs->levels[MIN(eighths, 8)]);
    }
    for (int line = 0; line < height; line++)
        terminal_add_spot(drawing->terminal, (struct spot){SPOT_MOMENT, 0, y + line, drawing->x,
                                                           (int)drawing->columns});
}

static void draw_axis(const struct drawing *drawing, int y)
{
    const struct terminal *terminal = drawing->terminal;
    const struct timeline *history = &drawing->model->history;
    char end[32];
    int end_width =
        snprintf(end, sizeof end, " %.1f s ", seconds(drawing->chart.to_ns)) + CURSOR_ROOM;

    for (size_t i = 0; i < drawing->columns; i++)
        terminal_put(terminal, y, drawing->x + (int)i, 1,
                     covers(drawing->selection, i) ? STYLE_KEY : STYLE_FAINT,
                     covers(drawing->selection, i) ? "=" : terminal->glyphs->rule);
    terminal_printf(terminal, y, drawing->x + CURSOR_ROOM, STYLE_FAINT, " %.1f s ",
                    seconds(drawing->chart.from_ns));
    terminal_printf(terminal, y, MAX(drawing->x + (int)drawing->columns - end_width, drawing->x),
                    STYLE_FAINT, "%s", end);
    for (size_t i = 0; i < history->marks.count; i++) {
        uint64_t time_ns = history->marks.items[i].time_ns;
        struct bin_span span =
            timeline_span(drawing->chart, drawing->columns, time_ns, time_ns + 1);

        if (span.first < span.end)
            terminal_printf(terminal, y, drawing->x + (int)span.first, STYLE_WARNING, "M%u",
                            (unsigned)history->marks.items[i].number);
    }
    terminal_put(terminal, y, drawing->x + (int)drawing->cursor.first, 1, STYLE_KEY,
                 terminal->glyphs->pointer);
}

struct state_look {
    const char *glyph;
    enum style style;
};

static struct state_look look_of(const struct terminal *terminal, enum thread_state state)
{
    const struct state_look looks[STATE_COUNT] = {
        [STATE_UNKNOWN] = {"?", STYLE_FAINT},
        [STATE_RUNNING] = {terminal->glyphs->levels[8], STYLE_CHART},
        [STATE_RUNNABLE] = {terminal->glyphs->shade, STYLE_RUNNABLE},
        [STATE_SLEEPING] = {terminal->glyphs->dot, STYLE_FAINT},
        [STATE_DISK] = {"D", STYLE_IO},
        [STATE_IO_WAIT] = {"i", STYLE_IO},
        [STATE_LOCK_WAIT] = {"L", STYLE_LOCK},
        [STATE_STOPPED] = {"T", STYLE_PLAIN},
    };

    return looks[state];
}

/* A bin shows its longest state, but between running and sleeping, how much it ran. */
static struct state_look look_of_bin(const struct drawing *drawing, const struct strip_bin *bin)
{
    double all_ns = 0;
    enum thread_state longest = STATE_RUNNING;

    for (enum thread_state state = 0; state < STATE_COUNT; state++) {
        all_ns += bin->states_ns[state];
        longest = bin->states_ns[state] > bin->states_ns[longest] ? state : longest;
    }
    if (all_ns <= 0)
        return (struct state_look){" ", STYLE_PLAIN};

    double running = bin->states_ns[STATE_RUNNING] * (double)drawing->columns /
                     (double)(drawing->chart.to_ns - drawing->chart.from_ns);

    if (longest == STATE_RUNNING || (longest == STATE_SLEEPING && running >= BARELY_RUNNING))
        return (struct state_look){terminal_level(drawing->terminal, running), STYLE_CHART};
    return look_of(drawing->terminal, longest);
}

static void draw_label(const struct drawing *drawing, int y, size_t index)
{
    const struct model *model = drawing->model;
    const struct row *row = &model->table.rows.items[index];
    enum style style = index == model_pane(model)->cursor.index      ? STYLE_SELECTED
                       : cursor_matches_row(row, model->search.text) ? STYLE_MATCH
                                                                     : STYLE_PLAIN;

    terminal_fill_part(drawing->terminal, y, 0, drawing->x - 1, style);

    int end = terminal_put(drawing->terminal, y, 1, drawing->x - 2, style, row->name);
    uint32_t id = row->data ? ((const struct thread_usage *)row->data)->tid : 0;
    char tid[16];

    if (id && end + snprintf(tid, sizeof tid, " %u", id) < drawing->x)
        terminal_printf(drawing->terminal, y, end, style == STYLE_PLAIN ? STYLE_FAINT : style, "%s",
                        tid);
    terminal_add_spot(drawing->terminal, (struct spot){SPOT_ROW, index, y, 0, drawing->x});
    terminal_add_spot(drawing->terminal,
                      (struct spot){SPOT_MOMENT, index, y, drawing->x, (int)drawing->columns});
}

static const struct strip_bin *find_strips(const struct drawing *drawing, const u32_vec *threads)
{
    struct strips *strips = &drawing->model->strips;
    uint64_t key =
        hash_mix(hash_mix(hash_bytes(threads->items, threads->count * sizeof *threads->items),
                          hash_bytes(&drawing->chart, sizeof drawing->chart)),
                 drawing->columns);

    if (!strips->bins || strips->key != key) {
        free(strips->bins);
        *strips = (struct strips){timeline_strips(&drawing->model->engine, threads->items,
                                                  threads->count, drawing->chart, drawing->columns),
                                  key};
    }
    return strips->bins;
}

static void draw_strips(const struct drawing *drawing, struct cursor *cursor, int y, int height)
{
    const row_vec *rows = &drawing->model->table.rows;
    struct cursor strips = {.index = MAX(cursor->index, 1) - 1,
                            .first_visible = cursor->first_visible};
    AUTO_FREE u32_vec threads = {0};

    cursor_scroll(&strips, rows->count - 1, (size_t)height);
    cursor->first_visible = strips.first_visible;
    for (size_t i = cursor->first_visible + 1; i < rows->count && threads.count < (size_t)height;
         i++)
        vec_push(&threads, rows->items[i].id);

    const struct strip_bin *bins = find_strips(drawing, &threads);

    for (size_t line = 0; line < threads.count; line++) {
        draw_label(drawing, y + (int)line, cursor->first_visible + 1 + line);
        for (size_t i = 0; i < drawing->columns; i++) {
            struct state_look look = look_of_bin(drawing, &bins[line * drawing->columns + i]);

            terminal_put(drawing->terminal, y + (int)line, drawing->x + (int)i, 1,
                         column_style(drawing, i, look.style), look.glyph);
        }
    }
}

static void draw_legend(const struct drawing *drawing, int y)
{
    int x = 1;

    if (!drawing->model->feed->profile->has_metric[METRIC_WAIT]) {
        terminal_printf(drawing->terminal, y, x, STYLE_FAINT,
                        "Strips show CPU time; for waits as well, collect with `-c cpu,wall`.");
        return;
    }
    for (enum thread_state state = STATE_RUNNING; state < STATE_COUNT; state++) {
        struct state_look look = look_of(drawing->terminal, state);

        x = terminal_printf(drawing->terminal, y, x, look.style, "%s", look.glyph);
        x = terminal_printf(drawing->terminal, y, x, STYLE_FAINT, " %s  ",
                            thread_state_name(state));
    }
}

void pane_history_draw(struct terminal *terminal, struct model *model, struct pane *pane, int y,
                       int end_y)
{
    struct times *times = &model->times;
    struct drawing drawing = {.terminal = terminal,
                              .model = model,
                              .x = terminal->width >= MIN_WIDTH_FOR_WIDE_LABELS
                                       ? WIDE_LABEL_WIDTH + 2
                                   : terminal->width >= MIN_WIDTH_FOR_LABELS ? LABEL_WIDTH + 2
                                                                             : 1};
    int room = end_y - y - LINES_BESIDE_CHART;

    if (y >= end_y)
        return;
    if (!model->history.points.count || overview_lacks(times->profile, model->metric)) {
        page_draw_remark(terminal, y, end_y, model_explain_emptiness(model).text);
        return;
    }
    times->chart_columns = drawing.columns = (size_t)MAX(terminal->width - drawing.x - 1, 1);
    drawing.chart = times_chart(times);
    drawing.cursor = span_of(&drawing, times_cursor(times));
    drawing.selection = span_of(&drawing, times->selection);
    draw_caption(&drawing, y++);
    if (room < 1)
        return;

    int strip_count = (int)MIN(model->table.rows.count - 1, (size_t)room * 2 / 3);
    int chart_height = MIN(room - strip_count, MAX_CHART_HEIGHT);

    draw_chart(&drawing, y, chart_height);
    draw_label(&drawing, y + chart_height, 0);
    draw_axis(&drawing, y + chart_height);
    if (strip_count)
        draw_strips(&drawing, &pane->cursor, y + chart_height + 1, strip_count);
    draw_legend(&drawing, y + chart_height + 1 + strip_count);
}
