/* The definitions that measurements refer to: strings, modules, frames, stacks, threads and so on.
 *
 * Each table interns its entries and gives them dense ids; id 0 is an all-zero entry that means
 * "none". An entry refers only to entries that exist already, so a stack's parent has a lower id
 * than the stack. One schema describes every table, and drives encoding, decoding and copying.
 * Pointers to entries last until the next addition; strings last as long as the catalog. */
#ifndef DPROF_STORE_CATALOG_H
#define DPROF_STORE_CATALOG_H

#include <stdbool.h>

#include "base/string_pool.h"

/* In the order in which they depend on each other. */
enum table_id {
    TABLE_STRING,
    TABLE_MODULE,
    TABLE_LOCATION,
    TABLE_FRAME,
    TABLE_STACK,
    TABLE_THREAD,
    TABLE_OBJECT,
    TABLE_SERIES,
    TABLE_COUNT,
};

enum {
    CATALOG_MAX_STRING_BYTES = 8192,
    CATALOG_MAX_STACK_DEPTH = 4096,
    CATALOG_MAX_INLINE_DEPTH = 32,
};

/* The numbers in these two are part of the snapshot format. */
enum module_kind {
    MODULE_KIND_ELF = 0,        /* offsets are addresses in the ELF file's own address space */
    MODULE_KIND_UNREADABLE = 1, /* offsets are positions in a file that could not be read */
    MODULE_KIND_ANONYMOUS = 2,  /* code that has no file; offsets are addresses */
    MODULE_KIND_KERNEL = 3,     /* offsets count from the start of the kernel's text */
    MODULE_KIND_MARKER = 4,     /* no code at all: "[truncated]", "[other]" */
};

enum symbol_rank {
    RANK_NONE = 0,
    RANK_RANGE = 1, /* only the function's start is known: "module+0xSTART" */
    RANK_NAME = 2,
    RANK_LINES = 3, /* with file, line and inlined calls */
};

#define MARKER_TRUNCATED "[truncated]"
#define MARKER_OTHER "[other]"
#define MARKER_UNRECORDED "[unrecorded]" /* for lost blocks that have no stack */
/* For resident memory that no stack owns: */
#define MARKER_OLD "[at start]"
#define MARKER_FILES "[files]"
#define MARKER_PROCESS "[process]"
#define MARKER_OVERLAP "[counted twice]"
#define LOCATION_GLOBAL "/" /* no file has this name */

struct module_def {
    uint32_t path;
    uint32_t build_id; /* in hexadecimal */
    uint32_t kind;
    uint32_t variant; /* without a build-id, tells apart files that had the same path */
};

/* A place in the source. `caller` is the call that it was inlined into, if any. */
struct location_def {
    uint32_t caller;
    uint32_t function;
    uint32_t file;
    uint32_t line;
    /* Not part of the key: */
    uint32_t defined_in; /* a static function's file name, LOCATION_GLOBAL, or 0 if unknown */
    uint32_t depth;
};

/* A place in the code. For a caller, the offset is that of the call's last byte. */
struct frame_def {
    uint64_t offset;
    uint32_t module;
    /* Not part of the key: */
    uint32_t location; /* the innermost */
    uint32_t rank;
    uint32_t symbol_serial; /* the catalog's, when the location last changed */
};

struct stack_def {
    uint32_t parent;
    uint32_t frame;
    /* Not part of the key: */
    uint32_t depth;
};

enum {
    THREAD_PRIORITY_BIAS = 101, /* the highest priority is -100 */
};

/* Each is 0 while it is unknown. */
struct thread_facts {
    uint64_t end_ns;
    uint32_t biased_priority;
};

struct thread_def {
    uint64_t start_ns; /* tells apart threads that had the same id */
    uint32_t pid;
    uint32_t tid;
    uint32_t source; /* in a merged profile, a string that names the recording */
    /* Not part of the key: */
    uint32_t name;
    struct thread_facts facts;
};

/* The numbers are part of the snapshot format. */
enum object_flag {
    OBJECT_IS_TIMED_APART = 1 << 0, /* a wait in a call that the hooks or the tracepoints time */
    OBJECT_IS_THROUGH_HOOK = 1 << 1,
    OBJECT_IS_JOIN = 1 << 2,
    OBJECT_STATE_SHIFT = 4, /* for a delay after a wake-up, the rest is the wait's own state */
};

/* The kinds of object of resident memory: what the hooks know the pages to be part of. */
#define OBJECT_SMALL_BLOCKS "heap"
#define OBJECT_BLOCK "block"
#define OBJECT_MAPPING "mapping"

