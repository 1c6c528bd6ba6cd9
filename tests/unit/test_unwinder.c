/* A child runs through libc, its callbacks and PLT stubs, one instruction at a time under ptrace.
 * The test keeps the true stack, by watching each call and return, and the unwinder must give
 * exactly that at every instruction: in prologues and epilogues too. */
#include "unit.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sampler/arch_registers.h"
#include "sampler/remote_memory.h"
#include "sampler/target.h"
#include "symbols/unwinder.h"

enum {
    MAX_FRAMES = 128,
    STACK_BYTES = 64 * 1024,
    MAX_STEPS = 20000,
    MAX_INSTRUCTION_BYTES = 15,
};

struct call {
    uint64_t return_address;
    uint64_t slot; /* where that lies on the stack */
};

struct tracee {
    pid_t pid;
    struct target target;
    struct stepper *stepper;
    struct registers registers;
    uint8_t stack[STACK_BYTES];
    VEC(struct call) calls; /* made since the first stop */
};

static int compare_numbers(const void *left, const void *right)
{
    char text[32];

    snprintf(text, sizeof text, "%.2f", (double)*(const int *)left);
    return (int)strtod(text, NULL) - *(const int *)right;
}

static __attribute__((noinline, no_sanitize("address", "undefined"))) void run_child(void)
{
    int numbers[] = {5, 3, 8, 1};

    ptrace(PTRACE_TRACEME, 0, NULL, NULL);
    raise(SIGSTOP);
    for (;;)
        qsort(numbers, ARRAY_COUNT(numbers), sizeof *numbers, compare_numbers);
}

static void resolve(void *context, struct mapping *mapping)
{
    struct tracee *tracee = context;
    struct error error;

    assert_true(module_table_resolve(&tracee->target.modules, tracee->pid, mapping, &error));
}

static void wait_for_stop(struct tracee *tracee)
{
    struct stopped_state state;
    int status;

    assert_int_equal(waitpid(tracee->pid, &status, 0), tracee->pid);
    assert_true(arch_inspect_stopped(tracee->pid, &state));
    tracee->registers = state.registers;
}

static void step(struct tracee *tracee)
{
    struct registers before = tracee->registers;
    uint64_t top = 0;

    ptrace(PTRACE_SINGLESTEP, tracee->pid, NULL, NULL);
    wait_for_stop(tracee);

    uint64_t sp = tracee->registers.values[ARCH_REGISTER_SP];

    remote_memory_read(tracee->pid, sp, &top, sizeof top);
    while (tracee->calls.count && vec_last(&tracee->calls).slot < sp)
        tracee->calls.count--;
    if (sp + sizeof top == before.values[ARCH_REGISTER_SP] &&
        top != tracee->registers.values[ARCH_REGISTER_PC] &&
        top - before.values[ARCH_REGISTER_PC] - 1 < MAX_INSTRUCTION_BYTES)
        vec_push(&tracee->calls, (struct call){top, sp});
}

static struct unwind_result walk(struct tracee *tracee, size_t stack_bytes,
                                 struct code_frame *frames)
{
    uint64_t sp = tracee->registers.values[ARCH_REGISTER_SP];
    struct unwind_request request = {
        .space = &target_process(&tracee->target, tracee->pid)->space,
        .registers = &tracee->registers,
        .stack = {sp, tracee->stack,
                  remote_memory_read(tracee->pid, sp, tracee->stack, stack_bytes)},
        .resolve = resolve,
        .context = tracee,
    };

    return unwinder_walk(tracee->stepper, &request, frames, MAX_FRAMES);
}

static void assert_true_callers(struct tracee *tracee, const struct code_frame *frames,
                                size_t count)
{
    for (size_t i = 1; i < count && i <= tracee->calls.count; i++) {
        uint64_t address = tracee->calls.items[tracee->calls.count - i].return_address - 1;
        const struct mapping *mapping =
            address_space_find(&target_process(&tracee->target, tracee->pid)->space, address);

        assert_ptr_equal(frames[i].module, mapping->module);
        assert_int_equal(frames[i].offset, address - mapping->bias);
    }
}

static int start_child(void **state)
{
    struct tracee *tracee = *state = memory_zeroed(1, sizeof *tracee);

    tracee->pid = fork();
    if (tracee->pid == 0)
        run_child();
    wait_for_stop(tracee);
    target_find_threads(&tracee->target, tracee->pid);
    tracee->stepper = stepper_create();
    return 0;
}

static int end_child(void **state)
{
    struct tracee *tracee = *state;

    kill(tracee->pid, SIGKILL);
    waitpid(tracee->pid, NULL, 0);
    stepper_destroy(tracee->stepper);
    target_free(&tracee->target);
    vec_free(&tracee->calls);
    free(tracee);
    return 0;
}

TEST(every_instruction_gives_the_true_stack)
{
    struct tracee *tracee = *state;
    struct code_frame frames[MAX_FRAMES];
    size_t deepest = 0;

    for (int i = 0; i < MAX_STEPS; i++, step(tracee)) {
        struct unwind_result result = walk(tracee, STACK_BYTES, frames);

        assert_true(result.is_whole && result.count > tracee->calls.count);
        assert_true_callers(tracee, frames, result.count);
        deepest = MAX(deepest, tracee->calls.count);
    }
    assert_true(deepest >= 6);
}

TEST(a_short_copy_is_never_called_whole)
{
    struct tracee *tracee = *state;
    struct code_frame frames[MAX_FRAMES];

    for (size_t i = 0; i < MAX_STEPS / 4; i++, step(tracee)) {
        struct unwind_result result = walk(tracee, i % 256, frames);

        assert_false(result.is_whole);
        assert_true(result.count >= 1);
        assert_true_callers(tracee, frames, result.count);
    }
}

int run_unwinder_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(every_instruction_gives_the_true_stack, start_child,
                                        end_child),
        cmocka_unit_test_setup_teardown(a_short_copy_is_never_called_whole, start_child, end_child),
    };

    return cmocka_run_group_tests_name("unwinder", tests, NULL, NULL);
}
