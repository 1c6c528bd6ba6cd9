/* results MODE: prints on standard error the result and errno of calls that a hook could change.
 * It uses the current folder. */
#include "../sites.h"

#include <aio.h>
#include <dirent.h>
#include <fcntl.h>
#include <malloc.h>
#include <semaphore.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>

enum {
    UNTOUCHED = 12345
};

static void show(const char *call, long result)
{
    fprintf(stderr, "%s: %ld, errno %d\n", call, result, errno);
}

#define SHOW(call) (errno = UNTOUCHED, show(#call, (long)(call)))

static volatile size_t too_much = SIZE_MAX - 2 * PAGE;

/* Enough calls to change buffers many times. */
static void *check_errno_stays(void *unused)
{
    for (int i = 0; i < 100000; i++) {
        errno = UNTOUCHED;
        free(used(realloc(used(malloc(20)), 40)));
        CHECK(errno == UNTOUCHED);
    }
    return unused;
}

SITE void *site_survivor(void)
{
    STATE(1, 90);
    return used(malloc(90));
}

static void show_heap_calls(void)
{
    void *block = site_survivor();

    SHOW(!malloc(too_much));
    SHOW(!calloc(too_much, 4));
    SHOW(!calloc(too_much / 2 + 2 * PAGE, 2));
    SHOW(!realloc(block, too_much));
    SHOW(!reallocarray(block, too_much / 2 + 2 * PAGE, 2));
    SHOW(posix_memalign(&block, 3, 10));
    SHOW(posix_memalign(&block, 64, too_much));
    SHOW(!aligned_alloc(64, too_much));
    SHOW(!memalign(too_much, 10));
    SHOW(!valloc(too_much));
    SHOW(!pvalloc(too_much));
}

static long mode_of(int descriptor)
{
    struct stat status;

    return fstat(descriptor, &status) == 0 && close(descriptor) == 0 ? (long)status.st_mode : -1;
}

static void show_descriptor_calls(void)
{
    int ends[2];

    SHOW(open("missing", O_RDONLY));
    SHOW(mode_of(open("new", O_CREAT | O_WRONLY, 0640)));
    SHOW(open("new", O_CREAT | O_EXCL, 0600));
    SHOW(unlink("new"));
    SHOW(mode_of(openat(AT_FDCWD, ".", O_TMPFILE | O_WRONLY, 0604)));
    SHOW(close(-1));
    SHOW(close(dup(0)));
    SHOW(dup2(999, 998));
    SHOW(dup3(0, 0, 0));
    SHOW(fcntl(0, F_GETFL));
    SHOW(fcntl(999, F_DUPFD, 0));
    SHOW(pipe2(ends, -1));
    SHOW(socket(-1, 0, 0));
    SHOW(accept(0, NULL, NULL));
    SHOW(!fopen("missing", "r"));
    SHOW(fclose(used(fopen("/dev/null", "r"))));
    SHOW(fclose(used(fmemopen(ends, sizeof ends, "r"))));
    SHOW(!opendir("missing"));
}

