#include "arch/detour_plan.h"

#include <string.h>

enum {
    WORD_BYTES = sizeof(uintptr_t),
    IS_64_BIT = WORD_BYTES == 8,
    REGISTER_COUNT = 16,
    MAX_STEPS = 20,
    MAX_COLD_INSTRUCTIONS = 64,
    UNKNOWN = -1,
    /* Registers: */
    SP = 4,
    SI = 6,
    DI = 7,
    SPARE = 10, /* and the next one */
    CALLEE_SAVED = IS_64_BIT ? 0xf028 : 0xe8,
    /* Opcodes: */
    REX = 0x40,
    REX_W = 0x48,
    POP = 0x58,
    JUMP_IF_ZERO = 0x74,
    LOAD_CONSTANT = 0xb8,
    CALL = 0xe8,
    JUMP = 0xe9,
};

/* An instruction of the prologue. */
struct step {
    uint8_t offset;
    struct instruction instruction;
    struct register_step registers;
    int pushed_value;
};

/* A value goes by the register that had it at the entry. */
struct prologue {
    struct step steps[MAX_STEPS]; /* the last is the site */
    size_t count;
    int values[REGISTER_COUNT]; /* at the site */
};

struct writer {
    struct detour_code *code;
    size_t position;
    uint8_t offset; /* that the next bytes stand for */
    bool has_failed;
};

static const uint8_t *bytes_at(const struct detour_request *request, size_t offset)
{
    return request->segment.bytes + request->position + offset;
}

static size_t end_of(const struct step *step)
{
    return step->offset + step->instruction.size_bytes;
}

static bool is_push(const struct step *step)
{
    return step->instruction.effect == EFFECT_MOVE_SP && step->registers.source >= 0;
}

static bool is_leap(const struct instruction *instruction)
{
    return instruction->effect == EFFECT_JUMP || instruction->effect == EFFECT_BRANCH;
}

/* 32-bit code calls a function that returns its own return address. Returns the register, or -1. */
static int find_address_thunk(const struct detour_request *request, const struct step *step)
{
    int32_t distance;

    if (IS_64_BIT || *bytes_at(request, step->offset) != CALL)
        return UNKNOWN;
    memcpy(&distance, bytes_at(request, step->offset + 1U), sizeof distance);

    size_t position = request->position + end_of(step) + (size_t)distance;

    if (position >= request->segment.size_bytes || request->segment.size_bytes - position < 4)
        return UNKNOWN;

    const uint8_t *thunk = request->segment.bytes + position;

    return thunk[0] == 0x8b && (thunk[1] & 0xc7) == 0x04 && thunk[2] == 0x24 && thunk[3] == 0xc3
               ? thunk[1] >> 3
               : UNKNOWN;
}

/* A jump with a prefix would need more care. */
static bool can_be_site(const struct detour_request *request, const struct step *step)
{
    size_t size_bytes = step->instruction.size_bytes;

    if (!step->offset || size_bytes < ARCH_JUMP_BYTES ||
        (uintptr_t)bytes_at(request, step->offset) % ARCH_FETCH_BYTES + ARCH_JUMP_BYTES >
            ARCH_FETCH_BYTES)
        return false;
    if (is_leap(&step->instruction))
        return *bytes_at(request, step->offset) == (size_bytes == ARCH_JUMP_BYTES ? JUMP : 0x0f);
    return step->registers.is_known || find_address_thunk(request, step) != UNKNOWN;
}

static bool skips_null(const struct detour_request *request, const struct prologue *prologue)
{
    static const uint8_t test[] = {REX_W, 0x85, 0xff, JUMP_IF_ZERO};
    const struct step *step = &prologue->steps[prologue->count - 1];

    return IS_64_BIT && request->may_miss_null && prologue->count > 1 &&
           prologue->values[DI] == DI && step->instruction.size_bytes == 2 &&
           step[-1].instruction.size_bytes == 3 &&
           !memcmp(bytes_at(request, step[-1].offset), test, sizeof test);
}

static void apply(struct step *step, int *values)
{
    int value = step->registers.source >= 0 ? values[step->registers.source] : UNKNOWN;

    step->pushed_value = is_push(step) ? value : UNKNOWN;
    for (int i = 0; i < REGISTER_COUNT; i++)
        if (step->registers.written >> i & 1)
            values[i] = value;
}

static bool read_prologue(const struct detour_request *request, struct prologue *prologue)
{
    size_t offset = 0;

    for (int i = 0; i < REGISTER_COUNT; i++)
        prologue->values[i] = i;
    while (prologue->count < MAX_STEPS) {
        struct step *step = &prologue->steps[prologue->count++];

        *step = (struct step){
            (uint8_t)offset, arch_decode(&request->segment, request->position + offset),
            arch_decode_step(&request->segment, request->position + offset), UNKNOWN};
        offset = end_of(step);
        if (!step->instruction.size_bytes || offset > request->size_bytes || offset > UINT8_MAX)
            return false;
        if (can_be_site(request, step))
            return true;
        if (step->registers.is_known
                ? step->instruction.effect == EFFECT_MOVE_SP && step->instruction.amount > 0
                : !skips_null(request, prologue))
            return false;
        apply(step, prologue->values);
    }
    return false;
}

