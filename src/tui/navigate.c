#include "tui/navigate.h"

#include "base/short_name.h"
#include "base/text.h"
#include "tui/panes/page.h"

enum {
    TITLE_NAME_WIDTH = 48,
    TAB_WIDTH = 4,
    LINES_ABOVE = 8, /* the line that a source file opens at */
};

static void set_title(struct pane *pane, const char *name)
{
    char *shortened = short_name(name, TITLE_NAME_WIDTH, "...");

    snprintf(pane->title, sizeof pane->title, "%s", shortened);
    free(shortened);
}

/* In the details, a heading stands for the function that they are about. */
static bool find_function(struct model *model, struct row *found)
{
    const struct row *row = model_selected_row(model);

    *found = row ? *row : (struct row){0};
    if (row && !row->function && model->table.view == &view_details)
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

    struct pane *pane = model_open(model, &pane_table, &view_details);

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
                                     catalog_string(catalog, module->build_id)};

    if (!place.line) {
        error_format(
            &model->message,
            module->name[0] == '['
                ? "%s has no source lines."
                : "No lines for %s: build with -g, install its debug package, or use --symbols.",
            module->name);
        return;
    }

    struct pane *pane = model_open(model, &pane_table, &view_source);

    snprintf(pane->title, sizeof pane->title, "%s", text_base_name(place.file));
    pane->file = memory_copy_text(place.file);
    split_lines(pane, model->feed->read_source(model->feed->context, &request, &pane->note));
    pane->cursor = (struct cursor){.follows_row = true, .key = place.line, .index = place.line};
    model_rebuild(model);
    pane->cursor.first_visible = pane->cursor.index - MIN(pane->cursor.index, LINES_ABOVE);
}

void navigate_open_name(struct model *model)
{
    const struct row *row = model_selected_row(model);
    struct row function;

    if (row && model->table.view == &view_details && find_function(model, &function))
        row = &function;
    if (!row || !*row->name)
        return;

    const struct call_tree *tree = &model->engine.tree;
    uint32_t path = tree->modules.items[tree->functions.items[row->function].module].path;
    char *line = row->line && *row->file ? memory_format(":%u", row->line) : memory_copy_text("");
    char *text = memory_format("%s%s", row->file, line);
    const char *parts[] = {row->name, catalog_string(&model->feed->profile->catalog, path), text};
    struct pane *pane = model_open(model, &pane_page, NULL);

    for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
        vec_append(&pane->text, parts[i], strlen(parts[i]) + 1);
    pane->fill = page_fill_name;
    set_title(pane, "Full name");
    free(line);
    free(text);
}

static void pick_thread(struct model *model, const struct row *row)
{
    model->pick.thread_key = row->key;
    snprintf(model->pick.thread_label, sizeof model->pick.thread_label,
             row->tid ? "%.32s %u" : "%.32s", row->name, row->tid);
    model_show_view(model, metric_is_of_calls(model->metric) ? &view_calls : &view_functions);
}

static void pick_wait(struct model *model, const struct row *row)
{
    char *old_subject = model->pick.subject;

    model->pick.states = 1U << row->state;
    model->pick.subject = memory_copy_text(row->name);
    free(old_subject);
    model_show_view(model, &view_tree);
}

/* The cursor starts on the site, below any wrappers. */
static void open_origin(struct model *model, struct row row)
{
    const struct call_tree *tree = &model->engine.tree;
    struct pane *pane = model_open(model, &pane_table, &view_origin);
    size_t index = 0;

    for (uint32_t node = row.holding->leaf; node > row.holding->site;
         node = tree->nodes.items[node].parent)
        index++;
    pane->subject_key = view_origin_key(&model->feed->profile->catalog, row.holding->stack);
    set_title(pane, row.name);
    model_rebuild(model);
    cursor_select(&pane->cursor, &model->table.rows, index);
}

static const struct view *details_of(const struct view *view)
{
    if (view == &view_io || view == &view_latency)
        return &view_io_details;
    return view == &view_locks || view == &view_lock_sites ? &view_blame : NULL;
}

static void open_object(struct model *model, struct row row, const struct view *details)
{
    struct pane *pane = model_open(model, &pane_table, details);

    pane->subject_key = details == &view_blame ? row.key : row.io->object_key;
    snprintf(pane->title, sizeof pane->title, "%s", row.name);
    model_rebuild(model);
}

static void open_measured_row(struct model *model, const struct row *row)
{
    const struct view *view = model->table.view;

    if (row->holding) {
        open_origin(model, *row);
    } else if (details_of(view)) {
        open_object(model, *row, details_of(view));
    } else if (view == &view_lines || view == &view_addresses || view == &view_origin ||
               view->is_outline) {
        navigate_open_source(model);
    } else if (view == &view_modules) {
        struct pane *pane = model_open(model, &pane_table, &view_functions);

        pane->subject_key = row->key;
        set_title(pane, row->name);
        model_rebuild(model);
    } else if (view == &view_threads || view == &view_waits) {
        (view == &view_threads ? pick_thread : pick_wait)(model, row);
        model_pane(model)->cursor = (struct cursor){0};
        model_refresh(model);
    } else {
        navigate_open_details(model);
    }
}

void navigate_open_row(struct model *model)
{
    const struct row *row = model_selected_row(model);

    if (!navigate_row_hint(model))
        return;
    if (row->change)
        navigate_open_details(model);
    else
        open_measured_row(model, row);
}

const char *navigate_row_hint(const struct model *model)
{
    const struct row *row = model_selected_row(model);
    const struct view *view = model->table.view;

    if (!row)
        return NULL;
    if (row->change)
        return row->function ? "details" : NULL;
    if (row->holding)
        return "stack";
    if (details_of(view))
        return details_of(view) == &view_blame ? "blame"
               : row->io->is_unattributed      ? NULL
                                               : "details";
    if (view->is_outline)
        return row->function        ? "source"
               : !row->has_children ? NULL
               : row->is_open       ? "close"
                                    : "open";
    if (view == &view_lines || view == &view_addresses || view == &view_origin)
        return "source";
    if (view == &view_modules || view == &view_threads)
        return "functions";
    return view == &view_waits ? "stacks" : row->function ? "details" : NULL;
}

void navigate_open_stacks(struct model *model, const struct row *thread)
{
    struct pane *pane = model_open(model, &pane_table, &view_stacks);

    pane->thread_key = thread ? thread->key : 0;
    snprintf(pane->title, sizeof pane->title, "%s at the cursor",
             thread ? thread->name : "All threads");
    model_rebuild(model);
}

void navigate_toggle_page(struct model *model, const char *title,
                          void (*fill)(const struct model *, struct pane *, struct page *))
{
    bool was_open = model_pane(model)->fill == fill;

    if (!model_pane(model)->view)
        model_close(model);
    if (was_open)
        return;

    struct pane *pane = model_open(model, &pane_page, NULL);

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
        [LAYER_WAIT] = model->pick.states && model->metric == METRIC_WALL,
        [LAYER_THREAD] = model->pick.thread_key != 0,
        [LAYER_FILTER] = model->filter || query_picks_threads(&model->given) ||
                         query_picks_stacks(&model->given),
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
        model_show_view(model, &view_waits);
    } else if (layer == LAYER_THREAD) {
        model->pick.thread_key = 0;
        model_show_view(model, &view_threads);
    } else if (layer == LAYER_FILTER) {
        filter_free(model->filter);
        model->filter = NULL;
        model->filter_text.text[0] = '\0';
        model->given = (struct query_filter){0};
    }
    (layer == LAYER_FILTER ? model_refresh : model_rebuild)(model);
}
