#include "store/snapshot/snapshot_load.h"

#include <inttypes.h>

#include "store/import/foreign_format.h"

enum {
    HEAD_BYTES = 64 * 1024,
};

void snapshot_load_init(struct snapshot_load *load, int fd, struct profile *profile)
{
    *load = (struct snapshot_load){0};
    snapshot_reader_init(&load->blocks, fd);
    tick_reader_init(&load->ticks, profile);
}

void snapshot_load_free(struct snapshot_load *load)
{
    snapshot_reader_free(&load->blocks);
    tick_reader_free(&load->ticks);
    if (load->folded)
        folded_reader_free(load->folded);
    free(load->folded);
    vec_free(&load->head);
}

static enum load_status stop_at_damage(struct snapshot_load *load, struct error *error)
{
    struct profile *profile = load->ticks.profile;

    profile->is_complete = false;
    profile->is_cut = true;
    error_format(error, "the snapshot is damaged or cut short at byte %" PRIu64 ": %s",
                 load->blocks.block_offset, error->message);
    if (!profile->seen_end_ns) {
        error_format(error, "%s; no data comes before that", error->message);
        return LOAD_FAILED;
    }
    error_format(error, "%s; the %s before that are intact", error->message,
                 units_format(UNIT_NS, (int64_t)profile->seen_end_ns).text);
    session_add_warning(&profile->session, error->message);
    return LOAD_DONE;
}

static enum load_status stop_at_end(struct snapshot_load *load, struct error *error)
{
    struct profile *profile = load->ticks.profile;

    if (!load->ticks.has_keyframe) {
        error_format(error, "the snapshot is cut short after its header, and holds no data");
        return LOAD_FAILED;
    }
    profile->is_cut = !profile->is_complete;
    if (profile->is_cut) {
        error_format(error, "the recording is incomplete: it was cut short after %s, or still runs",
                     units_format(UNIT_NS, (int64_t)profile->seen_end_ns).text);
        session_add_warning(&profile->session, error->message);
    }
    return LOAD_DONE;
}

static enum load_status refuse_text(const struct snapshot_load *load, struct error *error)
{
    if ((load->folded && load->folded->stack_count) ||
        foreign_format_by_content(load->head.items, load->head.count, error))
        return LOAD_FAILED;
    if (load->folded)
        error_format(error, "this is not a dprof snapshot, nor folded stacks: %s", error->message);
    else
        error_format(error, "this is not a dprof snapshot; make one with `dprof record`");
    return LOAD_FAILED;
}

static enum load_status take_text(struct snapshot_load *load, struct error *error)
{
    const byte_vec *text = &load->blocks.block;

    vec_append(&load->head, text->items, MIN(text->count, HEAD_BYTES - load->head.count));
    if (!load->folded_metric)
        return refuse_text(load, error);
    if (!load->folded) {
        load->folded = memory_zeroed(1, sizeof *load->folded);
        folded_reader_init(load->folded, load->ticks.profile, load->old_profile,
                           load->folded_metric, load->name);
    }
    if (!folded_reader_take(load->folded, text->items, text->count, error))
        return refuse_text(load, error);
    return text->count ? LOAD_PROGRESS : LOAD_DONE;
}

bool snapshot_load_is_paired(const struct snapshot_load *load)
{
    return load->folded && load->folded->layout == FOLDED_PAIRED;
}

bool snapshot_load_can_be_shown(const struct snapshot_load *load)
{
    return load->folded ? load->folded->layout == FOLDED_SINGLE : load->ticks.has_keyframe;
}

enum load_status snapshot_load_step(struct snapshot_load *load, struct error *error)
{
    const byte_vec *block = &load->blocks.block;

    switch (snapshot_reader_next(&load->blocks, error)) {
    case SNAPSHOT_BLOCK:
        return tick_reader_apply(&load->ticks, block->items, block->count, error)
                   ? LOAD_PROGRESS
                   : stop_at_damage(load, error);
    case SNAPSHOT_TEXT:
        return take_text(load, error);
    case SNAPSHOT_WAIT:
        return LOAD_WAIT;
    case SNAPSHOT_END:
        return stop_at_end(load, error);
    case SNAPSHOT_DAMAGED:
        return stop_at_damage(load, error);
    default:
        return LOAD_FAILED;
    }
}
