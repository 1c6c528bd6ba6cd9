/* requests MODE: writes the file "data" in 100 asynchronous requests of 1,000 bytes, reads it in 50
 * of 2,000, and makes one that fails. Built with WITH_LIBRARIES, it has libaio and liburing. */
#include "../sites.h"

#include <aio.h>
#include <fcntl.h>
#include <sys/syscall.h>

#ifdef WITH_LIBRARIES
#include <libaio.h>
#include <liburing.h>
#include <sys/socket.h>
#else
#include <linux/aio_abi.h>
#endif

static char bytes[2000];
static int fd;
static int read_only_fd;

static int finish(struct aiocb *request)
{
    while (aio_error(request) == EINPROGRESS)
        aio_suspend(&(const struct aiocb *){request}, 1, NULL);
    return (int)aio_return(request);
}

SITE void site_write_posix(struct aiocb *request)
{
    CHECK(aio_write(request) == 0);
}

SITE void site_read_posix(struct aiocb *request)
{
    request->aio_lio_opcode = LIO_READ;
    CHECK(lio_listio(LIO_WAIT, (struct aiocb *[]){NULL, request}, 2, NULL) == 0);
}

static void run_posix(char **unused)
{
    struct aiocb request = {.aio_fildes = fd, .aio_buf = bytes};

    (void)unused;
    for (off_t i = 0; i < 150; i++) {
        request.aio_nbytes = i < 100 ? 1000 : 2000;
        request.aio_offset = i % 100 * (off_t)request.aio_nbytes;
        (i < 100 ? site_write_posix : site_read_posix)(&request);
        CHECK(finish(&request) == (int)request.aio_nbytes);
    }
    request.aio_fildes = read_only_fd;
    site_write_posix(&request);
    CHECK(finish(&request) < 0);
}

#ifdef WITH_LIBRARIES
static io_context_t context;
static struct io_uring ring;

SITE int site_write_native(struct iocb *request)
{
    return io_submit(context, 1, &request);
}

SITE int site_read_native(struct iocb *request)
{
    return io_submit(context, 1, &request);
}

static void run_libaio(char **unused)
{
    struct iocb request;
    struct io_event event;

    (void)unused;
    CHECK(io_setup(8, &context) == 0);
    for (long long i = 0; i < 150; i++) {
        if (i < 100)
            io_prep_pwrite(&request, fd, bytes, 1000, i * 1000);
        else
            io_prep_pread(&request, fd, bytes, 2000, (i - 100) * 2000);
        CHECK((i < 100 ? site_write_native : site_read_native)(&request) == 1);
        CHECK(io_getevents(context, 1, 1, &event, NULL) == 1);
    }
    io_prep_pwrite(&request, read_only_fd, bytes, 1, 0);
    CHECK(site_write_native(&request) == -EBADF);
}

/* Ten at a time, all with the same tag, and behind one that is no I/O. */
SITE void site_write_ring(int target, uint64_t first, unsigned count)
{
    struct io_uring_sqe *idle = io_uring_get_sqe(&ring);

    io_uring_prep_nop(idle);
    io_uring_sqe_set_data(idle, &ring);
    for (unsigned i = 0; i < count; i++) {
        struct io_uring_sqe *request = io_uring_get_sqe(&ring);

        io_uring_prep_write(request, target, bytes, 1000, (first + i) * 1000);
        io_uring_sqe_set_data(request, NULL);
    }
    CHECK(io_uring_submit(&ring) == (int)count + 1);
}

SITE void site_read_ring(uint64_t index)
{
    struct io_uring_sqe *request = io_uring_get_sqe(&ring);

    io_uring_prep_read(request, fd, bytes, 2000, index * 2000);
    io_uring_sqe_set_data(request, bytes + index);
    CHECK(io_uring_submit_and_wait(&ring, 1) == 1);
}

static void reap(unsigned count)
{
    struct io_uring_cqe *done;

    for (; count--; io_uring_cqe_seen(&ring, done))
        CHECK(io_uring_wait_cqe(&ring, &done) == 0);
}

/* uring [WORD]: says the word, if there is one, and waits with its ring unused. */
static void run_uring(char **word)
{
    CHECK(io_uring_queue_init(16, &ring, 0) == 0);
    if (*word)
        pause_at(*word);
    for (uint64_t i = 0; i < 100; i += 10) {
        site_write_ring(fd, i, 10);
        reap(11);
    }
    site_write_ring(read_only_fd, 0, 1);
    reap(2);
    for (uint64_t i = 0; i < 50; i++) {
        site_read_ring(i);
        reap(1);
    }
    io_uring_queue_exit(&ring);
}

