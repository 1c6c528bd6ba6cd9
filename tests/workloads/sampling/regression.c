/* regression: takes a second of CPU time. Built with -DSLOWER, `render` adds a fifth to that, and
 * all the code has moved. */
#include "../workload.h"

#ifdef SLOWER
#define RENDER_MS 400
__asm__(".text\n.skip 5000");
#else
#define RENDER_MS 200
#endif

FRAME void parse(void)
{
    BURN_MS(650);
}

FRAME void render(void)
{
    BURN_MS(RENDER_MS);
}

FRAME void commit(void)
{
    BURN_MS(150);
}

int main(void)
{
    parse();
    render();
    commit();
    return 0;
}
