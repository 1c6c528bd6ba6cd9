/* Which time the screen shows: the recent past or all of it, a selected range, the history's cursor
 * and zoom, and playing. Times count from the start of the recording. */
#ifndef DPROF_TUI_MODEL_TIMES_H
#define DPROF_TUI_MODEL_TIMES_H

#include "base/clock.h"
#include "store/profile.h"

#define TIMES_RECENT_NS (10 * NS_PER_S)

/* With `profile` set, a zeroed structure shows everything. */
struct times {
    const struct profile *profile;
    struct time_range all; /* as of the last refresh, or of the freeze */
    bool is_frozen;
    bool is_recent;
    bool has_chosen;  /* between recent and all */
    uint64_t zero_ns; /* where the sums start */

    struct time_range selection; /* empty if there is none */
    bool is_selecting;           /* it reaches from the anchor to the cursor */
    uint64_t anchor_ns;

    bool has_cursor; /* otherwise it stays at the end */
    uint64_t cursor_ns;
    unsigned zoom;
    uint64_t chart_from_ns;
    size_t chart_columns; /* as of the last drawing */

    uint64_t played_at_ns; /* on the monotonic clock; 0 unless it is playing */
};

void times_update(struct times *times);
/* What the views sum over. */
struct time_range times_range(const struct times *times);
/* What the history's chart spans. It scrolls to keep the cursor in view. */
struct time_range times_chart(struct times *times);
/* The step that the cursor is on: a whole number of ticks, at least a column wide. */
struct time_range times_cursor(const struct times *times);

static inline bool times_has_selection(const struct times *times)
{
    return times->selection.to_ns > 0;
}

void times_place_cursor(struct times *times, uint64_t time_ns);
void times_move_cursor(struct times *times, int64_t steps);
void times_zoom(struct times *times, bool zooms_in);
/* Starts a selection at the cursor, or ends the one in progress. */
void times_select(struct times *times);
void times_clear_selection(struct times *times);

/* These move the selection along with the cursor. If there is none and `needs_selection` is set,
 * they start by selecting a second. */
void times_step(struct times *times, bool goes_forward, bool needs_selection);
void times_toggle_play(struct times *times, bool needs_selection);
/* Moves on by the time that has passed, and stops at the end. */
void times_play_on(struct times *times);

#endif
