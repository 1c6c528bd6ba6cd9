#include "tui/model/navigate.h"

#include "base/short_name.h"
#include "base/text.h"
#include "query/views/views.h"

enum {
    TITLE_NAME_WIDTH = 48,
    TAB_WIDTH = 4,
    LINES_ABOVE = 8, /* the line that a source file opens at */
};

static void set_title(struct pane *pane, const char *name)
{
    AUTO_FREE char *shortened = short_name(name, TITLE_NAME_WIDTH, "...");

    snprintf(pane->title, sizeof pane->title, "%s", shortened);
}

/* In the details, a heading stands for the function that they are about. */
static bool find_function(struct model *model, struct row *found)
{
    const struct row *row = model_selected_row(model);

    *found = row ? *row : (struct row){0};
    if (row && !row->function && model->table.view->is_about_function)
        *found = table_function_row(&model->engine,
                                    table_find_function(&model->engine, model->table.subject_key));
    return found->function ||
           error_set(&model->message,
                     row && row->change && *row->module
                         ? "Only the old side has that function."
                         : "That key needs a function; select one in Functions or Tree.");
}

void navigate_open_details(struct model *model)
{
    struct row row;

    if (!find_function(model, &row))
        return;

    struct pane *pane = model_open(model, &view_details);

    pane->subject_key = model->engine.tree.functions.items[row.function].key;
    set_title(pane, row.name);
    model_rebuild(model);
}

/* Takes the text. Tabs become spaces, since the terminal would show them as escapes. */
static void split_lines(struct pane *pane, char *text)
{
    size_t start = 0;

    for (const char *next = text; next && *next; next++) {
        if (*next == '\n')
            start = pane->text.count + 1;
        if (*next != '\r' || next[1] != '\n')
            vec_push(&pane->text, *next == '\n' ? '\0' : *next == '\t' ? ' ' : (uint8_t)*next);
        while (*next == '\t' && (pane->text.count - start) % TAB_WIDTH)
            vec_push(&pane->text, ' ');
    }
    vec_push(&pane->text, '\0');
    for (const char *line = (const char *)pane->text.items;
         line < (const char *)&vec_last(&pane->text); line += strlen(line) + 1)
        vec_push(&pane->lines, line);
    free(text);
}

void navigate_open_source(struct model *model)
{
    struct row row;

    if (!find_function(model, &row))
        return;

    const struct call_tree *tree = &model->engine.tree;
    const struct catalog *catalog = &model->feed->profile->catalog;
    const struct tree_module *module =
        &tree->modules.items[tree->functions.items[row.function].module];
    struct row place = row.line ? row : view_source_locate(&model->engine, row.function);
    struct source_request request = {place.file, catalog_string(catalog, module->path),
                                     catalog_string(catalog, module->build_id),
                                     &model->feed->profile->session, model->feed->source_folders};

    if (!place.line) {
        error_format(
            &model->message,
            module->name[0] == '['
                ? "%s has no source lines."
                : "No lines for %s: build with -g, install its debug package, or use --symbols.",
            module->name);
        return;
    }

    struct pane *pane = model_open(model, &view_source);

    snprintf(pane->title, sizeof pane->title, "%s", text_base_name(place.file));
    pane->file = memory_copy_text(place.file);
    split_lines(pane, model->feed->read_source(&request, &pane->note));
    pane->cursor = (struct cursor){.follows_row = true, .key = place.line, .index = place.line};
    model_rebuild(model);
    pane->cursor.first_visible = pane->cursor.index - MIN(pane->cursor.index, LINES_ABOVE);
}

void navigate_open_name(struct model *model)
{
    const struct row *row = model_selected_row(model);
    struct row function;

    if (row && model->table.view->is_about_function && find_function(model, &function))
        row = &function;
    if (!row || !*row->name)
        return;

    const struct call_tree *tree = &model->engine.tree;
    uint32_t path = tree->modules.items[tree->functions.items[row->function].module].path;
    AUTO_FREE char *line =
        row->line && *row->file ? memory_format(":%u", row->line) : memory_copy_text("");
    AUTO_FREE char *text = memory_format("%s%s", row->file, line);
    const char *parts[] = {row->name, catalog_string(&model->feed->profile->catalog, path), text};
    struct pane *pane = model_open(model, NULL);

    for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
        vec_append(&pane->text, parts[i], strlen(parts[i]) + 1);
    pane->fill = page_fill_name;
    set_title(pane, "Full name");
}

static void show_pick(struct model *model, const struct view *view)
{
    model_show_view(model, view);
    model_pane(model)->cursor = (struct cursor){0};
    model_refresh(model);
}

static void pick_thread(struct model *model, const struct row *row)
{
    const struct thread_usage *thread = row->data;
    const struct view *view = resource_of(model->metric)->thread_view;

    model->pick.thread_key = row->key;
    model->pick.thread_view = model->table.view;
    snprintf(model->pick.thread_label, sizeof model->pick.thread_label,
             thread->tid ? "%.32s %u" : "%.32s", row->name, thread->tid);
    show_pick(model, view ? view : &view_functions);
}

static void pick_wait(struct model *model, const struct row *row)
{
    const struct view_wait *wait = row->data;
    char *old_subject = model->pick.subject;

    model->pick.states = 1U << wait->state;
    model->pick.subject = memory_copy_text(wait->subject);
    model->pick.site_key = wait->site_key;
    snprintf(model->pick.site_label, sizeof model->pick.site_label, "%s", wait->site);
    model->pick.wait_view = model->table.view;
    free(old_subject);
    show_pick(model, &view_tree);
}

static struct view_subject find_subject(const struct model *model, const struct row *row)
{
    const struct view_enter *enter = &model->table.view->enter;

