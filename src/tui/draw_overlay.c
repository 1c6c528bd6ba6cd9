/* The pages that cover the table: the help, and the list of notices. */
#include "tui/draw.h"

#include "base/text.h"
#include "tui/actions.h"

enum {
    HELP_TERM_WIDTH = 19,
    NOTICE_TERM_WIDTH = 2,
};

struct page_line {
    const char *term;
    char *text;
};

struct page {
    VEC(struct page_line) lines;
    int term_width;
    int text_width;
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

static void add_entry(struct page *page, const char *term, const char *text)
{
    do {
        size_t length = line_length(text, page->text_width);

        vec_push(&page->lines, (struct page_line){term, memory_format("%.*s", (int)length, text)});
        text += length + (text[length] == ' ');
        term = "";
    } while (*text);
}

static void add_help(struct page *page, const struct model *model)
{
    static const char *const markers[][2] = {
        {"[kernel]", "time in the kernel, where its functions can't be seen"},
        {"[truncated]", "the root of stacks whose outer callers are unknown"},
        {"[unsampled]",
         "time that was measured but has no stack, as in threads too short-lived for a sample"},
        {"[unknown]", "code outside every known mapping"},
        {"[other]", "the lightest stacks, folded to stay under --max-memory"},
    };

    for (const struct action *action = actions; action->run; action++)
        if (action->key_names && action_is_available(action, model))
            add_entry(page, action->key_names, action->help);
    add_entry(page, "", "");
    for (const struct column *const *column = model->table.view->shown; *column; column++)
        add_entry(page, (*column)->heading, (*column)->help);
    add_entry(page, "", "");
    for (size_t i = 0; i < ARRAY_COUNT(markers); i++)
        add_entry(page, markers[i][0], markers[i][1]);
}

static void add_notices(struct page *page, const struct session *session)
{
    for (size_t i = 0; i < session->notices.count; i++)
        add_entry(page, "!", session->notices.items[i]);
    if (!session->notices.count)
        add_entry(page, "", "There are no notices.");
}

void draw_overlay(const struct terminal *terminal, struct model *model, int y, int end_y)
{
    struct page page = {.term_width =
                            model->overlay == OVERLAY_HELP ? HELP_TERM_WIDTH : NOTICE_TERM_WIDTH};
    size_t page_rows = (size_t)MAX(end_y - y, 0);

    page.text_width = MAX(terminal->width - page.term_width - 2, 8);
    if (model->overlay == OVERLAY_HELP)
        add_help(&page, model);
    else
        add_notices(&page, &model->feed->profile->session);
    model->page_rows = MAX(page_rows, 1);
    model->overlay_scroll =
        MIN(model->overlay_scroll, page.lines.count - MIN(page_rows, page.lines.count));
    for (size_t i = 0; i < page.lines.count; i++) {
        if (i >= model->overlay_scroll && y < end_y) {
            terminal_put(terminal, y, 1, page.term_width, STYLE_KEY, page.lines.items[i].term);
            terminal_put(terminal, y++, 1 + page.term_width, page.text_width, STYLE_PLAIN,
                         page.lines.items[i].text);
        }
        free(page.lines.items[i].text);
    }
    vec_free(&page.lines);
}
