#include "tui/model/times.h"

enum {
    USUAL_CHART_COLUMNS = 64,
    MIN_CHART_TICKS = 10,
};

void times_update(struct times *times)
{
    if (!times->is_frozen)
        times->all = profile_covered(times->profile, TIME_RANGE_ALL);
}

/* A range has the slices that start in it, so in merged history it widens to whole slices. */
static struct time_range snap(const struct times *times, struct time_range range)
{
    const struct slice *slice = vec_floor(&times->profile->slices, range.from_ns);

    if (slice && slice->end_ns > range.from_ns)
        range.from_ns = slice->start_ns;
    range.to_ns = MIN(range.to_ns, times->all.to_ns);
    return range;
}

struct time_range times_range(const struct times *times)
{
    uint64_t end_ns = times->all.to_ns;
    uint64_t recent_ns =
        times->is_recent && end_ns > TIMES_RECENT_NS ? end_ns - TIMES_RECENT_NS : 0;

    if (times_has_selection(times))
        return snap(times, times->selection);

    struct time_range range = {MAX(times->zero_ns, recent_ns), end_ns};
    bool is_merged_away = range.from_ns < end_ns && !profile_covered(times->profile, range).to_ns;

    return is_merged_away ? snap(times, range) : range;
}

static uint64_t chart_length_ns(const struct times *times)
{
    return MAX((times->all.to_ns - times->all.from_ns) >> times->zoom, 1);
}

static uint64_t step_ns(const struct times *times)
{
    size_t columns = times->chart_columns ? times->chart_columns : USUAL_CHART_COLUMNS;

    return ((chart_length_ns(times) - 1) / columns / TICK_NS + 1) * TICK_NS;
}

static uint64_t last_tick_ns(const struct times *times)
{
    return times->all.to_ns ? MAX((times->all.to_ns - 1) / TICK_NS * TICK_NS, times->all.from_ns)
                            : 0;
}

/* The last tick may be a sliver, so a cursor that stays at the end takes a whole step before it. */
static uint64_t cursor_ns(const struct times *times)
{
    uint64_t end_ns = times->all.to_ns / TICK_NS * TICK_NS;

    return times->has_cursor ? times->cursor_ns
                             : MAX(end_ns - MIN(step_ns(times), end_ns), times->all.from_ns);
}

struct time_range times_cursor(const struct times *times)
{
    return snap(times, (struct time_range){cursor_ns(times), cursor_ns(times) + step_ns(times)});
}

struct time_range times_chart(struct times *times)
{
    struct time_range cursor = times_cursor(times);
    uint64_t length_ns = chart_length_ns(times);
    uint64_t from_ns = MAX(times->chart_from_ns, cursor.to_ns - MIN(length_ns, cursor.to_ns));

    from_ns =
        MIN(MIN(from_ns, cursor.from_ns), times->all.to_ns - MIN(length_ns, times->all.to_ns));
    times->chart_from_ns = MAX(from_ns, times->all.from_ns);
    return (struct time_range){times->chart_from_ns, times->chart_from_ns + length_ns};
}

void times_place_cursor(struct times *times, uint64_t time_ns)
{
    times->has_cursor = true;
    times->cursor_ns =
        MIN(MAX(time_ns / TICK_NS * TICK_NS, times->all.from_ns), last_tick_ns(times));
    if (times->is_selecting)
        times->selection =
            (struct time_range){MIN(times->anchor_ns, times->cursor_ns),
                                MAX(times->anchor_ns, times->cursor_ns) + step_ns(times)};
}

static uint64_t shifted(uint64_t time_ns, int64_t change_ns)
{
    return change_ns < 0 ? time_ns - MIN((uint64_t)-change_ns, time_ns)
                         : time_ns + (uint64_t)change_ns;
}

void times_move_cursor(struct times *times, int64_t steps)
{
    times_place_cursor(times, shifted(cursor_ns(times), steps * (int64_t)step_ns(times)));
}

void times_zoom(struct times *times, bool zooms_in)
{
    uint64_t middle_ns = cursor_ns(times);

    if (zooms_in && chart_length_ns(times) / 2 >= MIN_CHART_TICKS * TICK_NS)
        times->zoom++;
    else if (!zooms_in && times->zoom)
        times->zoom--;
    times->chart_from_ns = middle_ns - MIN(chart_length_ns(times) / 2, middle_ns);
}

void times_select(struct times *times)
{
    times->is_selecting ^= true;
    times->played_at_ns = 0;
    times->anchor_ns = cursor_ns(times);
    times_place_cursor(times, times->anchor_ns);
}

void times_clear_selection(struct times *times)
{
    times->selection = (struct time_range){0};
    times->is_selecting = false;
    times->played_at_ns = 0;
}

static void select_second(struct times *times, bool is_first)
{
    uint64_t end_ns = times->all.to_ns / TICK_NS * TICK_NS;

    times_place_cursor(times, is_first ? 0 : end_ns - MIN(NS_PER_S, end_ns));
    times->selection = (struct time_range){times->cursor_ns, times->cursor_ns + NS_PER_S};
}

/* Returns whether there was room to move. */
static bool shift(struct times *times, int64_t change_ns)
{
    struct time_range *selection = &times->selection;
    uint64_t length_ns = selection->to_ns - selection->from_ns;
    uint64_t old_ns = length_ns ? selection->from_ns : cursor_ns(times);

    if (change_ns > 0 && (length_ns ? selection->to_ns : old_ns + TICK_NS) >= times->all.to_ns)
        return false;
    times->is_selecting = false;
    times_place_cursor(times, shifted(old_ns, change_ns));
    if (length_ns)
        *selection = (struct time_range){times->cursor_ns, times->cursor_ns + length_ns};
    return true;
}

void times_step(struct times *times, bool goes_forward, bool needs_selection)
{
    uint64_t length_ns = times_has_selection(times)
                             ? times->selection.to_ns - times->selection.from_ns
                             : step_ns(times);

    times->played_at_ns = 0;
    if (needs_selection && !times_has_selection(times))
        select_second(times, goes_forward);
    else
        shift(times, goes_forward ? (int64_t)length_ns : -(int64_t)length_ns);
}

void times_toggle_play(struct times *times, bool needs_selection)
{
    times->played_at_ns = times->played_at_ns ? 0 : clock_now_ns();
    if (!times->played_at_ns)
        return;
    if (needs_selection && !times_has_selection(times))
        select_second(times, true);
    else if (!times->has_cursor || !shift(times, (int64_t)TICK_NS))
        shift(times, -INT64_MAX);
}

void times_play_on(struct times *times)
{
    uint64_t passed_ns = (clock_now_ns() - times->played_at_ns) / TICK_NS * TICK_NS;

    if (times->played_at_ns && passed_ns)
        times->played_at_ns =
            shift(times, (int64_t)passed_ns) ? times->played_at_ns + passed_ns : 0;
}
