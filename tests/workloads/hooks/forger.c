/* forger PID MODULE BUILD-ID OFFSET: writes into the pool that it is that process, and has read 777
 * bytes from descriptor 9, at that offset of that module. */
#include "../workload.h"

#include "abi/hook_record.h"

enum {
    OWN_POOL_BYTES = 16 << 20, /* as another user it has its own, of which the start is mapped */
    BIAS = 1 << 28,
};

static struct pool find_pool(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];

    while (maps && fgets(line, sizeof line, maps)) {
        if (strstr(line, POOL_NAME))
            return pool_view((void *)strtoul(line, NULL, 16), OWN_POOL_BYTES);
    }
    exit(2);
}

static void *append(struct pool_chunk *chunk, struct hook_record record, size_t payload_bytes)
{
    uint8_t *place = chunk->data + chunk->used_bytes;

    record.size_bytes = (uint16_t)(sizeof record + payload_bytes);
    memcpy(place, &record, sizeof record);
    chunk->used_bytes += record.size_bytes;
    return memset(place + sizeof record, 0, payload_bytes);
}

static void write_records(struct pool_chunk *chunk, char **arguments)
{
    struct hook_module *module =
        append(chunk, (struct hook_record){.type = HOOK_MODULE, .address = BIAS, .amount = BIAS},
               sizeof *module + 1024);
    uint64_t frame = BIAS + strtoul(arguments[4], NULL, 16);

    module->bias = BIAS;
    strncpy(module->path, arguments[2], 1023);
    for (const char *next = arguments[3]; next[0] && next[1]; next += 2)
        module->build_id[module->build_id_bytes++] =
            (uint8_t)strtoul((char[]){next[0], next[1], '\0'}, NULL, 16);
    memcpy(append(chunk, (struct hook_record){.type = HOOK_STACK, .kind = 1}, sizeof frame), &frame,
           sizeof frame);
    append(chunk,
           (struct hook_record){.type = HOOK_IO,
                                .kind = HOOK_IO_READ | HOOK_IO_HAS_STACK,
                                .detail = 9,
                                .timestamp = 1,
                                .amount = 777},
           0);
}

int main(int count, char **arguments)
{
    struct pool pool = find_pool();
    struct pool_slot *slot = &pool.slots[pool_take(pool.taken_slots, pool.slot_count) - 1];
    uint32_t pid = (uint32_t)number_argument(count, arguments, 1, 0);

    if (count != 5)
        return 2;
    slot->first_chunk = pool_take(pool.taken_chunks, pool.chunk_count);
    write_records(memset(&pool.chunks[slot->first_chunk - 1], 0, POOL_CHUNK_BYTES), arguments);
    slot->owner = (struct pool_owner){.timestamp = 1, .process = 1, .pid = pid, .tid = pid};
    SHARED_RELEASE(slot->ticket, 1);
    usleep(400000);
    return 0;
}
