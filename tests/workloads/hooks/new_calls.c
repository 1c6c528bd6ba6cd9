/* new_calls MODE: uses functions of newer libraries. With WITH_LIBURING it needs liburing 2.14. */
#include "../sites.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/syscall.h>

#ifdef WITH_LIBURING
#include <liburing.h>

static struct io_uring ring;
static struct __kernel_timespec limit = {.tv_sec = 20};
static char bytes[1000];

static void add_write(int fd)
{
    io_uring_prep_write(used(io_uring_get_sqe(&ring)), fd, bytes, sizeof bytes, 0);
}

/* Three writes in different ways, and a read across a change of the ring's size. */
static void run_ring(char **unused)
{
    struct io_uring_params larger = {.sq_entries = 4096};
    struct io_uring_cqe *done;
    int fd = open("data", O_WRONLY | O_CREAT, 0600);
    int ends[2];

    (void)unused;
    CHECK(io_uring_queue_init(8, &ring, IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN) ==
          0);
    add_write(fd);
    CHECK(io_uring_submit_and_wait_min_timeout(&ring, &done, 1, &limit, 10, NULL) == 1);
    io_uring_cqe_seen(&ring, done);
    add_write(fd);
    CHECK(io_uring_submit(&ring) == 1);
    CHECK(io_uring_wait_cqes_min_timeout(&ring, &done, 1, &limit, 10, NULL) == 0);
    io_uring_cqe_seen(&ring, done);
    add_write(fd);
    CHECK(io_uring_submit(&ring) == 1);
    CHECK(io_uring_wait_cqe(&ring, &done) == 0);
    io_uring_cqe_seen(&ring, done);
    CHECK(pipe(ends) == 0);
    io_uring_prep_read(used(io_uring_get_sqe(&ring)), ends[0], bytes, sizeof bytes, 0);
    CHECK(io_uring_submit(&ring) == 1);
    CHECK(io_uring_resize_rings(&ring, &larger) == 0);
    CHECK(write(ends[1], bytes, 7) == 7);
    CHECK(io_uring_wait_cqe(&ring, &done) == 0);
    CHECK(done->res == 7);
    io_uring_queue_exit(&ring);
}
#else
#include <linux/openat2.h>

__attribute__((weak)) int pidfd_spawn(int *fd, const char *path, const void *actions,
                                      const void *attributes, char *const arguments[],
                                      char *const environment[]);
__attribute__((weak)) int openat2(int at, const char *path, const struct open_how *how,
                                  size_t size_bytes);

SITE void site_spawn(char **arguments)
{
    siginfo_t end;
    int fd;

    CHECK(pidfd_spawn(&fd, arguments[0], NULL, NULL, arguments, environ) == 0);
    CHECK(waitid(P_PIDFD, (id_t)fd, &end, WEXITED) == 0);
    CHECK(end.si_status == 0);
}

SITE void site_open(char **unused)
{
    struct open_how how = {.flags = O_WRONLY | O_CREAT, .mode = 0600};
    int fd = openat2 ? openat2(AT_FDCWD, "data", &how, sizeof how)
                     : (int)syscall(SYS_openat2, AT_FDCWD, "data", &how, sizeof how);

    (void)unused;
    CHECK(write(fd, "abc", 3) == 3);
}

static void run_probe(char **unused)
{
    (void)unused;
    printf("%d %d\n", !!pidfd_spawn, !!openat2);
}

#endif

int main(int count, char **arguments)
{
    static const struct mode modes[] = {
#ifdef WITH_LIBURING
        {"ring", run_ring},
#else
        {"spawn", site_spawn},
        {"open", site_open},
        {"probe", run_probe},
#endif
    };

    (void)count;
    return run_mode(arguments, modes, COUNT_OF(modes));
}
