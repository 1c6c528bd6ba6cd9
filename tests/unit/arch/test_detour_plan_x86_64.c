/* Runs made-up functions through their detours. */
#include "../unit.h"

#include <sys/mman.h>

#include "arch/detour_plan.h"
#include "base/vec.h"

enum {
    TEXT_BYTES = 4096,
    CONSTANT_AT = 2048,
};

typedef uint64_t function(uint64_t first, uint64_t second);

struct stage {
    uint8_t text[TEXT_BYTES];
    struct detour_code code;
    struct detour_plan plan;
    unsigned hook_count;
    uint64_t arguments[2];
};

#define CODE(...)                                                                                  \
    (const uint8_t[]){__VA_ARGS__}, sizeof(const uint8_t[])                                        \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }

/* The sanitizers look for a signature in front of a function. */
__attribute__((no_sanitize("undefined"))) static uint64_t call(const void *code, uint64_t first,
                                                               uint64_t second)
{
    return ((function *)code)(first, second);
}

static uint64_t hook(uint64_t first, uint64_t second, struct stage *stage)
{
    stage->hook_count++;
    stage->arguments[0] = first;
    stage->arguments[1] = second;
    return call(stage->plan.original, first, second);
}

static struct stage *plan_for(size_t position, bool may_miss_null, const uint8_t *bytes,
                              size_t size_bytes)
{
    struct stage *stage = mmap(NULL, sizeof *stage, PROT_READ | PROT_WRITE | PROT_EXEC,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    assert_ptr_not_equal(stage, MAP_FAILED);
    memset(stage->text, 0xcc, sizeof stage->text);
    memcpy(stage->text + position, bytes, size_bytes);
    memcpy(stage->text + CONSTANT_AT, &(uint64_t){1000}, sizeof(uint64_t));
    stage->plan = detour_plan_make(&(struct detour_request){{stage->text, TEXT_BYTES, 8},
                                                            position,
                                                            size_bytes,
                                                            true,
                                                            may_miss_null,
                                                            (const void *)hook,
                                                            stage},
                                   &stage->code);
    return stage;
}

static void expect_detour(struct stage *stage, size_t position, size_t site, uint64_t result)
{
    assert_int_equal(call(stage->text + position, 3, 5), result);
    assert_ptr_equal(stage->plan.site, stage->text + position + site);
    memcpy(stage->text + position + site, stage->plan.jump, ARCH_JUMP_BYTES);
    assert_int_equal(call(stage->text + position, 3, 5), result);
    assert_int_equal(stage->hook_count, 1);
    assert_memory_equal(stage->arguments, ((uint64_t[]){3, 5}), sizeof stage->arguments);
    munmap(stage, sizeof *stage);
}

static void expect_none(struct stage *stage)
{
    assert_null(stage->plan.site);
    munmap(stage, sizeof *stage);
}

/* push %r12; push %rbx; mov %rdi,%rbx; sub $16,%rsp; mov 2031(%rip),%r12; lea (%r12,%rbx),%rax;
 * add %rsi,%rax; add $16,%rsp; pop %rbx; pop %r12; ret */
TEST(a_frame_is_undone_and_a_relative_load_is_repeated)
{
    expect_detour(plan_for(0, false,
                           CODE(0x41, 0x54, 0x53, 0x48, 0x89, 0xfb, 0x48, 0x83, 0xec, 0x10, 0x4c,
                                0x8b, 0x25, 0xef, 0x07, 0, 0, 0x49, 0x8d, 0x04, 0x1c, 0x48, 0x01,
                                0xf0, 0x48, 0x83, 0xc4, 0x10, 0x5b, 0x41, 0x5c, 0xc3)),
                  0, 10, 1008);
}

/* mov %rdi,%rcx; mov %rsi,%rdi; mov %rcx,%rsi; mov $100,%eax; add %rdi,%rax; sub %rsi,%rax; ret */
TEST(arguments_that_have_changed_places_are_put_back)
{
    expect_detour(plan_for(0, false,
                           CODE(0x48, 0x89, 0xf9, 0x48, 0x89, 0xf7, 0x48, 0x89, 0xce, 0xb8, 100, 0,
                                0, 0, 0x48, 0x01, 0xf8, 0x48, 0x29, 0xf0, 0xc3)),
                  0, 9, 102);
}

/* mov $1,%eax; cmp %rsi,%rdi; jb .+11; mov $2,%eax; ret */
#define CHOICE                                                                                     \
    CODE(0xb8, 1, 0, 0, 0, 0x48, 0x39, 0xf7, 0x0f, 0x82, 5, 0, 0, 0, 0xb8, 2, 0, 0, 0, 0xc3)

TEST(the_first_instruction_stays_and_a_branch_keeps_its_flags)
{
    expect_detour(plan_for(0, false, CHOICE), 0, 8, 1);
}

TEST(a_jump_never_spans_two_blocks)
{
    expect_none(plan_for(4, false, CHOICE));
}

/* test %rdi,%rdi; je .+7; mov $7,%eax; ret */
#define GUARDED CODE(0x48, 0x85, 0xff, 0x74, 5, 0xb8, 7, 0, 0, 0, 0xc3)

TEST(only_a_null_that_does_not_matter_may_leave_early)
{
    expect_detour(plan_for(0, true, GUARDED), 0, 5, 7);
    expect_none(plan_for(0, false, GUARDED));
}

TEST(what_cannot_be_undone_gets_no_plan)
{
    /* A change of an argument; a store; a change of %rbx that isn't saved; a call */
    expect_none(plan_for(0, false, CODE(0x48, 0x83, 0xc7, 1, 0xb8, 0, 0, 0, 0, 0xc3)));
    expect_none(plan_for(0, false, CODE(0x48, 0x89, 0x37, 0xb8, 0, 0, 0, 0, 0xc3)));
    expect_none(plan_for(0, false, CODE(0x31, 0xdb, 0xb8, 0, 0, 0, 0, 0xc3)));
    expect_none(plan_for(0, false, CODE(0x50, 0xe8, 9, 0, 0, 0, 0xb8, 0, 0, 0, 0, 0xc3)));
}

/* push %rbx; mov $0,%eax; a branch to cold code, which jumps that far back; pop %rbx; ret */
static bool has_plan_with_cold_jump(int8_t distance)
{
    const uint8_t bytes[] = {0x53, 0xb8, 0, 0, 0, 0, 0x75, 2, 0x5b, 0xc3, 0xeb, (uint8_t)distance};
    struct stage *stage = plan_for(0, false, bytes, sizeof bytes);
    struct detour_request request = {.segment = {stage->text, TEXT_BYTES, 8},
                                     .size_bytes = sizeof bytes - 2};
    bool has_plan = detour_plan_make(&request, &stage->code).site;

    munmap(stage, sizeof *stage);
    return has_plan;
}

TEST(a_loop_into_the_prologue_gets_no_plan)
{
    /* push %rbx; mov $0,%eax; a branch back to that; pop %rbx; ret */
    expect_none(plan_for(0, false, CODE(0x53, 0xb8, 0, 0, 0, 0, 0x75, 0xf9, 0x5b, 0xc3)));
    assert_false(has_plan_with_cold_jump(-11)); /* to the mov */
    assert_true(has_plan_with_cold_jump(-4));   /* to the pop */
}

int run_detour_plan_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_is_undone_and_a_relative_load_is_repeated),
        cmocka_unit_test(arguments_that_have_changed_places_are_put_back),
        cmocka_unit_test(the_first_instruction_stays_and_a_branch_keeps_its_flags),
        cmocka_unit_test(a_jump_never_spans_two_blocks),
        cmocka_unit_test(only_a_null_that_does_not_matter_may_leave_early),
        cmocka_unit_test(what_cannot_be_undone_gets_no_plan),
        cmocka_unit_test(a_loop_into_the_prologue_gets_no_plan),
    };

    return cmocka_run_group_tests_name("detour plans", tests, NULL, NULL);
}
