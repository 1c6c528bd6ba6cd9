/* DPROF_PARSER chooses the target. */
#include "fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/os/io.h"
#include "base/vec.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes);

int fuzz_open(const uint8_t *data, size_t size_bytes)
{
    int fd = memfd_create("input", 0);

    if (!io_write_all(fd, data, size_bytes) || lseek(fd, 0, SEEK_SET) != 0)
        abort();
    return fd;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    static const struct {
        const char *name;
        fuzz_target *run;
    } targets[] = {{"snapshot", fuzz_snapshot}, {"folded", fuzz_folded},   {"jit", fuzz_jit_map},
                   {"proc", fuzz_proc},         {"elf", fuzz_elf},         {"pool", fuzz_pool},
                   {"filter", fuzz_filter},     {"pattern", fuzz_pattern}, {"code", fuzz_code},
                   {"frames", fuzz_frames},     {"heap", fuzz_heap}};
    const char *name = getenv("DPROF_PARSER");

    for (size_t i = 0; name && i < ARRAY_COUNT(targets); i++) {
        if (!strcmp(targets[i].name, name)) {
            targets[i].run(data, size_bytes);
            return 0;
        }
    }
    abort();
}
