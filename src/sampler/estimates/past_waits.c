#include "sampler/estimates/past_waits.h"

#include <string.h>

enum {
    KEPT_WAITS = PAST_WAITS * 3 / 4,
};

double past_wait_length_ns(const struct past_wait *wait)
{
    return (double)(wait->to_ns - wait->from_ns) * past_wait_share(wait) + (double)wait->unseen_ns;
}

/* A sum spans no more time than has passed since its end. */
static bool absorb(struct past_wait *newer, const struct past_wait *older, uint64_t now_ns)
{
    if (older->from_ns >= newer->from_ns || newer->to_ns - older->from_ns + newer->to_ns > now_ns)
        return false;
    newer->sum_share = (past_wait_length_ns(newer) + past_wait_length_ns(older)) /
                       (double)(newer->to_ns - older->from_ns);
    newer->from_ns = older->from_ns;
    newer->unseen_ns = 0;
    return true;
}

static void make_room(struct past_waits *past, uint64_t now_ns)
{
    struct past_wait *list = past->list;
    size_t first = PAST_WAITS; /* of those that are kept */

    for (size_t i = PAST_WAITS; i-- > 0;) {
        size_t newer = first;

        while (newer < PAST_WAITS && list[newer].site != list[i].site)
            newer++;
        if ((newer == PAST_WAITS || !absorb(&list[newer], &list[i], now_ns)) &&
            PAST_WAITS - first < KEPT_WAITS)
            list[--first] = list[i];
    }
    past->count = PAST_WAITS - first;
    memmove(list, list + first, past->count * sizeof *list);
}

void past_waits_add(struct past_waits *past, struct past_wait wait)
{
    wait.to_ns = MAX(wait.to_ns, wait.from_ns);
    if (past->count == PAST_WAITS)
        make_room(past, wait.to_ns);
    past->list[past->count++] = wait;
}
