/* Times each of its functions by the wall clock, and prints their names and nanoseconds at the end.
 */
#include "../sites.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>

enum {
    LEAST_TURNS_PER_MS = 20, /* a slow machine plays for longer */
    TRIAL_SPINS = 5000000,
};

struct timer {
    const char *name;
    int64_t time_ns;
};

#define TIMED(timer, call)                                                                         \
    do {                                                                                           \
        int64_t start_ns_ = now_ns();                                                              \
        call;                                                                                      \
        __atomic_fetch_add(&(timer).time_ns, now_ns() - start_ns_, __ATOMIC_RELAXED);              \
    } while (0)

static int64_t end_ns;
static long nap_us;
static struct timer request_timer = {"serve_request", 0};
static struct timer play_timer = {"play", 0};
static uint32_t turn;
static uint32_t least_turns;

static void set_length(const char *length_ms)
{
    end_ns = now_ns() + number(length_ms) * 1000000;
}

static void report(const struct timer *timer)
{
    printf("%s %lld\n", timer->name, (long long)timer->time_ns);
}

SITE void prepare(long spins)
{
    SPIN(spins);
}

/* For work that can't read a clock. Processors differ threefold in how fast they spin. */
static long count_spins(long length_us)
{
    int64_t start_us = cpu_us();

    SPIN(TRIAL_SPINS);
    return TRIAL_SPINS * length_us / (cpu_us() - start_us);
}

SITE void flush_log(int fd)
{
    CHECK(pwrite(fd, "entry", 5, 0) == 5);
    CHECK(fdatasync(fd) == 0);
}

SITE void nap_briefly(void)
{
    usleep(200);
}

SITE void nap_long(void)
{
    usleep(30000);
}

/* It prepares for a fifth of the time or more. With a quick processor and a slow disk, a fixed
 * amount of work for each entry would get too few samples. */
static void log_entries(char **arguments)
{
    struct timer timers[] = {{"prepare", 0}, {"flush_log", 0}};
    int fd = create("log");

    for (set_length(arguments[0]); now_ns() < end_ns;) {
        do
            TIMED(timers[0], prepare(1000000));
        while (timers[0].time_ns < timers[1].time_ns / 4);
        TIMED(timers[1], flush_log(fd));
    }
    report(&timers[0]);
    report(&timers[1]);
}

/* Rounds find every long nap and few of the brief ones. */
static void mix_naps(char **arguments)
{
    struct timer timers[] = {{"prepare", 0}, {"nap_briefly", 0}, {"nap_long", 0}};

    for (set_length(arguments[0]); now_ns() < end_ns;) {
        for (int i = 0; i < 40; i++) {
            TIMED(timers[0], prepare(1000000));
            TIMED(timers[1], nap_briefly());
        }
        TIMED(timers[2], nap_long());
    }
    for (size_t i = 0; i < COUNT_OF(timers); i++)
        report(&timers[i]);
}

SITE void serve_request(void)
{
    usleep((useconds_t)nap_us);
}

static void *run_request(void *unused)
{
    TIMED(request_timer, serve_request());
    return unused;
}

/* With a length of 0, it serves one batch. */
static void serve_requests(char **arguments)
{
    nap_us = number(arguments[1]);
    set_length(arguments[0]);
    do
        run_threads(4, run_request);
    while (now_ns() < end_ns);
    report(&request_timer);
}

SITE void await_turn(uint32_t mine)
{
    for (uint32_t seen; (seen = __atomic_load_n(&turn, __ATOMIC_ACQUIRE)) % 2 != mine;)
        syscall(SYS_futex, &turn, FUTEX_WAIT_BITSET_PRIVATE, seen, NULL, NULL,
                FUTEX_BITSET_MATCH_ANY);
}

SITE void pass_turn(void)
{
    __atomic_fetch_add(&turn, 1, __ATOMIC_RELEASE);
    syscall(SYS_futex, &turn, FUTEX_WAKE_PRIVATE, 1);
}

/* The time is read within the turn, so that neither waits for one that has left. */
SITE void play(uint32_t player)
{
    for (int is_over = 0; !is_over;) {
        await_turn(player);
        is_over = now_ns() >= end_ns && turn >= least_turns;
        SPIN(20000);
        pass_turn();
    }
}

static void *run_player(void *player)
{
    TIMED(play_timer, play((uint32_t)(intptr_t)player));
    return NULL;
}

/* It switches far too often for records. It then rests, so that they can come back. */
static void play_ping_pong(char **arguments)
{
    struct timer timer = {"nap_long", 0};

    set_length(arguments[0]);
    least_turns = (uint32_t)number(arguments[0]) * LEAST_TURNS_PER_MS;
    run_threads(2, run_player);
    report(&play_timer);
    for (set_length(arguments[1]); now_ns() < end_ns;)
        TIMED(timer, nap_long());
    report(&timer);
}

SITE void write_blocks(int fd)
{
    static char block[256 * 1024];

    CHECK(pwrite(fd, block, sizeof block, 0) == sizeof block);
}

