/* Gives the terminal back as it was if dprof dies of a signal, in any thread, while the screen is
 * open. The signal then takes its usual course, with its core dump and its exit status. */
#ifndef DPROF_TUI_TERMINAL_CRASH_GUARD_H
#define DPROF_TUI_TERMINAL_CRASH_GUARD_H

#include <stdbool.h>

/* To be called before ncurses starts, and the second as soon as it has. */
void crash_guard_install(void);
void crash_guard_learn_terminal(void);
void crash_guard_remove(void);
/* While dprof is suspended, the terminal is the shell's. */
void crash_guard_set_armed(bool is_armed);

#endif
