/* What each style looks like with 256 colours, with 8, and with none. */
#include "tui/terminal/terminal.h"

#include <curses.h>

enum {
    DEFAULT = -1,
    MANY_COLOURS = 256,
    FIXED_BLACK = 16, /* of the 256, which no theme changes */
    FIXED_WHITE = 231,
};

struct look {
    attr_t attribute;
    short text;
    short background;
};

/* Text is set against the terminal's own background in its theme's colours, without yellow and
 * blue, which vanish on light and on dark. A box sets both of its colours. */
static const struct look basic_looks[STYLE_BOX_FIRST] = {
    [STYLE_PLAIN] = {A_NORMAL, DEFAULT, DEFAULT},
    [STYLE_STRONG] = {A_BOLD, DEFAULT, DEFAULT},
    [STYLE_FAINT] = {A_DIM, DEFAULT, DEFAULT},
    [STYLE_CHART] = {A_NORMAL, COLOR_GREEN, DEFAULT},
    [STYLE_WARNING] = {A_BOLD, COLOR_RED, DEFAULT},
    [STYLE_HEADING] = {A_BOLD | A_UNDERLINE, DEFAULT, DEFAULT},
    [STYLE_SELECTED] = {A_REVERSE, DEFAULT, DEFAULT},
    [STYLE_KEY] = {A_BOLD, COLOR_CYAN, DEFAULT},
    [STYLE_MATCH] = {A_BOLD | A_UNDERLINE, COLOR_MAGENTA, DEFAULT},
    [STYLE_RUNNABLE] = {A_NORMAL, COLOR_MAGENTA, DEFAULT},
    [STYLE_IO] = {A_NORMAL, COLOR_CYAN, DEFAULT},
    [STYLE_LOCK] = {A_NORMAL, COLOR_RED, DEFAULT},
    [STYLE_MORE] = {A_NORMAL, COLOR_RED, DEFAULT},
    [STYLE_LESS] = {A_NORMAL, COLOR_CYAN, DEFAULT},
    [STYLE_BOX_MORE] = {A_NORMAL, COLOR_BLACK, COLOR_RED},
    [STYLE_BOX_MUCH_MORE] = {A_BOLD, COLOR_WHITE, COLOR_RED},
    [STYLE_BOX_LESS] = {A_NORMAL, COLOR_BLACK, COLOR_CYAN},
    [STYLE_BOX_MUCH_LESS] = {A_BOLD, COLOR_WHITE, COLOR_CYAN},
    [STYLE_BOX_MARKER] = {A_NORMAL, COLOR_BLACK, COLOR_WHITE},
    [STYLE_BOX_MATCH] = {A_BOLD | A_UNDERLINE, COLOR_WHITE, COLOR_MAGENTA},
    [STYLE_BOX_SELECTED] = {A_BOLD, COLOR_WHITE, COLOR_BLUE},
};

static struct look choose_look(enum style style, bool has_many)
{
    static const short few_boxes[] = {COLOR_YELLOW, COLOR_GREEN, COLOR_CYAN, COLOR_RED};
    static const short many_boxes[STYLE_COUNT - STYLE_BOX_FIRST] = {
        216, 150, 117, 222, 181, 115, 147, 186, 210, 152,
        215, 114, 153, 229, 174, 122, 180, 193, 110, 223};
    static const struct look many_looks[STYLE_BOX_FIRST] = {
        [STYLE_CHART] = {A_NORMAL, 34, DEFAULT},
        [STYLE_KEY] = {A_BOLD, 32, DEFAULT},
        [STYLE_IO] = {A_NORMAL, 32, DEFAULT},
        [STYLE_LESS] = {A_NORMAL, 32, DEFAULT},
        [STYLE_BOX_MORE] = {A_NORMAL, FIXED_BLACK, 217},
        [STYLE_BOX_MUCH_MORE] = {A_NORMAL, FIXED_BLACK, 203},
        [STYLE_BOX_LESS] = {A_NORMAL, FIXED_BLACK, 153},
        [STYLE_BOX_MUCH_LESS] = {A_NORMAL, FIXED_BLACK, 75},
        [STYLE_BOX_MARKER] = {A_NORMAL, FIXED_BLACK, 250},
        [STYLE_BOX_MATCH] = {A_BOLD, FIXED_WHITE, 163},
        [STYLE_BOX_SELECTED] = {A_BOLD, FIXED_WHITE, 26},
    };

    if (style < STYLE_BOX_FIRST)
        return has_many && many_looks[style].text ? many_looks[style] : basic_looks[style];

    size_t index = style - STYLE_BOX_FIRST;

    return has_many
               ? (struct look){A_NORMAL, FIXED_BLACK, many_boxes[index]}
               : (struct look){A_NORMAL, COLOR_BLACK, few_boxes[index % ARRAY_COUNT(few_boxes)]};
}

void styles_choose(struct terminal *terminal)
{
    const char *no_colour = getenv("NO_COLOR");
    bool has_colour = !(no_colour && *no_colour) && has_colors() && start_color() == OK &&
                      use_default_colors() == OK;

    for (enum style style = 0; style < STYLE_COUNT; style++) {
        struct look look = choose_look(style, has_colour && COLORS >= MANY_COLOURS);

        terminal->attributes[style] = (unsigned)look.attribute;
        if (has_colour && look.text != DEFAULT &&
            init_pair((short)style, look.text, look.background) == OK)
            terminal->attributes[style] |= (unsigned)COLOR_PAIR(style);
        else if (style == STYLE_BOX_SELECTED)
            terminal->attributes[style] = A_REVERSE;
    }
}
