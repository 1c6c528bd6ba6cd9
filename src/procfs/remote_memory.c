#include "procfs/remote_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "procfs/files.h"

size_t remote_memory_read(pid_t tid, uint64_t address, void *bytes, size_t size_bytes)
{
    struct iovec local = {bytes, size_bytes};
    struct iovec remote = {(void *)(uintptr_t)address, size_bytes};
    ssize_t got = process_vm_readv(tid, &local, 1, &remote, 1, 0);

    return got < 0 ? 0 : (size_t)got;
}

int remote_memory_open(pid_t tid)
{
    return open(PROCFS_PATH("%d/mem", tid), O_RDONLY | O_CLOEXEC);
}

bool remote_memory_read_words(pid_t tid, uint64_t address, size_t word_bytes, uint64_t *words,
                              size_t count)
{
    if (remote_memory_read(tid, address, words, count * word_bytes) != count * word_bytes)
        return false;
    while (word_bytes < sizeof *words && count--) {
        uint32_t word;

        memcpy(&word, (const char *)words + count * sizeof word, sizeof word);
        words[count] = word;
    }
    return true;
}

/* Words are aligned, so that none reaches into another page. */
bool remote_memory_patch(pid_t tid, uint64_t address, const void *bytes, size_t size_bytes)
{
    for (size_t done = 0; done < size_bytes;) {
        size_t skipped = (address + done) % sizeof(long);
        size_t part_bytes = MIN(sizeof(long) - skipped, size_bytes - done);
        uint64_t word_address = address + done - skipped;

        errno = 0;

        long word = part_bytes < sizeof word ? ptrace(PTRACE_PEEKTEXT, tid, word_address, NULL) : 0;

        memcpy((char *)&word + skipped, (const char *)bytes + done, part_bytes);
        if (errno || ptrace(PTRACE_POKETEXT, tid, word_address, word) != 0)
            return false;
        done += part_bytes;
    }
    return true;
}
