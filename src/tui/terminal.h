/* ncurses, behind the few operations that the screen needs. Drawing clips to the window, and all
 * text goes through the escapes of base/text.h. */
#ifndef DPROF_TUI_TERMINAL_H
#define DPROF_TUI_TERMINAL_H

#include "base/error.h"
#include "tui/keyboard.h"

enum style {
    STYLE_PLAIN,
    STYLE_STRONG,
    STYLE_FAINT,
    STYLE_CHART,
    STYLE_WARNING,
    STYLE_HEADING,
    STYLE_SELECTED,
    STYLE_KEY,
    STYLE_COUNT,
};

/* Keys that aren't characters. */
enum {
    TERMINAL_NO_KEY = -1,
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
};

/* Each has an ASCII form for terminals without UTF-8. */
struct glyph_set {
    const char *levels[9]; /* a chart's column, from nothing to full */
    const char *bars[9];   /* a bar's last cell, in eighths */
    const char *descending, *ascending, *open, *closed, *ellipsis;
};

struct terminal {
    struct screen *screen;
    struct keyboard keyboard;
    int width;
    int height;
    const struct glyph_set *glyphs;
    unsigned attributes[STYLE_COUNT];
};

bool terminal_check(struct error *error);
/* The structure must stay at its address. */
bool terminal_open(struct terminal *terminal, struct error *error);
void terminal_close(struct terminal *terminal);
/* Gives the terminal back to the shell, until the next terminal_show. */
void terminal_leave(void);
/* Reads the window's size again, and makes the next terminal_show draw every cell. */
void terminal_reset(struct terminal *terminal);
int terminal_read_key(void);

void terminal_clear(void);
void terminal_show(void);
void terminal_fill(const struct terminal *terminal, int y, enum style style);
/* Draws within `width` columns, ending in an ellipsis if that is too few. Returns the next x. */
int terminal_put(const struct terminal *terminal, int y, int x, int width, enum style style,
                 const char *text);
int terminal_printf(const struct terminal *terminal, int y, int x, enum style style,
                    const char *format, ...) __attribute__((format(printf, 5, 6)));

#endif
