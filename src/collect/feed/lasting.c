#include "collect/feed/lasting.h"

#include "collect/symbol_records.h"

enum {
    MIN_RENEWAL_BYTES = 2 << 20,
};

void persistent_init(struct lasting *lasting)
{
    *lasting = (struct lasting){.renewal_bytes = MIN_RENEWAL_BYTES};
    catalog_init(&lasting->catalog);
}

void persistent_free(struct lasting *lasting)
{
    catalog_copy_reset(&lasting->copy);
    catalog_free(&lasting->catalog);
}

uint32_t persistent_object_site(struct lasting *lasting, uint32_t thread, uint32_t stack,
                                uint32_t object)
{
    return catalog_intern(&lasting->catalog, TABLE_SERIES,
                          &(struct series_def){0, thread, stack, object});
}

uint32_t persistent_site(struct lasting *lasting, uint32_t thread, uint32_t stack)
{
    return persistent_object_site(lasting, thread, stack, 0);
}

uint32_t persistent_object(struct lasting *lasting, const char *kind, const char *name,
                           uint64_t address)
{
    struct object_def object = {.address = address,
                                .kind = catalog_add_string(&lasting->catalog, kind)};

    object.name = catalog_add_string(&lasting->catalog, name);
    return catalog_intern(&lasting->catalog, TABLE_OBJECT, &object);
}

struct series_def persistent_export(struct lasting *lasting, struct tick_writer *ticks,
                                    uint32_t site)
{
    struct series_def series = *catalog_series(&lasting->catalog, site);

    if (lasting->epoch != ticks->epoch) {
        catalog_copy_reset(&lasting->copy);
        lasting->copy = (struct catalog_copy){.from = &lasting->catalog, .to = &ticks->catalog};
        lasting->epoch = ticks->epoch;
    }
    series.thread = catalog_copy_entry(&lasting->copy, TABLE_THREAD, series.thread);
    series.stack = catalog_copy_entry(&lasting->copy, TABLE_STACK, series.stack);
    series.object = catalog_copy_entry(&lasting->copy, TABLE_OBJECT, series.object);
    return series;
}

void persistent_set_symbol(struct lasting *lasting, struct code_frame frame,
                           const struct source_chain *chain)
{
    struct catalog *catalog = &lasting->catalog;

    if (catalog_count(catalog, TABLE_FRAME) <= 1)
        return;

    struct frame_def key = {.offset = frame.offset,
                            .module = symbol_records_module(catalog, frame.module)};
    uint32_t id = catalog_find(catalog, TABLE_FRAME, &key);

    if (id)
        catalog_set_symbol(catalog, id, symbol_records_rank(chain),
                           symbol_records_location(catalog, chain));
}

void persistent_name_thread(struct lasting *lasting, const struct thread_def *thread,
                            const char *name)
{
    uint32_t id = catalog_find(&lasting->catalog, TABLE_THREAD, thread);

    if (id)
        catalog_set_thread_name(&lasting->catalog, id, catalog_add_string(&lasting->catalog, name));
}

void persistent_renew(struct lasting *lasting,
                      void (*keep)(void *context, struct catalog_copy *copy), void *context)
{
    if (catalog_bytes(&lasting->catalog) < lasting->renewal_bytes)
        return;

    struct catalog old = lasting->catalog;
    struct catalog_copy copy = {.from = &old, .to = &lasting->catalog};

    catalog_init(&lasting->catalog);
    keep(context, &copy);
    catalog_copy_reset(&copy);
    catalog_free(&old);
    lasting->epoch = 0;
    lasting->renewal_bytes = MIN_RENEWAL_BYTES + 2 * catalog_bytes(&lasting->catalog);
}
