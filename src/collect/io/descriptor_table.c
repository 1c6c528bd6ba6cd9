#include "collect/io/descriptor_table.h"

#include <fcntl.h>

#include "collect/io/descriptor_text.h"
#include "store/io_object.h"

enum {
    MAX_DESCRIPTORS = 1 << 20,
};

void descriptor_table_free(struct descriptor_table *table)
{
    vec_free(&table->entries);
    vec_free(&table->change_timestamps);
}

void descriptor_table_copy(struct descriptor_table *to, const struct descriptor_table *from)
{
    to->entries.count = 0;
    vec_append(&to->entries, from->entries.items, from->entries.count);
}

static void copy_name(struct descriptor_name *name, struct catalog_copy *copy)
{
    name->kind = catalog_copy_entry(copy, TABLE_STRING, name->kind);
    name->name = catalog_copy_entry(copy, TABLE_STRING, name->name);
}

void descriptor_table_copy_ids(struct descriptor_table *table, struct catalog_copy *copy)
{
    for (size_t i = 0; i < table->entries.count; i++) {
        copy_name(&table->entries.items[i].now, copy);
        copy_name(&table->entries.items[i].before, copy);
    }
}

/* NULL for a number that no descriptor can have. Other entries may move. */
static struct descriptor_entry *entry_of(struct descriptor_table *table, int fd)
{
    size_t index = fd == AT_FDCWD ? 0 : (size_t)(unsigned)fd + 1;

    if (index > MAX_DESCRIPTORS)
        return NULL;
    while (index >= table->entries.count)
        vec_push(&table->entries, (struct descriptor_entry){.timestamp = table->closed_timestamp});
    return &table->entries.items[index];
}

static struct descriptor_entry read_open(struct descriptor_table *table, int fd)
{
    const struct descriptor_entry *entry = entry_of(table, fd);

    return entry && entry->is_open ? *entry : (struct descriptor_entry){0};
}

static void end_file(struct descriptor_entry *entry, uint64_t timestamp)
{
    if (entry->is_open) {
        entry->before = entry->now;
        entry->before_start_timestamp = entry->timestamp;
        entry->before_end_timestamp = timestamp;
    }
    entry->timestamp = timestamp;
    entry->is_open = entry->has_address = false;
}

/* Such a name is for a file that has had the number for a while. */
static bool is_late_name(const struct hook_record *record)
{
    return record->kind == NAMING_LINK && record->address;
}

/* Frees the name, which may be NULL if there is none. */
static struct descriptor_name intern(struct catalog *catalog, const char *kind, char *name)
{
    struct descriptor_name ids = {0};

    if (name) {
        ids.kind = catalog_add_string(catalog, kind);
        ids.name = catalog_add_string(catalog, name);
    }
    free(name);
    return ids;
}

static struct descriptor_name name_link(struct catalog *catalog, const char *link)
{
    return intern(catalog, io_kind_of_name(link), *link ? memory_copy_text(link) : NULL);
}

static struct descriptor_name name_path(struct descriptor_table *table, struct catalog *catalog,
                                        int folder_fd, const char *path)
{
    char *whole =
        descriptor_text_join(catalog_string(catalog, read_open(table, folder_fd).now.name), path);

    return intern(catalog, whole[0] == '/' ? io_kind_of_name(whole) : "file", whole);
}

static void name_address(struct descriptor_entry *entry, struct catalog *catalog,
                         const struct pool_record *record, const void *address)
{
    const char *kind =
        entry->is_open && entry->now.kind ? catalog_string(catalog, entry->now.kind) : "socket";
    enum naming how = record->fields.kind;

    if (how == NAMING_SENT && entry->has_address)
        return;

    char *name = descriptor_text_address(kind, how != NAMING_BOUND, address,
                                         MIN(record->fields.amount, record->payload_bytes));

    if (!name)
        return;
    entry->now = intern(catalog, kind, name);
    entry->is_open = true;
    entry->has_address = how != NAMING_SENT;
}

