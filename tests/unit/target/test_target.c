/* The target's slots, and what is read from /proc, with the test's own process as the target. */
#include "../unit.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "procfs/files.h"
#include "procfs/remote_elf.h"
#include "procfs/socket_table.h"
#include "target/target.h"

enum {
    LONG_FILE_BYTES = 10000,
};

static void assert_slots(void *const *slots, const size_t *sizes, const void *own_end)
{
    static const char zeroes[64];
    uintptr_t free_from = (uintptr_t)own_end;

    for (size_t i = 0; i < TARGET_SLOTS; i++) {
        assert_true((uintptr_t)slots[i] >= free_from);
        assert_int_equal((uintptr_t)slots[i] % sizeof(uint64_t), 0);
        assert_memory_equal(slots[i], zeroes, sizes[i]);
        memset(slots[i], 0xff, sizes[i]);
        free_from = (uintptr_t)slots[i] + sizes[i];
    }
}

TEST(slots_are_zeroed_aligned_and_apart)
{
    struct target target = {.process_slot_bytes = {1, 0, 24, 3},
                            .thread_slot_bytes = {13, 64, 0, 8}};

    /* The second round gets the memory that the first has filled. */
    for (int round = 0; round < 2; round++) {
        struct thread *thread = target_add_thread(&target, 10, 11, 0);

        assert_slots(thread->slots, target.thread_slot_bytes, thread + 1);
        assert_slots(thread->process->slots, target.process_slot_bytes, thread->process + 1);
        target_remove_thread(&target, thread);
    }
    target_free(&target);
}

TEST(a_thread_s_open_files_are_closed_with_it)
{
    struct target target = {0};
    struct thread *thread = target_find_thread(&target, getpid(), gettid());

    target.max_kept_fd_count = 1;
    target.crowded_fd = SIZE_MAX;
    target_keep_file(&target, thread, TASK_STAT);

    int fd = thread->fds[TASK_STAT];

    assert_int_equal(target.kept_fd_count, 1);
    target_remove_thread(&target, thread);
    assert_int_equal(target.kept_fd_count, 0);
    assert_int_equal(fcntl(fd, F_GETFD), -1);
    target_free(&target);
}

TEST(a_file_of_any_length_is_read_whole)
{
    int fd = memfd_create("long", MFD_CLOEXEC);
    byte_vec text = {0};

    assert_int_equal(dprintf(fd, "%*s", LONG_FILE_BYTES, "end"), LONG_FILE_BYTES);
    assert_true(procfs_read_file(PROCFS_PATH("self/fd/%d", fd), &text));
    assert_int_equal(text.count, LONG_FILE_BYTES);
    assert_string_equal((char *)text.items + LONG_FILE_BYTES - strlen("end"), "end");
    close(fd);
    assert_false(procfs_read_file(PROCFS_PATH("self/fd/%d", fd), &text));
    assert_string_equal((char *)text.items, "");
    vec_free(&text);
}

static bool is_listed_as_stream(int type)
{
    int fd = socket(AF_UNIX, type, 0);
    struct stat status;

    /* An address of the family alone gives it an abstract name, without which it may be unlisted.
     */
    assert_int_equal(bind(fd, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)), 0);
    assert_int_equal(fstat(fd, &status), 0);

    bool is_stream = socket_table_is_unix_stream(getpid(), status.st_ino);

    close(fd);
    return is_stream;
}

TEST(only_a_stream_is_listed_as_one)
{
    assert_true(is_listed_as_stream(SOCK_STREAM));
    assert_false(is_listed_as_stream(SOCK_SEQPACKET));
    assert_false(is_listed_as_stream(SOCK_DGRAM));
}

TEST(elf_headers_are_read_through_a_thread_or_its_memory_file)
{
    const Elf64_Ehdr *vdso = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    int memory_fds[] = {-1, open("/proc/self/mem", O_RDONLY | O_CLOEXEC)};
    struct remote_elf elf;

    assert_true(memory_fds[1] >= 0);
    for (size_t i = 0; i < ARRAY_COUNT(memory_fds); i++) {
        assert_false(remote_elf_read(&elf, getpid(), memory_fds[i], (uintptr_t)vdso + 1));
        assert_true(remote_elf_read(&elf, getpid(), memory_fds[i], (uintptr_t)vdso));
        assert_int_equal(elf.segment_count, vdso->e_phnum);
        assert_memory_equal(elf.segments, (const char *)vdso + vdso->e_phoff,
                            vdso->e_phnum * sizeof(Elf64_Phdr));
    }
    close(memory_fds[1]);
}

int run_target_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slots_are_zeroed_aligned_and_apart),
        cmocka_unit_test(a_thread_s_open_files_are_closed_with_it),
        cmocka_unit_test(a_file_of_any_length_is_read_whole),
        cmocka_unit_test(only_a_stream_is_listed_as_one),
        cmocka_unit_test(elf_headers_are_read_through_a_thread_or_its_memory_file),
    };

    return cmocka_run_group_tests_name("target", tests, NULL, NULL);
}
