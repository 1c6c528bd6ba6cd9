#include "unwind/frame_depth.h"

#include "base/vec.h"

/* Where paths meet, the later of these wins. So every instruction is visited three times at most.
 * A frame wins over none because code after a call that never returns can belong to any path. */
enum depth_kind {
    DEPTH_UNSEEN,
    DEPTH_NO_FRAME,
    DEPTH_FIXED,
    DEPTH_VARIES,
};

struct depth {
    enum depth_kind kind;
    int32_t bytes;
};

struct flow {
    const struct machine_code *code;
    struct depth *depths; /* before the instruction at each position */
    VEC(size_t) waiting;
    struct depth at_switches; /* at every indirect jump */
};

static bool merge(struct depth *known, struct depth other)
{
    if (known->kind == DEPTH_FIXED && other.kind == DEPTH_FIXED && known->bytes != other.bytes)
        other.kind = DEPTH_VARIES;
    if (other.kind <= known->kind)
        return false;
    *known = other;
    return true;
}

static void reach(struct flow *flow, size_t position, struct depth depth)
{
    if (position < flow->code->size_bytes && merge(&flow->depths[position], depth))
        vec_push(&flow->waiting, position);
}

static struct depth fixed(int64_t bytes)
{
    return (struct depth){bytes >= 0 && bytes < INT32_MAX ? DEPTH_FIXED : DEPTH_VARIES,
                          (int32_t)bytes};
}

static struct depth depth_after(struct instruction instruction, struct depth depth)
{
    if (instruction.effect == EFFECT_SET_FP)
        return fixed(0);
    if (depth.kind == DEPTH_NO_FRAME)
        return depth;
    switch (instruction.effect) {
    case EFFECT_MOVE_SP:
        return depth.kind == DEPTH_FIXED ? fixed(depth.bytes - instruction.amount) : depth;
    case EFFECT_SP_FROM_FP:
        return fixed(-instruction.amount);
    case EFFECT_LOSE_SP:
        return (struct depth){.kind = DEPTH_VARIES};
    case EFFECT_LOAD_FP:
    case EFFECT_POP_FP:
    case EFFECT_LEAVE:
        return (struct depth){.kind = DEPTH_NO_FRAME};
    default:
        return depth;
    }
}

static void follow(struct flow *flow, size_t start, struct depth start_depth)
{
    reach(flow, start, start_depth);
    while (flow->waiting.count) {
        size_t position = flow->waiting.items[--flow->waiting.count];
        struct instruction instruction = arch_decode(flow->code, position);
        struct depth depth = depth_after(instruction, flow->depths[position]);
        enum instruction_effect effect = instruction.effect;
        size_t next = position + instruction.size_bytes;

        if (effect == EFFECT_JUMP || effect == EFFECT_BRANCH)
            reach(flow, next + (size_t)instruction.amount, depth);
        if (effect == EFFECT_INDIRECT_JUMP)
            merge(&flow->at_switches, depth);
        else if (effect != EFFECT_JUMP && effect != EFFECT_RETURN && effect != EFFECT_STOP)
            reach(flow, next, depth);
    }
}

/* What no direct jump reaches is taken for the cases of a switch. */
static void follow_switches(struct flow *flow)
{
    struct instruction instruction;

    for (size_t position = 0; (instruction = arch_decode(flow->code, position)).size_bytes;
         position += instruction.size_bytes)
        if (flow->depths[position].kind == DEPTH_UNSEEN && instruction.effect != EFFECT_PADDING)
            follow(flow, position, flow->at_switches);
}

static struct depth depth_around(const struct flow *flow, size_t position)
{
    for (size_t back = 0; back <= position && back < ARCH_MAX_INSTRUCTION_BYTES; back++)
        if (flow->depths[position - back].kind != DEPTH_UNSEEN &&
            arch_decode(flow->code, position - back).size_bytes > back)
            return flow->depths[position - back];
    return (struct depth){.kind = DEPTH_UNSEEN};
}

bool frame_depth_find(const struct machine_code *function, size_t position, uint32_t *depth_bytes)
{
    if (position >= function->size_bytes)
        return false;

    struct flow flow = {.code = function,
                        .depths = memory_zeroed(function->size_bytes, sizeof *flow.depths)};

    follow(&flow, 0, (struct depth){.kind = DEPTH_NO_FRAME});
    if (flow.at_switches.kind >= DEPTH_FIXED)
        follow_switches(&flow);

    struct depth depth = depth_around(&flow, position);

    free(flow.depths);
    vec_free(&flow.waiting);
    *depth_bytes = (uint32_t)depth.bytes;
    return depth.kind == DEPTH_FIXED;
}
