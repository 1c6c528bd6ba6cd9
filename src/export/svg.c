/* A flame graph in one SVG file, which draws without its script and zooms and searches with it. It
 * hangs from the top, as on the screen. */
#include "export/formats.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "export/svg_page.h"
#include "query/resources/overview.h"
#include "query/table/table.h"
#include "query/views/views.h"

enum {
    MAX_BOXES = 30000,
    HEAD_HEIGHT = 52,
    BOX_HEIGHT = 16,
};

#define MIN_LABELLED_SHARE 0.015

static void put_text(FILE *out, const char *text)
{
    AUTO_FREE char *escaped = text_escape(text, TEXT_FILE);

    for (const char *next = escaped; *next; next++) {
        if (strchr("<>&\"'", *next)) {
            fprintf(out, "&#%d;", *next);
        } else if (text_starts_with(next, "\ufffe") || text_starts_with(next, "\uffff")) {
            fputs("\ufffd", out); /* XML has no way to write those two */
            next += strlen("\ufffd") - 1;
        } else {
            fputc(*next, out);
        }
    }
}

/* A module has one hue, and its functions differ in lightness. */
static void put_colour(FILE *out, const struct row *row)
{
    uint64_t hue = hash_bytes(row->module, strlen(row->module)) % 250;
    uint64_t lightness = 70 + hash_bytes(row->name, strlen(row->name)) % 12;
    bool is_marker = !row->function || (row->name[0] == '[' && strcmp(row->name, "[kernel]") != 0);

    fprintf(out, "hsl(%" PRIu64 ",%d%%,%" PRIu64 "%%)", *row->module ? hue : 30, is_marker ? 0 : 70,
            lightness);
}

/* As on the screen: red for more and blue for less, the deeper the more of the box that is. */
static void put_change_colour(FILE *out, const struct change *change)
{
    double delta = (double)change_delta(change);
    double larger = (double)MAX(MAX(change->amounts[SIDE_OLD], change->amounts[SIDE_NEW]), 1);

    fprintf(out, "hsl(%d,%d%%,%.0f%%)", delta > 0 ? 0 : 220, delta != 0 ? 90 : 0,
            90 - 25 * MIN(fabs(delta) / larger, 1));
}

static void put_box(FILE *out, const struct scale *scale, const struct row *row, size_t level,
                    int64_t start)
{
    double whole = (double)MAX(scale->total, 1);
    double share = level ? (double)row->total / whole : 1;

    fprintf(out,
            "<svg x=\"%.4f%%\" y=\"%zu\" width=\"%.4f%%\" height=\"%d\" data-x=\"%" PRId64
            "\" data-w=\"%" PRId64 "\"%s><title>",
            100 * (double)start / whole, HEAD_HEIGHT + level * BOX_HEIGHT, 100 * share, BOX_HEIGHT,
            start, row->total, share < MIN_LABELLED_SHARE ? " class=\"thin\"" : "");
    put_text(out, units_format_share(row->total, scale->total).text);
    fprintf(out, ", %s%s", scale->is_estimate ? "~" : "",
            units_format(scale->unit, row->total).text);
    if (row->change)
        fprintf(out, ", was %s", units_format(scale->unit, row->change->amounts[SIDE_OLD]).text);
    fputs(": ", out);
    put_text(out, row->name);
    fputs(*row->module ? " in " : "", out);
    put_text(out, row->module);
    fprintf(out, "</title><rect width=\"100%%\" height=\"%d\" fill=\"", BOX_HEIGHT - 1);
    if (row->change)
        put_change_colour(out, row->change);
    else
        put_colour(out, row);
    fputs("\"/><text x=\"3\" y=\"12\">", out);
    put_text(out, row->name);
    fputs("</text></svg>\n", out);
}

static void put_head(FILE *out, const struct query_engine *engine, const struct table *table,
                     const struct change *whole, size_t level_count)
{
    AUTO_FREE char *title = overview_title(engine);

    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%zu\">\n"
            "<style>\n%s</style>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
            "<text id=\"title\" x=\"4\" y=\"20\">",
            HEAD_HEIGHT + level_count * BOX_HEIGHT, SVG_STYLE);
    put_text(out, title);
    fprintf(out, ", %s", units_format(table->scale.unit, table->scale.total).text);
    if (whole)
        fprintf(out, ", was %s; red is more, and blue less",
                units_format(table->scale.unit, whole->amounts[SIDE_OLD]).text);
    if (!table->scale.is_balance && !session_is_folded(&engine->profile->session))
        fprintf(out, " in %s", units_format(UNIT_NS, (int64_t)table->scale.duration_ns).text);
    fprintf(out,
            "</text>\n<text id=\"detail\" x=\"4\" y=\"44\">Click to zoom, / to search, Esc to "
            "reset.%s</text>\n"
            "<svg x=\"100%%\" overflow=\"visible\">"
            "<text id=\"matched\" x=\"-232\" y=\"20\" text-anchor=\"end\"/>"
            "<foreignObject x=\"-224\" y=\"4\" width=\"224\" height=\"26\">"
            "<input xmlns=\"http://www.w3.org/1999/xhtml\" id=\"search\" placeholder=\"Search\"/>"
            "</foreignObject></svg>\n",
            !table->is_limited ? ""
            : whole            ? " The smallest changes are left out, also from searches."
                               : " The narrowest boxes are left out, also from searches.");
}

void svg_write(FILE *out, const struct export_request *request)
{
    struct table table = {.view = &view_flame, .sort = &column_function, .limit = MAX_BOXES};
    struct row all = table_plain_row(0, "all");
    AUTO_FREE i64_vec starts = {0}; /* by depth, of the next box */
    struct comparison comparison = {0};

    if (request->baseline)
        comparison_init(&comparison, request->baseline, request->engine);
    query_run_for_boxes(request->engine, &request->query);
    if (request->baseline) {
        comparison_run(&comparison);
        comparison_fill(&comparison, &table);
        all.change = &comparison.whole;
    } else {
        table_fill(&table, request->engine);
    }
    vec_resize(&starts, 1);
    for (size_t i = 0; i < table.rows.count; i++)
        vec_resize(&starts, MAX(starts.count, (size_t)table.rows.items[i].depth + 2));
    put_head(out, request->engine, &table, all.change, starts.count);
    fputs("<g id=\"boxes\">\n", out);
    all.total = table.scale.total;
    put_box(out, &table.scale, &all, 0, 0);
    for (size_t i = 0; i < table.rows.count; i++) {
        const struct row *row = &table.rows.items[i];
        int64_t *start = &starts.items[row->depth];

        put_box(out, &table.scale, row, (size_t)row->depth + 1, *start);
        start[1] = *start;
        cells_add_to(start, row->total);
    }
    fputs("</g>\n<script><![CDATA[\n" SVG_SCRIPT "]]></script>\n</svg>\n", out);
    table_free(&table);
    comparison_free(&comparison);
}
