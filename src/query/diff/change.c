#include "query/diff/change.h"

#define MAX_RATIO 1e9

COLUMN_GETTER(get_old, .number = row->change->amounts[SIDE_OLD])
COLUMN_GETTER(get_new, .number = row->change->amounts[SIDE_NEW])
COLUMN_GETTER(get_delta, .number = change_delta(row->change))
COLUMN_GETTER(get_total_delta, .number = cells_subtract(row->change->totals[SIDE_NEW],
                                                        row->change->totals[SIDE_OLD]))

static struct datum get_ratio(const struct row *row)
{
    const int64_t *amounts = row->change->amounts;

    if (!amounts[SIDE_OLD] || !amounts[SIDE_NEW])
        return (struct datum){.number = amounts[SIDE_OLD] ? INT64_MIN : INT64_MAX,
                              .is_missing = amounts[SIDE_OLD] == amounts[SIDE_NEW]};

    double ratio = (double)change_delta(row->change) / (double)cells_magnitude(amounts[SIDE_OLD]);

    return (struct datum){
        .number = (int64_t)(MAX(MIN(ratio, MAX_RATIO), -MAX_RATIO) * COLUMN_WHOLE_PART)};
}

COLUMN_GETTER(get_noise, .number = row->change->is_noise)
COLUMN_GETTER(get_remark, .text = row->change->is_noise && change_delta(row->change) ? "noise" : "")

const struct column column_delta = {
    "delta",      "DELTA",   "the new amount less the old; for a function, in its own code",
    COLUMN_DELTA, get_delta, NULL};
const struct column column_ratio = {
    NULL, "CHANGE", "the same, as a part of the old amount", COLUMN_RATIO, get_ratio, NULL};
const struct column column_old = {"old", "OLD", "the amount before", COLUMN_SIDE, get_old, NULL};
const struct column column_new = {"new", "NEW", "the amount after", COLUMN_SIDE, get_new, NULL};
static const struct column column_total_delta = {
    "total_delta", "TOTAL",         "its delta with all that it calls",
    COLUMN_DELTA,  get_total_delta, NULL};
static const struct column column_noise = {.key = "noise", .type = COLUMN_FLAG, .get = get_noise};
static const struct column column_remark = {
    NULL,        "NOTE",     "noise: sampling alone could have made that difference",
    COLUMN_WORD, get_remark, NULL};

static void append(const struct column **columns, const struct column *column)
{
    while (*columns)
        columns++;
    *columns = column;
}

struct view change_layout(const struct view *view)
{
    struct view layout = {
        .shown = {&column_delta, &column_ratio, &column_remark, &column_old, &column_new},
        .optional = {&column_old, &column_total_delta, &column_new, &column_module}};

    if (view->compares_totals)
        append(layout.shown, &column_total_delta);
    for (const struct column *const *column = view->naming; *column; column++) {
        if ((*column)->heading)
            append(layout.shown, *column);
        if ((*column)->key)
            append(layout.exported, *column);
    }
    append(layout.exported, &column_old);
    append(layout.exported, &column_new);
    append(layout.exported, &column_delta);
    append(layout.exported, &column_noise);
    if (view->compares_totals)
        append(layout.exported, &column_total_delta);
    return layout;
}