/* It never blocks, so the CPU time is all that its writes take. */
static void write_to_cache(char **arguments)
{
    int fd = create("cached");
    int64_t start_us = cpu_us();

    for (set_length(arguments[0]); now_ns() < end_ns;)
        write_blocks(fd);
    report(&(struct timer){"write_blocks", (cpu_us() - start_us) * 1000});
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

SITE void hold_lock(void)
{
    pthread_mutex_lock(&lock);
    usleep(7000);
    pthread_mutex_unlock(&lock);
}

static void *run_holder(void *unused)
{
    for (unsigned seed = 1; now_ns() < end_ns; usleep((useconds_t)rand_r(&seed) % 6000))
        hold_lock();
    return unused;
}

SITE void take_lock(void)
{
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
}

SITE void nap_a_while(void)
{
    usleep(2000);
}

/* Rounds miss most of its waits, which are of several kinds and lengths. */
static void mix_waits(char **arguments)
{
    struct timer timers[] = {{"nap_a_while", 0}, {"take_lock", 0}, {"nap_briefly", 0}};

    set_length(arguments[0]);

    pthread_t holder = start_thread_or_die(run_holder, NULL);

    while (now_ns() < end_ns) {
        prepare(2000000);
        TIMED(timers[0], nap_a_while());
        TIMED(timers[1], take_lock());
        for (int i = 0; i < 8; i++)
            TIMED(timers[2], nap_briefly());
    }
    join(holder);
    for (size_t i = 0; i < COUNT_OF(timers); i++)
        report(&timers[i]);
}

/* On a crowded core, its waits for the disk are over long before it runs again. */
static void log_and_nap(char **arguments)
{
    struct timer timers[] = {{"flush_log", 0}, {"nap_a_while", 0}};
    int fd = create("log");

    for (set_length(arguments[0]); now_ns() < end_ns;) {
        prepare(4000000);
        TIMED(timers[0], flush_log(fd));
        prepare(4000000);
        TIMED(timers[1], nap_a_while());
    }
    report(&timers[0]);
    report(&timers[1]);
}

SITE void check_in(void)
{
    for (int i = 0; i < 2000; i++)
        getppid();
}

/* Nothing overwrites the frames of its last call while it spins. */
static void spin_after_calls(char **arguments)
{
    long spins = count_spins(30000);

    for (set_length(arguments[0]); now_ns() < end_ns;) {
        check_in();
        SPIN(spins);
    }
}

SITE void work_by_the_clock(void)
{
    for (int64_t end_us = cpu_us() + 1000; cpu_us() < end_us;)
        SPIN(10000);
}

static void work_and_log(char **arguments)
{
    struct timer timers[] = {{"work_by_the_clock", 0}, {"flush_log", 0}};
    int fd = create("log");

    for (set_length(arguments[0]); now_ns() < end_ns;) {
        TIMED(timers[0], work_by_the_clock());
        TIMED(timers[1], flush_log(fd));
    }
    report(&timers[0]);
}

static void write_and_nap(char **arguments)
{
    struct timer timer = {"nap_briefly", 0};
    int fd = create("cached");

    for (set_length(arguments[0]); now_ns() < end_ns;) {
        for (int i = 0; i < 20; i++)
            write_blocks(fd);
        TIMED(timer, nap_briefly());
    }
    report(&timer);
}

static int questions[2];
static int answers[2];

static void *answer_questions(void *unused)
{
    for (char byte; read(questions[0], &byte, 1) == 1;) {
        SPIN(nap_us * 1000);
        CHECK(write(answers[1], &byte, 1) == 1);
    }
    return unused;
}

SITE void ask_server(void)
{
    char byte = 0;

    CHECK(write(questions[1], &byte, 1) == 1);
    CHECK(read(answers[0], &byte, 1) == 1);
}

static pthread_t start_server(void)
{
    CHECK(pipe(questions) == 0);
    CHECK(pipe(answers) == 0);
    return start_thread_or_die(answer_questions, NULL);
}

/* On one core the client never blocks: the server that it wakes takes the CPU from it. */
static void ask_questions(char **arguments)
{
    struct timer timers[] = {{"prepare", 0}, {"ask_server", 0}};

    nap_us = number(arguments[1]);

    pthread_t server = start_server();

    CHECK(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}) == 0);
    for (set_length(arguments[0]); now_ns() < end_ns;) {
        TIMED(timers[0], prepare(nap_us * 1000));
        TIMED(timers[1], ask_server());
    }
    close(questions[1]);
    join(server);
    report(&timers[0]);
    report(&timers[1]);
}

/* Polls find its few naps far more readily than the answers to its many questions. */
static void ask_and_nap(char **arguments)
{
    struct timer timers[] = {{"ask_server", 0}, {"nap_a_while", 0}};

    nap_us = 20;

    pthread_t server = start_server();

    for (set_length(arguments[0]); now_ns() < end_ns;) {
        TIMED(timers[0], for (int i = 0; i < 50; i++) ask_server());
        TIMED(timers[1], nap_a_while());
    }
    close(questions[1]);
    join(server);
    report(&timers[0]);
    report(&timers[1]);
}

