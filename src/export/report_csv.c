#include "export/report.h"

#include <inttypes.h>

#include "base/text.h"

/* As RFC 4180 has it. A spreadsheet would run a cell that starts like a formula, so such a cell
 * gets the apostrophe that marks text. */
static void write_text_field(FILE *out, const char *text)
{
    AUTO_FREE char *escaped = text_escape(text, TEXT_FILE);
    char first = escaped[strspn(escaped, " ")];
    bool is_quoted = strpbrk(escaped, ",;\"") != NULL;

    if (is_quoted)
        fputc('"', out);
    if (first && strchr("=+-@", first))
        fputc('\'', out);
    for (const char *next = escaped; *next; next++) {
        if (*next == '"')
            fputc('"', out);
        fputc(*next, out);
    }
    if (is_quoted)
        fputc('"', out);
}

/* As in folded stacks, a semicolon within a name becomes a colon. */
static void write_stack(FILE *out, const struct call_tree *tree, uint32_t node)
{
    AUTO_FREE VEC(char) text = {0};
    AUTO_FREE u32_vec path = {0};

    for (call_tree_trace(tree, node, &path); path.count;) {
        for (const char *next = call_tree_function_name(tree, path.items[--path.count]); *next;
             next++)
            vec_push(&text, *next == ';' ? (char)':' : *next);
        if (path.count)
            vec_push(&text, ';');
    }
    vec_push(&text, '\0');
    write_text_field(out, text.items);
}

static void write_field(FILE *out, const struct call_tree *tree, const struct column *column,
                        const struct row *row, const struct scale *scale)
{
    struct datum datum = column->get(row);

    if (datum.is_missing)
        return;
    if (column->type == COLUMN_FLAG)
        fputs(datum.number ? "true" : "false", out);
    else if (datum.text)
        write_text_field(out, datum.text);
    else if (column->type == COLUMN_STACK)
        write_stack(out, tree, (uint32_t)datum.number);
    else if (column->type == COLUMN_GROWTH)
        fprintf(out, "%" PRId64 ".%03" PRId64, datum.number / 1000, datum.number % 1000);
    else if (column->type == COLUMN_ADDRESS)
        fprintf(out, "0x%" PRIx64, (uint64_t)datum.number);
    else
        fputs(units_format_bare(column_unit(column, scale), datum.number).text, out);
}

void report_write_csv(FILE *out, const struct report *report)
{
    const struct column *const *columns = report->table->layout->exported;
    size_t count = column_count_exported(columns, &report->table->scale);

    for (size_t i = 0; !report->written_rows && i < count; i++)
        fprintf(out, "%s%c", columns[i]->key, i + 1 < count ? ',' : '\n');
    for (size_t row = 0; row < report->table->rows.count; row++) {
        for (size_t i = 0; i < count; i++) {
            write_field(out, &report->engine->tree, columns[i], &report->table->rows.items[row],
                        &report->table->scale);
            fputc(i + 1 < count ? ',' : '\n', out);
        }
    }
}
