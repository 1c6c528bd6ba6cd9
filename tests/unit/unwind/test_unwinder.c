/* A child runs through libc, its callbacks and PLT stubs, one instruction at a time under ptrace.
 * The test keeps the true stack, by watching each call and return, and the unwinder must give
 * exactly that at every instruction: in prologues and epilogues too. */
#include "../unit.h"

#include <libunwind-ptrace.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "arch/thread.h"
#include "procfs/remote_memory.h"
#include "target/target.h"
#include "unwind/unwinder.h"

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
    struct registers registers;
    uint8_t stack[STACK_BYTES];
    VEC(struct call) calls; /* made since the first stop */
};

/* Asking for the frame's address makes the compiler keep a frame pointer. */
#define KEEP_FRAME_POINTER() __asm__ volatile("" ::"r"(__builtin_frame_address(0)))
#define UNINSTRUMENTED __attribute__((noinline, no_sanitize("address", "undefined")))

static int compare_numbers(const void *left, const void *right)
{
    char text[32];

    KEEP_FRAME_POINTER();
    snprintf(text, sizeof text, "%.2f", (double)*(const int *)left);
    return (int)strtod(text, NULL) - *(const int *)right;
}

static UNINSTRUMENTED void run_child(void)
{
    int numbers[] = {5, 3, 8, 1};

    ptrace(PTRACE_TRACEME, 0, NULL, NULL);
    raise(SIGSTOP);
    for (;;)
        qsort(numbers, ARRAY_COUNT(numbers), sizeof *numbers, compare_numbers);
}

/* With both variables, gcc finds the CFA by an expression, and clang by fp. */
static UNINSTRUMENTED void run_in_realigned_frame(int size_bytes)
{
    _Alignas(64) char bytes[64];

    __asm__ volatile("" ::"r"(bytes), "r"(__builtin_alloca((size_t)size_bytes)) : "memory");
    run_child();
}

static UNINSTRUMENTED void run_child_in_handler(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = run_in_realigned_frame}, NULL);
    raise(SIGUSR1);
}

static UNINSTRUMENTED void sleep_in_fixed_frame(size_t size_bytes)
{
    char bytes[300];

    KEEP_FRAME_POINTER();
    __asm__ volatile("" ::"r"(bytes), "r"(size_bytes) : "memory");
    for (;;)
        nanosleep(&(struct timespec){.tv_sec = 1000}, NULL);
}

/* The first call leaves true return addresses behind in what becomes the variable part. */
static UNINSTRUMENTED void sleep_in_variable_frame(size_t size_bytes)
{
    compare_numbers(&(int){1}, &(int){2});
    __asm__ volatile("" ::"r"(__builtin_alloca(size_bytes)) : "memory");
    for (;;)
        nanosleep(&(struct timespec){.tv_sec = 1000}, NULL);
}

static void resolve(void *context, struct mapping *mapping)
{
    struct tracee *tracee = context;
    struct error error;

    assert_true(module_table_resolve(&tracee->target.modules, tracee->pid, mapping, &error));
}

static struct stopped_state read_state(pid_t pid)
{
    struct user_regs_struct registers;

    assert_true(arch_thread_read(pid, &registers));
    return arch_thread_describe(&registers);
}

static void wait_for_stop(struct tracee *tracee)
{
    int status;

    assert_int_equal(waitpid(tracee->pid, &status, 0), tracee->pid);
    tracee->registers = read_state(tracee->pid).registers;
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

    return unwinder_walk(&request, frames, MAX_FRAMES);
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

static int start_child_in(void **state, void (*run)(void))
{
    struct tracee *tracee = *state = memory_zeroed(1, sizeof *tracee);

    tracee->pid = fork();
    if (tracee->pid == 0)
        run();
    wait_for_stop(tracee);
    target_find_threads(&tracee->target, tracee->pid);
    return 0;
}

static int start_child(void **state)
{
    return start_child_in(state, run_child);
}

static int start_child_in_handler(void **state)
{
    return start_child_in(state, run_child_in_handler);
}

static void forget_all_but_sp_and_pc(struct registers *registers)
{
    registers->known = 1U << ARCH_REGISTER_SP | 1U << ARCH_REGISTER_PC;
    registers->values[ARCH_REGISTER_FP] = registers->values[ARCH_REGISTER_SP] + 64;
}

static int end_child(void **state)
{
    struct tracee *tracee = *state;

    kill(tracee->pid, SIGKILL);
    waitpid(tracee->pid, NULL, 0);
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

        assert_true(result.is_whole);
        assert_true(result.count > tracee->calls.count);
        assert_true_callers(tracee, frames, result.count);
        deepest = MAX(deepest, tracee->calls.count);
    }
    assert_true(deepest >= 6);
}

