/* Pages of text: entries that each have a term, and a text that is wrapped beside it. A page is
 * filled afresh for each drawing. */
#ifndef DPROF_TUI_PANES_PAGE_H
#define DPROF_TUI_PANES_PAGE_H

#include "tui/model/model.h"

struct page_line {
    const char *term;
    char *text;
};

struct page {
    VEC(struct page_line) lines;
    int width;
    int term_width; /* set before the first entry */
};

/* The term must last until the page is drawn. */
void page_add(struct page *page, const char *term, const char *text);
/* Keeps that many lines, and ends the last in the ellipsis if there were more. */
void page_cut(struct page *page, size_t count, const char *ellipsis);
void page_clear(struct page *page);

/* The lines that the next function takes, given room. */
size_t page_measure_remark(int width, const char *text);
/* Draws a sentence in place of rows, wrapped within the lines from `y` up to `end_y`. */
void page_draw_remark(const struct terminal *terminal, int y, int end_y, const char *text);

#endif
