/* transfers MODE: does I/O in the current folder, and on loopback. Most modes print a line for each
 * object, with its name, reads, bytes read, writes and bytes written, and tabs between. */
#include "../sites.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>

static char bytes[65536];
/* The compiler can't see it, and so calls the fortified names. */
static volatile size_t hundred = 100;

static void tell(const char *name, long reads, long read_bytes, long writes, long write_bytes)
{
    printf("%s\t%ld\t%ld\t%ld\t%ld\n", name, reads, read_bytes, writes, write_bytes);
}

static void put(int fd, size_t size)
{
    CHECK(write(fd, bytes, size) == (ssize_t)size);
}

static void run_forms(char **unused)
{
    struct iovec parts[] = {{bytes, 10}, {bytes, 20}};
    int fd = create("forms");
    int copy = create("copy");
    int ends[2];

    (void)unused;
    put(fd, 5000);
    CHECK(writev(fd, parts, 2) == 30);
    CHECK(pwrite(fd, bytes, 7, 0) == 7);
    CHECK(pwritev(fd, parts, 2, 0) == 30);
    CHECK(pwritev2(fd, parts, 2, 0, 0) == 30);
    CHECK(lseek(fd, 0, SEEK_SET) == 0);
    CHECK(read(fd, bytes, hundred) == 100);
    CHECK(readv(fd, parts, 2) == 30);
    CHECK(pread(fd, bytes, hundred, 0) == 100);
    CHECK(preadv(fd, parts, 2, 0) == 30);
    CHECK(preadv2(fd, parts, 2, 0, 0) == 30);
    CHECK(pread(fd, bytes, 1, 9999) == 0);
    CHECK(sendfile(copy, fd, NULL, 300) == 300);
    CHECK(copy_file_range(fd, NULL, copy, NULL, 400, 0) == 400);
    CHECK(pipe(ends) == 0);
    CHECK(splice(fd, NULL, ends[1], NULL, 500, 0) == 500);
    CHECK(splice(ends[0], NULL, copy, NULL, 500, 0) == 500);
    CHECK(fsync(copy) == 0);
    CHECK(fdatasync(copy) == 0);
    tell("forms", 9, 1490, 5, 5097);
    tell("copy", 0, 0, 3, 1200);
}

SITE void site_print(FILE *stream)
{
    for (int i = 0; i < 10000; i++)
        fprintf(stream, "line %d\n", i);
}

SITE void site_scan(FILE *stream)
{
    while (fgets(bytes, (int)hundred, stream))
        continue;
}

static void run_streams(char **unused)
{
    FILE *stream = used(fopen("stream", "w"));

    (void)unused;
    site_print(stream);
    CHECK(fwrite(bytes, 1, sizeof bytes, stream) == sizeof bytes);
    CHECK(fclose(stream) == 0);
    stream = used(fopen("stream", "r"));
    site_scan(stream);
    rewind(stream);
    CHECK(fread(bytes, 1, sizeof bytes, stream) == sizeof bytes);
    stream = used(freopen("wide", "w", stream));
    CHECK(fprintf(stream, "flushed at the exit") > 0);
}

static void run_raw(char **unused)
{
    int fd = create("raw");

    (void)unused;
    put(fd, 1000);
    for (int i = 0; i < 100; i++)
        CHECK(syscall(SYS_write, fd, bytes, sizeof bytes) == sizeof bytes);
}

/* Standard input is the file "inherited". */
static void run_numbers(char **arguments)
{
    int first = create("first");
    int second = create("second");
    int twin = dup(first);

    if (arguments[0]) {
        put((int)number(arguments[0]), 6000);
        return;
    }
    CHECK(read(STDIN_FILENO, bytes, 3) == 3);
    put(twin, 1);
    CHECK(close(first) == 0);
    CHECK(create("third") == first);
    put(first, 20);
    put(twin, 1);
    CHECK(dup2(second, twin) == twin);
    put(twin, 300);
    put(fcntl(twin, F_DUPFD, 100), 300);

    pid_t child = fork();

    if (child == 0) {
        put(first, 20);
        CHECK(dup2(first, 50) == 50);
        execl("/proc/self/exe", "transfers", "numbers", "50", NULL);
    }
    expect_success(child);
    for (int i = 0; i < 3000; i++) {
        int fd = create(i % 2 ? "odd" : "./sub/../even");

        put(fd, 1 + i % 2);
        close(fd);
    }
    tell("inherited", 1, 3, 0, 0);
    tell("first", 0, 0, 2, 2);
    tell("second", 0, 0, 2, 600);
    tell("third", 0, 0, 3, 6040);
    tell("even", 0, 0, 1500, 1500);
    tell("odd", 0, 0, 1500, 3000);
}

static int serve(int type, struct sockaddr_in *address)
{
    int fd = socket(AF_INET, type, 0);

    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    CHECK(bind(fd, (void *)address, sizeof *address) == 0);
    CHECK(getsockname(fd, (void *)address, &(socklen_t){sizeof *address}) == 0);
    return fd;
}

