/* What the checks behind unseen.h share. A resource's check runs if the search has its bit. */
#ifndef DPROF_QUERY_UNSEEN_GAP_H
#define DPROF_QUERY_UNSEEN_GAP_H

#include "query/resources/overview.h"
#include "query/unseen/unseen.h"

enum {
    GAP_NOTABLE_FRACTION = 20,
};

struct gap_search {
    const struct query_engine *engine;
    unsigned aspects;
    bool is_of_query; /* its aspects include those of the last query's metric */
    bool is_for_summary;
    struct overview overview;
    uint32_t runtimes; /* the set of the threads that the query picks */
    struct unseen *unseen;
};

/* The gap follows the others of its weight. The result lasts until the next call. */
struct gap *unseen_add(const struct gap_search *search, enum gap_weight weight, const char *format,
                       ...) __attribute__((format(printf, 3, 4)));

/* Whether so much time is worth a sentence. */
bool unseen_is_notable(int64_t part_ns, int64_t whole_ns);

/* The checks that hold for every resource. */
void unseen_check_stacks(const struct gap_search *search);
void unseen_check_runtimes(const struct gap_search *search);
void unseen_check_recording(const struct gap_search *search);

#endif
