/* The hooks' own mappings. They stay within a share of the program's limits, and are never locked.
 * Where addresses are plenty, they lie far from the program's, whose layout is then as usual. */
#ifndef DPROF_HOOKS_SYS_OWN_MEMORY_H
#define DPROF_HOOKS_SYS_OWN_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct address_range {
    uintptr_t start;
    uintptr_t end;
};

/* It maps one page that a fork wipes, and that stays for good. */
void *own_memory_start(void);
/* How much more may be mapped. */
uint64_t own_memory_room(void);
bool own_memory_is_excessive(void);
/* Whether that much could be mapped now. It leaves nothing mapped. */
bool own_memory_try(size_t size_bytes);

/* Zeroed private pages, or NULL. With `is_wiped`, a fork wipes them. */
void *own_memory_map(size_t size_bytes, bool is_wiped);
/* A page within a jump's reach of the address, and out of the first stack's way; or NULL. */
void *own_memory_map_near(uintptr_t address, uintptr_t stack);
/* Makes it readable and either of PROT_WRITE and PROT_EXEC. It then stays for good. */
bool own_memory_protect_code(void *page, int protection);
/* Maps the start of a file, or if it couldn't grow there later, all of it. It sets `size_bytes`. */
void *own_memory_map_file(int fd, size_t *size_bytes, size_t file_bytes);
/* Both return the size that such a mapping is now known to have. Another thread may have grown it
 * past `known_bytes`. */
size_t own_memory_grow(void *memory, size_t known_bytes, size_t size_bytes);
size_t own_memory_measure(const void *memory, size_t known_bytes);
/* Puts a file, or for -1 empty pages, in the place of what is there. */
bool own_memory_replace(void *memory, size_t size_bytes, int fd);
void own_memory_unmap(void *memory);
/* No thread may use any of it again. */
void own_memory_unmap_all(void);
/* Zeroes whole pages of private memory, and gives them back. */
void own_memory_wipe(void *memory, size_t size_bytes);
void own_memory_set_wiping(bool is_wiped);

/* The first part of the range that is the hooks', the library included; or else an empty range at
 * its end. */
struct address_range own_memory_find(struct address_range range);
/* Finds out whether the kernel locks new mappings, as after mlockall. */
void own_memory_check_locking(void);

#endif
