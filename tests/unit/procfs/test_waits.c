/* What waits are told apart by: a thread's system call, and the tables of sockets. */
#include "../unit.h"

#include <stdio.h>
#include <sys/syscall.h>

#include "arch/system_call.h"
#include "procfs/socket_table.h"
#include "procfs/task.h"

#define INET_MIDDLE " 01 00000000:00000000 00:00000000 00000000  1000        0 "
#define INET_END " 1 0000000000000000 100 0 0 10 0\n"
#define UNIX_START "0000000000000000: 00000002 00000000 00010000 0001 01 "
#define LOOPBACK_6 "00000000000000000000000001000000"
#define ANY_6 "00000000000000000000000000000000"

TEST(a_call_has_its_arguments_and_its_place)
{
    const uint64_t arguments[] = {0x5581a0, 0x80, 2, 0, UINT64_MAX, 6};
    struct blocked_call call;

    assert_int_equal(procfs_parse_call("202 0x5581a0 0x80 0x2 0x0 0xffffffffffffffff 0x6 "
                                       "0x7ffd1234 0x7f00beef\n",
                                       &call),
                     CALL_BLOCKED);
    assert_int_equal(call.number, 202);
    assert_memory_equal(call.arguments, arguments, sizeof arguments);
    assert_int_equal(call.sp, 0x7ffd1234);
    assert_int_equal(call.pc, 0x7f00beef);
}

TEST(a_wait_outside_a_call_has_only_a_place)
{
    struct blocked_call call = {.arguments = {1}};

    assert_int_equal(procfs_parse_call("-1 0x7ffd1234 0x401000\n", &call), CALL_BLOCKED);
    assert_true(call.number == -1);
    assert_int_equal(call.arguments[0], 0);
    assert_int_equal(call.sp, 0x7ffd1234);
    assert_int_equal(call.pc, 0x401000);
}

TEST(a_running_thread_or_a_short_line_has_no_place)
{
    struct blocked_call call;

    assert_int_equal(procfs_parse_call("running\n", &call), CALL_RUNNING);
    assert_int_equal(procfs_parse_call("", &call), CALL_RUNNING);
    call.pc = 1;
    assert_int_equal(procfs_parse_call("0 0x3 0x10", &call), CALL_BLOCKED);
    assert_int_equal(call.pc, 0);
}

/* `expected` is "" if the line names no socket. */
static void check_socket(const char *table, const char *text, const char *expected,
                         uint64_t expected_inode)
{
    char line[256];
    uint64_t inode = 1;

    snprintf(line, sizeof line, "%s", text);

    char *name = socket_table_parse_line(table, line, &inode);

    assert_string_equal(name ? name : "", expected);
    assert_int_equal(inode, expected_inode);
    free(name);
}

TEST(internet_sockets_are_named_by_their_addresses)
{
    check_socket("tcp", "   0: 0100007F:18EB 0200000A:C350" INET_MIDDLE "41" INET_END,
                 "tcp 127.0.0.1:6379 -> 10.0.0.2:50000", 41);
    check_socket("tcp", "1234: 00000000:0050 00000000:0000" INET_MIDDLE "5000000000" INET_END,
                 "tcp 0.0.0.0:80", 5000000000);
    check_socket("tcp6", "   1: " LOOPBACK_6 ":1F90 " LOOPBACK_6 ":000A" INET_MIDDLE "42" INET_END,
                 "tcp [::1]:8080 -> [::1]:10", 42);
    check_socket("udp", "  77: 3500007F:0035 00000000:0000" INET_MIDDLE "43" INET_END,
                 "udp 127.0.0.53:53", 43);
    check_socket("udp6", "  78: " ANY_6 ":007B " ANY_6 ":0000" INET_MIDDLE "44" INET_END,
                 "udp [::]:123", 44);
}

TEST(unix_sockets_are_named_by_their_paths)
{
    check_socket("unix", UNIX_START "  45 /run/two words\n", "unix /run/two words", 45);
    check_socket("unix", UNIX_START "46 @abstract\n", "unix @abstract", 46);
    check_socket("unix", UNIX_START "47\n", "unix:[47]", 47);
}

TEST(bad_lines_name_no_socket)
{
    check_socket("tcp",
                 "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   "
                 "uid  timeout inode\n",
                 "", 0);
    check_socket("unix", "Num       RefCount Protocol Flags    Type St Inode Path\n", "", 0);
    check_socket("tcp", "", "", 0);
    check_socket("unix", UNIX_START "\n", "", 0);
    check_socket("tcp", "   0: 0100007F:18EB 0200000A:C350 01\n", "", 0);
    /* A closed connection lingers without an inode. */
    check_socket("tcp", "   0: 0100007F:18EB 0200000A:C350" INET_MIDDLE "0" INET_END, "", 0);
    check_socket("tcp", "   0: 7F:18EB 0200000A" INET_MIDDLE "48" INET_END, "tcp ? -> ?", 48);
}

TEST(calls_are_classed_by_the_table_of_their_code)
{
    static const struct {
        long number;
        bool is_compat;
        enum call_class class;
    } cases[] = {
        {SYS_read, false, CLASS_TRANSFER},
        {SYS_accept4, false, CLASS_ACCEPT},
        {SYS_flock, false, CLASS_FILE_LOCK},
        {SYS_poll, false, CLASS_POLL},
        {SYS_epoll_wait, false, CLASS_EVENTS},
        {SYS_futex, false, CLASS_FUTEX},
        {SYS_clock_nanosleep, false, CLASS_TIMER},
        {SYS_wait4, false, CLASS_CHILD},
        {SYS_close, false, CLASS_OTHER},  /* i386's read */
        {SYS_getuid, false, CLASS_OTHER}, /* i386's socketcall */
        {-1, false, CLASS_OTHER},
        {1 << 16, false, CLASS_OTHER},
        {3, true, CLASS_TRANSFER},
        {7, true, CLASS_CHILD},
        {102, true, CLASS_SOCKET_CALL},
        {240, true, CLASS_FUTEX},
        {422, true, CLASS_FUTEX},
        {0, true, CLASS_OTHER},
        {-1, true, CLASS_OTHER},
    };

    for (size_t i = 0; i < ARRAY_COUNT(cases); i++)
        assert_int_equal(arch_call_class(cases[i].number, cases[i].is_compat), cases[i].class);
}

int run_waits_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_has_its_arguments_and_its_place),
        cmocka_unit_test(a_wait_outside_a_call_has_only_a_place),
        cmocka_unit_test(a_running_thread_or_a_short_line_has_no_place),
        cmocka_unit_test(internet_sockets_are_named_by_their_addresses),
        cmocka_unit_test(unix_sockets_are_named_by_their_paths),
        cmocka_unit_test(bad_lines_name_no_socket),
        cmocka_unit_test(calls_are_classed_by_the_table_of_their_code),
    };

    return cmocka_run_group_tests_name("waits", tests, NULL, NULL);
}
