/* A line of text being typed at the bottom of the screen. */
#ifndef DPROF_TUI_TERMINAL_PROMPT_H
#define DPROF_TUI_TERMINAL_PROMPT_H

#include "tui/terminal/terminal.h"

enum {
    PROMPT_BYTES = 256,
};

struct prompt {
    char text[PROMPT_BYTES];
};

/* Returns whether the key was one that edits. */
bool prompt_edit(struct prompt *prompt, int key);
/* The hint shows while there is no text. */
void prompt_draw(const struct terminal *terminal, int y, const char *label,
                 const struct prompt *prompt, const char *hint);

#endif
