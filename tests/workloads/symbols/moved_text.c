/* Copies its code to other pages at the same address, as loaders do to put it on huge pages, and
 * then works. The pages are anonymous, or with the argument "file", a memfd's. With "other", it
 * runs new code in a part of them. */
#include <link.h>
#include <stdbool.h>
#include <sys/mman.h>

#include "../workload.h"

enum {
    PAGE_BYTES = 4096,
};

static int find_text(struct dl_phdr_info *info, size_t size_bytes, void *context)
{
    uintptr_t *range = context;

    (void)size_bytes;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        if (info->dlpi_phdr[i].p_type == PT_LOAD && info->dlpi_phdr[i].p_flags & PF_X) {
            range[0] = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
            range[1] = range[0] + info->dlpi_phdr[i].p_memsz;
        }
    }
    return 1;
}

static void move_text(bool uses_file)
{
    uintptr_t range[2] = {0};

    dl_iterate_phdr(find_text, range);

    char *text = (char *)(range[0] - range[0] % PAGE_BYTES);
    size_t size_bytes = (range[1] - (uintptr_t)text + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    int fd = uses_file ? memfd_create("pages", 0) : -1;

    if (uses_file && ftruncate(fd, (off_t)size_bytes) != 0)
        abort();

    char *copy = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE | PROT_EXEC,
                      uses_file ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd, 0);

    memcpy(copy, text, size_bytes);
    if (mremap(copy, size_bytes, size_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, text) != text ||
        mprotect(text, size_bytes, PROT_READ | PROT_EXEC) != 0)
        abort();
}

__asm__(".text\n .p2align 12\n .type replaced, @function\n replaced: .fill 4096, 1, 0xc3\n"
        ".size replaced, 4096\n");
void replaced(void);

FRAME void run_other_code(void)
{
    /* mov $1000000,%ecx; 1: dec %ecx; jnz 1b; ret */
    static const char loop[] = "\xb9\x40\x42\x0f\x00\xff\xc9\x75\xfc\xc3";

    memcpy(mmap((void *)replaced, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
           loop, sizeof loop);
    wait_for_go();
    while (cpu_us() < 300000)
        replaced();
}

FRAME void work(void)
{
    wait_for_go();
    BURN_MS(500);
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";

    if (!strcmp(mode, "other")) {
        run_other_code();
    } else {
        move_text(!strcmp(mode, "file"));
        work();
    }
    return 0;
}
