/* What the view can't see, below its rows. */
#include "tui/frame/draw.h"

#include "tui/panes/page.h"

enum {
    TERM_WIDTH = 7,
    ROOM_FRACTION = 4, /* of the pane, that rows give up for what nothing else shows */
};

/* The lines that the pane would fill, with a blank one after them. */
static size_t measure_pane(const struct model *model)
{
    const struct pane_kind *kind = model_pane(model)->kind;

    if (kind != &pane_history && !model->table.rows.count)
        return page_measure_remark(model->width, model_explain_emptiness(model).text) + 1;
    return kind == &pane_table ? model->table.rows.count + 2 : SIZE_MAX;
}

static void add_gap(struct page *page, const struct gap *gap, size_t left_out_count)
{
    AUTO_FREE char *text = left_out_count
                               ? memory_format("%s (%zu more under 0)", gap->text, left_out_count)
                               : memory_copy_text(gap->text);
    const char *term = gap->weight == GAP_NOTE ? "Note" : "Unseen";

    page_add(page, term, text);
}

static size_t count_hidden(const struct unseen *unseen, size_t first)
{
    size_t count = 0;

    for (size_t i = first; i < unseen->gaps.count; i++)
        count += unseen->gaps.items[i].weight == GAP_HIDDEN;
    return count;
}

/* Takes as many whole gaps as fit, but at least the start of one that nothing else shows. */
static void fill(struct page *page, const struct unseen *unseen, size_t free_lines,
                 size_t taken_lines)
{
    for (size_t count = unseen->gaps.count; count; count--) {
        bool is_pressing = unseen->gaps.items[count - 1].weight <= GAP_NOTE;

        for (size_t i = 0; i < count; i++)
            add_gap(page, &unseen->gaps.items[i], i + 1 == count ? count_hidden(unseen, count) : 0);
        if (page->lines.count <= (is_pressing ? MAX(free_lines, taken_lines) : free_lines) ||
            (count == 1 && is_pressing))
            return;
        page_clear(page);
    }
}

int draw_unseen(const struct terminal *terminal, const struct model *model, int y, int end_y)
{
    struct page page = {.width = terminal->width, .term_width = TERM_WIDTH};

    if (y >= end_y || !model->unseen.gaps.count || model_pane(model)->kind == &pane_page ||
        overview_lacks(model->feed->profile, model->engine.query.metric))
        return end_y;

    size_t height = (size_t)(end_y - y);
    size_t wanted = MIN(measure_pane(model), height);

    fill(&page, &model->unseen, height - wanted, height / ROOM_FRACTION);

    size_t count = MIN(page.lines.count, MAX(height - wanted, height / ROOM_FRACTION));
    int start_y = count ? y + (int)MIN(wanted, height - count) : end_y;

    page_cut(&page, count, terminal->glyphs->ellipsis);
    for (size_t i = 0; i < count; i++) {
        terminal_put(terminal, start_y + (int)i, 1, TERM_WIDTH, STYLE_WARNING,
                     page.lines.items[i].term);
        terminal_printf(terminal, start_y + (int)i, 1 + TERM_WIDTH, STYLE_PLAIN, "%s",
                        page.lines.items[i].text);
    }
    page_clear(&page);
    return start_y;
}
