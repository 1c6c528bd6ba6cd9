/* The names that several functions of one module have, among a catalog's frames. Such a function
 * goes by its file too, as in "parse [json.c]". */
#ifndef DPROF_QUERY_NAMESAKES_H
#define DPROF_QUERY_NAMESAKES_H

#include "base/map.h"
#include "store/catalog.h"

/* Adds the names to a set. */
void namesakes_find(struct map *names, const struct catalog *catalog);
bool namesakes_are_equal(const struct map *left, const struct map *right);
/* The location's function with its file, if the set has its name; else NULL. The caller frees it.
 */
char *namesakes_qualify(const struct map *names, const struct catalog *catalog,
                        const struct location_def *location);

#endif
