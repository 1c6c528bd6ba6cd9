#include "query/table/column.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"

COLUMN_SHARED_GETTER(column_get_name, .text = row->name)
COLUMN_SHARED_GETTER(column_get_module, .text = row->module)
COLUMN_SHARED_GETTER(column_get_file, .text = row->file)
COLUMN_SHARED_GETTER(column_get_self, .number = row->self)
COLUMN_SHARED_GETTER(column_get_total, .number = row->total)
COLUMN_SHARED_GETTER(column_get_number, .number = (int64_t)row->number)
COLUMN_GETTER(get_line, .number = row->line)
COLUMN_GETTER(get_depth, .number = row->depth)
COLUMN_GETTER(get_pid, .number = ((const struct thread_usage *)row->data)->pid)
COLUMN_GETTER(get_tid, .number = ((const struct thread_usage *)row->data)->tid)

const struct column column_function = {
    "function",
    "FUNCTION",
    "its name, or module+0xSTART in stripped code; a caller that left by a tail call is missing",
    COLUMN_NAME,
    column_get_name,
    NULL};
const struct column column_module = {
    "module",    "MODULE",          "the program or library that holds the code",
    COLUMN_TEXT, column_get_module, NULL};
const struct column column_module_name = {"module",    "MODULE",        "a program or library",
                                          COLUMN_NAME, column_get_name, NULL};
const struct column column_file = {.key = "file", .type = COLUMN_TEXT, .get = column_get_file};
const struct column column_line = {.key = "line", .type = COLUMN_NUMBER, .get = get_line};
const struct column column_source = {
    NULL,          "SOURCE",        "file and line, where there is debug information",
    COLUMN_SOURCE, column_get_file, NULL};
const struct column column_depth = {.key = "depth", .type = COLUMN_NUMBER, .get = get_depth};
const struct column column_pid = {"pid", "PID", "the process", COLUMN_NUMBER, get_pid, NULL};
const struct column column_tid = {"tid", "TID", "the thread", COLUMN_NUMBER, get_tid, NULL};
const struct column column_self = {
    "self",
    "SELF",
    "the part of this code itself; for memory, with the allocation wrappers that it calls",
    COLUMN_SHARE,
    column_get_self,
    NULL};
const struct column column_total = {
    "total", "TOTAL", "its part with all that it calls", COLUMN_SHARE, column_get_total, NULL};
const struct column column_share = {"total",      "SHARE",          "its part of all rows together",
                                    COLUMN_SHARE, column_get_total, NULL};
const struct column column_path_share = {
    "total",      "SHARE",          "the top row's own part, as far as it came by this path",
    COLUMN_SHARE, column_get_total, NULL};
const struct column column_self_amount = {NULL,
                                          "TIME",
                                          "SELF as a time, or for bytes and counts as a percentage",
                                          COLUMN_ALTERNATE_UNIT,
                                          column_get_self,
                                          NULL};
const struct column column_total_amount = {
    NULL,
    "TIME",
    "the same as a time, or for bytes and counts as a percentage",
    COLUMN_ALTERNATE_UNIT,
    column_get_total,
    NULL};
const struct column column_trend = {
    NULL,         "TREND",          "how it went over this range, scaled to its own peak",
    COLUMN_TREND, column_get_total, NULL};

/* Sets of types, with a bit for each. */
#define TYPE(name) (1U << COLUMN_##name)
#define TEXT_TYPES (TYPE(TEXT) | TYPE(NAME) | TYPE(WORD) | TYPE(SOURCE))
#define SPARSE_TYPES                                                                               \
    (TYPE(SPARSE_COUNT) | TYPE(SPARSE_BYTES) | TYPE(SPARSE_DURATION) | TYPE(BYTE_RATE) | TYPE(PART))
#define SCALED_TYPES (TYPE(AMOUNT) | TYPE(SHARE) | TYPE(SIDE) | TYPE(DELTA))
#define ASCENDING_TYPES                                                                            \
    (TEXT_TYPES | TYPE(NUMBER) | TYPE(FLAG) | TYPE(ADDRESS) | TYPE(TIME) | TYPE(STACK) |           \
     TYPE(TREND))

bool column_is_text(const struct column *column)
{
    return TEXT_TYPES >> column->type & 1;
}

enum unit column_unit(const struct column *column, const struct scale *scale)
{
    return SCALED_TYPES >> column->type & 1 ? scale->unit : UNIT_COUNT;
}

bool column_is_sparse(const struct column *column)
{
    return SPARSE_TYPES >> column->type & 1;
}

const struct column column_own = {.key = "own", .type = COLUMN_SHARE, .get = column_get_self};

size_t column_count_exported(const struct column *const *columns, const struct scale *scale)
{
    size_t count = 0;

    while (columns[count] && (columns[count] != &column_own || scale->is_by_site))
        count++;
    return count;
}

const char *column_heading(const struct column *column, const struct scale *scale)
{
    if (scale->unit == UNIT_NS)
        return column->heading;
    if (column == &column_self && scale->is_by_site)
        return "OWN";
    if (column == &column_share || column == &column_path_share)
        return scale->unit == UNIT_BYTES ? "BYTES" : "COUNT";
    return column->type == COLUMN_ALTERNATE_UNIT ? "SHARE" : column->heading;
}

/* Where gains and losses cancel, a share of what is left would mislead. */
bool column_is_void(const struct column *column, const struct scale *scale)
{
    if (column->type == COLUMN_ALTERNATE_UNIT)
        return scale->unit != UNIT_NS && scale->bulk > scale->total;
    return (column->type == COLUMN_RATE && scale->is_balance) ||
           (column->type == COLUMN_TREND && scale->is_timeless);
}

