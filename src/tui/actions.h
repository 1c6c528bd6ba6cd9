/* Everything that a key can do, declared once: the list gives the bindings, the help and the
 * footer. */
#ifndef DPROF_TUI_ACTIONS_H
#define DPROF_TUI_ACTIONS_H

#include "tui/model.h"

struct action {
    int keys[4];           /* ends with 0 */
    const char *key_names; /* for the help; NULL if the action before has covered it */
    const char *help;
    void (*run)(struct model *model);
    bool (*is_available)(const struct model *model); /* NULL for always */
    /* For the footer, where the key goes by its first name. It returns NULL to stay out. */
    const char *(*hint)(const struct model *model);
};

/* Ends with an action that has no `run`. */
extern const struct action actions[];

bool action_is_available(const struct action *action, const struct model *model);
void actions_handle_key(struct model *model, int key);

#endif
