/* The selected row of a list, which stays on its row while rows reorder. */
#ifndef DPROF_TUI_MODEL_CURSOR_H
#define DPROF_TUI_MODEL_CURSOR_H

#include "query/table/table.h"

enum motion {
    MOVE_UP,
    MOVE_DOWN,
    MOVE_LEFT,
    MOVE_RIGHT,
    MOVE_PAGE_UP,
    MOVE_PAGE_DOWN,
    MOVE_FIRST,
    MOVE_LAST,
};

/* A zeroed cursor is on the first row. */
struct cursor {
    bool follows_row; /* until the user moves, it stays on the first row, whichever that is */
    uint64_t key;
    size_t index;
    size_t first_visible;
    size_t page_rows; /* how many fit, as of the last drawing */
};

bool cursor_motion_of(int key, enum motion *motion);
/* Where a motion leads from `index`; it can be past the end. Left and right lead nowhere. */
size_t cursor_step(size_t index, size_t page_rows, enum motion motion);
void cursor_select(struct cursor *cursor, const row_vec *rows, size_t index);
/* Finds its row again, after the rows were replaced. */
void cursor_find(struct cursor *cursor, const row_vec *rows);
/* Scrolls as little as brings it into view. */
void cursor_scroll(struct cursor *cursor, size_t row_count, size_t page_rows);
/* NULL if there are no rows. */
const struct row *cursor_row(const struct cursor *cursor, const row_vec *rows);
/* In a tree; a top row is its own. */
size_t cursor_find_parent(const row_vec *rows, size_t index);

/* Case matters only if the search has a capital. An empty search matches nothing. */
bool cursor_matches(const char *text, const char *search);
bool cursor_matches_row(const struct row *row, const char *search);
/* Goes round to the next row that matches, or with a `direction` of 0 from the first row on. */
bool cursor_search(struct cursor *cursor, const row_vec *rows, const char *search, int direction);

#endif
