/* What each of a process's descriptors is called, from what its hooks report. Kinds and names are
 * strings of the persistent catalog. A zeroed table knows nothing. */
#ifndef DPROF_COLLECT_IO_DESCRIPTOR_TABLE_H
#define DPROF_COLLECT_IO_DESCRIPTOR_TABLE_H

#include "procfs/listeners.h"
#include "store/catalog_copy.h"
#include "store/pool_reader.h"

struct descriptor_name {
    uint32_t kind; /* 0 if nothing is known */
    uint32_t name;
};

struct descriptor_entry {
    struct descriptor_name now;
    uint64_t timestamp; /* a call that began earlier was on another file */
    /* The last that had a name, for calls that outlast it: */
    struct descriptor_name before;
    uint64_t before_start_timestamp;
    uint64_t before_end_timestamp;
    bool is_open;
    bool has_address; /* of its own or a peer's, which a mere send doesn't replace */
};

struct descriptor_table {
    VEC(struct descriptor_entry) entries; /* the working folder, and then by number */
    uint64_t closed_timestamp;            /* of the last close that reached beyond those */
    /* The timestamps of the last changes in records that are still to be applied: */
    u64_vec change_timestamps; /* by number */
    uint64_t bulk_timestamp;   /* of one that may be to any */
};

void descriptor_table_free(struct descriptor_table *table);
/* Replaces `to`. */
void descriptor_table_copy(struct descriptor_table *to, const struct descriptor_table *from);
void descriptor_table_copy_ids(struct descriptor_table *table, struct catalog_copy *copy);

/* For a HOOK_NAME. */
void descriptor_table_name(struct descriptor_table *table, struct catalog *catalog,
                           const struct pool_record *record);
/* For a HOOK_NAME with NAMING_LOCAL: a connection that was accepted gets its listener's name. */
void descriptor_table_find_listener(struct descriptor_table *table, struct catalog *catalog,
                                    const struct pool_record *record, struct listeners *listeners,
                                    pid_t pid);
/* For a HOOK_RELEASE of descriptors. */
void descriptor_table_close(struct descriptor_table *table, const struct hook_record *record);
/* As it was at that timestamp. Nothing is known of one that the hooks haven't named. */
struct descriptor_name descriptor_table_find(struct descriptor_table *table, int fd,
                                             uint64_t timestamp);

/* For a record of any type that is still to be applied. */
void descriptor_table_look_ahead(struct descriptor_table *table, const struct hook_record *record);
/* Names one that was in use at that timestamp by its link in /proc, which may be "". If it has
 * changed since, or is about to, the link may be another file's, and it goes by its number. */
struct descriptor_name descriptor_table_adopt(struct descriptor_table *table,
                                              struct catalog *catalog, int fd, uint64_t timestamp,
                                              const char *link);

#endif
