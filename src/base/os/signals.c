#include "base/os/signals.h"

#include <errno.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/os/io.h"

#define REPEAT_NS (100 * NS_PER_MS)

/* Never runs, since the signal is blocked. Having a handler keeps ncurses from installing its own.
 */
static void do_nothing(int number)
{
    (void)number;
}

/* A closed pipe or a file size limit is an error to report, not a reason to die. An ignored
 * SIGCHLD would throw away the command's status, and the tracer's news of stops. */
static const struct {
    int number;
    void (*handler)(int);
} changes[] = {{SIGPIPE, SIG_IGN}, {SIGXFSZ, SIG_IGN}, {SIGCHLD, SIG_DFL}, {SIGTSTP, do_nothing}};

bool signals_open(struct signals *signals, int save_signal, struct error *error)
{
    struct sigaction hangup;
    sigset_t taken;

    _Static_assert(ARRAY_COUNT(changes) == ARRAY_COUNT(signals->old_actions), "one for each");
    *signals = (struct signals){.fd = -1, .save_number = save_signal};
    for (size_t i = 0; i < ARRAY_COUNT(changes); i++)
        sigaction(changes[i].number, &(struct sigaction){.sa_handler = changes[i].handler},
                  &signals->old_actions[i]);
    getrlimit(RLIMIT_NOFILE, &signals->old_file_limit);
    setrlimit(RLIMIT_NOFILE,
              &(struct rlimit){signals->old_file_limit.rlim_max, signals->old_file_limit.rlim_max});

    sigemptyset(&taken);
    sigaddset(&taken, SIGINT);
    sigaddset(&taken, SIGQUIT);
    sigaddset(&taken, SIGTERM);
    sigaddset(&taken, SIGTSTP);
    sigaddset(&taken, SIGWINCH);
    if (save_signal)
        sigaddset(&taken, save_signal);
    /* Under nohup, a recording goes on. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&taken, SIGHUP);
    signals->fd = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
    sigaddset(&taken, SIGCHLD);
    sigprocmask(SIG_BLOCK, &taken, &signals->old_mask);
    return signals->fd >= 0 || error_set(error, "can't wait for signals: %s", strerror(errno));
}

void signals_close(struct signals *signals)
{
    io_close(&signals->fd);
}

void signals_restore(const void *context)
{
    const struct signals *signals = context;

    for (size_t i = 0; i < ARRAY_COUNT(changes); i++)
        sigaction(changes[i].number, &signals->old_actions[i], NULL);
    setrlimit(RLIMIT_NOFILE, &signals->old_file_limit);
    sigprocmask(SIG_SETMASK, &signals->old_mask, NULL);
}

enum signal_meaning signals_take(struct signals *signals)
{
    struct signalfd_siginfo info;

    if (read(signals->fd, &info, sizeof info) != sizeof info)
        return SIGNAL_NONE;
    if (info.ssi_signo == SIGWINCH)
        return SIGNAL_RESIZE;
    if ((int)info.ssi_signo == signals->save_number)
        return SIGNAL_SAVE;
    if (info.ssi_signo == SIGTSTP)
        return SIGNAL_SUSPEND;
    /* timeout(1), for one, signals both the process and its group, and means it once. */
    if ((int)info.ssi_signo == signals->last_number &&
        clock_now_ns() < signals->last_ns + REPEAT_NS)
        return SIGNAL_NONE;
    signals->last_ns = clock_now_ns();
    signals->last_number = (int)info.ssi_signo;
    signals->was_from_kill = info.ssi_code != SI_KERNEL;
    return SIGNAL_QUIT;
}

void signals_suspend(void)
{
    struct sigaction handled;
    sigset_t stop;

    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    sigaction(SIGTSTP, &(struct sigaction){.sa_handler = SIG_DFL}, &handled);
    raise(SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
    sigaction(SIGTSTP, &handled, NULL);
}
