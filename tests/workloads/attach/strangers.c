/* strangers MODE SECONDS: hands its tracer threads under ids that the tracer didn't ask for, and
 * prints how many rounds it has done.
 *
 *   clone   makes children with CLONE_PTRACE
 *   exec    has children whose second thread calls exec while the first computes
 */
#include "../sites.h"

#include <sched.h>
#include <stdbool.h>

enum {
    STACK_BYTES = 65536,
    TOUCHED_BYTES = 32 << 20, /* so that most of a round is spent in the call */
};

static int end_at_once(void *unused)
{
    (void)unused;
    return 0;
}

static void *exec_soon(void *round)
{
    BURN_US(8000 + *(long *)round % 20 * 100);
    execl("/bin/true", "true", NULL);
    _exit(1);
}

static void start_child(bool clones, long round)
{
    static char stack[STACK_BYTES] __attribute__((aligned(16)));
    pthread_t thread;

    if (clones) {
        CHECK(clone(end_at_once, stack + sizeof stack, CLONE_PTRACE | SIGCHLD, NULL) > 0);
    } else if (!fork()) {
        CHECK(!pthread_create(&thread, NULL, exec_soon, &round));
        for (;;)
            BURN_US(1000);
    }
}

int main(int count, char **arguments)
{
    static char touched[TOUCHED_BYTES];
    long rounds = 0;
    int status;

    CHECK(count == 3);

    bool clones = !strcmp(arguments[1], "clone");

    if (clones)
        memset(used(touched), 1, sizeof touched);
    for (int64_t end_ns = now_ns() + number(arguments[2]) * INT64_C(1000000000); now_ns() < end_ns;
         rounds++) {
        start_child(clones, rounds);
        CHECK(wait(&status) > 0);
        CHECK(status == 0);
    }
    printf("%ld\n", rounds);
    return 0;
}
