#include "tui/terminal/terminal.h"

#include <curses.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <term.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/text.h"
#include "tui/terminal/crash_guard.h"

enum {
    ESCAPE_DELAY_MS = 30,
    MAX_EMPTY_READS = 100,
};

static const struct glyph_set unicode_glyphs = {
    .levels = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"},
    .bars = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"},
    .descending = "▼",
    .ascending = "▲",
    .open = "▾",
    .closed = "▸",
    .ellipsis = "…",
    .cycle = "↻",
    .separator = "›",
    .edge = "▏",
    .dot = "·",
    .shade = "▒",
    .pointer = "▲",
    .rule = "─",
};

static const struct glyph_set ascii_glyphs = {
    .levels = {" ", "_", ".", ",", "-", "=", "+", "*", "#"},
    .bars = {"", "", "", "", "#", "#", "#", "#", "#"},
    .descending = "v",
    .ascending = "^",
    .open = "-",
    .closed = "+",
    .ellipsis = "~",
    .cycle = "@",
    .separator = ">",
    .edge = "|",
    .dot = "'",
    .shade = "r",
    .pointer = "^",
    .rule = "-",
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

bool terminal_open(struct terminal *terminal, struct error *error)
{
    *terminal =
        (struct terminal){.glyphs = text_locale_is_utf8() ? &unicode_glyphs : &ascii_glyphs};
    if (!terminal_check(error))
        return false;
    crash_guard_install();
    if (keyboard_open(&terminal->keyboard))
        terminal->screen = newterm(NULL, stdout, terminal->keyboard.input);
    if (!terminal->screen) {
        terminal_close(terminal);
        return error_set(
            error,
            "ncurses can't start on this terminal; redirect the output to get a text report");
    }
    crash_guard_learn_terminal();
    /* Until it has once come back from endwin, ncurses flushes at every move of the cursor. A
     * screen would then arrive in dozens of pieces. */
    endwin();
    refresh();
    cbreak();
    noecho();
    if (keyboard_claim(&terminal->keyboard))
        def_prog_mode();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    typeahead(-1);
    curs_set(0);
    styles_choose(terminal);
    mousemask(BUTTON1_PRESSED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
    mouseinterval(0);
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
    crash_guard_remove();
    vec_free(&terminal->spots);
    *terminal = (struct terminal){0};
}

void terminal_leave(void)
{
    endwin();
    crash_guard_set_armed(false);
}

void terminal_reset(struct terminal *terminal)
{
    struct winsize size;

    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
        resize_term(size.ws_row, size.ws_col);
    getmaxyx(stdscr, terminal->height, terminal->width);
    clearok(curscr, true);
    crash_guard_set_armed(true);
}

static int read_mouse(struct terminal *terminal)
{
    MEVENT event;

    terminal->clicked = (struct spot){.kind = SPOT_NONE};
    if (getmouse(&event) != OK)
        return TERMINAL_CLICK;
    if (event.bstate & (BUTTON4_PRESSED | BUTTON5_PRESSED))
        return event.bstate & BUTTON4_PRESSED ? TERMINAL_WHEEL_UP : TERMINAL_WHEEL_DOWN;
    for (size_t i = 0; (event.bstate & BUTTON1_PRESSED) && i < terminal->spots.count; i++) {
        struct spot spot = terminal->spots.items[i];

        if (event.y == spot.y && event.x >= spot.x && event.x < spot.x + spot.width) {
            terminal->clicked = spot;
            terminal->clicked.x = event.x - spot.x;
        }
    }
    return terminal->clicked.kind == SPOT_KEY ? (int)terminal->clicked.index : TERMINAL_CLICK;
}

int terminal_read_key(struct terminal *terminal)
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
        {KEY_RESIZE, TERMINAL_REPAINT},
        {KEY_BACKSPACE, TERMINAL_BACKSPACE},
        {'\b', TERMINAL_BACKSPACE},
        {0x7f, TERMINAL_BACKSPACE},
    };
    int key = getch();

    terminal->empty_reads = key == ERR ? terminal->empty_reads + 1 : 0;
    for (size_t i = 0; i < ARRAY_COUNT(translations); i++)
        if (translations[i][0] == key)
            return translations[i][1];
    return key == KEY_MOUSE ? read_mouse(terminal) : key;
}

/* One that has gone away stays readable for ever, and gives no keys. */
bool terminal_is_gone(const struct terminal *terminal, short events)
{
    return (events & (POLLHUP | POLLERR | POLLNVAL)) || terminal->empty_reads > MAX_EMPTY_READS;
}

void terminal_clear(struct terminal *terminal)
{
    terminal->spots.count = 0;
    erase();
}

void terminal_show(void)
{
    refresh();
}

void terminal_fill(const struct terminal *terminal, int y, enum style style)
{
    terminal_fill_part(terminal, y, 0, terminal->width, style);
}

void terminal_fill_part(const struct terminal *terminal, int y, int x, int width, enum style style)
{
    mvhline(y, x, ' ' | terminal->attributes[style], width);
}

void terminal_add_spot(struct terminal *terminal, struct spot spot)
{
    vec_push(&terminal->spots, spot);
}

enum style terminal_box_style(const char *name)
{
    return STYLE_BOX_FIRST +
           (unsigned)(hash_bytes(name, strlen(name)) % (STYLE_COUNT - STYLE_BOX_FIRST));
}

const char *terminal_level(const struct terminal *terminal, double share)
{
    return terminal->glyphs->levels[share >= 0 ? 1 + (int)(MIN(share, 1) * 7 + 0.5) : 0];
}

int terminal_put(const struct terminal *terminal, int y, int x, int width, enum style style,
                 const char *text)
{
    int end = x + MIN(width, terminal->width - x);
    bool is_cut = (int)text_width(text) > end - x;
    AUTO_FREE VEC(char) shown = {0};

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
    return x + is_cut;
}

int terminal_printf(const struct terminal *terminal, int y, int x, enum style style,
                    const char *format, ...)
{
    char text[1024];

    FORMAT_ARGUMENTS(text, sizeof text, format);
    return terminal_put(terminal, y, x, terminal->width, style, text);
}