static void show_other_calls(void)
{
    char *command[] = {"missing", NULL};
    pthread_attr_t huge;
    pthread_t thread;
    pid_t child;

    SHOW(mmap(NULL, 0, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    SHOW(munmap(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), PAGE));
    SHOW(munmap((void *)1, PAGE));
    SHOW(mremap((void *)1, PAGE, PAGE, 0));
    pthread_attr_init(&huge);
    pthread_attr_setstacksize(&huge, too_much - 16 * PAGE);
    SHOW(pthread_create(&thread, &huge, check_errno_stays, NULL));
    SHOW(pthread_join(pthread_self(), NULL));
    SHOW(execve("missing", command, environ));
    SHOW(execv(".", command));
    SHOW(execvp("missing", command));
    SHOW(posix_spawn(&child, "missing", NULL, NULL, command, environ));
}

static void show_io_calls(void)
{
    struct sockaddr_un nowhere = {AF_UNIX, "missing"};
    struct aiocb request = {.aio_fildes = 999, .aio_reqprio = -1};
    char *volatile nothing = (char *)PAGE;
    char byte = 0;
    int ends[2];

    CHECK(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends) == 0);
    SHOW(read(999, &byte, 1));
    SHOW(read(ends[0], &byte, 1));
    SHOW(write(ends[1], &byte, 1));
    SHOW(write(ends[1], nothing, 1));
    SHOW(recv(ends[0], &byte, 1, MSG_PEEK));
    SHOW(pread(ends[0], &byte, 1, 0));
    SHOW(readv(ends[0], (void *)nothing, 1));
    SHOW(sendto(ends[1], &byte, 1, 0, (void *)nothing, sizeof nowhere));
    SHOW(sendto(ends[1], &byte, 1, 0, (void *)&nowhere, sizeof nowhere));
    SHOW(sendmsg(ends[1], (void *)nothing, 0));
    SHOW(recvmsg(ends[0], (void *)nothing, 0));
    SHOW(connect(ends[0], (void *)nothing, sizeof nowhere));
    SHOW(connect(ends[0], (void *)&nowhere, sizeof nowhere));
    SHOW(bind(ends[0], (void *)nothing, sizeof nowhere));
    SHOW(fsync(ends[0]));
    SHOW(sendfile(ends[1], 999, NULL, 1));
    SHOW(splice(ends[0], NULL, ends[1], NULL, 1, 0));
    SHOW(copy_file_range(ends[0], NULL, ends[1], NULL, 1, 0));
    SHOW(aio_read(&request));
    SHOW(aio_error(&request));
    SHOW(syscall(SYS_io_submit, 0L, 1L, NULL));
    SHOW(syscall(SYS_io_getevents, 0L, 1L, 1L, NULL, NULL));
    SHOW(close(ends[0]) + close(ends[1]));
}

static void show_lock_calls(void)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
    struct timespec past = {0};
    struct timespec invalid = {.tv_nsec = -1};
    sem_t semaphore;

    SHOW(pthread_mutex_timedlock(&mutex, &invalid));
    SHOW(pthread_mutex_timedlock(&mutex, &invalid));
    SHOW(pthread_mutex_timedlock(&mutex, &past));
    SHOW(pthread_mutex_trylock(&mutex));
    SHOW(pthread_mutex_destroy(&mutex));
    SHOW(pthread_mutex_unlock(&mutex));
    SHOW(pthread_mutex_clocklock(&mutex, CLOCK_THREAD_CPUTIME_ID, &past));
    SHOW(pthread_rwlock_timedrdlock(&rwlock, &invalid));
    SHOW(pthread_rwlock_wrlock(&rwlock));
    SHOW(pthread_rwlock_wrlock(&rwlock));
    SHOW(pthread_rwlock_rdlock(&rwlock));
    SHOW(pthread_rwlock_tryrdlock(&rwlock));
    SHOW(pthread_rwlock_unlock(&rwlock));
    SHOW(sem_init(&semaphore, 0, 1));
    SHOW(sem_timedwait(&semaphore, &invalid));
    SHOW(sem_wait(&semaphore));
    SHOW(sem_trywait(&semaphore));
    SHOW(sem_timedwait(&semaphore, &past));
    SHOW(sem_post(&semaphore));
    SHOW(sem_destroy(&semaphore));
}

static void run_errno(char **unused)
{
    (void)unused;
    show_heap_calls();
    show_descriptor_calls();
    show_other_calls();
    show_io_calls();
    show_lock_calls();
    run_threads(1, check_errno_stays);
}

#ifdef __i386__
#define OLD_CONDITION "@GLIBC_2.0"
#define OLD_SPAWN "@GLIBC_2.2"
#else
#define OLD_CONDITION "@GLIBC_2.2.5"
#define OLD_SPAWN "@GLIBC_2.2.5"
#endif

