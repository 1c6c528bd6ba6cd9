/* unwind-bench PID: copies stacks from a running process, and times dprof's warm unwinder beside
 * plain unw_step on the same copies. libunwind gets its best case: a large global cache, and all
 * memory from local buffers. Each line of output is one round: nanoseconds per frame for both. */
#define UNW_REMOTE_ONLY
#include <libunwind-ptrace.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "target/target.h"
#include "tracer/tracer.h"
#include "unwind/unwinder.h"

enum {
    SAMPLE_COUNT = 1000,
    STACK_BYTES = 63 * 1024,
    MAX_FRAMES = 1024,
    ROUNDS = 9,
    LIBUNWIND_CACHE_ENTRIES = 8192,
};

struct copied_sample {
    struct registers registers;
    struct stack_copy stack;
};

/* A loadable segment of a module, at its address in the target. */
struct segment {
    uint64_t address;
    uint64_t size_bytes;
    uint8_t *bytes;
};

struct bench {
    pid_t pid;
    struct target target;
    struct address_space *space;
    unw_addr_space_t libunwind;
    struct map finders; /* for each module, a libunwind-ptrace context that keeps its table */
    VEC(struct copied_sample) samples;
    VEC(struct segment) segments;
    const struct copied_sample *current;
    struct code_frame frames[MAX_FRAMES];
    uint64_t pcs[MAX_FRAMES];
    uint64_t outermost_sp;
};

/* For libunwind's accessors, whose argument may be a libunwind-ptrace context. */
static struct bench *accessed;

static void keep_sample(void *context, const struct tracer_reply *reply, const uint8_t *stack)
{
    struct bench *bench = context;

    if (reply->outcome == OUTCOME_REFUSED)
        exit(1);
    if (reply->outcome != OUTCOME_DONE)
        return;

    uint8_t *bytes = memcpy(memory_resize(NULL, reply->stack_bytes, 1), stack, reply->stack_bytes);

    vec_push(&bench->samples, (struct copied_sample){reply->state.registers,
                                                     {reply->call.sp, bytes, reply->stack_bytes}});
}

static void copy_sample(struct bench *bench, struct tracer *tracer)
{
    struct tracer_request request = {
        .type = TRACER_SAMPLE, .pid = bench->pid, .tid = bench->pid, .stack_bytes = STACK_BYTES};

    if (!tracer_send(tracer, &request) || !tracer_take_samples(tracer, clock_now_ns() + NS_PER_S))
        exit(1);
    usleep(1000);
}

/* libunwind-ptrace reads tables from files, and the vDSO has none. */
static void drop_vdso_samples(struct bench *bench)
{
    size_t kept = 0;

    for (size_t i = 0; i < bench->samples.count; i++) {
        struct copied_sample sample = bench->samples.items[i];
        const struct mapping *mapping =
            address_space_find(bench->space, sample.registers.values[ARCH_REGISTER_PC]);

        if (!mapping || strcmp(mapping->module->path, "[vdso]") != 0)
            bench->samples.items[kept++] = sample;
    }
    bench->samples.count = kept;
}

static void resolve(void *context, struct mapping *mapping)
{
    struct bench *bench = context;
    struct error error;

    module_table_resolve(&bench->target.modules, bench->pid, mapping, &error);
    map_put(&bench->finders, (uintptr_t)mapping->module, (uintptr_t)_UPT_create(bench->pid));
    for (size_t i = 0; i < mapping->module->file.segments.count; i++) {
        const GElf_Phdr *header = &mapping->module->file.segments.items[i];
        uint8_t *bytes = elf_file_read(&mapping->module->file,
                                       (struct elf_range){0, header->p_offset, header->p_filesz});

        if (header->p_type != PT_LOAD || !bytes) {
            free(bytes);
            continue;
        }
        vec_push(&bench->segments,
                 (struct segment){mapping->bias + header->p_vaddr, header->p_filesz,
                                  memory_resize(bytes, header->p_filesz + sizeof(unw_word_t), 1)});
    }
    vec_sort(&bench->segments, vec_compare_leading_key);
}

/* A context remembers one module, and would read /proc again at each change. */
static int find_proc_info(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t *info,
                          int needs_unwind_info, void *argument)
{
    const struct mapping *mapping = address_space_find(accessed->space, pc);

    (void)argument;
    if (!mapping || !mapping->is_resolved)
        return -UNW_EINVAL;
    return _UPT_find_proc_info(space, pc, info, needs_unwind_info,
                               map_get_pointer(&accessed->finders, (uintptr_t)mapping->module));
}

