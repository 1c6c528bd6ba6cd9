/* The keys that choose and shape what is shown. */
#include "tui/keys/keys.h"

#include "query/views/views.h"
#include "tui/model/navigate.h"

void key_show_page(struct model *model, int key)
{
    if (key == 'o')
        navigate_toggle_page(model, "Output", page_fill_output);
    else
        navigate_toggle_page(model, "Notices", page_fill_notices);
}

static void show_metric(struct model *model, enum metric_id metric)
{
    if (!metric)
        return;
    model->metric = metric;
    if (model->shows_summary || !model_pane(model)->view || !model_has_tab(model, model->tab_index))
        model_show_tab(model, model->tab_index);
    model_rebuild(model);
}

static void show_resource(struct model *model, const struct resource *resource)
{
    const struct profile *profile = model->feed->profile;
    enum metric_id metric = resource == resource_of(model->metric)
                                ? model->metric
                                : overview_next_metric(resource, profile, METRIC_NONE);

    if (!metric)
        error_format(&model->message, "%s",
                     overview_explain_absence(profile, resource->metrics->id).text);
    if (metric && resource->first_view && resource != resource_of(model->metric)) {
        model->metric = metric;
        model_show_view(model, resource->first_view);
    }
    show_metric(model, metric);
}

void key_choose_resource(struct model *model, int key)
{
    if (key == '0') {
        model_show_tab(model, model->tab_index);
        model->shows_summary = true;
        model_rebuild(model);
    } else if (key - '1' < RESOURCE_COUNT) {
        show_resource(model, resources[key - '1']);
    }
}

/* A view that has a metric of its own gives way to one that shows the next. */
void key_next_metric(struct model *model)
{
    if (model->tabs.items[model->tab_index].view->metric)
        model_show_view(model, &view_functions);
    show_metric(model, overview_next_metric(resource_of(model->metric), model->feed->profile,
                                            model->metric));
}

void key_next_view(struct model *model, int key)
{
    size_t index = model->tab_index;

    do
        index = (index + (key == '\t' ? 1 : model->tabs.count - 1)) % model->tabs.count;
    while (!model_has_tab(model, index));
    model_show_tab(model, model->shows_summary ? model->tab_index : index);
    model_rebuild(model);
}

void key_move(struct model *model, int key)
{
    struct pane *pane = model_pane(model);
    enum motion motion;

    if (cursor_motion_of(key, &motion))
        pane->kind->move(model, pane, motion);
}

void key_enter(struct model *model)
{
    struct pane *pane = model_pane(model);

    if (pane->kind->enter)
        pane->kind->enter(model, pane);
}

void key_toggle_name(struct model *model)
{
    if (model_pane(model)->fill == page_fill_name)
        navigate_back(model);
    else
        navigate_open_name(model);
}

void key_start_prompt(struct model *model, int key)
{
    model->input = key == '/' ? INPUT_SEARCH : INPUT_FILTER;
    model->typed = model->filter_text;
    if (key == '/')
        model->search.text[0] = '\0';
}

void key_search_again(struct model *model, int key)
{
    struct pane *pane = model_pane(model);

    if (!model->search.text[0])
        error_format(&model->message, "There is no search; / starts one.");
    else if (!pane->kind->search(model, pane, key == 'n' ? 1 : -1))
        error_format(&model->message, "%s", model_explain_no_match(model));
}

void key_toggle_idle(struct model *model)
{
    const struct profile *profile = model->feed->profile;

    if (overview_lacks(profile, METRIC_WALL) && !model->hides_idle)
        error_format(&model->message, "%s", overview_explain_absence(profile, METRIC_WALL).text);
    else
        model->hides_idle ^= true;
    model_rebuild(model);
}

void key_move_sort(struct model *model, int key)
{
    if (model_pane(model)->kind->move_sort)
        model_pane(model)->kind->move_sort(model, model_pane(model), key == '>' || key == '.');
}

void key_reverse(struct model *model)
{
    struct pane *pane = model_pane(model);

    if (pane->kind->reverse)
        pane->kind->reverse(model, pane);
}

/* Details add up through recursion as they are, and folding it would drop calls of the function. */
void key_shape_tree(struct model *model, int key)
{
    struct pane *pane = model_pane(model);
    bool is_tree = pane->view && pane->view->is_tree && !pane->view->has_fixed_order;

    if (key == 'r' && is_tree && !pane->view->is_about_function) {
        pane->folds_recursion ^= true;
        pane->path.count = 0;
        error_format(&model->message,
                     pane->folds_recursion ? "Recursion is folded." : "Recursion is shown.");
    } else if (key == 'r' || !is_tree || !pane->kind->open_hot_path) {
        error_format(&model->message, "That key works in Tree and Callers.");
    } else if (key == 'f') {
        pane->folds_chains ^= true;
    } else {
        pane->kind->open_hot_path(model, pane);
        return;
    }
    model_rebuild(model);
}

void key_adjust(struct model *model, int key)
{
    struct pane *pane = model_pane(model);

    if (pane->kind->adjust)
        pane->kind->adjust(model, pane, key == '+');
}