void descriptor_table_name(struct descriptor_table *table, struct catalog *catalog,
                           const struct pool_record *record)
{
    const struct hook_record *fields = &record->fields;
    char text[HOOK_MAX_PAYLOAD_BYTES + 1];
    struct descriptor_entry named = {0};

    *(char *)mempcpy(text, record->payload, record->payload_bytes) = '\0';
    if (fields->kind == NAMING_PATH) {
        named.now = name_path(table, catalog, (int)fields->address, text);
    } else if (fields->kind == NAMING_LINK) {
        named.now = name_link(catalog, text);
    } else if (fields->kind == NAMING_COPY) {
        named = read_open(table, (int)fields->address);
    } else if (fields->kind == NAMING_SOCKET) {
        const char *kind = descriptor_text_socket_kind((int)fields->address, (int)fields->amount);

        named.now = intern(catalog, kind, memory_copy_text(kind));
    }

    struct descriptor_entry *entry = entry_of(table, (int)fields->detail);

    if (!entry)
        return;
    if (fields->kind >= NAMING_BOUND) {
        name_address(entry, catalog, record, text);
        return;
    }
    /* A socket's type also follows its link, when the hooks have asked for that. */
    if (!is_late_name(fields) && !(fields->kind == NAMING_SOCKET && entry->is_open))
        end_file(entry, fields->timestamp);
    entry->now = named.now;
    entry->is_open = named.now.kind != 0;
    entry->has_address = named.has_address;
}

void descriptor_table_find_listener(struct descriptor_table *table, struct catalog *catalog,
                                    const struct pool_record *record, struct listeners *listeners,
                                    pid_t pid)
{
    struct descriptor_entry *entry = entry_of(table, (int)record->fields.detail);
    AUTO_FREE char *local = descriptor_text_address(
        "tcp", false, record->payload, MIN(record->fields.amount, record->payload_bytes));
    char *listener = entry && local ? listeners_find(listeners, pid, local) : NULL;

    if (listener)
        entry->now = intern(catalog, "tcp", listener);
}

void descriptor_table_close(struct descriptor_table *table, const struct hook_record *record)
{
    if (record->address + record->amount >= table->entries.count)
        table->closed_timestamp = record->timestamp;
    for (uint64_t fd = record->address;
         fd + 1 < table->entries.count && fd - record->address < record->amount; fd++) {
        struct descriptor_entry *entry = &table->entries.items[fd + 1];

        if (entry->timestamp <= record->timestamp)
            end_file(entry, record->timestamp);
    }
}

struct descriptor_name descriptor_table_find(struct descriptor_table *table, int fd,
                                             uint64_t timestamp)
{
    const struct descriptor_entry *entry = fd >= 0 ? entry_of(table, fd) : NULL;

    if (entry && entry->is_open && timestamp >= entry->timestamp)
        return entry->now;
    if (entry && timestamp >= entry->before_start_timestamp &&
        timestamp < entry->before_end_timestamp)
        return entry->before;
    return (struct descriptor_name){0};
}

static void note_coming_change(struct descriptor_table *table, uint64_t fd, uint64_t timestamp)
{
    if (fd >= MAX_DESCRIPTORS)
        return;
    if (fd >= table->change_timestamps.count)
        vec_resize(&table->change_timestamps, fd + 1);
    table->change_timestamps.items[fd] = MAX(table->change_timestamps.items[fd], timestamp);
}

void descriptor_table_look_ahead(struct descriptor_table *table, const struct hook_record *record)
{
    bool is_close = record->type == HOOK_RELEASE && record->kind == ACQUIRED_DESCRIPTOR;
    bool is_exec = record->type == HOOK_PROGRAM && record->detail;

    if (is_exec || (is_close && record->amount > 1))
        table->bulk_timestamp = MAX(table->bulk_timestamp, record->timestamp);
    else if (is_close)
        note_coming_change(table, record->address, record->timestamp);
    else if (record->type == HOOK_NAME && record->kind < NAMING_BOUND && !is_late_name(record))
        note_coming_change(table, record->detail, record->timestamp);
}

static bool changes_after(const struct descriptor_table *table, size_t fd, uint64_t timestamp)
{
    return table->bulk_timestamp > timestamp ||
           (fd < table->change_timestamps.count && table->change_timestamps.items[fd] > timestamp);
}

struct descriptor_name descriptor_table_adopt(struct descriptor_table *table,
                                              struct catalog *catalog, int fd, uint64_t timestamp,
                                              const char *link)
{
    struct descriptor_entry *entry = fd >= 0 ? entry_of(table, fd) : NULL;
    bool is_current = entry && timestamp >= entry->timestamp;
    struct descriptor_name name =
        is_current && *link && !changes_after(table, (size_t)fd, timestamp)
            ? name_link(catalog, link)
            : intern(catalog, "other", memory_format("fd %d", fd));

    if (is_current) {
        entry->now = name;
        entry->is_open = true;
    }
    return name;
}
