/* The frame around the pane. */
#ifndef DPROF_TUI_FRAME_DRAW_H
#define DPROF_TUI_FRAME_DRAW_H

#include "tui/model/model.h"

/* Each draws from line `y`, and returns the first line below it. */
int draw_header(const struct terminal *terminal, const struct model *model);
int draw_tabs(struct terminal *terminal, const struct model *model, int y);
/* Whether the header has a line for the threads' time, which is otherwise beside the tabs. */
bool draw_has_usage_line(const struct terminal *terminal, const struct model *model);
/* Draws the threads' time at the right, in the longest form that fits after `x`. Returns where it
 * starts, or -1 if none does. */
int draw_usage(const struct terminal *terminal, const struct model *model, int y, int x);
/* Returns the first line that it took, at the bottom. */
int draw_footer(struct terminal *terminal, const struct model *model);
/* Draws within the pane's lines, and returns the first that it took, or `end_y`. */
int draw_unseen(const struct terminal *terminal, const struct model *model, int y, int end_y);
/* A key that can be clicked, and what it does. Returns the next x. */
int draw_hint(struct terminal *terminal, int y, int x, int key, const char *names,
              const char *hint);

enum {
    DRAW_ROOMY_HEIGHT = 10, /* below this, the header is only its title */
};

#endif
