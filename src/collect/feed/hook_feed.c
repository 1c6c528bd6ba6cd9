#include "collect/feed/hook_feed.h"

#include "collect/record/symbol_records.h"

uint32_t feed_marker_site(struct hook_feed *feed, const struct feed_thread *thread,
                          const char *marker)
{
    return persistent_site(feed->persistent, thread->site_id,
                           symbol_records_marker(&feed->persistent->catalog, 0, marker));
}

uint32_t feed_extend_stack(struct hook_feed *feed, struct feed_thread *thread, uint32_t parent)
{
    uint32_t frame =
        process_code_frame(&thread->process->code, feed->recorder, thread->record.fields.address);

    return frame ? catalog_add_stack(&feed->persistent->catalog, parent, frame) : 0;
}