static int get_dyn_info_list_addr(unw_addr_space_t space, unw_word_t *address, void *argument)
{
    (void)space, (void)argument;
    *address = 0;
    return -UNW_ENOINFO;
}

static int access_mem(unw_addr_space_t space, unw_word_t address, unw_word_t *word, int writes,
                      void *argument)
{
    (void)space, (void)writes, (void)argument;
    if (stack_copy_read(&accessed->current->stack, address, sizeof *word, word))
        return 0;

    const struct segment *segment = vec_floor(&accessed->segments, address);

    if (!segment || address - segment->address >= segment->size_bytes)
        return -UNW_EINVAL;
    memcpy(word, segment->bytes + (address - segment->address), sizeof *word);
    return 0;
}

static int access_reg(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int writes,
                      void *argument)
{
    (void)space, (void)writes, (void)argument;
    if (number < 0 || number >= ARCH_REGISTER_COUNT)
        return -UNW_EBADREG;
    *value = accessed->current->registers.values[number];
    return 0;
}

static size_t walk_plainly(struct bench *bench, const struct copied_sample *sample)
{
    unw_cursor_t cursor;
    size_t count = 0;

    bench->current = sample;
    if (unw_init_remote(&cursor, bench->libunwind, NULL) < 0)
        return 0;
    do
        unw_get_reg(&cursor, UNW_REG_IP, &bench->pcs[count++]);
    while (count < MAX_FRAMES && unw_step(&cursor) > 0);
    return count;
}

static size_t walk_by_rules(struct bench *bench, const struct copied_sample *sample)
{
    struct unwind_request request = {.space = bench->space,
                                     .registers = &sample->registers,
                                     .stack = sample->stack,
                                     .resolve = resolve,
                                     .context = bench,
                                     .outermost_hint = bench->outermost_sp};
    struct unwind_result result = unwinder_walk(&request, bench->frames, MAX_FRAMES);

    bench->outermost_sp = result.last_sp;
    return result.count;
}

static bool walks_agree(struct bench *bench, const struct copied_sample *sample)
{
    size_t count = walk_by_rules(bench, sample);
    bool agrees = walk_plainly(bench, sample) == count;

    for (size_t i = 0; agrees && i < count; i++) {
        uint64_t address = bench->pcs[i] - (i > 0);
        const struct mapping *mapping = address_space_find(bench->space, address);

        agrees = mapping && mapping->module == bench->frames[i].module &&
                 address - mapping->bias == bench->frames[i].offset;
    }
    return agrees;
}

static double time_per_frame_ns(struct bench *bench,
                                size_t (*walk)(struct bench *, const struct copied_sample *))
{
    uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    size_t frames = 0;

    for (size_t i = 0; i < bench->samples.count; i++)
        frames += walk(bench, &bench->samples.items[i]);
    return (double)(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / (double)frames;
}

int main(int count, char **arguments)
{
    static struct bench bench;
    unw_accessors_t accessors = {.find_proc_info = find_proc_info,
                                 .put_unwind_info = _UPT_put_unwind_info,
                                 .get_dyn_info_list_addr = get_dyn_info_list_addr,
                                 .access_mem = access_mem,
                                 .access_reg = access_reg};
    struct tracer tracer;
    size_t agreeing = 0;

    if (count != 2 || !tracer_start(&tracer))
        return 2;
    bench.pid = (pid_t)strtol(arguments[1], NULL, 10);
    tracer.on_sample = keep_sample;
    tracer.context = &bench;
    while (bench.samples.count < SAMPLE_COUNT)
        copy_sample(&bench, &tracer);
    tracer_free(&tracer);
    target_find_threads(&bench.target, bench.pid);
    if (!target_process(&bench.target, bench.pid))
        return 1;
    bench.space = &target_process(&bench.target, bench.pid)->space;
    drop_vdso_samples(&bench);
    accessed = &bench;
    bench.libunwind = unw_create_addr_space(&accessors, 0);
    unw_set_caching_policy(bench.libunwind, UNW_CACHE_GLOBAL);
    unw_set_cache_size(bench.libunwind, LIBUNWIND_CACHE_ENTRIES, 0);

    for (size_t i = 0; i < bench.samples.count; i++)
        agreeing += walks_agree(&bench, &bench.samples.items[i]);
    printf("%zu %zu\n", agreeing, bench.samples.count);
    for (int round = 0; round < ROUNDS; round++) {
        double plain_ns = time_per_frame_ns(&bench, walk_plainly);

        printf("%.2f %.2f\n", time_per_frame_ns(&bench, walk_by_rules), plain_ns);
    }
    return 0;
}
