/* The screen. It runs on the thread that owns the profile. */
#ifndef DPROF_TUI_TUI_H
#define DPROF_TUI_TUI_H

#include "tui/model/feed.h"

/* Checks that the terminal will do, without changing it. */
bool tui_check(struct error *error);
/* Runs until the user quits or the terminal goes away, and then restores the terminal. */
bool tui_run(const struct feed *feed, const struct query *query, const struct view *view,
             struct error *error);

#endif
