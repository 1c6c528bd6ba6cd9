/* jit: runs code that it has made at CODE_ADDRESS: a function with a frame pointer, which calls one
 * at LEAF_OFFSET that has no frame and takes all the time. It writes no map; the tests do. Each
 * line of input is a command: 1 or 2 runs the code for 200 ms under phase_one or phase_two, and f
 * forks, after which the child takes the commands. With j, phase_one enters the code through a
 * function at JUMPER_OFFSET, which calls as an interpreter may: by a push and a jump. Each command
 * is answered with the process's id. */
#include "../workload.h"

#include <sys/mman.h>
#include <sys/wait.h>

enum {
    CODE_ADDRESS = 0x10000000,
    LEAF_OFFSET = 0x40,
    JUMPER_OFFSET = 0x50,
    PHASE_MS = 200,
};

typedef void code_function(void);

static volatile int last_phase; /* keeps the two phases from being merged */

/* The bytes work in 32-bit code too. */
static code_function *make_code(void)
{
    static const uint8_t caller[] = {
        0x55, /* push %rbp */
        0x48, 0x89,
        0xe5, /* mov %rsp, %rbp */
        0xe8, LEAF_OFFSET - 9,
        0,    0,
        0,          /* call leaf */
        0xc9, 0xc3, /* leave; ret */
    };
    static const uint8_t leaf[] = {
        0xb9, 0,    0, 0x10, 0, /* mov $0x100000, %ecx */
        0xff, 0xc9,             /* dec %ecx */
        0x75, 0xfc,             /* jnz back */
        0xc3,                   /* ret */
    };
    static const char jumper[] = "\x55\x48\x89\xe5"     /* push %rbp; mov %rsp, %rbp */
                                 "\x68\x63\x00\x00\x10" /* push $back */
                                 "\xeb\xa5"             /* jmp caller */
                                 "\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc"
                                 "\xc9\xc3"; /* back: leave; ret */
    uint8_t *code = mmap((void *)CODE_ADDRESS, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

    if (code == MAP_FAILED)
        abort();
    memcpy(code, caller, sizeof caller);
    memcpy(code + LEAF_OFFSET, leaf, sizeof leaf);
    memcpy(code + JUMPER_OFFSET, jumper, sizeof jumper);
    return (code_function *)code;
}

FRAME void phase_one(code_function *code)
{
    for (int64_t end_us = cpu_us() + PHASE_MS * INT64_C(1000); cpu_us() < end_us;)
        code();
    last_phase = 1;
}

FRAME void phase_two(code_function *code)
{
    for (int64_t end_us = cpu_us() + PHASE_MS * INT64_C(1000); cpu_us() < end_us;)
        code();
    last_phase = 2;
}

int main(void)
{
    code_function *code = make_code();
    char line[16];

    say("ready");
    while (fgets(line, sizeof line, stdin)) {
        if (line[0] == '1')
            phase_one(code);
        else if (line[0] == '2')
            phase_two(code);
        else if (line[0] == 'j')
            phase_one((code_function *)(CODE_ADDRESS + JUMPER_OFFSET));
        else if (line[0] == 'f' && fork() > 0)
            return wait(NULL) < 0;
        printf("%d\n", getpid());
        fflush(stdout);
    }
    return 0;
}
