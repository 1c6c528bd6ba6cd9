#include "unwind/code_rule.h"

#include "arch/frame_abi.h"

enum {
    MAX_PATHS = 64,
};

/* One way on through the code. Places on the stack count from the first sp. */
struct path {
    size_t position;
    int64_t sp;
    int64_t fp_slot; /* where the caller's fp was loaded from, or negative */
    bool has_lost_sp;
    bool has_called;
    bool has_just_called;
};

struct search {
    const struct machine_code *code;
    const struct frame_abi *abi;
    struct path paths[MAX_PATHS];
    size_t path_count;
    bool is_seen[CODE_RULE_MAX_BYTES];
    struct unwind_rule rule; /* the frame record's, until a path shows another */
};

static void add_path(struct search *search, struct path path)
{
    if (search->path_count < MAX_PATHS)
        search->paths[search->path_count++] = path;
}

/* A call may never return, and what follows it may be anything. So paths that get to an answer
 * without one go first. */
static struct path take_path(struct search *search)
{
    size_t best = 0;

    for (size_t i = search->path_count; i--;)
        if (!search->paths[i].has_just_called)
            best = i;

    struct path path = search->paths[best];

    search->path_count--;
    for (size_t i = best; i < search->path_count; i++)
        search->paths[i] = search->paths[i + 1];
    return path;
}

/* `shape` gives the CFA from the path's sp, and the place of the return address. */
static void conclude(struct search *search, const struct path *path, struct unwind_rule shape)
{
    int64_t cfa = path->sp + shape.cfa_offset;
    int64_t fp_offset = path->fp_slot < 0 ? 0 : path->fp_slot - cfa;

    if (path->has_lost_sp || cfa < search->abi->at_entry.cfa_offset || cfa > RULE_MAX_CFA_OFFSET ||
        fp_offset != (int16_t)fp_offset)
        return;
    search->rule = shape;
    search->rule.kind = RULE_FROM_SP;
    search->rule.origin = RULE_BY_INSTRUCTIONS;
    search->rule.cfa_offset = (int32_t)cfa;
    search->rule.fp_offset = (int16_t)fp_offset;
}

/* Returns whether the path goes on. */
static bool advance(struct search *search, struct path *path, struct instruction instruction)
{
    bool follows_call = path->has_just_called;
    struct path other;

    path->has_just_called = false;
    path->position += instruction.size_bytes;
    switch (instruction.effect) {
    case EFFECT_NONE:
        return true;
    case EFFECT_PADDING:
        return !follows_call;
    case EFFECT_MOVE_SP:
        path->sp += instruction.amount;
        return true;
    case EFFECT_LOSE_SP:
        path->has_lost_sp = true;
        return true;
    case EFFECT_LOAD_FP:
    case EFFECT_POP_FP:
        path->fp_slot = path->sp + instruction.amount;
        path->sp += instruction.effect == EFFECT_POP_FP ? search->code->word_bytes : 0;
        return true;
    case EFFECT_JUMP:
        path->position += (size_t)instruction.amount;
        return true;
    case EFFECT_BRANCH:
        other = *path;
        other.position += (size_t)instruction.amount;
        add_path(search, other);
        return true;
    case EFFECT_CALL:
        path->has_called = path->has_just_called = true;
        add_path(search, *path);
        return false;
    case EFFECT_SP_FROM_FP:
    case EFFECT_LEAVE:
        search->rule.origin = RULE_BY_INSTRUCTIONS;
        return false;
    case EFFECT_SET_FP:
        /* After a call, a prologue is more likely the next function's. */
        if (!path->has_called)
            conclude(search, path, search->abi->frame_record);
        return false;
    case EFFECT_RETURN:
        conclude(search, path, search->abi->at_entry);
        return false;
    default:
        return false;
    }
}

static void follow(struct search *search, struct path path)
{
    while (path.position < CODE_RULE_MAX_BYTES && !search->is_seen[path.position]) {
        search->is_seen[path.position] = true;
        if (!advance(search, &path, arch_decode(search->code, path.position)))
            return;
    }
}

struct unwind_rule code_rule_find(const struct machine_code *code, size_t position, bool has_called)
{
    const struct frame_abi *abi = arch_frame_abi(code->word_bytes == sizeof(uint32_t));
    struct search search = {.code = code, .abi = abi, .rule = abi->frame_record};

    search.rule.origin = RULE_BY_CONVENTION;
    add_path(&search, (struct path){.position = position,
                                    .fp_slot = -1,
                                    .has_called = has_called,
                                    .has_just_called = has_called});
    while (search.path_count && search.rule.origin == RULE_BY_CONVENTION)
        follow(&search, take_path(&search));
    return search.rule;
}
