/* Names the descriptors of traced calls. /proc shows the present, so a name counts only if no later
 * record closes the descriptor. A zeroed structure is ready. */
#ifndef DPROF_SAMPLER_SYSCALLS_CALL_FILES_H
#define DPROF_SAMPLER_SYSCALLS_CALL_FILES_H

#include "procfs/descriptor_names.h"
#include "target/target.h"

#define CALL_FILES_ALL UINT32_MAX

struct call_files {
    struct descriptor_names descriptors;
    struct string_pool names;
    struct map known;     /* from a process and a descriptor to a name's id */
    struct map closed_ns; /* from the same to its latest close, even in records that are unread */
    struct map renewals;  /* from a process to how often it has closed descriptors wholesale */
    uint64_t all_closed_ns;
    struct descriptor found;
    /* Passes the closes in all unread records to call_files_foresee. */
    void (*look_ahead)(void *context);
    void *context;
};

void call_files_free(struct call_files *files);
/* Forgets the names if there are too many. Until then, they last. */
void call_files_make_room(struct call_files *files);
const char *call_files_name(struct call_files *files, const struct thread *thread, uint32_t fd,
                            uint64_t time_ns);
/* Both take a descriptor or CALL_FILES_ALL. */
void call_files_close(struct call_files *files, pid_t pid, uint32_t fd);
void call_files_foresee(struct call_files *files, pid_t pid, uint32_t fd, uint64_t time_ns);

#endif
