/* Gaps, and the search for them. A resource's check runs if the search has its bit. */
#ifndef DPROF_QUERY_UNSEEN_GAP_H
#define DPROF_QUERY_UNSEEN_GAP_H

#include "query/resources/overview.h"

enum {
    GAP_NOTABLE_FRACTION = 20,
};

/* A set of aspects has the bits of enum collected, for the resources as a whole, and these for
 * their parts. A view has those of its metric, and can add to them. */
enum aspect {
    ASPECT_STACKS = 1 << 16,
    ASPECT_HEAP = 1 << 17, /* and not mappings, descriptors or threads */
    ASPECT_HELD = 1 << 18, /* how much memory is held, or how that changes */
    ASPECT_LEAKS = 1 << 19,
    ASPECT_LATENCIES = 1 << 20,
    ASPECT_HOLDS = 1 << 21,
    ASPECT_DEADLOCKS = 1 << 22,
    ASPECT_WAKERS = 1 << 23,
    ASPECT_RESIDENT = 1 << 24, /* who made memory resident */
    ASPECT_SCAN = 1 << 25,
};

/* From the most pressing down. */
enum gap_weight {
    GAP_HIDDEN,  /* nothing else on the screen shows it */
    GAP_NOTE,    /* no gap, but a way to misread the rows; it is for people alone */
    GAP_EVIDENT, /* the header, a row or a notice shows it too */
    GAP_BLUR,    /* likewise, and "nothing found" still holds */
};

struct gap {
    char *text;
    enum gap_weight weight;
    bool is_in_summary; /* among its other findings */
};

/* A zeroed structure is empty. */
struct unseen {
    VEC(struct gap) gaps; /* by weight */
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
/* The range's length, in ticks. */
double unseen_count_ticks(const struct gap_search *search);
/* Whether most of it had no switch records. */
bool unseen_is_polled(const struct gap_search *search);

/* The checks that hold for every resource. */
void unseen_check_stacks(const struct gap_search *search);
void unseen_check_runtimes(const struct gap_search *search);
void unseen_check_recording(const struct gap_search *search);

#endif