TEST(a_handlers_stack_is_libunwinds_at_every_instruction)
{
    struct tracee *tracee = *state;
    unw_addr_space_t space = unw_create_addr_space(&_UPT_accessors, 0);
    void *context = _UPT_create(tracee->pid);
    struct code_frame frames[MAX_FRAMES];

    unw_set_caching_policy(space, UNW_CACHE_GLOBAL);
    for (int i = 0; i < MAX_STEPS / 10; i++, step(tracee)) {
        struct unwind_result result = walk(tracee, STACK_BYTES, frames);
        unw_cursor_t cursor;
        unw_word_t pc;

        assert_true(result.is_whole);
        assert_int_equal(unw_init_remote(&cursor, space, context), 0);
        for (size_t depth = 0; depth < result.count; depth++) {
            assert_int_equal(unw_get_reg(&cursor, UNW_REG_IP, &pc), 0);

            const struct mapping *mapping =
                address_space_find(&target_process(&tracee->target, tracee->pid)->space, pc);

            assert_ptr_equal(frames[depth].module, mapping->module);
            /* A frame that has made a call goes by the byte before its return address. */
            assert_in_range(pc - mapping->bias - frames[depth].offset, 0, 1);
            assert_int_equal(unw_step(&cursor) > 0, depth + 1 < result.count);
        }
    }
    _UPT_destroy(context);
    unw_destroy_addr_space(space);
}

TEST(a_short_copy_is_never_called_whole)
{
    struct tracee *tracee = *state;
    struct code_frame frames[MAX_FRAMES];
    size_t most_frames = 0;

    for (size_t i = 0; i < MAX_STEPS / 4; i++, step(tracee)) {
        struct unwind_result result = walk(tracee, i % 256, frames);

        assert_false(result.is_whole);
        assert_true(result.count >= 1);
        assert_true_callers(tracee, frames, result.count);
        most_frames = MAX(most_frames, result.count);
    }
    assert_true(most_frames >= 3);
}

TEST(sp_and_pc_alone_give_no_false_caller)
{
    struct tracee *tracee = *state;
    struct code_frame frames[MAX_FRAMES];
    int whole_count = 0;

    for (int i = 0; i < MAX_STEPS / 2; i++, step(tracee)) {
        size_t true_count = walk(tracee, STACK_BYTES, frames).count;

        forget_all_but_sp_and_pc(&tracee->registers);

        struct unwind_result result = walk(tracee, STACK_BYTES, frames);

        assert_true_callers(tracee, frames, result.count);
        assert_int_equal(result.is_whole, result.count == true_count);
        whole_count += result.is_whole;
    }
    assert_true(whole_count > MAX_STEPS / 4);
}

static bool is_asleep(struct tracee *tracee)
{
    ptrace(PTRACE_INTERRUPT, tracee->pid, NULL, NULL);
    waitpid(tracee->pid, NULL, 0);

    struct stopped_state state = read_state(tracee->pid);

    tracee->registers = state.registers;
    if (!state.has_blocked)
        ptrace(PTRACE_CONT, tracee->pid, NULL, NULL);
    return state.has_blocked;
}

/* Walks a sleeping child from sp and pc. What it finds must agree with a walk that knows all. */
static struct unwind_result walk_sleeper(void (*sleep_in)(size_t), size_t size_bytes)
{
    struct tracee *tracee = memory_zeroed(1, sizeof *tracee);
    struct code_frame true_frames[MAX_FRAMES];
    struct code_frame frames[MAX_FRAMES];

    tracee->pid = fork();
    if (tracee->pid == 0)
        sleep_in(size_bytes);
    assert_int_equal(ptrace(PTRACE_SEIZE, tracee->pid, NULL, PTRACE_O_EXITKILL), 0);
    while (!is_asleep(tracee))
        usleep(1000);
    target_find_threads(&tracee->target, tracee->pid);
    assert_true(walk(tracee, STACK_BYTES, true_frames).is_whole);
    forget_all_but_sp_and_pc(&tracee->registers);

    struct unwind_result result = walk(tracee, STACK_BYTES, frames);

    assert_memory_equal(frames, true_frames, result.count * sizeof *frames);
    end_child((void **)&tracee);
    return result;
}

TEST(a_blocked_thread_gets_its_frame_pointer_from_the_prologue)
{
    assert_true(walk_sleeper(sleep_in_fixed_frame, 0).is_whole);
}

TEST(a_frame_of_unknown_size_gives_no_false_caller)
{
    for (size_t size_bytes = 16; size_bytes <= 256; size_bytes += 48)
        assert_true(walk_sleeper(sleep_in_variable_frame, size_bytes).count >= 2);
}

int run_unwinder_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(every_instruction_gives_the_true_stack, start_child,
                                        end_child),
        cmocka_unit_test_setup_teardown(a_handlers_stack_is_libunwinds_at_every_instruction,
                                        start_child_in_handler, end_child),
        cmocka_unit_test_setup_teardown(a_short_copy_is_never_called_whole, start_child, end_child),
        cmocka_unit_test_setup_teardown(sp_and_pc_alone_give_no_false_caller, start_child,
                                        end_child),
        cmocka_unit_test(a_blocked_thread_gets_its_frame_pointer_from_the_prologue),
        cmocka_unit_test(a_frame_of_unknown_size_gives_no_false_caller),
    };

    return cmocka_run_group_tests_name("unwinder", tests, NULL, NULL);
}
