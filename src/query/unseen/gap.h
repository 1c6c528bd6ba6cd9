/* The checks behind unseen.h. To add one, write it in the file for its subject. */
#ifndef DPROF_QUERY_UNSEEN_GAP_H
#define DPROF_QUERY_UNSEEN_GAP_H

#include "query/resources/overview.h"
#include "query/unseen/unseen.h"

struct gap_search {
    const struct query_engine *engine;
    unsigned aspects;
    bool is_of_query; /* its aspects include those of the last query's metric */
    bool is_for_summary;
    struct overview overview;
    uint32_t runtimes; /* the set of the threads that the query picks */
    struct unseen *unseen;
};

/* The result lasts until the next call. */
struct gap *unseen_add(const struct gap_search *search, enum gap_weight weight, const char *format,
                       ...) __attribute__((format(printf, 3, 4)));

void unseen_check_recording(const struct gap_search *search);
void unseen_check_samples(const struct gap_search *search);
void unseen_check_memory(const struct gap_search *search);
void unseen_check_io(const struct gap_search *search);
void unseen_check_locks(const struct gap_search *search);
void unseen_check_calls(const struct gap_search *search);
void unseen_check_runtimes(const struct gap_search *search);

#endif