static int sockets[2];

SITE void reply_at_once(void)
{
    CHECK(write(sockets[1], "", 1) == 1);
}

SITE void reply_after_work(void)
{
    BURN_US(nap_us);
    CHECK(write(sockets[1], "", 1) == 1);
}

SITE void reply_after_nap(void)
{
    for (int i = 0; i < 3; i++)
        nap_a_while();
    CHECK(write(sockets[1], "", 1) == 1);
}

static void (*replies[2])(void) = {reply_at_once, reply_after_work};

static void *reply(void *unused)
{
    for (char is_hard; read(sockets[1], &is_hard, 1) == 1;)
        replies[(int)is_hard]();
    return unused;
}

/* Most of its waits are for easy questions, and most of its waiting is for the hard ones. */
static void ask_over_socket(char **arguments)
{
    struct timer timers[] = {{"reply_at_once", 0}, {"reply_after_work", 0}};
    unsigned seed = 1;

    nap_us = number(arguments[1]);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);

    pthread_t server = start_thread_or_die(reply, NULL);

    for (set_length(arguments[0]); now_ns() < end_ns;) {
        char is_hard = (char)(rand_r(&seed) % 4 == 0);
        char answer;

        CHECK(write(sockets[0], &is_hard, 1) == 1);
        TIMED(timers[(int)is_hard], CHECK(read(sockets[0], &answer, 1) == 1));
    }
    close(sockets[0]);
    join(server);
    report(&timers[1]);
}

static void ask_over_socket_for_naps(char **arguments)
{
    replies[0] = reply_after_work;
    replies[1] = reply_after_nap;
    ask_over_socket(arguments);
}

static pthread_cond_t has_turn = PTHREAD_COND_INITIALIZER;
static struct timer crunch_timer = {"crunch", 0};

SITE void crunch(void)
{
    BURN_US(8000);
}

/* Each wakes the others between its tasks, and they wait for that before some of theirs. */
static void *work_in_turns(void *unused)
{
    for (int i = 0; now_ns() < end_ns; i++) {
        struct timespec limit = {time(NULL) + 1, 0};

        TIMED(crunch_timer, crunch());
        pthread_mutex_lock(&lock);
        pthread_cond_broadcast(&has_turn);
        if (i % 2)
            pthread_cond_timedwait(&has_turn, &lock, &limit);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static void share_work(char **arguments)
{
    set_length(arguments[0]);
    run_threads(4, work_in_turns);
    report(&crunch_timer);
}

static struct timer job_timers[] = {{"prepare", 0}, {"ask_server", 0}};

static void *answer_after_naps(void *unused)
{
    for (char byte; read(questions[0], &byte, 1) == 1;) {
        usleep(2000);
        CHECK(write(answers[1], &byte, 1) == 1);
    }
    return unused;
}

static void *do_any_jobs(void *unused)
{
    static unsigned thread_count;
    unsigned seed = __atomic_add_fetch(&thread_count, 1, __ATOMIC_RELAXED);
    int kind_count = seed == 1 ? 4 : 3;
    long spins = count_spins(1800);
    int fd = create("log");

    while (now_ns() < end_ns) {
        int kind = rand_r(&seed) % kind_count;

        if (kind == 0)
            TIMED(job_timers[0], prepare(spins));
        else if (kind == 1)
            flush_log(fd);
        else if (kind == 2)
            usleep(5000);
        else
            TIMED(job_timers[1], ask_server());
    }
    return unused;
}

/* Threads take the CPU from each other after wake-ups by the disk, by timers and through pipes. */
static void mix_jobs(char **arguments)
{
    CHECK(pipe(questions) == 0);
    CHECK(pipe(answers) == 0);

    pthread_t server = start_thread_or_die(answer_after_naps, NULL);

    set_length(arguments[0]);
    run_threads(3, do_any_jobs);
    close(questions[1]);
    join(server);
    report(&job_timers[0]);
    report(&job_timers[1]);
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {{"log", log_entries},
                                        {"naps", mix_naps},
                                        {"mixed", mix_waits},
                                        {"requests", serve_requests},
                                        {"ping-pong", play_ping_pong},
                                        {"questions", ask_questions},
                                        {"ask-and-nap", ask_and_nap},
                                        {"log-and-nap", log_and_nap},
                                        {"spin-after-calls", spin_after_calls},
                                        {"cache", write_to_cache},
                                        {"write-and-nap", write_and_nap},
                                        {"clock-and-log", work_and_log},
                                        {"socket", ask_over_socket},
                                        {"socket-and-nap", ask_over_socket_for_naps},
                                        {"jobs", mix_jobs},
                                        {"workers", share_work}};

    (void)count;
    wait_for_go();
    return run_mode(arguments, modes, COUNT_OF(modes));
}