static char *format_amount(int64_t amount, enum unit unit, bool is_estimate)
{
    return memory_format("%s%s", is_estimate && amount ? "~" : "", units_format(unit, amount).text);
}

char *column_format_rate(int64_t amount, enum unit unit, uint64_t duration_ns)
{
    if (unit == UNIT_NS)
        return memory_copy_text(units_format_share(amount, (int64_t)duration_ns).text);

    double per_second = duration_ns ? (double)amount * NS_PER_S / (double)duration_ns : 0;

    return memory_format("%s/s",
                         units_format(unit, (int64_t)MAX(MIN(per_second, 1e18), -1e18)).text);
}

static char *format_marked(struct datum datum, enum unit unit, bool is_estimate)
{
    return memory_format("%s%s%s",
                         datum.is_upper_bound ? "<"
                         : is_estimate        ? "~"
                                              : "",
                         units_format(unit, datum.number).text, datum.is_lower_bound ? "+" : "");
}

static char *format_ratio(int64_t millionths)
{
    if (millionths == INT64_MAX || millionths == INT64_MIN)
        return memory_copy_text(millionths > 0 ? "new" : "gone");
    return memory_format("%+.*f%%", cells_magnitude(millionths) < COLUMN_WHOLE_PART,
                         100.0 * (double)millionths / COLUMN_WHOLE_PART);
}

char *column_format(const struct column *column, const struct row *row, const struct scale *scale)
{
    struct datum datum = column->get(row);
    bool is_estimate = datum.is_estimate || (scale->is_estimate && !row->is_exact);

    if (datum.is_missing || column_is_void(column, scale) ||
        (column_is_sparse(column) && !datum.number))
        return memory_copy_text("");
    if (column->format)
        return column->format(row, scale);
    switch (column->type) {
    case COLUMN_EXACT_COUNT:
        return memory_copy_text(units_format(UNIT_COUNT, datum.number).text);
    case COLUMN_CORES:
        return column_format_rate(datum.number, UNIT_NS, scale->duration_ns);
    case COLUMN_TEXT:
    case COLUMN_NAME:
    case COLUMN_WORD:
        return memory_copy_text(datum.text);
    case COLUMN_SOURCE:
        return row->line ? memory_format("%s:%" PRIu32, text_base_name(datum.text), row->line)
                         : memory_copy_text(text_base_name(datum.text));
    case COLUMN_ADDRESS:
        return memory_format("0x%" PRIx64, (uint64_t)datum.number);
    case COLUMN_TIME:
        return memory_format("%.1f s", (double)datum.number / NS_PER_S);
    case COLUMN_SHARE:
    case COLUMN_ALTERNATE_UNIT:
        if ((column->type == COLUMN_SHARE) == (scale->unit == UNIT_NS))
            return memory_copy_text(units_format_share(datum.number, scale->total).text);
        return format_amount(datum.number, scale->unit, is_estimate);
    case COLUMN_AMOUNT:
        return format_amount(datum.number, scale->unit, is_estimate);
    case COLUMN_BYTES:
        return format_amount(datum.number, UNIT_BYTES, is_estimate);
    case COLUMN_COUNT:
        return format_amount(datum.number, UNIT_COUNT, is_estimate);
    case COLUMN_DURATION:
        return format_marked(datum, UNIT_NS, datum.is_estimate);
    case COLUMN_SPARSE_COUNT:
        return format_marked(datum, UNIT_COUNT, is_estimate);
    case COLUMN_SPARSE_BYTES:
        return format_marked(datum, UNIT_BYTES, is_estimate);
    case COLUMN_BYTE_RATE:
        return column_format_rate(datum.number, UNIT_BYTES, scale->duration_ns);
    case COLUMN_SPARSE_DURATION:
        return format_marked(datum, UNIT_NS, is_estimate);
    case COLUMN_PART:
        return memory_copy_text(units_format_share(datum.number, COLUMN_WHOLE_PART).text);
    case COLUMN_SIDE:
    case COLUMN_DELTA:
        return memory_format("%s%s%s", column->type == COLUMN_DELTA && datum.number > 0 ? "+" : "",
                             units_format(scale->unit, datum.number).text,
                             scale->is_per_second && datum.number ? "/s" : "");
    case COLUMN_RATIO:
        return format_ratio(datum.number);
    default:
        return memory_format("%" PRId64, datum.number);
    }
}

uint64_t column_sort_key(const struct column *column, const struct row *row, size_t skipped)
{
    if (column == &column_function && row->name_rank)
        return row->name_rank;

    struct datum datum = column->get(row);
    uint64_t key = 0;

    if (!datum.text) {
        key = (uint64_t)datum.number ^ UINT64_C(1) << 63;
        return column_sorts_descending(column) ? ~key : key;
    }

    const char *text = column->type == COLUMN_SOURCE ? text_base_name(datum.text) : datum.text;

    text += strnlen(text, skipped);
    for (size_t i = 0; i < sizeof key; i++, text += *text != '\0')
        key = key << 8 | (uint8_t)*text;
    return key;
}

int column_compare(const struct column *column, const struct row *left, const struct row *right)
{
    struct datum first = column->get(left);
    struct datum second = column->get(right);

    if (column->type == COLUMN_SOURCE) {
        int order = strcmp(text_base_name(first.text), text_base_name(second.text));

        return order ? order : COMPARE(left->line, right->line);
    }
    if (column == &column_function && left->name_rank && right->name_rank)
        return COMPARE(left->name_rank, right->name_rank);
    if (column_is_text(column))
        return first.text == second.text ? 0 : strcmp(first.text, second.text);
    return column_sorts_descending(column) ? COMPARE(second.number, first.number)
                                           : COMPARE(first.number, second.number);
}

bool column_sorts_descending(const struct column *column)
{
    return !(ASCENDING_TYPES >> column->type & 1);
}
