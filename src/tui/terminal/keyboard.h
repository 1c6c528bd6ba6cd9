/* The descriptor that keys come from: standard input, or if that carries data, the controlling
 * terminal.
 *
 * In `ssh host dprof record -o - | dprof replay -`, ssh reads the terminal too, and would take
 * about half the keys. It reads only when poll reports input, and poll reports none until VMIN
 * bytes are waiting, while a blocking read of one byte returns as soon as there is one. So on a
 * shared terminal VMIN is set high, and a thread blocks on it and relays each byte through a pipe.
 */
#ifndef DPROF_TUI_TERMINAL_KEYBOARD_H
#define DPROF_TUI_TERMINAL_KEYBOARD_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

struct keyboard {
    FILE *input; /* at its end once the terminal has gone */
    int terminal_fd;
    int relay_fd;
    pthread_t thread;
    bool has_thread;
    atomic_bool is_closing;
};

bool keyboard_exists(void);
/* The keyboard must stay at its address, and be closed even after a failure. */
bool keyboard_open(struct keyboard *keyboard);
/* To be called once the terminal is in cbreak mode. Returns whether it changed the mode further. */
bool keyboard_claim(struct keyboard *keyboard);
void keyboard_close(struct keyboard *keyboard);

#endif
