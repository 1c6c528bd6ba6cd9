/* The kernel's function names, from /proc/kallsyms. Offsets count from the start of the kernel's
 * text, so that a snapshot doesn't give away where the kernel was loaded. */
#ifndef DPROF_SYMBOLS_KERNEL_SYMBOLS_H
#define DPROF_SYMBOLS_KERNEL_SYMBOLS_H

#include "symbols/names/symbol_table.h"

/* Where the kernel's text starts, or 0 if the kernel hides its addresses from this user. */
uint64_t kernel_symbols_text_start(void);
/* The code through which interrupts enter the kernel. */
bool kernel_symbols_find_interrupts(uint64_t *start, uint64_t *end);
void kernel_symbols_add(struct symbol_table *table, uint64_t text_start);

#endif
