#include "store/snapshot/profile_save.h"

#include "store/catalog_copy.h"
#include "store/snapshot/tick_writer.h"

struct saver {
    struct tick_writer ticks;
    struct catalog_copy copy;
    struct snapshot_writer *snapshot;
};

static bool hand_over(struct saver *saver, struct error *error)
{
    size_t size_bytes = saver->ticks.out.count;

    saver->ticks.out.count = 0;
    return snapshot_writer_append(saver->snapshot, saver->ticks.out.items, size_bytes, error);
}

/* A slice that has no length stands for what was carried over. */
static void close_slice(struct saver *saver, const struct slice *slice)
{
    if (slice->end_ns)
        tick_writer_close_tick(&saver->ticks, slice->start_ns, slice->end_ns);
    else
        tick_writer_close_carried(&saver->ticks);
}

/* A merged slice can be too large for one epoch. It then goes out as several ticks with the same
 * times, which a reader joins again. */
static bool save_slice(struct saver *saver, const struct slice *slice, struct error *error)
{
    for (size_t i = 0; i < slice->cells.count; i++) {
        struct cell cell = slice->cells.items[i];

        cell.series = catalog_copy_entry(&saver->copy, TABLE_SERIES, cell.series);
        vec_push(&saver->ticks.cells, cell);
        if (i % 64 == 0 &&
            (tick_writer_wants_keyframe(&saver->ticks) || tick_writer_is_full(&saver->ticks))) {
            close_slice(saver, slice);
            tick_writer_keyframe(&saver->ticks);
            catalog_copy_reset(&saver->copy);
            if (!hand_over(saver, error))
                return false;
        }
    }
    close_slice(saver, slice);
    return hand_over(saver, error);
}

bool profile_save(const struct profile *profile, struct snapshot_writer *snapshot,
                  struct error *error)
{
    const struct session *session = &profile->session;
    struct saver saver = {.snapshot = snapshot};
    bool is_saved = true;

    tick_writer_init(&saver.ticks);
    saver.copy = (struct catalog_copy){.from = &profile->catalog, .to = &saver.ticks.catalog};
    for (size_t i = 0; i < session->properties.count; i++)
        tick_writer_set_property(&saver.ticks, session->properties.items[i].key,
                                 session->properties.items[i].value);
    for (size_t i = 0; i < session->notices.count; i++)
        tick_writer_add_notice(&saver.ticks, session->notices.items[i]);

    if (profile->kept.from_ns || profile->kept.to_ns != PROFILE_NO_END)
        tick_writer_add_notice(&saver.ticks, "this is an excerpt, saved under --from or --to");

    if (profile->carried.count)
        is_saved = save_slice(&saver, &(struct slice){.cells = profile->carried}, error);
    for (size_t i = 0; is_saved && i < profile->slices.count; i++)
        is_saved = save_slice(&saver, &profile->slices.items[i], error);
    if (!profile->is_cut)
        tick_writer_end(&saver.ticks);
    is_saved = is_saved && hand_over(&saver, error) && snapshot_writer_flush(snapshot, error);

    catalog_copy_reset(&saver.copy);
    tick_writer_free(&saver.ticks);
    return is_saved;
}
