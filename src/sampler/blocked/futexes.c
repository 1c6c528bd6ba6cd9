#include "sampler/blocked/futexes.h"

#include "base/clock.h"

enum {
    MAX_FUTEXES = 1 << 15,
    MAX_FUTEXES_PER_STACK = 256,
    MAPS_COST_FACTOR = 200,
};

#define MAPS_ALLOWANCE_NS (5 * NS_PER_S) /* lets the first few processes be read at once */

struct known_futex {
    uint64_t shared_address; /* 0 if it is its process's own */
};

void futexes_free(struct futexes *futexes)
{
    vec_free(&futexes->known);
    map_free(&futexes->numbers);
    map_free(&futexes->shared);
    map_free(&futexes->counts);
}

static struct code_frame find_variable(const struct address_space *space, uint64_t address)
{
    vec_for_each (const struct mapping, mapping, &space->mappings) {
        uint64_t offset = address - mapping->bias;

        if (!mapping->is_resolved || mapping->is_copy || mapping->module->state != MODULE_LOADED)
            continue;
        vec_for_each (const GElf_Phdr, segment, &mapping->module->file.segments)
            if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) &&
                offset - segment->p_vaddr < segment->p_memsz)
                return (struct code_frame){mapping->module, offset};
    }
    return (struct code_frame){0};
}

struct place_search {
    uint64_t address;
    uint64_t place; /* 0 unless the memory is shared */
};

static void find_place(void *context, const struct maps_line *line)
{
    struct place_search *search = context;

    if (line->is_shared && search->address >= line->start && search->address < line->end)
        search->place = hash_mix(hash_mix(line->device, line->inode),
                                 line->file_offset + search->address - line->start) |
                        1;
}

/* Returns false if it is too soon to look. */
static bool find_shared_address(struct futexes *futexes, pid_t tid, uint64_t address,
                                struct known_futex *futex)
{
    struct place_search search = {.address = address};
    uint64_t now_ns = clock_now_ns();
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

    if (futexes->next_maps_ns > now_ns + MAPS_ALLOWANCE_NS ||
        !procfs_read_maps(tid, find_place, &search))
        return false;
    futexes->next_maps_ns = MAX(futexes->next_maps_ns, now_ns) +
                            (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) * MAPS_COST_FACTOR;
    if (search.place && !map_get(&futexes->shared, search.place))
        map_put(&futexes->shared, search.place, address);
    futex->shared_address = map_get(&futexes->shared, search.place);
    return true;
}

/* NULL if the futex is not to be told apart, or not yet. */
static const struct known_futex *find_futex(struct futexes *futexes, const struct thread *thread,
                                            uint64_t stack_hash, bool may_be_shared,
                                            uint64_t address)
{
    uint64_t key = hash_mix(thread->process->serial, address);
    uint64_t number = map_get(&futexes->numbers, key);
    uint64_t stack_key = hash_mix(thread->process->serial, stack_hash);
    uint64_t count = map_get(&futexes->counts, stack_key);
    struct known_futex futex = {0};

    if (number)
        return &futexes->known.items[number - 1];
    if (count == MAX_FUTEXES_PER_STACK ||
        (may_be_shared && !find_shared_address(futexes, thread->tid, address, &futex)))
        return NULL;
    map_put(&futexes->counts, stack_key, count + 1);
    vec_push(&futexes->known, futex);
    map_put(&futexes->numbers, key, futexes->known.count);
    return &vec_last(&futexes->known);
}

void futexes_identify(struct futexes *futexes, const struct thread *thread, uint64_t stack_hash,
                      bool may_be_shared, struct wait_cause *cause)
{
    if (futexes->known.count == MAX_FUTEXES)
        futexes_free(futexes);

    struct code_frame variable = find_variable(&thread->process->space, cause->argument);
    const struct known_futex *futex =
        find_futex(futexes, thread, stack_hash, may_be_shared && !variable.module, cause->argument);
    bool is_shared = futex && futex->shared_address;

    cause->pid = is_shared ? 0 : thread->process->pid;
    cause->address = is_shared ? futex->shared_address : futex ? cause->argument : 0;
    cause->variable = futex ? variable : (struct code_frame){0};
}
