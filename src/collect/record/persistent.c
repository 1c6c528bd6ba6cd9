#include "collect/record/persistent.h"

#include "collect/record/symbol_records.h"

enum {
    MIN_RENEWAL_BYTES = 2 << 20,
};

void persistent_init(struct persistent *persistent)
{
    *persistent = (struct persistent){.renewal_bytes = MIN_RENEWAL_BYTES};
    catalog_init(&persistent->catalog);
}

void persistent_free(struct persistent *persistent)
{
    catalog_copy_reset(&persistent->copy);
    catalog_copy_reset(&persistent->back);
    catalog_free(&persistent->catalog);
}

uint32_t persistent_object_site(struct persistent *persistent, uint32_t thread, uint32_t stack,
                                uint32_t object)
{
    return catalog_intern(&persistent->catalog, TABLE_SERIES,
                          &(struct series_def){0, thread, stack, object});
}

uint32_t persistent_site(struct persistent *persistent, uint32_t thread, uint32_t stack)
{
    return persistent_object_site(persistent, thread, stack, 0);
}

void persistent_move_site(struct persistent *persistent, uint32_t *site, uint32_t thread)
{
    struct series_def series = *catalog_series(&persistent->catalog, *site);

    if (*site)
        *site = persistent_object_site(persistent, thread, series.stack, series.object);
}

uint32_t persistent_object(struct persistent *persistent, const char *kind, const char *name,
                           uint64_t address)
{
    struct object_def object = {.address = address,
                                .kind = catalog_add_string(&persistent->catalog, kind)};

    object.name = catalog_add_string(&persistent->catalog, name);
    return catalog_intern(&persistent->catalog, TABLE_OBJECT, &object);
}

static void follow_epoch(struct persistent *persistent, struct tick_writer *ticks)
{
    if (persistent->epoch == ticks->epoch)
        return;
    catalog_copy_reset(&persistent->copy);
    catalog_copy_reset(&persistent->back);
    persistent->copy = (struct catalog_copy){.from = &persistent->catalog, .to = &ticks->catalog};
    persistent->back = (struct catalog_copy){.from = &ticks->catalog, .to = &persistent->catalog};
    persistent->epoch = ticks->epoch;
}

static struct series_def copy_site(struct catalog_copy *copy, struct series_def series)
{
    series.thread = catalog_copy_entry(copy, TABLE_THREAD, series.thread);
    series.stack = catalog_copy_entry(copy, TABLE_STACK, series.stack);
    series.object = catalog_copy_entry(copy, TABLE_OBJECT, series.object);
    return series;
}

struct series_def persistent_export(struct persistent *persistent, struct tick_writer *ticks,
                                    uint32_t site)
{
    follow_epoch(persistent, ticks);
    return copy_site(&persistent->copy, *catalog_series(&persistent->catalog, site));
}

uint32_t persistent_import(struct persistent *persistent, struct tick_writer *ticks,
                           struct series_def series)
{
    follow_epoch(persistent, ticks);
    series = copy_site(&persistent->back, series);
    return persistent_object_site(persistent, series.thread, series.stack, series.object);
}

void persistent_set_symbol(struct persistent *persistent, struct code_frame frame,
                           const struct source_chain *chain)
{
    struct catalog *catalog = &persistent->catalog;

    if (catalog_count(catalog, TABLE_FRAME) <= 1)
        return;

    struct frame_def key = {.offset = frame.offset,
                            .module = symbol_records_module(catalog, frame.module)};
    uint32_t id = catalog_find(catalog, TABLE_FRAME, &key);

    if (id)
        catalog_set_symbol(catalog, id, symbol_records_rank(chain),
                           symbol_records_location(catalog, chain));
}

void persistent_name_thread(struct persistent *persistent, const struct thread_def *thread,
                            const char *name)
{
    uint32_t id = catalog_find(&persistent->catalog, TABLE_THREAD, thread);

    if (id)
        catalog_set_thread_name(&persistent->catalog, id,
                                catalog_add_string(&persistent->catalog, name));
}

void persistent_renew(struct persistent *persistent,
                      void (*keep)(void *context, struct catalog_copy *copy), void *context)
{
    if (catalog_bytes(&persistent->catalog) < persistent->renewal_bytes)
        return;

    struct catalog old = persistent->catalog;
    struct catalog_copy copy = {.from = &old, .to = &persistent->catalog};

    catalog_init(&persistent->catalog);
    keep(context, &copy);
    catalog_copy_reset(&copy);
    catalog_free(&old);
    persistent->epoch = 0;
    persistent->renewal_bytes = MIN_RENEWAL_BYTES + 2 * catalog_bytes(&persistent->catalog);
}
