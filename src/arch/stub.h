/* The code that a thread runs when dprof has stopped it to load or call the hooks; see
 * abi/stub_call.h. */
#ifndef DPROF_ARCH_STUB_H
#define DPROF_ARCH_STUB_H

#include <pthread.h>

#include "abi/stub_call.h"

/* What the stub calls, through `serve` in struct hook_control. */
typedef int stub_server(const struct hook_request *request, pthread_mutex_t *loader_lock);

/* The linker gives the bounds of its section, which holds that one function. */
extern const char stub_start[] __asm__("__start_" STUB_SECTION)
    __attribute__((visibility("hidden")));
extern const char stub_end[] __asm__("__stop_" STUB_SECTION) __attribute__((visibility("hidden")));

#endif
