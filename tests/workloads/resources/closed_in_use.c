/* closed_in_use named|unnamed STEP...: a thread reads seven bytes from the FIFO "fifo". While it
 * waits for them, the steps close its descriptor and give the number to other files. */
#include "../sites.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static int shared_fd;
static _Atomic pid_t reader_tid;

static void *read_fifo(void *unused)
{
    char bytes[7];

    reader_tid = gettid();
    CHECK(read(shared_fd, bytes, sizeof bytes) == sizeof bytes);
    return unused;
}

static bool is_reading(int call_fd)
{
    char text[16] = "";

    return syscall(SYS_pread64, call_fd, text, sizeof text - 1, 0) > 0 && text[0] != 'r' &&
           strtol(text, NULL, 10) == SYS_read;
}

/* The hooks don't see this way of opening. */
static int open_unseen(const char *name, int flags)
{
    long fd = syscall(SYS_open, name, flags, 0600);

    CHECK(fd >= 0);
    return (int)fd;
}

static void take_step(const char *step, int spare)
{
    struct sockaddr_in nowhere = {AF_INET, htons(9), {htonl(INADDR_LOOPBACK)}, {0}};

    if (!strcmp(step, "close"))
        CHECK(close(shared_fd) == 0);
    else if (!strcmp(step, "closefrom"))
        closefrom(shared_fd);
    else if (!strcmp(step, "open"))
        CHECK(create("later") == shared_fd);
    else if (!strcmp(step, "open_unseen"))
        CHECK(open_unseen("later", O_RDWR | O_CREAT) == shared_fd);
    else if (!strcmp(step, "dup2"))
        CHECK(dup2(spare, shared_fd) == shared_fd);
    else if (!strcmp(step, "raw_dup2"))
        CHECK(syscall(SYS_dup2, spare, shared_fd) == shared_fd);
    else {
        CHECK(!strcmp(step, "connect"));
        CHECK(socket(AF_INET, SOCK_DGRAM, 0) == shared_fd);
        CHECK(connect(shared_fd, (struct sockaddr *)&nowhere, sizeof nowhere) == 0);
    }
}

int main(int count, char **arguments)
{
    char path[64];

    CHECK(count > 1);
    CHECK(mkfifo("fifo", 0600) == 0);

    int spare = create("spare");
    int writer = open("fifo", O_RDWR);

    shared_fd =
        !strcmp(arguments[1], "named") ? open("fifo", O_RDONLY) : open_unseen("fifo", O_RDONLY);

    pthread_t reader = start_thread_or_die(read_fifo, NULL);

    while (!reader_tid)
        usleep(1000);
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", reader_tid);

    int call_fd = open_unseen(path, O_RDONLY);

    do
        usleep(20000);
    while (!is_reading(call_fd));
    for (int i = 2; i < count; i++)
        take_step(arguments[i], spare);
    CHECK(write(writer, "1234567", 7) == 7);
    CHECK(pthread_join(reader, NULL) == 0);
    usleep(300000); /* so that /proc shows the last file */
    return 0;
}