/* What a thread acted on or was in: a file, a lock, a state. */
struct object_def {
    uint64_t address;
    uint32_t kind; /* a string */
    uint32_t name;
    /* Of a wait: */
    uint32_t call;  /* a string: its system call */
    uint32_t pid;   /* that has the futex at `address`, or 0 if processes share it */
    uint32_t stack; /* the waiter's, for a waker's metrics; else one frame, for a static futex */
    uint32_t flags;
    uint32_t wake_up; /* for a waker's own wait, the stack at which it then ended the waiter's */
    uint32_t unused;  /* it has no padding, since it is hashed */
};

/* What a measurement is about. */
struct series_def {
    uint32_t metric;
    uint32_t thread;
    uint32_t stack;
    uint32_t object;
};

union catalog_entry {
    struct module_def module;
    struct location_def location;
    struct frame_def frame;
    struct stack_def stack;
    struct thread_def thread;
    struct object_def object;
    struct series_def series;
};

enum field_type {
    FIELD_U32,
    FIELD_U64,
    FIELD_ID, /* a uint32_t that refers to `table` */
};

struct field {
    size_t offset;
    enum field_type type;
    enum table_id table;
};

struct schema {
    const char *name;
    size_t entry_bytes;
    size_t key_bytes;
    size_t field_count;
    size_t optional_count;  /* the last so many are 0 if a record lacks them */
    struct field fields[8]; /* in the order of the file; the key comes first */
    size_t depth_offset;    /* for a table whose first field refers to the table itself */
    uint32_t max_depth;     /* 0 for any other table */
};

struct catalog_table {
    char *entries;
    size_t count;
    size_t capacity;
    struct id_index index;
};

struct catalog {
    struct string_pool strings;
    struct catalog_table tables[TABLE_COUNT]; /* the one for strings is unused */
    uint32_t symbol_serial;                   /* counts changes of symbols */
};

void catalog_init(struct catalog *catalog);
void catalog_free(struct catalog *catalog);
size_t catalog_bytes(const struct catalog *catalog);

const struct schema *catalog_schema(enum table_id table);
uint64_t catalog_field_get(const void *entry, const struct field *field);
void catalog_field_set(void *entry, const struct field *field, uint64_t value);

/* One more than the highest id. */
size_t catalog_count(const struct catalog *catalog, enum table_id table);
const void *catalog_entry(const struct catalog *catalog, enum table_id table, uint32_t id);
/* Returns the id of the entry with that key, or 0. */
uint32_t catalog_find(const struct catalog *catalog, enum table_id table, const void *entry);
/* Looks at the key alone. Returns 0 if a stack or location would be deeper than its limit. */
uint32_t catalog_intern(struct catalog *catalog, enum table_id table, const void *entry);

/* Cuts the text at CATALOG_MAX_STRING_BYTES. */
uint32_t catalog_add_string(struct catalog *catalog, const char *text);
uint32_t catalog_add_module(struct catalog *catalog, const char *path, const char *build_id,
                            enum module_kind kind, uint32_t variant);
uint32_t catalog_add_frame(struct catalog *catalog, uint32_t module, uint64_t offset);
uint32_t catalog_add_other_thread(struct catalog *catalog);
/* The thread of what several processes share, which is none of theirs. */
uint32_t catalog_add_overlap_thread(struct catalog *catalog);
uint32_t catalog_add_marker_frame(struct catalog *catalog, const char *marker);
uint32_t catalog_add_stack(struct catalog *catalog, uint32_t parent, uint32_t frame);

/* A symbol supersedes one of the same or a lower rank. Returns whether anything changed. */
bool catalog_set_symbol(struct catalog *catalog, uint32_t frame, enum symbol_rank rank,
                        uint32_t location);
void catalog_set_thread_name(struct catalog *catalog, uint32_t thread, uint32_t name);
/* Takes those that are known. Returns whether anything changed. */
bool catalog_set_thread_facts(struct catalog *catalog, uint32_t thread, struct thread_facts facts);

static inline const char *catalog_string(const struct catalog *catalog, uint32_t id)
{
    return string_pool_text(&catalog->strings, id);
}

#define CATALOG_ACCESSOR(name, table)                                                              \
    static inline const struct name##_def *catalog_##name(const struct catalog *catalog,           \
                                                          uint32_t id)                             \
    {                                                                                              \
        return (const struct name##_def *)(const void *)catalog->tables[table].entries + id;       \
    }

CATALOG_ACCESSOR(module, TABLE_MODULE)
CATALOG_ACCESSOR(location, TABLE_LOCATION)
CATALOG_ACCESSOR(frame, TABLE_FRAME)
CATALOG_ACCESSOR(stack, TABLE_STACK)
CATALOG_ACCESSOR(thread, TABLE_THREAD)
CATALOG_ACCESSOR(object, TABLE_OBJECT)
CATALOG_ACCESSOR(series, TABLE_SERIES)

static inline bool catalog_is_marker(const struct catalog *catalog, const struct module_def *module,
                                     const char *marker)
{
    return module->kind == MODULE_KIND_MARKER &&
           !strcmp(catalog_string(catalog, module->path), marker);
}

#endif
