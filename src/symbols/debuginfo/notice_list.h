/* Sentences for the user, gathered while symbols are read. One thread uses a list, and a zeroed one
 * is empty. */
#ifndef DPROF_SYMBOLS_DEBUGINFO_NOTICE_LIST_H
#define DPROF_SYMBOLS_DEBUGINFO_NOTICE_LIST_H

#include "base/vec.h"

typedef VEC(char *) notice_list;

#define notice_list_add(list, ...) vec_push((list), memory_format(__VA_ARGS__))

static inline void notice_list_free(notice_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    vec_free(list);
}

#endif
