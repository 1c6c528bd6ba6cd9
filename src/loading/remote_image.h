/* A module as the loader has laid it out in a target's memory. That is right even where its file is
 * gone or out of reach. Nothing that is read is trusted. */
#ifndef DPROF_LOADING_REMOTE_IMAGE_H
#define DPROF_LOADING_REMOTE_IMAGE_H

#include <stdbool.h>
#include <stdint.h>

struct remote_image {
    int memory_fd; /* not owned */
    bool is_compat;
    uint64_t bias;
    uint64_t end;
    /* The rest of the last page of its code, which is executable and unused. */
    uint64_t slack_start;
    uint64_t slack_end;
    /* Its tables; 0 for one that it lacks. */
    uint64_t symbols;
    uint64_t names;
    uint64_t gnu_hash;
    uint64_t hash;
};

struct remote_symbol {
    uint64_t value;
    uint64_t size_bytes;
};

/* `start` is where the start of its file is mapped. Fails unless it is code for this processor. */
bool remote_image_open(struct remote_image *image, int memory_fd, uint64_t start);
/* Of several versions, it finds any. */
bool remote_image_find(const struct remote_image *image, const char *name,
                       struct remote_symbol *symbol);
/* 0 if it isn't defined. */
uint64_t remote_image_address(const struct remote_image *image, const char *name);

#endif
