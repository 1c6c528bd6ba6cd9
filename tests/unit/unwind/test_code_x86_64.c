/* What is read from instructions, on functions whose frames are known. */
#include "../unit.h"

#include <stdlib.h>

#include "base/vec.h"
#include "unwind/code_rule.h"
#include "unwind/frame_depth.h"

#define CODE(text) (&(struct machine_code){(const uint8_t *)(text), sizeof(text) - 1, 8})

#define PUSH_FP "\x55"
#define SET_FP "\x48\x89\xe5"
#define PUSH_RBX "\x53"
#define RESERVE_32 "\x48\x83\xec\x20"
#define RELEASE_32 "\x48\x83\xc4\x20"
#define RESERVE_RAX "\x48\x29\xc4"
#define CALL "\xe8\x00\x10\x00\x00"
#define SKIP_IF_ZERO(count) "\x74" count
#define JUMP_RAX "\xff\xe0"
#define LEAVE "\xc9"
#define RETURN "\xc3"

/* At the call, which is 7 bytes from the end; -1 if it isn't known. */
static int64_t depth_at_last_call(const struct machine_code *code)
{
    uint32_t depth_bytes;

    return frame_depth_find(code, code->size_bytes - 7, &depth_bytes) ? (int64_t)depth_bytes : -1;
}

TEST(a_depth_is_found_only_where_it_is_constant)
{
#define FRAMED(body) CODE(PUSH_FP SET_FP body CALL LEAVE RETURN)
    assert_int_equal(depth_at_last_call(FRAMED(PUSH_RBX RESERVE_32)), 40);
    assert_int_equal(depth_at_last_call(FRAMED(RESERVE_32 CALL PUSH_RBX PUSH_RBX)), 48);
    assert_int_equal(depth_at_last_call(FRAMED(RESERVE_32 JUMP_RAX LEAVE RETURN)), 32);
    assert_int_equal(depth_at_last_call(FRAMED(RESERVE_32 CALL RESERVE_RAX)), -1);
    assert_int_equal(depth_at_last_call(FRAMED(SKIP_IF_ZERO("\x04") RESERVE_32)), -1);
    assert_int_equal(depth_at_last_call(CODE(RESERVE_32 CALL LEAVE RETURN)), -1);
    assert_int_equal(depth_at_last_call(CODE(
                         SKIP_IF_ZERO("\x01") RETURN PUSH_FP SET_FP RESERVE_32 CALL LEAVE RETURN)),
                     32);
}

static void assert_rule(struct unwind_rule rule, enum unwind_rule_kind kind,
                        enum unwind_rule_origin origin, int32_t cfa_offset)
{
    assert_int_equal(rule.kind, kind);
    assert_int_equal(rule.origin, origin);
    assert_int_equal(rule.cfa_offset, cfa_offset);
    assert_int_equal(rule.ra_offset, -8);
}

TEST(a_rule_follows_the_prologue_and_the_epilogue)
{
    const struct machine_code *framed = CODE(PUSH_FP SET_FP CALL LEAVE RETURN);

    assert_rule(code_rule_find(framed, 0, false), RULE_FROM_SP, RULE_BY_INSTRUCTIONS, 8);
    assert_rule(code_rule_find(framed, 1, false), RULE_FROM_SP, RULE_BY_INSTRUCTIONS, 16);
    assert_rule(code_rule_find(framed, 4, false), RULE_FROM_FP, RULE_BY_INSTRUCTIONS, 16);
    assert_rule(code_rule_find(framed, 9, true), RULE_FROM_FP, RULE_BY_INSTRUCTIONS, 16);
    assert_rule(code_rule_find(framed, 10, false), RULE_FROM_SP, RULE_BY_INSTRUCTIONS, 8);
    assert_rule(code_rule_find(CODE(CALL RELEASE_32 RETURN), 5, true), RULE_FROM_SP,
                RULE_BY_INSTRUCTIONS, 40);
    assert_rule(code_rule_find(CODE(CALL PUSH_FP SET_FP), 5, true), RULE_FROM_FP,
                RULE_BY_CONVENTION, 16);
    assert_rule(code_rule_find(CODE(JUMP_RAX), 0, false), RULE_FROM_FP, RULE_BY_CONVENTION, 16);
}

/* A JIT can change its code while it is read, so any bytes may come. */
TEST(random_bytes_are_read_within_their_bounds)
{
    static const char prologue[] = PUSH_FP SET_FP;
    uint64_t seed = 1;
    size_t depth_count = 0;
    uint32_t depth_bytes;

    for (int round = 0; round < 20000; round++) {
        size_t size_bytes = 1 + random_below(&seed, 200);
        uint8_t *bytes = memory_resize(NULL, size_bytes, 1);
        struct machine_code code = {bytes, size_bytes, round % 2 ? 4 : 8};
        size_t position = random_below(&seed, size_bytes);

        for (size_t i = 0; i < size_bytes; i++)
            bytes[i] = (uint8_t)random_below(&seed, 256);
        /* Without a prologue, hardly any code has a depth. */
        if (round % 4 == 0)
            memcpy(bytes, prologue, MIN(size_bytes, sizeof prologue - 1));
        assert_true(arch_decode(&code, position).size_bytes <= size_bytes - position);
        assert_true(code_rule_find(&code, position, false).cfa_offset > 0);
        if (frame_depth_find(&code, position, &depth_bytes)) {
            assert_true(depth_bytes < INT32_MAX);
            depth_count++;
        }
        free(bytes);
    }
    assert_true(depth_count > 100);
}

int run_code_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_depth_is_found_only_where_it_is_constant),
        cmocka_unit_test(a_rule_follows_the_prologue_and_the_epilogue),
        cmocka_unit_test(random_bytes_are_read_within_their_bounds),
    };

    return cmocka_run_group_tests_name("code", tests, NULL, NULL);
}
