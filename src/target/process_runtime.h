/* Which language runtime a running process has, by the modules that it has mapped. */
#ifndef DPROF_TARGET_PROCESS_RUNTIME_H
#define DPROF_TARGET_PROCESS_RUNTIME_H

#include "base/runtime.h"
#include "target/target.h"

/* Of several, one that makes JIT code comes first. Go shows only once its module has been opened.
 * The process may be NULL. */
enum runtime_id process_runtime_find(const struct process *process);

#endif
