/* The ways from one pane to another, and back. Each leaves the model rebuilt. */
#ifndef DPROF_TUI_MODEL_NAVIGATE_H
#define DPROF_TUI_MODEL_NAVIGATE_H

#include "tui/model/model.h"

/* For the selected row: */
void navigate_open_row(struct model *model);
/* What that would open, in a word, or NULL. */
const char *navigate_row_hint(const struct model *model);
void navigate_open_details(struct model *model);
void navigate_open_source(struct model *model);
void navigate_open_name(struct model *model);

/* A NULL thread stands for all. */
void navigate_open_stacks(struct model *model, const struct row *thread);
/* Opens the page, or closes it if it is on top. */
void navigate_toggle_page(struct model *model, const char *title,
                          void (*fill)(const struct model *, struct page *));

/* Undoes the innermost of what was opened, searched, picked, filtered and selected. */
void navigate_back(struct model *model);
/* What that would do, or NULL. */
const char *navigate_back_hint(const struct model *model);

#endif
