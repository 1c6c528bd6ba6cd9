/* Asynchronous I/O, from submission to completion. */
#include "collect/hooked.h"

#include "store/io_object.h"

void hooked_name_request(struct hook_feed *feed, struct hooked_process *process,
                         struct request *request)
{
    if ((request->operation & CALL_OPERATION_MASK) >= IO_OPERATION_COUNT)
        return;
    request->object =
        request->fd == HOOK_REGISTERED_FILE
            ? lasting_object(&feed->recorder->lasting, "other", "[registered with io_uring]",
                             request->operation)
            : hooked_io_object(feed, process, request->fd, request->operation, request->stamp);
}

/* libc's threads move the bytes before anyone learns of it, so those count as seen from the start.
 */
void hooked_submit(struct hook_feed *feed, struct hooked_thread *thread)
{
    const struct hook_record *record = &thread->record.fields;
    bool is_of_ring = record->kind & CALL_IS_OF_RING;
    unsigned operation = record->kind & CALL_OPERATION_MASK;
    struct request request = {
        .stamp = record->stamp,
        .accounted_bytes =
            record->kind & CALL_IS_ACCOUNTED ? record->address >> CALL_LENDER_BITS : 0,
        .site = hooked_io_site(feed, thread),
        .fd = (int)record->detail,
        .operation = operation | IO_IS_ASYNCHRONOUS | (is_of_ring ? IO_IS_UPPER_BOUND : 0)};

    if (is_of_ring && thread->process->rings == RINGS_ARE_TRACED)
        return;
    hooked_name_request(feed, thread->process, &request);
    feed->kernel_io.seen[operation == CALL_WRITE] += request.accounted_bytes;
    feed->dropped += !requests_add(&thread->process->requests, record->amount, request, is_of_ring);
}

/* The result of opening is a descriptor, unless the file was registered instead. So an open
 * descriptor's name is never replaced, but only looked up again. */
static void note_opening(struct hook_feed *feed, struct hooked_process *process,
                         const struct request *request, struct completion done)
{
    if ((request->operation & CALL_OPERATION_MASK) == CALL_OPEN)
        descriptor_table_close(&process->descriptors,
                               &(struct hook_record){.address = (uint64_t)done.result,
                                                     .amount = 1,
                                                     .stamp = done.stamp});
    else if (!descriptor_table_is_open(&process->descriptors, (int)done.result))
        descriptor_table_name(&process->descriptors, &feed->recorder->lasting.catalog,
                              &(struct pool_record){.fields = {.kind = NAMING_COPY,
                                                               .detail = (uint32_t)done.result,
                                                               .stamp = done.stamp,
                                                               .address = (uint64_t)request->fd}});
}

void hooked_complete(struct hook_feed *feed, struct hooked_process *process, uint64_t key,
                     struct completion done)
{
    struct request *request = requests_find(&process->requests, key);

    if (!request)
        return;

    unsigned operation = request->operation & CALL_OPERATION_MASK;
    uint64_t bytes = done.result > 0 ? (uint64_t)done.result : 0;

    if (!request->object)
        hooked_name_request(feed, process, request);
    feed->kernel_io.seen[operation == CALL_WRITE] -=
        request->accounted_bytes - MIN(bytes, request->accounted_bytes);
    feed->borrowed += request->has_borrowed && !feed->sampler->is_paused;
    if (request->object && !(done.flags & COMPLETE_IS_VOID))
        hooked_io_add(feed,
                      (struct io_call){.site = request->site,
                                       .object = request->object,
                                       .duration_ns = hooked_to_ns(
                                           feed, done.stamp - MIN(request->stamp, done.stamp)),
                                       .result = done.result});
    if (done.result >= 0 && (operation == CALL_ACCEPT || operation == CALL_OPEN))
        note_opening(feed, process, request, done);
    request->stamp = done.stamp;
    /* After a write, what follows only gives the buffer back. */
    if (!(done.flags & COMPLETE_HAS_MORE) || operation == CALL_WRITE)
        requests_remove(&process->requests, key);
}
