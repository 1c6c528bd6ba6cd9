/* The line of keys, and above it the latest message or notice. */
#include "tui/frame/draw.h"

#include "tui/keys/actions.h"

enum {
    MIN_HEIGHT = 4,
    MAX_RANK = 7,
};

static int name_length(const char *names)
{
    return (int)strcspn(names + 1, ",") + 1;
}

int draw_hint(struct terminal *terminal, int y, int x, int key, const char *names, const char *hint)
{
    int end = terminal_printf(terminal, y, x, STYLE_KEY, "%.*s", name_length(names), names);

    end = terminal_printf(terminal, y, end, STYLE_PLAIN, " %s", hint);
    terminal_add_spot(terminal, (struct spot){SPOT_KEY, (size_t)key, y, x, end - x});
    return end + 2;
}

/* Hints are taken by rank while they fit, and then drawn in the order of the list. */
static void draw_keys(struct terminal *terminal, const struct model *model, int y)
{
    uint64_t taken = 0;
    int room = terminal->width;
    int x = 1;

    for (int rank = 0; rank <= MAX_RANK; rank++) {
        for (size_t i = 0; actions[i].help; i++) {
            const char *hint = actions[i].rank == rank ? action_hint(&actions[i], model) : NULL;
            int width = hint ? name_length(actions[i].key_names) + (int)strlen(hint) + 3 : 0;

            if (hint && (width <= room || !rank)) {
                taken |= UINT64_C(1) << i;
                room -= width;
            }
        }
    }
    for (size_t i = 0; actions[i].help; i++)
        if (taken >> i & 1)
            x = draw_hint(terminal, y, x, actions[i].keys[0], actions[i].key_names,
                          action_hint(&actions[i], model));
}

static void draw_question(struct terminal *terminal, int y)
{
    int x = terminal_printf(terminal, y, 1, STYLE_WARNING, "The target is still running:  ");

    x = draw_hint(terminal, y, x, 'e', "e", "end it");
    x = draw_hint(terminal, y, x, 'l', "l", "leave it running");
    draw_hint(terminal, y, x, TERMINAL_ESCAPE, "Esc", "stay");
}

static bool draw_notice(const struct terminal *terminal, const struct model *model, int y)
{
    const struct session *session = &model->feed->profile->session;

    if (model->message.message[0]) {
        terminal_printf(terminal, y, 1, STYLE_STRONG, "%s", model->message.message);
        return true;
    }
    if (!session->notices.count || model_pane(model)->fill == page_fill_notices)
        return false;

    int x = terminal_printf(terminal, y, 1, STYLE_KEY, "! ");

    if (session->notices.count > 1)
        x = terminal_printf(terminal, y, x, STYLE_PLAIN, "%zu notices: ", session->notices.count);
    terminal_put(terminal, y, x, terminal->width - 1 - x, STYLE_PLAIN, vec_last(&session->notices));
    return true;
}

int draw_footer(struct terminal *terminal, const struct model *model)
{
    int y = terminal->height - 1;

    if (terminal->height < MIN_HEIGHT && model->input == INPUT_KEYS)
        return terminal->height;
    if (model->input == INPUT_QUIT)
        draw_question(terminal, y);
    else if (model->input == INPUT_SEARCH)
        prompt_draw(terminal, y, "Search:", &model->search,
                    "part of a name; Enter keeps it, Esc ends it");
    else if (model->input == INPUT_EXPORT)
        prompt_draw(terminal, y, "Export to:", &model->typed,
                    "NAME.txt .csv .json .svg .pprof .speedscope .folded");
    else if (model->input == INPUT_FILTER)
        prompt_draw(terminal, y, "Filter:", &model->typed,
                    "REGEX  thread:  pid:  module:  object:  state:  source:");
    else
        draw_keys(terminal, model, y);
    return y - (terminal->height >= 2 * MIN_HEIGHT && draw_notice(terminal, model, y - 1));
}
