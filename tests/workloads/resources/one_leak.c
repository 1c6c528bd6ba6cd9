/* Leaks one block. It is plain enough for any libc and any way of linking. */
#include "../sites.h"

SITE void site_only(void)
{
    LEAK(1234);
}

int main(void)
{
    churn(10);
    site_only();
    return 0;
}
