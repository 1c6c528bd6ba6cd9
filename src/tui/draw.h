/* The parts of the screen. Each draws on the lines from `y`, and only formats what is visible. */
#ifndef DPROF_TUI_DRAW_H
#define DPROF_TUI_DRAW_H

#include "tui/model.h"
#include "tui/terminal.h"

/* Returns the first line below it. */
int draw_header(const struct terminal *terminal, const struct model *model);
/* Returns the first line that it took, at the bottom. */
int draw_footer(const struct terminal *terminal, const struct model *model);
/* Both fill the lines from `y` up to `end_y`, and keep the model's scroll position in bounds. */
void draw_table(const struct terminal *terminal, struct model *model, int y, int end_y);
void draw_overlay(const struct terminal *terminal, struct model *model, int y, int end_y);

#endif
