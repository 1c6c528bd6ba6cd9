/* The pane of every page of text. Its cursor is on the first line that shows. */
#include "tui/panes/page.h"

#include "base/text.h"

enum {
    MIN_TEXT_WIDTH = 8,
};

/* The length in bytes of the first line of a text, broken at a space if there is one. */
static size_t line_length(const char *text, int width)
{
    const char *next = text;
    const char *space = NULL;

    while (*next) {
        const char *start = next;

        width -= text_next_glyph(&next, TEXT_TERMINAL).width;
        space = *start == ' ' && start > text ? start : space;
        if (width < 0 && start > text)
            return (size_t)((space ? space : start) - text);
    }
    return (size_t)(next - text);
}

static int text_width_of(const struct page *page)
{
    return MAX(page->width - page->term_width - 2, MIN_TEXT_WIDTH);
}

void page_add(struct page *page, const char *term, const char *text)
{
    do {
        size_t length = line_length(text, text_width_of(page));

        vec_push(&page->lines, (struct page_line){term, memory_format("%.*s", (int)length, text)});
        text += length + (text[length] == ' ');
        term = "";
    } while (*text);
}

void page_cut(struct page *page, size_t count, const char *ellipsis)
{
    if (page->lines.count <= count)
        return;
    while (page->lines.count > count)
        free(page->lines.items[--page->lines.count].text);
    if (!count)
        return;

    char *last = page->lines.items[count - 1].text;

    page->lines.items[count - 1].text = memory_format("%s%s", last, ellipsis);
    free(last);
}

void page_clear(struct page *page)
{
    for (size_t i = 0; i < page->lines.count; i++)
        free(page->lines.items[i].text);
    vec_free(&page->lines);
}

static struct page wrap_remark(int width, const char *text)
{
    struct page page = {.width = width, .term_width = 1};

    page_add(&page, "", text);
    return page;
}

size_t page_measure_remark(int width, const char *text)
{
    struct page page = wrap_remark(width, text);
    size_t count = page.lines.count + 1;

    page_clear(&page);
    return count;
}

void page_draw_remark(const struct terminal *terminal, int y, int end_y, const char *text)
{
    struct page page = wrap_remark(terminal->width, text);

    y = MIN(y + 1, end_y - 1);
    page_cut(&page, (size_t)(end_y - y), terminal->glyphs->ellipsis);
    for (size_t i = 0; i < page.lines.count; i++)
        terminal_printf(terminal, y++, 2, STYLE_PLAIN, "%s", page.lines.items[i].text);
    page_clear(&page);
}

static void build(struct model *model, struct pane *pane)
{
    (void)pane;
    table_fill(&model->table, &model->engine);
}

/* A search is left for the drawing to finish, since only that has the lines. */
static void place_cursor(const struct model *model, struct pane *pane, const struct page *page,
                         size_t page_rows)
{
    struct cursor *cursor = &pane->cursor;
    size_t count = page->lines.count;
    size_t last = count - MIN(page_rows, count);
    size_t start = pane->search_direction > 0 ? cursor->index + 1 : 0;

    for (size_t step = 0; pane->has_search && step < count; step++) {
        size_t index = pane->search_direction < 0 ? (cursor->index + 2 * count - 1 - step) % count
                                                  : (start + step) % count;

        if (cursor_matches(page->lines.items[index].text, model->search.text)) {
            cursor->index = index;
            pane->has_search = pane->follows_end = false;
        }
    }
    pane->has_search = false;
    cursor->page_rows = page_rows;
    cursor->first_visible = pane->follows_end ? last : MIN(cursor->index, last);
}

static void draw(struct terminal *terminal, struct model *model, struct pane *pane, int y,
                 int end_y)
{
    struct page page = {.width = terminal->width};

    pane->fill(model, &page);
    place_cursor(model, pane, &page, (size_t)MAX(end_y - y, 1));
    for (size_t i = pane->cursor.first_visible; i < page.lines.count && y < end_y; i++) {
        const struct page_line *line = &page.lines.items[i];

        terminal_put(terminal, y, 1, page.term_width, STYLE_KEY, line->term);
        terminal_put(terminal, y++, 1 + page.term_width, text_width_of(&page),
                     cursor_matches(line->text, model->search.text) ? STYLE_MATCH : STYLE_PLAIN,
                     line->text);
    }
    page_clear(&page);
}

static void move(struct model *model, struct pane *pane, enum motion motion)
{
    struct cursor *cursor = &pane->cursor;

    (void)model;
    cursor->first_visible = cursor->index =
        cursor_step(cursor->first_visible, cursor->page_rows, motion);
    pane->follows_end = motion == MOVE_LAST;
}

static bool search(struct model *model, struct pane *pane, int direction)
{
    (void)model;
    pane->has_search = true;
    pane->search_direction = direction;
    return true;
}

const struct pane_kind pane_page = {.build = build, .draw = draw, .move = move, .search = search};
