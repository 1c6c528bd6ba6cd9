/* Growable arrays. A zeroed vector is empty. Growing moves the items, and the macros evaluate
 * their vector argument more than once. */
#ifndef DPROF_BASE_VEC_H
#define DPROF_BASE_VEC_H

#include <stdint.h>
#include <sys/param.h>

#include "base/memory.h"

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

typedef VEC(uint8_t) byte_vec;
typedef VEC(uint32_t) u32_vec;
typedef VEC(uint64_t) u64_vec;
typedef VEC(int64_t) i64_vec;
typedef VEC(const char *) text_vec;

/* Three-way comparison for sort functions. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_bytes)
{
    if (items && wanted <= *capacity)
        return items;
    *capacity = MAX(wanted, *capacity + *capacity / 2 + 4);
    return memory_resize(items, *capacity, item_bytes);
}

#define vec_reserve(vec, wanted)                                                                   \
    ((vec)->items = vec_grow((vec)->items, &(vec)->capacity, (wanted), sizeof *(vec)->items))

#define vec_push(vec, ...)                                                                         \
    do {                                                                                           \
        __typeof__(*(vec)->items) pushed_ = (__VA_ARGS__);                                         \
        vec_reserve(vec, (vec)->count + 1);                                                        \
        (vec)->items[(vec)->count++] = pushed_;                                                    \
    } while (0)

#define vec_append(vec, source, source_count)                                                      \
    do {                                                                                           \
        size_t appended_ = (source_count);                                                         \
        vec_reserve(vec, (vec)->count + appended_);                                                \
        if (appended_)                                                                             \
            memcpy((vec)->items + (vec)->count, (source), appended_ * sizeof *(vec)->items);       \
        (vec)->count += appended_;                                                                 \
    } while (0)

/* Sets the count; items that this adds are zero. */
#define vec_resize(vec, new_count)                                                                 \
    do {                                                                                           \
        size_t resized_ = (new_count);                                                             \
        vec_reserve(vec, resized_);                                                                \
        if (resized_ > (vec)->count)                                                               \
            memset((vec)->items + (vec)->count, 0,                                                 \
                   (resized_ - (vec)->count) * sizeof *(vec)->items);                              \
        (vec)->count = resized_;                                                                   \
    } while (0)

/* The same, but all items are zero. */
#define vec_reset(vec, new_count)                                                                  \
    do {                                                                                           \
        (vec)->count = 0;                                                                          \
        vec_resize(vec, new_count);                                                                \
    } while (0)

#define vec_sort(vec, compare)                                                                     \
    do {                                                                                           \
        if ((vec)->count > 1)                                                                      \
            qsort((vec)->items, (vec)->count, sizeof *(vec)->items, (compare));                    \
    } while (0)

/* Loops with a pointer to each item, or a copy of it. Items that the body adds are visited too. */
#define vec_for_each(type, item, vec) VEC_LOOP(__typeof__(type) *, item, vec, &(vec)->items)
#define vec_for_each_value(type, item, vec) VEC_LOOP(__typeof__(type), item, vec, (vec)->items)
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares the item */
#define VEC_LOOP(type, item, vec, items)                                                           \
    for (size_t item##_at = 0, item##_runs = 1; item##_runs; item##_runs = 0)                      \
        for (type item; item##_at < (vec)->count && (item = items[item##_at], 1); item##_at++)
/* NOLINTEND(bugprone-macro-parentheses) */

#define vec_last(vec) ((vec)->items[(vec)->count - 1])
#define vec_bytes(vec) ((vec)->capacity * sizeof *(vec)->items)
#define vec_free(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

/* For items that are sorted by a leading uint64_t: how many have a key of at most `key`. */
static inline size_t vec_count_up_to(const void *items, size_t count, size_t item_bytes,
                                     uint64_t key)
{
    size_t low = 0;

    while (low < count) {
        size_t middle = low + (count - low) / 2;
        uint64_t found;

        memcpy(&found, (const char *)items + middle * item_bytes, sizeof found);
        if (found <= key)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* The last item whose leading uint64_t is at most `key`, or NULL. */
#define vec_floor(vec, key)                                                                        \
    __extension__({                                                                                \
        size_t floor_ = vec_count_up_to((vec)->items, (vec)->count, sizeof *(vec)->items, (key));  \
        floor_ ? &(vec)->items[floor_ - 1] : NULL;                                                 \
    })

/* A sort function for such items. */
static inline int vec_compare_leading_key(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

#endif
