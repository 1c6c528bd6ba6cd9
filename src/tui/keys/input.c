/* Takes each key to where it belongs: a prompt, a question, a click or an action. */
#include "tui/keys/actions.h"

enum {
    WHEEL_ROWS = 3,
};

static void run_action(struct model *model, int key)
{
    for (const struct action *action = actions; action->help; action++) {
        for (const int *bound = action->keys; *bound; bound++) {
            if (*bound != key || !action_is_available(action, model))
                continue;
            if (action->run)
                action->run(model);
            else
                action->run_key(model, key);
            return;
        }
    }
}

static void answer_quit(struct model *model, int key)
{
    if (key == 'e' || key == 'y')
        model->feed->end_command(model->feed->context);
    model->is_quitting = key == 'e' || key == 'y' || key == 'l' || key == 'n';
    model->input = key == 'q' ? INPUT_QUIT : INPUT_KEYS;
}

static void type_search(struct model *model, int key)
{
    struct pane *pane = model_pane(model);
    bool is_edit = prompt_edit(&model->search, key);

    if (key == TERMINAL_ESCAPE)
        model->search.text[0] = '\0';
    if (key == TERMINAL_UP || key == TERMINAL_DOWN)
        run_action(model, key == TERMINAL_UP ? 'N' : 'n');
    else if (!is_edit && key != TERMINAL_ESCAPE)
        model->input = INPUT_KEYS;
    else if (!pane->kind->search(model, pane, 0) && model->search.text[0])
        error_format(&model->message, "%s", model_explain_no_match(model));
    if (key == TERMINAL_ESCAPE)
        model->input = INPUT_KEYS;
}

/* A wrong filter stays in the prompt, to be corrected. */
static void apply_filter(struct model *model)
{
    struct filter *filter =
        model->typed.text[0] ? filter_parse(model->typed.text, &model->message) : NULL;

    if (model->typed.text[0] && !filter)
        return;
    filter_free(model->filter);
    model->filter = filter;
    model->filter_text = model->typed;
    model->given = (struct query_filter){0};
    model->input = INPUT_KEYS;
    model_refresh(model);
}

/* A name that won't do stays in the prompt, to be corrected. */
static void apply_export(struct model *model)
{
    struct screen_export shown = {model->typed.text, &model->engine, &model->table,
                                  model_compares(model, model->table.view) ? model->comparison
                                                                           : NULL};

    model_refresh(model);
    model_fill_table(model); /* a pane may have put rows there that aren't its view's */
    if (model->feed->export(&shown, &model->message))
        model->input = INPUT_KEYS;
    model_rebuild(model);
}

static void type_line(struct model *model, int key)
{
    if (key == '\n')
        (model->input == INPUT_FILTER ? apply_filter : apply_export)(model);
    else if (key == TERMINAL_ESCAPE)
        model->input = INPUT_KEYS;
    else
        prompt_edit(&model->typed, key);
}

static void click(struct model *model, struct spot spot)
{
    struct pane *pane = model_pane(model);

    if (spot.kind == SPOT_TAB) {
        model_show_tab(model, spot.index);
        model_rebuild(model);
    } else if (pane->kind->click) {
        pane->kind->click(model, pane, spot);
    }
}

void input_handle_key(struct model *model, int key, struct spot clicked)
{
    /* A button's release is reported as a click on nothing. */
    if (key == TERMINAL_CLICK && clicked.kind == SPOT_NONE)
        return;
    if (key == TERMINAL_REPAINT) {
        run_action(model, key);
        return;
    }
    model->message.message[0] = '\0';
    if (model->input == INPUT_QUIT)
        answer_quit(model, key);
    else if (model->input == INPUT_SEARCH)
        type_search(model, key);
    else if (model->input == INPUT_FILTER || model->input == INPUT_EXPORT)
        type_line(model, key);
    else if (key == TERMINAL_CLICK)
        click(model, clicked);
    else if (key == TERMINAL_WHEEL_UP || key == TERMINAL_WHEEL_DOWN)
        for (int i = 0; i < WHEEL_ROWS; i++)
            run_action(model, key == TERMINAL_WHEEL_UP ? TERMINAL_UP : TERMINAL_DOWN);
    else
        run_action(model, key);
}
