#include "sampler/perf/cpu_list.h"

#include <stdlib.h>

#include "base/os/io.h"

/* The list reads like "0-3,8-11". */
static void add_online(struct cpu_list *list)
{
    char text[4096] = "";
    char *next = text;

    io_read_text("/sys/devices/system/cpu/online", text, sizeof text);
    while (*next >= '0' && *next <= '9') {
        unsigned long first = strtoul(next, &next, 10);
        unsigned long last = *next == '-' ? strtoul(next + 1, &next, 10) : first;

        for (unsigned long cpu = first; cpu <= last && cpu < CPU_LIST_MAX; cpu++)
            CPU_SET_S(cpu, sizeof list->bits, list->bits);
        next += *next == ',';
    }
}

void cpu_list_add_allowed(struct cpu_list *list, pid_t tid)
{
    struct cpu_list allowed;

    if (sched_getaffinity(tid, sizeof allowed.bits, allowed.bits) == 0)
        CPU_OR_S(sizeof list->bits, list->bits, list->bits, allowed.bits);
}

void cpu_list_add_usual(struct cpu_list *list)
{
    add_online(list);
    cpu_list_add_allowed(list, 0);
    cpu_list_add_allowed(list, 1);
}

bool cpu_list_has(const struct cpu_list *list, int cpu)
{
    return CPU_ISSET_S((size_t)cpu, sizeof list->bits, list->bits);
}
