/* reused_numbers MODE: has libc read /etc/passwd on a descriptor whose number belongs to another
 * file before, and to "after" right afterwards. It writes one byte to that. */
#include "../filter.h"
#include "../sites.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stddef.h>
#include <sys/syscall.h>

/* It lingers, so that /proc shows the later file. */
static void look_up_and_reuse(void)
{
    CHECK(getpwuid(0));
    CHECK(write(create("after"), "x", 1) == 1);
    usleep(400000);
}

static void run_pclose(char **unused)
{
    (void)unused;
    CHECK(pclose(used(popen("true", "r"))) == 0); /* NOLINT(cert-env33-c): that is the test */
    look_up_and_reuse();
}

static void run_close_range(char **unused)
{
    unsigned fd = (unsigned)create("before");

    (void)unused;
    CHECK(close_range(fd, fd, 0) == 0);
    look_up_and_reuse();
}

static void run_failed_freopen(char **unused)
{
    (void)unused;
    CHECK(!freopen("no/such/file", "r", used(fopen("before", "w"))));
    look_up_and_reuse();
}

/* The hooks can't ask what a descriptor is. One that stays open is left for dprof to look up. */
static void run_confined(char **unused)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_readlinkat, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};

    (void)unused;
    install_filter((struct sock_fprog){COUNT_OF(steps), steps});
    CHECK(write((int)syscall(SYS_creat, "kept", 0600), "xy", 2) == 2);
    look_up_and_reuse();
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {{"pclose", run_pclose},
                                        {"close_range", run_close_range},
                                        {"failed_freopen", run_failed_freopen},
                                        {"confined", run_confined}};

    (void)count;
    return run_mode(arguments, modes, COUNT_OF(modes));
}