__typeof__(pthread_cond_init) old_cond_init;
__typeof__(pthread_cond_signal) old_cond_signal;
__typeof__(pthread_cond_timedwait) old_cond_timedwait;
__typeof__(pthread_cond_destroy) old_cond_destroy;
__typeof__(posix_spawn) old_spawn;
__asm__(".symver old_cond_init, pthread_cond_init" OLD_CONDITION);
__asm__(".symver old_cond_signal, pthread_cond_signal" OLD_CONDITION);
__asm__(".symver old_cond_timedwait, pthread_cond_timedwait" OLD_CONDITION);
__asm__(".symver old_cond_destroy, pthread_cond_destroy" OLD_CONDITION);
__asm__(".symver old_spawn, posix_spawn" OLD_SPAWN);

/* An old condition variable is one pointer, and its functions leave the bytes after that alone. */
static void show_conditions(void)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    struct timespec past = {0};
    pthread_cond_t old, current;

    memset(&old, 0x55, sizeof old);
    memset(&current, 0x55, sizeof current);
    pthread_mutex_lock(&mutex);
    SHOW(old_cond_init(&old, NULL));
    SHOW(old_cond_signal(&old));
    SHOW(old_cond_timedwait(&old, &mutex, &past));
    SHOW(old_cond_destroy(&old));
    for (size_t i = sizeof(void *); i < sizeof old; i++)
        CHECK(old.__size[i] == 0x55);
    SHOW(pthread_cond_init(&current, NULL));
    CHECK(current.__size[sizeof current - 1] == 0);
    SHOW(pthread_cond_signal(&current));
    SHOW(pthread_cond_timedwait(&current, &mutex, &past));
    SHOW(pthread_cond_destroy(&current));
    pthread_mutex_unlock(&mutex);
}

static pthread_mutex_t *new_mutex(int type, int robustness, int sharing)
{
    pthread_mutex_t *mutex =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t attributes;

    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, type);
    pthread_mutexattr_setrobust(&attributes, robustness);
    pthread_mutexattr_setpshared(&attributes, sharing);
    CHECK(mutex != MAP_FAILED);
    CHECK(pthread_mutex_init(mutex, &attributes) == 0);
    return mutex;
}

static void show_locking_twice(int type)
{
    pthread_mutex_t *mutex = new_mutex(type, PTHREAD_MUTEX_STALLED, PTHREAD_PROCESS_PRIVATE);

    for (int i = 0; i < 2; i++)
        SHOW(pthread_mutex_lock(mutex));
    for (int i = 0; i < 3; i++)
        SHOW(pthread_mutex_unlock(mutex));
}

static void show_owners_death(void)
{
    pthread_mutex_t *mutex =
        new_mutex(PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST, PTHREAD_PROCESS_SHARED);
    pid_t child = fork();

    if (child == 0)
        _exit(pthread_mutex_lock(mutex));
    expect_success(child);
    CHECK(pthread_mutex_lock(mutex) == EOWNERDEAD);
    SHOW(pthread_mutex_consistent(mutex));
    SHOW(pthread_mutex_trylock(mutex));
    SHOW(pthread_mutex_unlock(mutex));
}

/* Only the old posix_spawn gives a file that is no program to the shell. */
static void check_spawn_versions(void)
{
    char *command[] = {"./script", NULL};
    int script = creat(command[0], 0700);
    pid_t child;

    CHECK(write(script, ":\n", 2) == 2);
    CHECK(close(script) == 0);
    CHECK(posix_spawn(&child, command[0], NULL, NULL, command, environ) == ENOEXEC);
    CHECK(old_spawn(&child, command[0], NULL, NULL, command, environ) == 0);
    expect_success(child);
}

static void run_versions(char **unused)
{
    (void)unused;
    site_survivor();
    show_conditions();
    show_locking_twice(PTHREAD_MUTEX_RECURSIVE);
    show_locking_twice(PTHREAD_MUTEX_ERRORCHECK);
    show_owners_death();
    check_spawn_versions();
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {{"errno", run_errno}, {"versions", run_versions}};

    (void)count;
    return run_mode(arguments, modes, COUNT_OF(modes));
}
