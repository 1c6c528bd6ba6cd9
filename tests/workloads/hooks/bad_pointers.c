/* bad_pointers: gives calls pointers that lead nowhere, and prints what each returns. */
#include "../sites.h"

#include <fcntl.h>
#include <libaio.h>
#include <linux/seccomp.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define SHOW(call) show(#call, (errno = 0, (long)(call)))
#define PROGRAM "/bin/true"

static void show(const char *call, long result)
{
    printf("%s: %ld %d\n", call, result, result < 0 ? errno : 0);
}

static void run_programs(void *bad, char *edge)
{
    char *words[] = {"true", NULL};
    char *bad_words[] = {"A=1", bad, NULL};
    char *endless_words[] = {edge - 3, NULL};
    int fd = open(PROGRAM, O_RDONLY);
    pid_t child;

    SHOW(execve(bad, words, environ));
    SHOW(execve(edge - 3, words, environ));
    SHOW(execve(PROGRAM, bad, environ));
    SHOW(execve(PROGRAM, words, bad));
    SHOW(execve(PROGRAM, words, bad_words));
    SHOW(execve(PROGRAM, words, endless_words));
    SHOW(execvpe(PROGRAM, words, bad));
    SHOW(execle(PROGRAM, "true", NULL, bad));
    SHOW(execveat(AT_FDCWD, bad, words, environ, 0));
    SHOW(fexecve(fd, words, bad));
    SHOW(syscall(SYS_execve, bad, words, environ));
    SHOW(posix_spawn(&child, bad, NULL, NULL, words, environ));
    SHOW(posix_spawn(&child, PROGRAM, NULL, NULL, words, bad));
    SHOW(posix_spawn(&child, PROGRAM, NULL, NULL, words, bad_words));
    SHOW(system(bad)); /* NOLINT(cert-env33-c): that is the test */
}

static void submit(void *bad, char *edge)
{
    struct iocb request;
    struct iocb *list[] = {&request, bad};
    struct iocb **last = (struct iocb **)edge - 1;
    io_context_t context = NULL;
    char byte;

    CHECK(io_setup(8, &context) == 0);
    io_prep_pread(&request, open(PROGRAM, O_RDONLY), &byte, 1, 0);
    SHOW(syscall(SYS_io_submit, context, 1, bad));
    SHOW(syscall(SYS_io_submit, context, 1, list + 1));
    SHOW(io_submit(context, 1, bad));
    SHOW(io_submit(context, 2, list));
    *last = &request;
    SHOW(io_submit(context, 2, last));
    *last = (struct iocb *)(edge - 8);
    SHOW(io_submit(context, 1, last));
    SHOW(syscall(SYS_io_getevents, context, 1, 1, bad, NULL));
    SHOW(syscall(SYS_io_uring_setup, 8, bad) < 0);
}

static void use_descriptors(void *bad)
{
    int ends[2];

    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    CHECK(write(ends[1], "x", 1) == 1);
    SHOW(open(bad, O_RDONLY));
    SHOW(chdir(bad));
    SHOW(pipe(bad));
    SHOW(memfd_create(bad, 0));
    SHOW(writev(ends[1], bad, 1));
    SHOW(connect(ends[1], bad, 16));
    SHOW(bind(ends[1], bad, 16));
    SHOW(sendto(ends[1], "x", 1, 0, bad, 16));
    SHOW(sendmsg(ends[1], bad, 0));
    SHOW(sendmmsg(ends[1], bad, 1, 0));
    SHOW(recvmsg(ends[0], bad, 0));
    SHOW(recvmmsg(ends[0], bad, 1, 0, NULL));
    SHOW(prlimit64(0, RLIMIT_AS, bad, NULL));
    SHOW(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, bad));
    SHOW(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, bad));
}

int main(void)
{
    char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *volatile bad[] = {(void *)16, pages + PAGE, (void *)UINTPTR_MAX};

    wait_for_hooks();
    CHECK(mprotect(pages + PAGE, PAGE, PROT_NONE) == 0);
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        run_programs(bad[i], (char *)memset(pages, 'x', PAGE) + PAGE);
        submit(bad[i], pages + PAGE);
        use_descriptors(bad[i]);
    }
    return 0;
}
