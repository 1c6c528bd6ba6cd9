/* The headers of an ELF file that a target has in its memory. */
#ifndef DPROF_PROCFS_REMOTE_ELF_H
#define DPROF_PROCFS_REMOTE_ELF_H

#include <elf.h>
#include <stdbool.h>
#include <sys/types.h>

enum {
    REMOTE_ELF_MAX_SEGMENTS = 64,
};

union elf_header {
    Elf32_Ehdr compat;
    Elf64_Ehdr native;
};

struct remote_elf {
    union elf_header header;
    bool is_compat;
    uint64_t bias;
    size_t segment_count;
    Elf64_Phdr segments[REMOTE_ELF_MAX_SEGMENTS]; /* those of a 32-bit file are widened */
};

/* Reads the file that starts at the address: through `memory_fd`, which is open on /proc/PID/mem,
 * or, if that is -1, through the thread. */
bool remote_elf_read(struct remote_elf *elf, pid_t tid, int memory_fd, uint64_t address);
/* For a copy of a file that has only its segments. */
void remote_elf_drop_sections(union elf_header *header);

#endif
