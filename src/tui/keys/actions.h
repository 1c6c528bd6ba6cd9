/* Everything that a key can do, declared once: the list gives the bindings, the help and the
 * footer. */
#ifndef DPROF_TUI_KEYS_ACTIONS_H
#define DPROF_TUI_KEYS_ACTIONS_H

#include "tui/model/model.h"

struct action {
    int keys[11];          /* ends with 0 */
    const char *key_names; /* for the help */
    const char *help;
    void (*run)(struct model *model);
    void (*run_key)(struct model *model, int key);   /* in its place, where the key matters */
    bool (*is_available)(const struct model *model); /* NULL for always */
    /* For the footer, where the key goes by its first name: a hint, or a function that gives one or
     * NULL. Where room is short, hints of a higher rank go first. */
    const char *hint;
    const char *view_hint; /* only where the view has the key among its `hinted_keys` */
    const char *(*find_hint)(const struct model *model);
    int rank;
};

/* Ends with an action that has no `help`. */
extern const struct action actions[];

bool action_is_available(const struct action *action, const struct model *model);
/* NULL if it stays out of the footer. */
const char *action_hint(const struct action *action, const struct model *model);

/* input.c */
void input_handle_key(struct model *model, int key, struct spot clicked);

#endif
