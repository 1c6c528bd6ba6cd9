/* No function of ncurses is safe in a handler, so all that endwin would write is put together
 * beforehand. */
#include "tui/terminal/crash_guard.h"

#include <curses.h>
#include <signal.h>
#include <stdatomic.h>
#include <term.h>
#include <termios.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/os/io.h"
#include "base/os/thread.h"

#define CANCEL_SEQUENCE "\030"
#define STOP_MOUSE "\033[?1006;1000l"

/* Those that end a process, and that the screen doesn't take as a wish to quit. */
static const int fatal_signals[] = {SIGSEGV, SIGBUS,  SIGABRT, SIGILL,  SIGFPE, SIGTRAP,
                                    SIGSYS,  SIGXCPU, SIGALRM, SIGUSR1, SIGUSR2};

static struct {
    struct sigaction old_actions[ARRAY_COUNT(fatal_signals)];
    struct signal_stack *stack;
    struct termios mode;
    char text[512];
    size_t length;
    atomic_bool is_armed;
} guard;

static void restore_terminal(void)
{
    if (!atomic_exchange(&guard.is_armed, false))
        return;
    io_write_all(STDOUT_FILENO, guard.text, guard.length);
    tcsetattr(STDOUT_FILENO, TCSAFLUSH, &guard.mode);
}

static void restore_actions(void)
{
    for (size_t i = 0; i < ARRAY_COUNT(fatal_signals); i++)
        sigaction(fatal_signals[i], &guard.old_actions[i], NULL);
}

/* A bad access happens again after the return, and so keeps its address for the core dump. */
static void handle(int number, siginfo_t *info, void *context)
{
    (void)context;
    restore_terminal();
    restore_actions();
    if (info->si_code <= 0 || (number != SIGSEGV && number != SIGBUS))
        raise(number);
}

static int add_byte(int byte)
{
    if (guard.length < sizeof guard.text)
        guard.text[guard.length++] = (char)byte;
    return byte;
}

/* The crash may have cut an escape sequence short. */
void crash_guard_learn_terminal(void)
{
    const char *parts[] = {CANCEL_SEQUENCE,
                           key_mouse ? STOP_MOUSE : NULL,
                           exit_attribute_mode,
                           orig_pair,
                           cursor_normal,
                           keypad_local,
                           exit_ca_mode ? exit_ca_mode : clear_screen};

    for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
        if (parts[i])
            tputs(parts[i], 1, add_byte);
}

void crash_guard_install(void)
{
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK};

    if (tcgetattr(STDOUT_FILENO, &guard.mode) != 0)
        return;
    guard.length = 0;
    guard.stack = thread_add_signal_stack();
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < ARRAY_COUNT(fatal_signals); i++)
        if (sigaction(fatal_signals[i], NULL, &guard.old_actions[i]) == 0 &&
            guard.old_actions[i].sa_handler != SIG_IGN)
            sigaction(fatal_signals[i], &action, NULL);
    memory_set_last_act(restore_terminal);
    guard.is_armed = true;
}

void crash_guard_remove(void)
{
    if (!guard.stack)
        return;
    guard.is_armed = false;
    memory_set_last_act(NULL);
    restore_actions();
    thread_remove_signal_stack(guard.stack);
    guard.stack = NULL;
}

void crash_guard_set_armed(bool is_armed)
{
    guard.is_armed = is_armed && guard.stack;
}
