#include "sampler/checkup_modules.h"

void checkup_modules(const struct checkup_sink *sink, struct target *target,
                     const struct thread *thread)
{
    (void)sink, (void)target, (void)thread;
}