/* A slow read of a pipe and a quick one of the file have one tag. A child then ends the ring, which
 * it doesn't have. */
static void run_awkward(char **unused)
{
    int ends[2];

    (void)unused;
    CHECK(io_uring_queue_init(16, &ring, 0) == 0);
    CHECK(pipe(ends) == 0);
    CHECK(write(fd, bytes, 500) == 500);
    io_uring_prep_read(io_uring_get_sqe(&ring), ends[0], bytes, 1000, 0);
    io_uring_prep_read(io_uring_get_sqe(&ring), fd, bytes + 1000, 1000, 0);
    CHECK(io_uring_submit(&ring) == 2);
    reap(1);
    CHECK(write(ends[1], bytes, 7) == 7);
    reap(1);
    CHECK(io_uring_ring_dontfork(&ring) == 0);

    pid_t child = fork();

    io_uring_queue_exit(&ring);
    if (child)
        expect_success(child);
}

/* Reads one byte from "odd" and two from "even", 20 times each, straight after opening them. */
static void run_reopening(char **unused)
{
    (void)unused;
    CHECK(io_uring_queue_init(8, &ring, 0) == 0);
    CHECK(write(create("odd"), "a", 1) == 1);
    CHECK(write(create("even"), "ab", 2) == 2);
    site_read_ring(0); /* tracing starts at the first request */
    reap(1);
    pause_at("ready");
    for (int i = 0; i < 40; i++) {
        int opened = open(i % 2 ? "odd" : "even", O_RDONLY);

        io_uring_prep_read(io_uring_get_sqe(&ring), opened, bytes, sizeof bytes, 0);
        CHECK(io_uring_submit(&ring) == 1);
        reap(1);
        CHECK(close(opened) == 0);
        CHECK(usleep(2000) == 0);
    }
    pause_at("done");
}

/* Keeps reading through a ring until its input ends. */
static void run_persistent(char **unused)
{
    (void)unused;
    CHECK(io_uring_queue_init(16, &ring, 0) == 0);
    CHECK(fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK) == 0);
    while (read(STDIN_FILENO, bytes, 1) != 0) {
        site_read_ring(0);
        reap(1);
        usleep(1000);
    }
}
#else
SITE long site_write_native(aio_context_t context, struct iocb *request)
{
    return syscall(SYS_io_submit, context, 1L, &request);
}

SITE long site_read_native(aio_context_t context, struct iocb *request)
{
    return syscall(SYS_io_submit, context, 1L, &request);
}

static void run_numbered(char **unused)
{
    struct iocb request = {.aio_fildes = (uint32_t)fd, .aio_buf = (uintptr_t)bytes};
    aio_context_t context = 0;
    struct io_event event;

    (void)unused;
    CHECK(syscall(SYS_io_setup, 8, &context) == 0);
    for (int64_t i = 0; i < 150; i++) {
        request.aio_lio_opcode = i < 100 ? IOCB_CMD_PWRITE : IOCB_CMD_PREAD;
        request.aio_nbytes = i < 100 ? 1000 : 2000;
        request.aio_offset = i % 100 * (int64_t)request.aio_nbytes;
        CHECK((i < 100 ? site_write_native : site_read_native)(context, &request) == 1);
        CHECK(syscall(SYS_io_getevents, context, 1L, 1L, &event, NULL) == 1);
    }
    request.aio_lio_opcode = IOCB_CMD_PWRITE;
    request.aio_fildes = (uint32_t)read_only_fd;
    CHECK(site_write_native(context, &request) == -1);
    CHECK(errno == EBADF);
}
#endif

int main(int count, char **arguments)
{
    static const struct mode modes[] = {
        {"posix", run_posix},
#ifdef WITH_LIBRARIES
        {"libaio", run_libaio},         {"uring", run_uring},         {"awkward", run_awkward},
        {"persistent", run_persistent}, {"reopening", run_reopening},
#else
        {"numbered", run_numbered},
#endif
    };

    (void)count;
    fd = open("data", O_RDWR | O_CREAT, 0666);
    read_only_fd = open("data", O_RDONLY);
    return run_mode(arguments, modes, COUNT_OF(modes));
}
