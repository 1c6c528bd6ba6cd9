/* The names that several functions of one module have, among a catalog's frames. Such a function
 * goes by its file too, as in "parse [json.c]". */
#ifndef DPROF_QUERY_TREE_DUPLICATE_NAMES_H
#define DPROF_QUERY_TREE_DUPLICATE_NAMES_H

#include "base/map.h"
#include "store/catalog.h"

/* Adds the names to a set. */
void duplicate_names_find(struct map *names, const struct catalog *catalog);
bool duplicate_names_are_equal(const struct map *left, const struct map *right);
/* The location's function with its file, if the set has its name; else NULL. The caller frees it.
 */
char *duplicate_names_qualify(const struct map *names, const struct catalog *catalog,
                              const struct location_def *location);

#endif
