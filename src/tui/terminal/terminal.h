/* ncurses, behind the few operations that the screen needs. Drawing clips to the window, and all
 * text goes through the escapes of base/text.h. */
#ifndef DPROF_TUI_TERMINAL_TERMINAL_H
#define DPROF_TUI_TERMINAL_TERMINAL_H

#include "base/error.h"
#include "base/vec.h"
#include "tui/terminal/keyboard.h"

enum style {
    STYLE_PLAIN,
    STYLE_STRONG,
    STYLE_FAINT,
    STYLE_CHART,
    STYLE_WARNING,
    STYLE_HEADING,
    STYLE_SELECTED,
    STYLE_KEY,
    STYLE_MATCH,
    STYLE_RUNNABLE,
    STYLE_IO,
    STYLE_LOCK,
    STYLE_MORE,
    STYLE_LESS,
    /* For boxes, which have a background: */
    STYLE_BOX_MARKER,
    STYLE_BOX_MATCH,
    STYLE_BOX_SELECTED,
    STYLE_BOX_MORE,
    STYLE_BOX_MUCH_MORE,
    STYLE_BOX_LESS,
    STYLE_BOX_MUCH_LESS,
    STYLE_BOX_FIRST,
    STYLE_COUNT = STYLE_BOX_FIRST + 20,
};

/* Keys that aren't characters. */
enum {
    TERMINAL_NO_KEY = -1,
    TERMINAL_REPAINT = 'L' - '@',
    TERMINAL_ESCAPE = 27,
    TERMINAL_UP = 0x1000,
    TERMINAL_DOWN,
    TERMINAL_LEFT,
    TERMINAL_RIGHT,
    TERMINAL_PAGE_UP,
    TERMINAL_PAGE_DOWN,
    TERMINAL_HOME,
    TERMINAL_END,
    TERMINAL_BACK_TAB,
    TERMINAL_F1,
    TERMINAL_F10,
    TERMINAL_BACKSPACE,
    TERMINAL_WHEEL_UP,
    TERMINAL_WHEEL_DOWN,
    TERMINAL_CLICK, /* `clicked` says on what */
};

enum spot_kind {
    SPOT_NONE,
    SPOT_KEY, /* the index is a key to press */
    SPOT_TAB,
    SPOT_HEADING,
    SPOT_ROW,
    SPOT_MOMENT,
};

/* Something on the screen that can be clicked. */
struct spot {
    enum spot_kind kind;
    size_t index;
    int y;
    int x;
    int width;
};

/* Each has an ASCII form for terminals without UTF-8. */
struct glyph_set {
    const char *levels[9]; /* a chart's column, from nothing to full */
    const char *bars[9];   /* a bar's last cell, in eighths */
    const char *descending, *ascending, *open, *closed, *ellipsis;
    const char *cycle, *separator, *edge, *dot, *shade, *pointer, *rule;
};

struct terminal {
    struct screen *screen;
    struct keyboard keyboard;
    int width;
    int height;
    const struct glyph_set *glyphs;
    unsigned attributes[STYLE_COUNT];
    unsigned empty_reads;   /* in a row */
    VEC(struct spot) spots; /* of the last drawing */
    struct spot clicked;    /* its `x` is where, counted from the spot's start */
};

bool terminal_check(struct error *error);
/* The structure must stay at its address. */
bool terminal_open(struct terminal *terminal, struct error *error);
void terminal_close(struct terminal *terminal);
/* Gives the terminal back to the shell, until the next terminal_show. */
void terminal_leave(void);
/* Reads the window's size again, and makes the next terminal_show draw every cell. */
void terminal_reset(struct terminal *terminal);
int terminal_read_key(struct terminal *terminal);
/* To be asked after reading the keys, with what poll said of the keyboard. */
bool terminal_is_gone(const struct terminal *terminal, short events);

void terminal_clear(struct terminal *terminal);
void terminal_show(void);
void terminal_fill(const struct terminal *terminal, int y, enum style style);
void terminal_fill_part(const struct terminal *terminal, int y, int x, int width, enum style style);
/* A later spot covers an earlier one. */
void terminal_add_spot(struct terminal *terminal, struct spot spot);
/* The same name always gets the same style. */
enum style terminal_box_style(const char *name);
/* A chart's column for a share from 0 to 1. Only a negative share, or NAN, is blank. */
const char *terminal_level(const struct terminal *terminal, double share);
/* Draws within `width` columns, ending in an ellipsis if that is too few. Returns the next x. */
int terminal_put(const struct terminal *terminal, int y, int x, int width, enum style style,
                 const char *text);
int terminal_printf(const struct terminal *terminal, int y, int x, enum style style,
                    const char *format, ...) __attribute__((format(printf, 5, 6)));

/* Sets the terminal's attributes, once ncurses has started. */
void styles_choose(struct terminal *terminal);

#endif