static void converse(int listener, int domain, const void *address, socklen_t length, int count)
{
    CHECK(listen(listener, 8) == 0);
    while (count--) {
        int client = socket(domain, SOCK_STREAM, 0);

        CHECK(connect(client, address, length) == 0);

        int server = accept(listener, NULL, NULL);

        CHECK(send(client, bytes, 10, 0) == 10);
        CHECK(recv(server, bytes, hundred, 0) == 10);
        put(server, 25);
        CHECK(read(client, bytes, hundred) == 25);
        CHECK(recv(client, bytes, hundred, MSG_DONTWAIT) < 0);
        CHECK(errno == EAGAIN);
        CHECK(close(client) == 0);
        CHECK(close(server) == 0);
    }
}

static void run_sockets(char **unused)
{
    struct sockaddr_un local = {AF_UNIX, "door"};
    struct sockaddr_in address;
    int listener = serve(SOCK_STREAM, &address);

    (void)unused;
    converse(listener, AF_INET, &address, sizeof address, 2000);
    printf("tcp 127.0.0.1:%d\t2000\t20000\t2000\t50000\n", ntohs(address.sin_port));
    printf("tcp -> 127.0.0.1:%d\t4000\t50000\t2000\t20000\n", ntohs(address.sin_port));
    listener = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(bind(listener, (void *)&local, sizeof local) == 0);
    converse(listener, AF_UNIX, &local, sizeof local, 3);
    tell("unix door", 3, 30, 3, 75);
    tell("unix -> door", 6, 75, 3, 30);
    listener = serve(SOCK_DGRAM, &address);
    CHECK(sendto(socket(AF_INET, SOCK_DGRAM, 0), bytes, 77, 0, (void *)&address, sizeof address) ==
          77);
    CHECK(recv(listener, bytes, hundred, MSG_PEEK) == 77);
    CHECK(recvfrom(listener, bytes, hundred, 0, NULL, NULL) == 77);
    printf("udp 127.0.0.1:%d\t2\t77\t0\t0\n", ntohs(address.sin_port));
    printf("udp -> 127.0.0.1:%d\t0\t0\t1\t77\n", ntohs(address.sin_port));
}

static int slow_pipe[2];

static void *feed_slowly(void *unused)
{
    for (int i = 0; i < 200; i++) {
        usleep(i == 100 ? 200000 : i % 20 ? 1000 : 10000);
        put(slow_pipe[1], 1);
    }
    return unused;
}

static int compare_times(const void *left, const void *right)
{
    return (*(const int64_t *)left > *(const int64_t *)right) -
           (*(const int64_t *)left < *(const int64_t *)right);
}

SITE int64_t site_wait_for_byte(void)
{
    int64_t start_ns = now_ns();

    CHECK(read(slow_pipe[0], bytes, 1) == 1);
    return now_ns() - start_ns;
}

/* Prints the mean, the median, the 99th percentile and the maximum of its reads' times. */
static void run_latency(char **unused)
{
    int64_t times_ns[200];
    int64_t sum_ns = 0;

    (void)unused;
    CHECK(pipe(slow_pipe) == 0);
    site_print(used(fopen("/dev/full", "w")));

    pthread_t feeder = start_thread_or_die(feed_slowly, NULL);

    for (size_t i = 0; i < COUNT_OF(times_ns); i++)
        sum_ns += times_ns[i] = site_wait_for_byte();
    join(feeder);
    qsort(times_ns, COUNT_OF(times_ns), sizeof *times_ns, compare_times);
    printf("%lld %lld %lld %lld\n", (long long)sum_ns / 200, (long long)times_ns[99],
           (long long)times_ns[197], (long long)times_ns[199]);
}

SITE void site_often(int fd)
{
    put(fd, 64);
}

SITE void site_seldom(int fd)
{
    put(fd, 64);
}

static void run_busy(char **unused)
{
    int fd = open("/dev/null", O_WRONLY);

    (void)unused;
    for (int i = 0; i < 1000000; i++)
        (i % 4 ? site_often : site_seldom)(fd);
}

/* libc reads its own files, on the number that the program's then gets. */
static void run_lookups(char **unused)
{
    (void)unused;
    CHECK(getpwuid(0));
    CHECK(getgrgid(0));
    put(create("mine"), 1);
    usleep(300000);
    tell("mine", 0, 0, 1, 1);
}

/* Descriptors change out of the hooks' sight. */
static void run_redirected(char **unused)
{
    int old = create("old");

    (void)unused;
    CHECK(syscall(SYS_dup3, create("new"), old, 0) == old);
    put(old, 5);
    tell("new", 0, 0, 1, 5);
    tell("/dev/null", 0, 0, 1, 9);

    pid_t child = fork();

    if (child == 0) {
        CHECK(daemon(0, 0) == 0);
        put(STDOUT_FILENO, 9);
        _exit(0);
    }
    expect_success(child);
    usleep(300000);
}

static void run_named(char **names)
{
    for (; *names; names++)
        put(create(*names), 5);
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {
        {"forms", run_forms},     {"streams", run_streams}, {"raw", run_raw},
        {"numbers", run_numbers}, {"sockets", run_sockets}, {"latency", run_latency},
        {"busy", run_busy},       {"named", run_named},     {"redirected", run_redirected},
        {"lookups", run_lookups}};

    (void)count;
    return run_mode(arguments, modes, COUNT_OF(modes));
}
