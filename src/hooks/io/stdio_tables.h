/* Sees stdio's reads and writes, which reach the kernel by calls inside libc that no hook stands in
 * front of. It replaces those two functions in libc's tables of stream operations. */
#ifndef DPROF_HOOKS_IO_STDIO_TABLES_H
#define DPROF_HOOKS_IO_STDIO_TABLES_H

#include <stdbool.h>
#include <stdint.h>

/* Does nothing if the tables aren't where they are expected; the bytes then show as unattributed.
 */
void stdio_tables_patch(bool to_hooks);
/* How many streams the calling thread has closed through the tables. */
extern __thread uint32_t stdio_tables_closed_count __attribute__((visibility("hidden")));

#endif