struct span {
    size_t first;
    size_t last;
};

static bool is_within(size_t position, struct span span)
{
    return position >= span.first && position <= span.last;
}

/* Follows code that the compiler has moved out of the function, up to its first way out. */
static bool cold_code_reaches(const struct machine_code *segment, size_t position, struct span span)
{
    for (int i = 0; i < MAX_COLD_INSTRUCTIONS; i++) {
        struct instruction instruction = arch_decode(segment, position);

        position += instruction.size_bytes;
        if (is_leap(&instruction) && is_within(position + (size_t)instruction.amount, span))
            return true;
        if (instruction.effect >= EFFECT_JUMP && instruction.effect != EFFECT_BRANCH)
            break;
    }
    return false;
}

/* A loop back into the prologue would be taken for a new call. */
static bool may_loop_back(const struct detour_request *request, const struct step *site)
{
    struct span function = {request->position, request->position + request->size_bytes - 1};
    struct span prologue = {request->position + 1, request->position + end_of(site) - 1};

    for (size_t position = function.first; position <= function.last;) {
        struct instruction instruction = arch_decode(&request->segment, position);
        size_t target = (position += instruction.size_bytes) + (size_t)instruction.amount;

        if (!instruction.size_bytes ||
            (is_leap(&instruction) &&
             (is_within(target, function)
                  ? is_within(target, prologue)
                  : cold_code_reaches(&request->segment, target, prologue))))
            return true;
    }
    return false;
}

static const uint8_t *next_place(const struct writer *writer)
{
    return writer->code->bytes + writer->position;
}

static void put(struct writer *writer, const void *bytes, size_t size_bytes)
{
    writer->has_failed |= size_bytes > DETOUR_CODE_BYTES - writer->position;
    if (writer->has_failed)
        return;
    memcpy(writer->code->bytes + writer->position, bytes, size_bytes);
    memset(writer->code->offsets + writer->position, writer->offset, size_bytes);
    writer->position += size_bytes;
}

#define PUT(writer, ...)                                                                           \
    put((writer), (const uint8_t[]){__VA_ARGS__}, sizeof(const uint8_t[]){__VA_ARGS__})

static bool measure(uintptr_t from, uintptr_t to, int32_t *distance)
{
    *distance = (int32_t)(to - from);
    return from + (uintptr_t)(intptr_t)*distance == to;
}

/* For an instruction that ends `rest_bytes` after the distance. */
static void put_distance(struct writer *writer, uintptr_t target, size_t rest_bytes)
{
    int32_t distance;

    writer->has_failed |=
        !measure((uintptr_t)next_place(writer) + sizeof distance + rest_bytes, target, &distance);
    put(writer, &distance, sizeof distance);
}

static void put_copy(struct writer *writer, int to, int from)
{
    PUT(writer, (uint8_t)(REX_W | from >> 3 << 2 | to >> 3), 0x89,
        (uint8_t)(0xc0 | (from & 7) << 3 | (to & 7)));
}

/* They go through spare registers, since each may be in the other's place. */
static void restore_arguments(struct writer *writer, const int *values, int count)
{
    static const int arguments[] = {DI, SI};

    for (int i = 0; i < count; i++) {
        int holder = 0;

        if (values[arguments[i]] == arguments[i])
            continue;
        while (holder < REGISTER_COUNT && (values[holder] != arguments[i] || holder == SPARE))
            holder++;
        writer->has_failed |= holder == REGISTER_COUNT;
        put_copy(writer, SPARE + i, holder % REGISTER_COUNT);
    }
    for (int i = 0; i < count; i++)
        if (values[arguments[i]] != arguments[i])
            put_copy(writer, arguments[i], SPARE + i);
}

static void undo(struct writer *writer, const struct step *step, int *values)
{
    int source = step->registers.source;
    int32_t size_bytes = (int32_t)-step->instruction.amount;

    writer->offset = (uint8_t)end_of(step);
    if (is_push(step) && CALLEE_SAVED >> source & 1) {
        if (source >> 3)
            PUT(writer, REX | 1);
        PUT(writer, (uint8_t)(POP | (source & 7)));
        values[source] = step->pushed_value;
    } else if (step->instruction.effect == EFFECT_MOVE_SP) {
        if (IS_64_BIT)
            PUT(writer, REX_W);
        PUT(writer, 0x81, 0xc0 | SP);
        put(writer, &size_bytes, sizeof size_bytes);
    }
}