    return enter->find_subject ? enter->find_subject(&model->engine, row)
                               : (struct view_subject){.key = row->key};
}

static void open_view(struct model *model, const struct row *row)
{
    struct view_subject subject = find_subject(model, row);
    struct pane *pane = model_open(model, model->table.view->enter.view);

    pane->subject_key = subject.key;
    if (row->function)
        set_title(pane, row->name);
    else
        snprintf(pane->title, sizeof pane->title, "%s", row->name);
    model_rebuild(model);
    if (subject.row_index)
        cursor_select(&pane->cursor, &model->table.rows, subject.row_index);
}

/* A row of a comparison may be from the old side, so only its function can be followed. */
static enum enter_action action_for(const struct model *model, const struct row *row)
{
    enum enter_action action = model->table.view->enter.action;

    if (row->change)
        return ENTER_DETAILS;
    return action == ENTER_PICK_WAIT && find_subject(model, row).key ? ENTER_VIEW : action;
}

void navigate_open_row(struct model *model)
{
    const struct row *row = model_selected_row(model);

    if (!navigate_row_hint(model))
        return;
    switch (action_for(model, row)) {
    case ENTER_DETAILS:
        navigate_open_details(model);
        break;
    case ENTER_SOURCE:
        navigate_open_source(model);
        break;
    case ENTER_VIEW:
        open_view(model, row);
        break;
    case ENTER_PICK_THREAD:
        pick_thread(model, row);
        break;
    case ENTER_PICK_WAIT:
        pick_wait(model, row);
        break;
    }
}

const char *navigate_row_hint(const struct model *model)
{
    const struct row *row = model_selected_row(model);

    if (!row)
        return NULL;
    switch (action_for(model, row)) {
    case ENTER_DETAILS:
        return row->function ? "details" : NULL;
    case ENTER_SOURCE:
        return row->function        ? "source"
               : !row->has_children ? NULL
               : row->is_open       ? "close"
                                    : "open";
    case ENTER_PICK_WAIT:
        return "stacks";
    default:
        return find_subject(model, row).key ? model->table.view->enter.hint : NULL;
    }
}

void navigate_open_stacks(struct model *model, const struct row *thread)
{
    struct pane *pane = model_open(model, model_pane(model)->view->enter.view);

    pane->thread_key = thread ? thread->key : 0;
    snprintf(pane->title, sizeof pane->title, "%s at the cursor",
             thread ? thread->name : "All threads");
    model_rebuild(model);
}

void navigate_toggle_page(struct model *model, const char *title,
                          void (*fill)(const struct model *, struct page *))
{
    bool was_open = model_pane(model)->fill == fill;

    if (!model_pane(model)->view)
        model_close(model);
    if (was_open)
        return;

    struct pane *pane = model_open(model, NULL);

    pane->fill = fill;
    pane->follows_end = fill == page_fill_output;
    set_title(pane, title);
}

enum layer {
    LAYER_NONE,
    LAYER_SELECTING,
    LAYER_PANE,
    LAYER_SEARCH,
    LAYER_ZOOM,
    LAYER_WAIT,
    LAYER_THREAD,
    LAYER_FILTER,
    LAYER_SELECTION,
};

static enum layer innermost_layer(const struct model *model)
{
    const struct pane *pane = model_pane(model);
    const bool layers[] = {
        [LAYER_SELECTING] = model->times.is_selecting && pane->kind == &pane_history,
        [LAYER_PANE] = model->opened_count || model->shows_summary,
        [LAYER_SEARCH] = model->search.text[0] != '\0',
        [LAYER_ZOOM] = pane->kind == &pane_flame && pane->path.count,
        [LAYER_WAIT] = model->pick.states && metric_get(model->metric)->has_states,
        [LAYER_THREAD] = model->pick.thread_key != 0,
        [LAYER_FILTER] = model->filter || query_is_filtered(&model->given),
        [LAYER_SELECTION] = times_has_selection(&model->times),
    };

    for (enum layer layer = 0; layer < ARRAY_COUNT(layers); layer++)
        if (layers[layer])
            return layer;
    return LAYER_NONE;
}

const char *navigate_back_hint(const struct model *model)
{
    static const char *const hints[] = {
        [LAYER_SELECTING] = "cancel",  [LAYER_PANE] = "back",
        [LAYER_SEARCH] = "end search", [LAYER_ZOOM] = "zoom out",
        [LAYER_WAIT] = "all waits",    [LAYER_THREAD] = "all threads",
        [LAYER_FILTER] = "no filter",  [LAYER_SELECTION] = "no range",
    };

    return hints[innermost_layer(model)];
}

void navigate_back(struct model *model)
{
    enum layer layer = innermost_layer(model);

    if (layer == LAYER_SELECTING || layer == LAYER_SELECTION) {
        times_clear_selection(&model->times);
    } else if (layer == LAYER_PANE && model->opened_count) {
        model_close(model);
    } else if (layer == LAYER_PANE) {
        model->shows_summary = false;
    } else if (layer == LAYER_SEARCH) {
        model->search.text[0] = '\0';
    } else if (layer == LAYER_ZOOM) {
        model_pane(model)->path.count = 0;
    } else if (layer == LAYER_WAIT) {
        model->pick.states = 0;
        model_show_view(model, model->pick.wait_view);
    } else if (layer == LAYER_THREAD) {
        model->pick.thread_key = 0;
        model_show_view(model, model->pick.thread_view);
    } else if (layer == LAYER_FILTER) {
        filter_free(model->filter);
        model->filter = NULL;
        model->filter_text.text[0] = '\0';
        model->given = (struct query_filter){0};
    }
    (layer == LAYER_FILTER ? model_refresh : model_rebuild)(model);
}
