/* What the pages say. */
#include "tui/panes/page.h"

#include "query/resources/summary.h"
#include "tui/keys/actions.h"

enum {
    HELP_TERM_WIDTH = 21,
    NOTICE_TERM_WIDTH = 2,
    FACT_TERM_WIDTH = 10,
};

void page_fill_help(const struct model *model, struct pane *pane, struct page *page)
{
    static const char *const terms[][2] = {
        {"+3 before a name",
         "a chain of three more calls, with no branches, is folded into this row"},
        {"a loop before it", "recursion is folded: deeper calls of the function count in this row"},
        {"~", "an estimate: the hooks sampled their events, or dropped some"},
        {"+ after a figure", "there may be more, which the hooks can't see"},
        {"< before a time", "an upper bound: the completion may have been seen late"},
        {"idle", "sleeping: waiting for work, a timer, a child or another thread"},
        {"blocked", "waiting for the disk, a file, a socket or a lock"},
        {"[kernel]", "time in the kernel, where its functions can't be seen"},
        {"[truncated]", "the root of stacks whose outer callers are unknown"},
        {"[unsampled]",
         "time or memory that has no stack, as in threads too short-lived for a sample"},
        {"[unattributed]", "bytes that the kernel counted and no hook saw"},
        {"[unknown]", "code outside every known mapping; in blame, a wait that ran out, or whose "
                      "holder is in another process"},
        {"[other]", "the lightest stacks, folded to stay under --max-memory; in Locks, those that "
                    "found no counters of their own"},
        {"Unseen", "what the view can't see; the Summary lists all of that"},
        {"a holder's I/O",
         "covers the last 256 calls of each hold; a quick run of like calls is one"},
        {"History", "minimum and maximum are those of whole steps; the stack at the cursor is the "
                    "one that lasted longest in its step"},
    };
    const struct pane *below = model_data_pane(model);

    (void)pane;
    page->term_width = HELP_TERM_WIDTH;
    for (const struct action *action = actions; action->run; action++)
        if (action->key_names && action_is_available(action, model))
            page_add(page, action->key_names, action->help);
    page_add(page, "", "");
    for (size_t i = 0; below->kind == &pane_table && model->table.layout->shown[i]; i++)
        page_add(page, column_heading(model->table.layout->shown[i], &model->table.scale),
                 model->table.layout->shown[i]->help);
    if (below->kind == &pane_table)
        page_add(page, "", "");
    for (size_t i = 0; i < ARRAY_COUNT(terms); i++)
        page_add(page, terms[i][0], terms[i][1]);
}

void page_fill_notices(const struct model *model, struct pane *pane, struct page *page)
{
    const struct session *session = &model->feed->profile->session;

    (void)pane;
    page->term_width = NOTICE_TERM_WIDTH;
    for (size_t i = 0; i < session->notices.count; i++)
        page_add(page, "!", session->notices.items[i]);
    if (!session->notices.count)
        page_add(page, "", "There are no notices.");
}

static void add_and_free(struct page *page, const char *term, char *text)
{
    page_add(page, term, text);
    free(text);
}

static void add_sentences(struct page *page, const row_vec *rows, const char *term,
                          const char *topic)
{
    for (size_t i = 0; i < rows->count; i++) {
        if (!strcmp(rows->items[i].module, topic)) {
            page_add(page, term, rows->items[i].name);
            term = "";
        }
    }
}

void page_fill_summary(const struct model *model, struct pane *pane, struct page *page)
{
    const struct session *session = &model->feed->profile->session;

    (void)pane;
    page->term_width = FACT_TERM_WIDTH;
    add_sentences(page, &model->table.rows, "Deadlock", SUMMARY_DEADLOCK);
    add_sentences(page, &model->table.rows, "CPU", SUMMARY_CPU);
    add_sentences(page, &model->table.rows, "Unseen", SUMMARY_UNSEEN);
    add_sentences(page, &model->table.rows, "Locks", SUMMARY_LOCKS);
    add_sentences(page, &model->table.rows, "I/O", SUMMARY_IO);
    add_sentences(page, &model->table.rows, "Memory", SUMMARY_MEMORY);
    add_sentences(page, &model->table.rows, "Waits", SUMMARY_WAITS);
    add_sentences(page, &model->table.rows, "Quality", SUMMARY_QUALITY);
    page_add(page, "", "");
    add_and_free(page, "Command", memory_format("%.400s", session_get(session, "command")));
    add_and_free(page, "Host",
                 memory_format("%s, Linux %s, %s", session_get(session, "host"),
                               session_get(session, "kernel"), session_get(session, "machine")));
    add_and_free(
        page, "Processor",
        memory_format("%s, %s CPUs", session_get(session, "cpu"), session_get(session, "cpus")));
    add_and_free(page, "Settings",
                 memory_format("%s with %s at %s Hz; %s %s", session_get(session, "collect"),
                               session_get(session, "backend"),
                               session_get(session, "frequency_hz"), session_get(session, "mode"),
                               session_get(session, "started")));
}

/* A carriage return starts its line again, as it would on a terminal. */
static void add_output_line(struct page *page, const uint8_t *bytes, size_t length)
{
    VEC(char) line = {0};

    for (size_t i = 0; i < length; i++) {
        if (bytes[i] == '\r' && i + 1 < length)
            line.count = 0;
        else if (bytes[i] == '\t')
            vec_append(&line, "        ", 8 - line.count % 8);
        else if (!bytes[i])
            vec_append(&line, "\\x00", 4);
        else if (bytes[i] != '\r')
            vec_push(&line, (char)bytes[i]);
    }
    vec_push(&line, '\0');
    page_add(page, "", line.items);
    vec_free(&line);
}

/* The text stands still while the user reads back. */
void page_fill_output(const struct model *model, struct pane *pane, struct page *page)
{
    if (pane->follows_end)
        model->feed->read_output(model->feed->context, &pane->text);
    if (!pane->text.count)
        page_add(page, "", "The command has written nothing so far.");
    for (size_t start = 0; start < pane->text.count;) {
        const uint8_t *line = pane->text.items + start;
        const uint8_t *end = memchr(line, '\n', pane->text.count - start);
        size_t length = end ? (size_t)(end - line) : pane->text.count - start;

        add_output_line(page, line, length);
        start += length + 1;
    }
}

void page_fill_name(const struct model *model, struct pane *pane, struct page *page)
{
    static const char *const terms[] = {"Name", "Module", "File"};
    const char *part = (const char *)pane->text.items;

    (void)model;
    page->term_width = FACT_TERM_WIDTH;
    for (size_t i = 0; i < ARRAY_COUNT(terms); i++, part += strlen(part) + 1)
        if (*part)
            page_add(page, terms[i], part);
}
