/* What each style looks like with 256 colours, with 8, and with none. */
#ifndef DPROF_TUI_TERMINAL_STYLES_H
#define DPROF_TUI_TERMINAL_STYLES_H

#include "tui/terminal/terminal.h"

/* Sets the terminal's attributes, once ncurses has started. */
void styles_choose(struct terminal *terminal);

#endif