static void put_entry(struct writer *writer, const struct detour_request *request,
                      struct prologue *prologue)
{
    writer->offset = prologue->steps[prologue->count - 1].offset;
    restore_arguments(writer, prologue->values,
                      IS_64_BIT ? (request->has_second_argument ? 2 : 1) : 0);
    for (size_t i = prologue->count - 1; i--;)
        undo(writer, &prologue->steps[i], prologue->values);
    for (int i = 0; i < REGISTER_COUNT; i++)
        writer->has_failed |= (CALLEE_SAVED >> i & 1) && prologue->values[i] != i;
    writer->offset = 0;
    if (IS_64_BIT) {
        PUT(writer, REX_W, LOAD_CONSTANT | 2);
        put(writer, &request->context, WORD_BYTES);
        PUT(writer, 0xff, 0x25, 0, 0, 0, 0);
        put(writer, &request->hook, WORD_BYTES);
    } else {
        PUT(writer, LOAD_CONSTANT);
        put(writer, &request->context, WORD_BYTES);
        PUT(writer, JUMP);
        put_distance(writer, (uintptr_t)request->hook, 0);
    }
}

static void repeat(struct writer *writer, const struct detour_request *request,
                   const struct step *step)
{
    const uint8_t *bytes = bytes_at(request, step->offset);
    size_t size_bytes = step->instruction.size_bytes;
    size_t address_at = step->registers.address_at;
    uintptr_t end = (uintptr_t)bytes + size_bytes;
    int32_t distance;

    writer->offset = step->offset;
    if (is_leap(&step->instruction)) {
        if (step->instruction.effect == EFFECT_JUMP)
            PUT(writer, JUMP);
        else
            PUT(writer, 0x0f, (uint8_t)(0x80 | (bytes[size_bytes > 2] & 15)));
        put_distance(writer, end + (uintptr_t)step->instruction.amount, 0);
    } else if (!step->registers.is_known) {
        PUT(writer, (uint8_t)(LOAD_CONSTANT | find_address_thunk(request, step)));
        put(writer, &end, sizeof end);
    } else if (address_at) {
        size_t rest_bytes = size_bytes - address_at - sizeof distance;

        memcpy(&distance, bytes + address_at, sizeof distance);
        put(writer, bytes, address_at);
        put_distance(writer, end + (uintptr_t)(intptr_t)distance, rest_bytes);
        put(writer, bytes + size_bytes - rest_bytes, rest_bytes);
    } else {
        put(writer, bytes, size_bytes);
    }
}

struct detour_plan detour_plan_make(const struct detour_request *request, struct detour_code *code)
{
    struct prologue prologue = {.count = 0};
    struct writer writer = {.code = code};
    struct detour_plan plan = {.jump = {JUMP}, .original = code->bytes};
    int32_t distance;

    if (!read_prologue(request, &prologue) ||
        may_loop_back(request, &prologue.steps[prologue.count - 1]))
        return (struct detour_plan){0};

    const struct step *site = &prologue.steps[prologue.count - 1];

    code->function = (uintptr_t)bytes_at(request, 0);
    for (size_t i = 0; i < prologue.count; i++)
        repeat(&writer, request, &prologue.steps[i]);
    writer.offset = (uint8_t)end_of(site);
    PUT(&writer, JUMP);
    put_distance(&writer, (uintptr_t)bytes_at(request, end_of(site)), 0);
    plan.site = bytes_at(request, site->offset);
    writer.has_failed |=
        !measure((uintptr_t)plan.site + ARCH_JUMP_BYTES, (uintptr_t)next_place(&writer), &distance);
    put_entry(&writer, request, &prologue);
    memcpy(plan.old, plan.site, sizeof plan.old);
    memcpy(plan.jump + 1, &distance, sizeof distance);
    return writer.has_failed ? (struct detour_plan){0} : plan;
}

/* `lock cmpxchg` changes it in one piece wherever it lies in a block. */
typedef uint64_t unaligned_word __attribute__((aligned(8), may_alias));

void detour_plan_switch(const struct detour_plan *plan, bool is_on)
{
    size_t place = (uintptr_t)plan->site % ARCH_FETCH_BYTES;
    size_t skipped = place > sizeof(uint64_t) ? place - sizeof(uint64_t) : 0;
    uint64_t before;

    memcpy(&before, plan->site - skipped, sizeof before);

    uint64_t after = before;

    memcpy((uint8_t *)&before + skipped, is_on ? plan->old : plan->jump, ARCH_JUMP_BYTES);
    memcpy((uint8_t *)&after + skipped, is_on ? plan->jump : plan->old, ARCH_JUMP_BYTES);
    __atomic_compare_exchange_n((unaligned_word *)((uintptr_t)plan->site - skipped), &before, after,
                                false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
}
