#include "tui/terminal/keyboard.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/io.h"
#include "base/os/thread.h"

static int open_terminal(void)
{
    return isatty(STDIN_FILENO) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                : open("/dev/tty", O_RDONLY | O_CLOEXEC);
}

bool keyboard_exists(void)
{
    int fd = open_terminal();
    bool exists = fd >= 0;

    io_close(&fd);
    return exists;
}

bool keyboard_open(struct keyboard *keyboard)
{
    int ends[2] = {open_terminal(), -1};

    *keyboard = (struct keyboard){.terminal_fd = -1, .relay_fd = -1};
    if (ends[0] >= 0 && !isatty(STDIN_FILENO)) {
        keyboard->terminal_fd = ends[0];
        if (pipe2(ends, O_CLOEXEC) != 0)
            return false;
        keyboard->relay_fd = ends[1];
    }
    keyboard->input = ends[0] < 0 ? NULL : fdopen(ends[0], "r");
    return keyboard->input != NULL;
}

static void *relay(void *argument)
{
    struct keyboard *keyboard = argument;
    sigset_t stop;
    char byte;

    sigemptyset(&stop);
    sigaddset(&stop, SIGURG);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    while (!keyboard->is_closing) {
        ssize_t got = read(keyboard->terminal_fd, &byte, 1);

        if (got == 1 ? !io_write_all(keyboard->relay_fd, &byte, 1) : got == 0 || errno != EINTR)
            break;
    }
    io_close(&keyboard->relay_fd);
    return NULL;
}

bool keyboard_claim(struct keyboard *keyboard)
{
    struct termios mode;

    if (keyboard->terminal_fd < 0 || tcgetattr(keyboard->terminal_fd, &mode) != 0)
        return false;
    mode.c_cc[VMIN] = UCHAR_MAX;
    mode.c_cc[VTIME] = 0;
    tcsetattr(keyboard->terminal_fd, TCSANOW, &mode);
    keyboard->has_thread = thread_start(&keyboard->thread, relay, keyboard);
    if (!keyboard->has_thread)
        io_close(&keyboard->relay_fd);
    return true;
}

static void interrupt_read(int number)
{
    (void)number;
}

/* Not pthread_cancel, for which glibc has to load libgcc_s. */
static void stop_relay(struct keyboard *keyboard)
{
    struct timespec deadline;

    keyboard->is_closing = true;
    sigaction(SIGURG, &(struct sigaction){.sa_handler = interrupt_read}, NULL);
    do {
        pthread_kill(keyboard->thread, SIGURG);
        deadline = clock_to_timespec(clock_now_ns() + NS_PER_MS);
    } while (pthread_clockjoin_np(keyboard->thread, NULL, CLOCK_MONOTONIC, &deadline) == ETIMEDOUT);
}

void keyboard_close(struct keyboard *keyboard)
{
    if (keyboard->has_thread)
        stop_relay(keyboard);
    if (keyboard->input)
        fclose(keyboard->input);
    io_close(&keyboard->relay_fd);
    io_close(&keyboard->terminal_fd);
}
