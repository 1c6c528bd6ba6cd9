#include "tui/terminal.h"

#include <curses.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <term.h>
#include <unistd.h>

#include "base/text.h"
#include "base/vec.h"

enum {
    ESCAPE_DELAY_MS = 30,
};

static const struct glyph_set unicode_glyphs = {
    .levels = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"},
    .bars = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"},
    .descending = "▼",
    .ascending = "▲",
    .open = "▾",
    .closed = "▸",
    .ellipsis = "…",
};

static const struct glyph_set ascii_glyphs = {
    .levels = {" ", "_", ".", ",", "-", "=", "+", "*", "#"},
    .bars = {"", "", "", "", "#", "#", "#", "#", "#"},
    .descending = "v",
    .ascending = "^",
    .open = "-",
    .closed = "+",
    .ellipsis = "~",
};

bool terminal_check(struct error *error)
{
    const char *name = getenv("TERM");
    int result;

    if (!keyboard_exists())
        return error_set(error, "there is no terminal to read keys from; use `ssh -t`, or redirect "
                                "the output to get a text report");
    bool is_known = setupterm(NULL, STDOUT_FILENO, &result) == OK;
    bool can_draw = is_known && cursor_address;

    if (is_known)
        del_curterm(cur_term);
    return can_draw ||
           error_set(error,
                     "the terminal type '%s' %s; set TERM=xterm, or redirect the output to get a "
                     "text report",
                     name ? name : "", is_known ? "can't move the cursor" : "is unknown here");
}

/* Colours are set against the terminal's own background, so they suit both dark and light. */
static void choose_styles(struct terminal *terminal)
{
    static const struct {
        attr_t attribute;
        short colour; /* 0 for none */
    } styles[STYLE_COUNT] = {
        [STYLE_STRONG] = {A_BOLD, 0},
        [STYLE_FAINT] = {A_DIM, 0},
        [STYLE_CHART] = {A_NORMAL, COLOR_GREEN},
        [STYLE_WARNING] = {A_BOLD, COLOR_RED},
        [STYLE_HEADING] = {A_BOLD | A_UNDERLINE, 0},
        [STYLE_SELECTED] = {A_REVERSE, 0},
        [STYLE_KEY] = {A_BOLD, COLOR_CYAN},
    };
    const char *no_colour = getenv("NO_COLOR");
    bool has_colour = !(no_colour && *no_colour) && has_colors() && start_color() == OK &&
                      use_default_colors() == OK;

    for (int style = 0; style < STYLE_COUNT; style++) {
        terminal->attributes[style] = (unsigned)styles[style].attribute;
        if (has_colour && styles[style].colour &&
            init_pair((short)style, styles[style].colour, -1) == OK)
            terminal->attributes[style] |= (unsigned)COLOR_PAIR(style);
    }
}

bool terminal_open(struct terminal *terminal, struct error *error)
{
    *terminal =
        (struct terminal){.glyphs = text_locale_is_utf8() ? &unicode_glyphs : &ascii_glyphs};
    if (!terminal_check(error))
        return false;
    if (keyboard_open(&terminal->keyboard))
        terminal->screen = newterm(NULL, stdout, terminal->keyboard.input);
    if (!terminal->screen) {
        terminal_close(terminal);
        return error_set(
            error,
            "ncurses can't start on this terminal; redirect the output to get a text report");
    }
    cbreak();
    noecho();
    if (keyboard_claim(&terminal->keyboard))
        def_prog_mode();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    typeahead(-1);
    curs_set(0);
    choose_styles(terminal);
    /* ncurses would rather believe LINES and COLUMNS, which are often stale. */
    terminal_reset(terminal);
    return true;
}

void terminal_close(struct terminal *terminal)
{
    keyboard_close(&terminal->keyboard);
    if (terminal->screen) {
        endwin();
        delscreen(terminal->screen);
    }
    *terminal = (struct terminal){0};
}

void terminal_leave(void)
{
    endwin();
}

void terminal_reset(struct terminal *terminal)
{
    struct winsize size;

    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
        resize_term(size.ws_row, size.ws_col);
    getmaxyx(stdscr, terminal->height, terminal->width);
    clearok(curscr, true);
}

int terminal_read_key(void)
{
    static const int translations[][2] = {
        {ERR, TERMINAL_NO_KEY},
        {KEY_UP, TERMINAL_UP},
        {KEY_DOWN, TERMINAL_DOWN},
        {KEY_LEFT, TERMINAL_LEFT},
        {KEY_RIGHT, TERMINAL_RIGHT},
        {KEY_PPAGE, TERMINAL_PAGE_UP},
        {KEY_NPAGE, TERMINAL_PAGE_DOWN},
        {KEY_HOME, TERMINAL_HOME},
        {KEY_END, TERMINAL_END},
        {KEY_BTAB, TERMINAL_BACK_TAB},
        {KEY_F(1), TERMINAL_F1},
        {KEY_F(10), TERMINAL_F10},
        {KEY_ENTER, '\n'},
        {'\r', '\n'},
    };
    int key = getch();

    for (size_t i = 0; i < ARRAY_COUNT(translations); i++)
        if (translations[i][0] == key)
            return translations[i][1];
    return key;
}

void terminal_clear(void)
{
    erase();
}

void terminal_show(void)
{
    refresh();
}

void terminal_fill(const struct terminal *terminal, int y, enum style style)
{
    mvhline(y, 0, ' ' | terminal->attributes[style], terminal->width);
}

int terminal_put(const struct terminal *terminal, int y, int x, int width, enum style style,
                 const char *text)
{
    int end = x + MIN(width, terminal->width - x);
    bool is_cut = (int)text_width(text) > end - x;
    VEC(char) shown = {0};

    if (x >= end || move(y, x) == ERR)
        return x;
    while (*text) {
        struct glyph glyph = text_next_glyph(&text, TEXT_TERMINAL);

        if (x + glyph.width > end - is_cut)
            break;
        vec_append(&shown, glyph.bytes, strlen(glyph.bytes));
        x += glyph.width;
    }
    if (is_cut)
        vec_append(&shown, terminal->glyphs->ellipsis, strlen(terminal->glyphs->ellipsis));
    vec_push(&shown, '\0');
    attrset(terminal->attributes[style]);
    addstr(shown.items);
    attrset(A_NORMAL);
    vec_free(&shown);
    return x + is_cut;
}

int terminal_printf(const struct terminal *terminal, int y, int x, enum style style,
                    const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return terminal_put(terminal, y, x, terminal->width, style, text);
}
