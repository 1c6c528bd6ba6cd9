#include "tui/model/cursor.h"

#include "base/text.h"
#include "tui/terminal/terminal.h"

bool cursor_motion_of(int key, enum motion *motion)
{
    static const int keys[][3] = {
        [MOVE_UP] = {TERMINAL_UP, 'k', TERMINAL_WHEEL_UP},
        [MOVE_DOWN] = {TERMINAL_DOWN, 'j', TERMINAL_WHEEL_DOWN},
        [MOVE_LEFT] = {TERMINAL_LEFT, 'h'},
        [MOVE_RIGHT] = {TERMINAL_RIGHT, 'l'},
        [MOVE_PAGE_UP] = {TERMINAL_PAGE_UP},
        [MOVE_PAGE_DOWN] = {TERMINAL_PAGE_DOWN},
        [MOVE_FIRST] = {TERMINAL_HOME, 'g'},
        [MOVE_LAST] = {TERMINAL_END, 'G'},
    };

    for (*motion = 0; key && *motion < ARRAY_COUNT(keys); ++*motion)
        for (size_t i = 0; i < ARRAY_COUNT(keys[0]); i++)
            if (keys[*motion][i] == key)
                return true;
    return false;
}

size_t cursor_step(size_t index, size_t page_rows, enum motion motion)
{
    size_t rows = motion == MOVE_UP || motion == MOVE_DOWN ? 1 : MAX(page_rows, 1);

    if (motion == MOVE_UP || motion == MOVE_PAGE_UP)
        return index - MIN(index, rows);
    if (motion == MOVE_DOWN || motion == MOVE_PAGE_DOWN)
        return index + rows;
    return motion == MOVE_FIRST ? 0 : motion == MOVE_LAST ? INT32_MAX : index;
}

void cursor_select(struct cursor *cursor, const row_vec *rows, size_t index)
{
    if (!rows->count)
        return;
    cursor->index = MIN(index, rows->count - 1);
    cursor->key = rows->items[cursor->index].key;
    cursor->follows_row = true;
}

void cursor_find(struct cursor *cursor, const row_vec *rows)
{
    for (size_t i = 0; cursor->follows_row && i < rows->count; i++) {
        if (rows->items[i].key == cursor->key) {
            cursor->index = i;
            return;
        }
    }
    cursor->index = cursor->follows_row && rows->count ? MIN(cursor->index, rows->count - 1) : 0;
}

void cursor_scroll(struct cursor *cursor, size_t row_count, size_t page_rows)
{
    size_t first = MIN(cursor->first_visible, row_count - MIN(page_rows, row_count));

    cursor->page_rows = page_rows;
    cursor->first_visible =
        MAX(MIN(first, cursor->index), cursor->index + 1 - MIN(page_rows, cursor->index + 1));
}

const struct row *cursor_row(const struct cursor *cursor, const row_vec *rows)
{
    return cursor->index < rows->count ? &rows->items[cursor->index] : NULL;
}

size_t cursor_find_parent(const row_vec *rows, size_t index)
{
    size_t parent = index;

    while (parent && rows->items[parent].depth >= rows->items[index].depth)
        parent--;
    return rows->items[index].depth ? parent : index;
}

bool cursor_matches(const char *text, const char *search)
{
    const char *next = search;

    while (*next && (*next < 'A' || *next > 'Z'))
        next++;
    return *search && (*next ? strstr(text, search) : strcasestr(text, search));
}

bool cursor_matches_row(const struct row *row, const char *search)
{
    return cursor_matches(row->name, search) ||
           (*row->file && cursor_matches(text_base_name(row->file), search));
}

bool cursor_search(struct cursor *cursor, const row_vec *rows, const char *search, int direction)
{
    for (size_t step = 0; step < rows->count; step++) {
        size_t index = direction > 0   ? cursor->index + 1 + step
                       : direction < 0 ? cursor->index + 2 * rows->count - 1 - step
                                       : step;

        if (cursor_matches_row(&rows->items[index % rows->count], search)) {
            cursor_select(cursor, rows, index % rows->count);
            return true;
        }
    }
    return false;
}
