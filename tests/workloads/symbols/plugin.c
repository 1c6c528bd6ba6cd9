/* A library whose one working function is named by -DWORK=name. */
#include "../workload.h"

#ifndef WORK
#define WORK plugin_work
#endif

void WORK(long length_ms);
void plugin_run(long length_ms);

__attribute__((noinline)) void WORK(long length_ms)
{
    BURN_MS(length_ms);
}
void plugin_run(long length_ms)
{
    WORK(length_ms);
}
