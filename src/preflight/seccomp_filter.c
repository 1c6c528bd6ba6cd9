#include "preflight/seccomp_filter.h"

#include <linux/seccomp.h>

#include "arch/raw_call.h"

enum {
    MAX_STEPS_TAKEN = 16 * BPF_MAXINSNS,
    MAX_FORKS = 24, /* on one path; each takes a frame of the caller's stack */
    WORD_BITS = 32,
};

/* A 32-bit word, or this for one that could be anything. */
#define UNKNOWN UINT64_MAX

struct walk {
    const struct sock_filter *steps;
    size_t step_count;
    const struct own_call *call;
    unsigned steps_left;
};

struct machine {
    uint64_t accumulator;
    uint64_t index;
    uint64_t memory[BPF_MEMWORDS];
};

static uint64_t load(const struct own_call *call, uint32_t offset)
{
    size_t word = (offset - offsetof(struct seccomp_data, args)) / sizeof(uint32_t);

    if (offset == offsetof(struct seccomp_data, nr))
        return (uint32_t)call->number;
    if (offset == offsetof(struct seccomp_data, arch))
        return RAW_CALL_ARCH;
    if (offset < offsetof(struct seccomp_data, args) || word / 2 >= OWN_CALL_ARGUMENTS ||
        !(call->fixed >> word / 2 & 1))
        return UNKNOWN;
    return (uint32_t)((uint64_t)(unsigned long)call->arguments[word / 2] >> word % 2 * WORD_BITS);
}

static uint64_t compute(unsigned operation, uint32_t left, uint32_t right)
{
    switch (operation) {
    case BPF_ADD:
        return left + right;
    case BPF_SUB:
        return left - right;
    case BPF_MUL:
        return (uint32_t)(left * right);
    case BPF_DIV:
        return left / right;
    case BPF_AND:
        return left & right;
    case BPF_OR:
        return left | right;
    case BPF_XOR:
        return left ^ right;
    case BPF_LSH:
        return right < WORD_BITS ? left << right : UNKNOWN;
    case BPF_RSH:
        return right < WORD_BITS ? left >> right : UNKNOWN;
    case BPF_NEG:
        return -left;
    default:
        return UNKNOWN;
    }
}

static uint64_t operand_of(const struct machine *machine, struct sock_filter step)
{
    return BPF_SRC(step.code) == BPF_X ? machine->index : step.k;
}

/* A division by 0 kills the thread. */
static bool calculate(struct machine *machine, struct sock_filter step)
{
    uint64_t left = machine->accumulator;
    uint64_t right = operand_of(machine, step);

    if (BPF_OP(step.code) == BPF_DIV && (!right || right == UNKNOWN))
        return false;
    if (BPF_OP(step.code) == BPF_AND && (!left || !right))
        machine->accumulator = 0;
    else if (left == UNKNOWN || right == UNKNOWN)
        machine->accumulator = UNKNOWN;
    else
        machine->accumulator = compute(BPF_OP(step.code), (uint32_t)left, (uint32_t)right);
    return true;
}

static uint64_t fetch(const struct walk *walk, const struct machine *machine,
                      struct sock_filter step)
{
    switch (BPF_MODE(step.code)) {
    case BPF_ABS:
        return load(walk->call, step.k);
    case BPF_IMM:
        return step.k;
    case BPF_LEN:
        return sizeof(struct seccomp_data);
    case BPF_MEM:
        return machine->memory[step.k % BPF_MEMWORDS];
    default:
        return UNKNOWN;
    }
}

/* Takes a step that is no jump and no return. */
static bool execute(const struct walk *walk, struct machine *machine, struct sock_filter step)
{
    switch (BPF_CLASS(step.code)) {
    case BPF_LD:
        machine->accumulator = fetch(walk, machine, step);
        return true;
    case BPF_LDX:
        machine->index = fetch(walk, machine, step);
        return true;
    case BPF_ST:
        machine->memory[step.k % BPF_MEMWORDS] = machine->accumulator;
        return true;
    case BPF_STX:
        machine->memory[step.k % BPF_MEMWORDS] = machine->index;
        return true;
    case BPF_ALU:
        return calculate(machine, step);
    default:
        if (BPF_MISCOP(step.code) == BPF_TAX)
            machine->index = machine->accumulator;
        else
            machine->accumulator = machine->index;
        return true;
    }
}

static bool holds(unsigned operation, uint64_t left, uint64_t right)
{
    if (operation == BPF_JEQ)
        return left == right;
    if (operation == BPF_JGT)
        return left > right;
    return operation == BPF_JGE ? left >= right : (left & right) != 0;
}

/* Where a jump depends on what isn't known, both ways have to allow the call. */
static bool allows_from(struct walk *walk, struct machine machine, size_t at, unsigned fork_count)
{
    for (; at < walk->step_count && walk->steps_left; at++) {
        struct sock_filter step = walk->steps[at];
        uint64_t operand = operand_of(&machine, step);

        walk->steps_left--;
        if (BPF_CLASS(step.code) == BPF_RET)
            return ((BPF_RVAL(step.code) == BPF_A ? machine.accumulator : step.k) &
                    ~(uint64_t)SECCOMP_RET_DATA) == SECCOMP_RET_ALLOW;
        if (BPF_CLASS(step.code) != BPF_JMP) {
            if (!execute(walk, &machine, step))
                return false;
        } else if (BPF_OP(step.code) == BPF_JA) {
            at += step.k < walk->step_count ? step.k : walk->step_count;
        } else if (machine.accumulator != UNKNOWN && operand != UNKNOWN) {
            at += holds(BPF_OP(step.code), machine.accumulator, operand) ? step.jt : step.jf;
        } else if (fork_count < MAX_FORKS &&
                   allows_from(walk, machine, at + 1 + step.jt, fork_count + 1)) {
            at += step.jf;
        } else {
            return false;
        }
    }
    return false;
}

bool seccomp_filter_allows(const struct sock_filter *steps, size_t step_count,
                           const struct own_call *call)
{
    struct walk walk = {steps, step_count, call, MAX_STEPS_TAKEN};

    return allows_from(&walk, (struct machine){0}, 0, 0);
}
