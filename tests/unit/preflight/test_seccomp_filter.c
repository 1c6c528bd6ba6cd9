/* The kernel is the oracle: a child installs each filter, and makes the call. */
#include "../unit.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/raw_call.h"
#include "base/memory.h"
#include "preflight/seccomp_filter.h"

enum {
    TRIES = 400,
    FIRST_RANDOM_STEP = 7,
    RANDOM_STEPS = 12,
    STEP_COUNT = FIRST_RANDOM_STEP + RANDOM_STEPS + 2,
    SMALL = 4, /* numbers are below this, so that comparisons go both ways */
    ALL_FIXED = (1 << OWN_CALL_ARGUMENTS) - 1,
};

static struct sock_filter random_step(uint64_t *seed, size_t steps_after)
{
    static const uint16_t sums[] = {BPF_ADD, BPF_SUB, BPF_MUL, BPF_DIV, BPF_AND, BPF_OR, BPF_XOR};
    static const uint16_t tests[] = {BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET};
    uint16_t source = random_below(seed, 2) ? BPF_X : BPF_K;
    uint32_t number = 1 + random_below(seed, SMALL - 1);
    uint8_t far = (uint8_t)random_below(seed, steps_after);
    const struct sock_filter choices[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                 offsetof(struct seccomp_data, args) + sizeof number * random_below(seed, 12)),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_STMT(BPF_ALU | sums[random_below(seed, ARRAY_COUNT(sums))] | source, number),
        BPF_STMT(BPF_ALU | (number % 2 ? BPF_LSH : BPF_RSH) | BPF_K, number),
        BPF_STMT(BPF_ALU | BPF_NEG, 0),
        BPF_STMT(BPF_MISC | (number % 2 ? BPF_TAX : BPF_TXA), 0),
        BPF_STMT(number % 2 ? BPF_ST : BPF_STX, 1),
        BPF_STMT((number % 2 ? BPF_LD : BPF_LDX) | BPF_MEM, 1),
        BPF_STMT(BPF_LDX | BPF_IMM, number),
        BPF_STMT(BPF_JMP | BPF_JA, far / 2),
        BPF_JUMP(BPF_JMP | tests[random_below(seed, ARRAY_COUNT(tests))] | source, number, far, 0),
        BPF_JUMP(BPF_JMP | tests[random_below(seed, ARRAY_COUNT(tests))] | source, number, 0, far),
    };

    return choices[random_below(seed, ARRAY_COUNT(choices))];
}

/* It allows every call but getppid, which gets a random program. */
static void make_filter(uint64_t *seed, struct sock_filter steps[STEP_COUNT])
{
    const struct sock_filter start[FIRST_RANDOM_STEP] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, RAW_CALL_ARCH, 0, 2),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_STMT(BPF_ST, 1),
    };
    bool allows_first = random_below(seed, 2);

    for (size_t i = 0; i < STEP_COUNT - 2; i++)
        steps[i] = i < FIRST_RANDOM_STEP ? start[i] : random_step(seed, STEP_COUNT - 1 - i);
    for (size_t i = 0; i < 2; i++)
        steps[STEP_COUNT - 2 + i] = (struct sock_filter)BPF_STMT(
            BPF_RET | BPF_K, allows_first != i ? SECCOMP_RET_ALLOW : SECCOMP_RET_ERRNO | 1);
}

static bool kernel_allows(struct sock_filter steps[STEP_COUNT], const struct own_call *call)
{
    pid_t child = fork();
    int status;

    if (!child) {
        if (prctl(PR_SET_DUMPABLE, 0) != 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){STEP_COUNT, steps}) !=
                0)
            RAW_CALL(SYS_exit_group, 2);
        RAW_CALL(SYS_exit_group, raw_call(call->number, call->arguments) < 0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) || WEXITSTATUS(status) < 2);
    return status == 0;
}

TEST(the_verdict_is_the_kernels_and_unknown_arguments_never_add_to_what_is_allowed)
{
    size_t counts[3] = {0};

    for (uint64_t try = 0; try < TRIES; try++) {
        struct own_call call = {.number = SYS_getppid, .fixed = ALL_FIXED};
        struct sock_filter steps[STEP_COUNT];
        uint64_t seed = try << 16;

        make_filter(&seed, steps);
        for (size_t i = 0; i < OWN_CALL_ARGUMENTS; i++)
            call.arguments[i] = (long)random_below(&seed, SMALL) - 1;

        bool is_allowed = kernel_allows(steps, &call);

        assert_int_equal(seccomp_filter_allows(steps, STEP_COUNT, &call), is_allowed);
        call.fixed = (uint8_t)random_below(&seed, ALL_FIXED);

        bool is_surely_allowed = seccomp_filter_allows(steps, STEP_COUNT, &call);

        assert_true(is_allowed || !is_surely_allowed);
        counts[is_allowed + is_surely_allowed]++;
    }
    for (size_t i = 0; i < ARRAY_COUNT(counts); i++)
        assert_true(counts[i] > TRIES / 50);
}

TEST(each_listed_call_is_found_and_harmless_to_rehearse)
{
    assert_true(own_call_count > 0);
    for (size_t i = 0; i < own_call_count; i++)
        assert_int_equal(own_calls_find(own_calls[i].number, own_calls[i].arguments), i);
    assert_int_equal(own_calls_find(SYS_reboot, own_calls[0].arguments), own_call_count);
    assert_true(own_calls_rehearse());
}

int run_seccomp_filter_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            the_verdict_is_the_kernels_and_unknown_arguments_never_add_to_what_is_allowed),
        cmocka_unit_test(each_listed_call_is_found_and_harmless_to_rehearse),
    };

    return cmocka_run_group_tests_name("seccomp filters", tests, NULL, NULL);
}
