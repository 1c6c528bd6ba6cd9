/* The line of keys, and above it the latest message or notice. */
#include "tui/draw.h"

#include "tui/actions.h"

enum {
    MIN_HEIGHT = 4,
};

static int draw_hint(const struct terminal *terminal, int y, int x, const char *key,
                     const char *hint)
{
    x = terminal_printf(terminal, y, x, STYLE_KEY, "%.*s", (int)strcspn(key, ","), key);
    return terminal_printf(terminal, y, x, STYLE_PLAIN, " %s  ", hint);
}

/* The last hint says how to quit, so the others make room for it. */
static void draw_keys(const struct terminal *terminal, const struct model *model, int y)
{
    int x = 1;

    for (const struct action *action = actions; action->run; action++) {
        const char *hint =
            action->hint && action_is_available(action, model) ? action->hint(model) : NULL;

        if (hint && (!action[1].run || x + (int)(strcspn(action->key_names, ",") + strlen(hint) +
                                                 sizeof "   q quit") <=
                                           terminal->width))
            x = draw_hint(terminal, y, x, action->key_names, hint);
    }
}

static void draw_question(const struct terminal *terminal, int y)
{
    int x = terminal_printf(terminal, y, 1, STYLE_WARNING, "The command is still running:  ");

    x = draw_hint(terminal, y, x, "e", "end it");
    x = draw_hint(terminal, y, x, "l", "leave it running");
    draw_hint(terminal, y, x, "Esc", "stay");
}

static bool draw_notice(const struct terminal *terminal, const struct model *model, int y)
{
    const struct session *session = &model->feed->profile->session;

    if (model->message.message[0]) {
        terminal_printf(terminal, y, 1, STYLE_STRONG, "%s", model->message.message);
        return true;
    }
    if (!session->notices.count || model->overlay == OVERLAY_NOTICES)
        return false;

    int x = terminal_printf(terminal, y, 1, STYLE_KEY, "! ");

    if (session->notices.count > 1)
        x = terminal_printf(terminal, y, x, STYLE_PLAIN, "%zu notices: ", session->notices.count);
    terminal_put(terminal, y, x, terminal->width - 1 - x, STYLE_PLAIN, vec_last(&session->notices));
    return true;
}

int draw_footer(const struct terminal *terminal, const struct model *model)
{
    int y = terminal->height - 1;

    if (terminal->height < MIN_HEIGHT && model->overlay != OVERLAY_QUIT)
        return terminal->height;
    if (model->overlay == OVERLAY_QUIT)
        draw_question(terminal, y);
    else if (model->overlay)
        draw_hint(terminal, y, draw_hint(terminal, y, 1, "Up Down", "scroll"), "Esc", "go back");
    else
        draw_keys(terminal, model, y);
    return y - (terminal->height >= 2 * MIN_HEIGHT && draw_notice(terminal, model, y - 1));
}
