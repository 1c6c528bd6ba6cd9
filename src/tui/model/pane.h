/* A pane is what fills the middle of the screen: a table, the flame graph, the history or a page of
 * text. Each kind is a table of operations, any of which but `draw` may be NULL. */
#ifndef DPROF_TUI_MODEL_PANE_H
#define DPROF_TUI_MODEL_PANE_H

#include "base/map.h"
#include "tui/model/cursor.h"
#include "tui/terminal/terminal.h"

struct model;
struct pane;
struct page;

struct pane_kind {
    /* Fills the model's table from the engine's results. */
    void (*build)(struct model *model, struct pane *pane);
    /* Fills the lines from `y` up to `end_y`. */
    void (*draw)(struct terminal *terminal, struct model *model, struct pane *pane, int y,
                 int end_y);

    void (*move)(struct model *model, struct pane *pane, enum motion motion);
    void (*click)(struct model *model, struct pane *pane, struct spot spot);
    void (*enter)(struct model *model, struct pane *pane);
    const char *(*enter_hint)(const struct model *model);
    void (*adjust)(struct model *model, struct pane *pane, bool shows_more);
    void (*reverse)(struct model *model, struct pane *pane);
    void (*move_sort)(struct model *model, struct pane *pane, bool goes_right);
    void (*open_hot_path)(struct model *model, struct pane *pane);
    /* As cursor_search does. */
    bool (*search)(struct model *model, struct pane *pane, int direction);
};

struct pane {
    const struct pane_kind *kind;
    const struct view *view; /* NULL for a page that leaves the table to the pane below it */
    char title[160];         /* for a pane that was opened from another */
    struct cursor cursor;

    size_t sort_index; /* among the shown columns */
    bool has_chosen_sort;
    bool is_reversed;
    uint64_t subject_key; /* as in struct table */
    uint64_t thread_key;  /* if it is about one thread */

    struct map folds; /* from a row's key to an enum fold, where the user has chosen */
    u64_vec path;     /* keys from the top: a flame graph's zoom, or what a search has opened */
    double path_share;
    bool folds_chains;
    bool folds_recursion;

    /* For a source file, or a page: */
    char *file;
    byte_vec text;
    VEC(const char *) lines;
    struct error note;
    void (*fill)(const struct model *model, struct page *page);
    bool follows_end;
    bool has_search; /* that the next drawing is to carry out */
    int search_direction;
};

/* src/tui/panes defines the kinds, and the functions that fill pages. */
extern const struct pane_kind pane_table, pane_flame, pane_history, pane_page;

void page_fill_notices(const struct model *model, struct page *page);
void page_fill_summary(const struct model *model, struct page *page);
void page_fill_output(const struct model *model, struct page *page);
/* The pane's text has a name, a module and a place in the source, each terminated. */
void page_fill_name(const struct model *model, struct page *page);

/* For the history: */
void pane_history_draw(struct terminal *terminal, struct model *model, struct pane *pane, int y,
                       int end_y);

#endif
