/* What the pages say. */
#include "tui/panes/page.h"

#include "query/table/summary.h"

enum {
    NOTICE_TERM_WIDTH = 2,
    FACT_TERM_WIDTH = 10,
};

void page_fill_notices(const struct model *model, struct page *page)
{
    const struct session *session = &model->feed->profile->session;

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

static void add_sentences(struct page *page, const row_vec *rows)
{
    const struct summary_topic *last = NULL;

    for (enum topic_rank rank = TOPIC_URGENT; rank <= TOPIC_USUAL; rank++) {
        for (size_t i = 0; i < rows->count; i++) {
            const struct summary_topic *topic = rows->items[i].data;

            if (topic->rank != rank)
                continue;
            page_add(page, topic == last ? "" : topic->title, rows->items[i].name);
            last = topic;
        }
    }
}

void page_fill_summary(const struct model *model, struct page *page)
{
    const struct session *session = &model->feed->profile->session;

    page->term_width = FACT_TERM_WIDTH;
    add_sentences(page, &model->table.rows);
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
    AUTO_FREE VEC(char) line = {0};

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
}

/* The text stands still while the user reads back. */
void page_fill_output(const struct model *model, struct page *page)
{
    struct pane *pane = model_pane(model);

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

void page_fill_name(const struct model *model, struct page *page)
{
    static const char *const terms[] = {"Name", "Module", "File"};
    const char *part = (const char *)model_pane(model)->text.items;

    page->term_width = FACT_TERM_WIDTH;
    for (size_t i = 0; i < ARRAY_COUNT(terms); i++, part += strlen(part) + 1)
        if (*part)
            page_add(page, terms[i], part);
}
