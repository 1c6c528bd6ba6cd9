#include "query/roles/series_roles.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/wait_words.h"
#include "query/tree/wrappers.h"
#include "store/io_object.h"

enum {
    MAX_USUAL_WAITERS = 100,
};

#define LONGEST_DELAY_NS ((double)(20 * NS_PER_MS)) /* on average */

void series_roles_free(struct series_roles *roles)
{
    vec_free(&roles->by_series);
    vec_free(&roles->known.entries);
    leaders_free(&roles->leaders);
    vec_free(&roles->semaphore_series);
}

static uint32_t stack_of_waiter(const struct catalog *catalog, uint32_t series)
{
    const struct series_def *def = catalog_series(catalog, series);

    return def->metric == METRIC_WAIT_BLAME ? catalog_object(catalog, def->object)->stack
                                            : def->stack;
}

uint32_t series_roles_waiter(const struct catalog *catalog, const struct call_tree *tree,
                             uint32_t series)
{
    return tree->node_of_stack.items[stack_of_waiter(catalog, series)];
}

static struct wait_meaning read_meaning(struct series_roles *roles, const struct catalog *catalog,
                                        const struct call_tree *tree, uint32_t id, bool is_futex)
{
    const struct series_def *series = catalog_series(catalog, id);
    const char *call = catalog_string(catalog, catalog_object(catalog, series->object)->call);
    struct wait_meaning meaning =
        known_waits_read(&roles->known, tree, series_roles_waiter(catalog, tree, id), is_futex);
    uint32_t evidence = series->metric == METRIC_WAIT ? id : 0;

    if (evidence && (meaning.is_channel || text_starts_with(call, "accept")))
        leaders_note_wait_for_work(&roles->leaders, catalog, id, meaning);
    if ((meaning.purpose == PURPOSE_LOCK || series->metric == METRIC_LOCK_WAIT) &&
        leaders_note_lock_wait(&roles->leaders, catalog, tree, evidence,
                               stack_of_waiter(catalog, id), meaning)) {
        meaning.purpose = PURPOSE_WORK;
        meaning.is_parking = true;
    }
    return meaning;
}

/* A sleep on anything but a futex is for an event from outside the thread's work. */
static enum wait_purpose guess_purpose(const struct catalog *catalog,
                                       const struct object_def *object)
{
    const char *subject = catalog_string(catalog, object->name);

    if (object->flags & OBJECT_IS_JOIN)
        return PURPOSE_WORK;
    return *subject && strcmp(subject, WAIT_WORD_FUTEX) != 0 && strcmp(subject, MARKER_OTHER) != 0
               ? PURPOSE_WORK
               : PURPOSE_UNKNOWN;
}

/* A hook that passes on a raw system call doesn't time it, and that of a condition wait doesn't
 * time the taking back of its mutex. */
static bool is_timed_apart(const struct object_def *object, const struct call_tree *tree,
                           uint32_t node, bool is_lock)
{
    const char *name = call_tree_name_at(tree, wrappers_find_call(tree, node));

    return (object->flags & OBJECT_IS_TIMED_APART) &&
           !(is_lock && (strstr(name, "cond_") || strstr(name, "cnd_"))) &&
           !((object->flags & OBJECT_IS_THROUGH_HOOK) && !strcmp(name, "syscall"));
}

/* The C library serves POSIX AIO on threads of its own, and the hooks time those requests. */
static bool serves_requests(const struct profile *profile, const struct call_tree *tree,
                            uint32_t node)
{
    uint32_t caller = node;

    while (caller && wrappers_role_at(tree, caller) == ROLE_LIBC)
        caller = tree->nodes.items[caller].parent;
    return node && !caller && profile_has_exact(profile, METRIC_IO_TIME);
}

static struct series_role read_wait(struct series_roles *roles, const struct profile *profile,
                                    const struct call_tree *tree, uint32_t id)
{
    const struct catalog *catalog = &profile->catalog;
    const struct series_def *series = catalog_series(catalog, id);
    const struct object_def *object = catalog_object(catalog, series->object);
    enum thread_state state = thread_state_find(catalog_string(catalog, object->kind));
    bool is_delay = state == STATE_RUNNABLE && object->flags >> OBJECT_STATE_SHIFT;
    uint32_t node = series_roles_waiter(catalog, tree, id);
    struct series_role role = {.metric = (uint8_t)series->metric, .state = (uint8_t)state};

    if (is_delay)
        state = (object->flags >> OBJECT_STATE_SHIFT) % STATE_COUNT;
    if (state == STATE_RUNNABLE)
        return role;

    struct wait_meaning meaning = read_meaning(
        roles, catalog, tree, id, !strcmp(catalog_string(catalog, object->name), WAIT_WORD_FUTEX));

    if (meaning.is_parking && state == STATE_LOCK_WAIT) {
        state = STATE_SLEEPING;
        role.state = is_delay ? STATE_RUNNABLE : STATE_SLEEPING;
    }
    role.site = meaning.site;
    role.is_lock =
        state == STATE_LOCK_WAIT || (state == STATE_SLEEPING && meaning.purpose == PURPOSE_LOCK);
    if (role.is_lock && !is_delay)
        role.state = STATE_LOCK_WAIT;
    if (role.state == STATE_SLEEPING)
        role.purpose =
            (uint8_t)(meaning.purpose ? meaning.purpose : guess_purpose(catalog, object));
    if (!object->call || series->metric == METRIC_WAKER_WAIT ||
        is_timed_apart(object, tree, node, role.is_lock))
        return role;
    if (role.is_lock)
        role.metric = series->metric == METRIC_WAIT ? METRIC_LOCK_WAIT : METRIC_LOCK_BLAME;
    else if (series->metric == METRIC_WAIT && (state == STATE_DISK || state == STATE_IO_WAIT) &&
             io_operation_of_call(catalog_string(catalog, object->call)) < IO_OPERATION_COUNT &&
             !serves_requests(profile, tree, node))
        role.metric = METRIC_IO_TIME;
    return role;
}

static struct series_role read_role(struct series_roles *roles, const struct profile *profile,
                                    const struct call_tree *tree, uint32_t id)
{
    const struct catalog *catalog = &profile->catalog;
    const struct series_def *series = catalog_series(catalog, id);

    if (series->object && (series->metric == METRIC_WAIT || series->metric == METRIC_WAIT_BLAME ||
                           series->metric == METRIC_WAKER_WAIT))
        return read_wait(roles, profile, tree, id);
    if (series->metric == METRIC_LOCK_WAIT &&
        read_meaning(roles, catalog, tree, id, true).is_parking)
        return (struct series_role){
            .metric = METRIC_NONE, .state = STATE_UNKNOWN, .is_parked = true};
    if (series->metric == METRIC_FUTEX_OWNED)
        vec_push(&roles->leaders.owning, id);
    if (metric_get(series->metric)->has_lock &&
        !strcmp(catalog_string(catalog, catalog_object(catalog, series->object)->kind),
                "semaphore"))
        vec_push(&roles->semaphore_series, id);
    return (struct series_role){.metric = (uint8_t)series->metric,
                                .state =
                                    series->metric == METRIC_CPU ? STATE_RUNNING : STATE_UNKNOWN};
}

struct semaphore_use {
    double held_ns;
    double wait_ns; /* at stacks that show no known lock */
    double wait_count;
};

/* A lock's waits are explained by its holds, and by the delay after each wake-up. A range can have
 * a part of one wait more than it counts. */
static bool only_signals(const struct semaphore_use *use, size_t thread_count)
{
    double explained_ns =
        2 * (double)thread_count * use->held_ns + (use->wait_count + 1) * LONGEST_DELAY_NS;

    return use->wait_ns > MIN(MAX_USUAL_WAITERS * use->held_ns, explained_ns);
}

/* Waiting for a semaphore that only signals is no contention, and nobody is to blame for it. */
static void judge_semaphores(struct series_roles *roles, const struct profile *profile,
                             const struct call_tree *tree)
{
    const struct catalog *catalog = &profile->catalog;
    AUTO_FREE struct semaphore_use *uses =
        memory_zeroed(catalog_count(catalog, TABLE_OBJECT), sizeof *uses);

    vec_for_each_value (uint32_t, id, &roles->semaphore_series) {
        const struct series_def *series = catalog_series(catalog, id);
        double total = (double)profile_total_of(profile, id);

        if (series->metric == METRIC_LOCK_HELD)
            uses[series->object].held_ns += total;
        else if (series->metric == METRIC_LOCK_CONTENDED)
            uses[series->object].wait_count += total;
        else if (series->metric == METRIC_LOCK_WAIT &&
                 known_waits_read(&roles->known, tree, series_roles_waiter(catalog, tree, id), true)
                         .purpose != PURPOSE_LOCK)
            uses[series->object].wait_ns += total;
    }
    vec_for_each_value (uint32_t, id, &roles->semaphore_series) {
        const struct series_def *series = catalog_series(catalog, id);
        bool is_idle = only_signals(&uses[series->object], catalog_count(catalog, TABLE_THREAD)) &&
                       (series->metric == METRIC_LOCK_WAIT || series->metric == METRIC_LOCK_BLAME ||
                        series->metric == METRIC_LOCK_WAIT_TIMES);

        roles->by_series.items[id].metric = is_idle ? METRIC_NONE : (uint8_t)series->metric;
    }
}

static void forget_roles(struct series_roles *roles)
{
    roles->by_series.count = roles->semaphore_series.count = 0;
    leaders_forget_waits(&roles->leaders);
}

/* Returns whether there were any. */
static bool read_new_roles(struct series_roles *roles, const struct profile *profile,
                           const struct call_tree *tree)
{
    size_t count = catalog_count(&profile->catalog, TABLE_SERIES);
    bool has_new = roles->by_series.count < count;

    roles->change_count += has_new;
    while (roles->by_series.count < count)
        vec_push(&roles->by_series,
                 read_role(roles, profile, tree, (uint32_t)roles->by_series.count));
    return has_new;
}

void series_roles_update(struct series_roles *roles, const struct profile *profile,
                         const struct call_tree *tree)
{
    const struct catalog *catalog = &profile->catalog;

    if (roles->generation != profile->generation)
        roles->known.entries.count = 0;
    if (roles->generation != profile->generation || roles->symbol_serial != catalog->symbol_serial)
        forget_roles(roles);
    roles->generation = profile->generation;
    roles->symbol_serial = catalog->symbol_serial;

    bool has_changed =
        read_new_roles(roles, profile, tree) || roles->tick_count != profile->tick_count;

    if (has_changed && leaders_judge(&roles->leaders, profile)) {
        forget_roles(roles);
        read_new_roles(roles, profile, tree);
    }
    if (has_changed && roles->semaphore_series.count)
        judge_semaphores(roles, profile, tree);
    roles->tick_count = profile->tick_count;
}

/* The function that a call enters by may have jumped to a helper, which is named after it too. */
static const char *call_of_kernel_function(const char *name, const char *caller)
{
    static const char *const helped[] = {
        "readv",      "writev",     "preadv",    "pwritev",   "sendfile",  "futex",
        "fsync",      "epoll_wait", "epoll_ctl", "faccessat", "fchmodat",  "fchownat",
        "readlinkat", "mkdirat",    "unlinkat",  "linkat",    "symlinkat", "renameat2",
        "msgsnd",     "msgrcv",     "semtimedop"};
    static const char *const aliases[][2] = {{"newstat", "stat"},        {"newfstat", "fstat"},
                                             {"newlstat", "lstat"},      {"newuname", "uname"},
                                             {"sendfile64", "sendfile"}, {"mmap_pgoff", "mmap"},
                                             {"umount", "umount2"}};
    const char *infix = text_starts_with(name, "__") ? strstr(name, "_sys_") : NULL;
    const char *call = infix                             ? infix + strlen("_sys_")
                       : text_starts_with(name, "ksys_") ? name + strlen("ksys_")
                                                         : NULL;
    bool is_entered = text_starts_with(caller, "do_syscall_") && text_starts_with(name, "do_");

    for (size_t i = 0; is_entered && i < ARRAY_COUNT(helped); i++)
        if (!strcmp(name + strlen("do_"), helped[i]))
            return helped[i];
    for (size_t i = 0; call && i < ARRAY_COUNT(aliases); i++)
        if (!strcmp(call, aliases[i][0]))
            return aliases[i][1];
    return call;
}

const char *series_roles_call(const struct profile *profile, const struct call_tree *tree,
                              uint32_t series)
{
    const struct catalog *catalog = &profile->catalog;
    const struct series_def *def = catalog_series(catalog, series);
    uint32_t call = catalog_object(catalog, def->object)->call;
    const char *outermost = NULL;

    if (def->metric == METRIC_WAIT && call)
        return catalog_string(catalog, call);
    if (def->metric != METRIC_CPU && def->metric != METRIC_WAIT)
        return NULL;
    for (uint32_t node = tree->node_of_stack.items[def->stack];
         node && !strcmp(call_tree_module_name(tree, tree->nodes.items[node].function), "[kernel]");
         node = tree->nodes.items[node].parent) {
        uint32_t parent = tree->nodes.items[node].parent;
        const char *name = call_of_kernel_function(call_tree_name_at(tree, node),
                                                   parent ? call_tree_name_at(tree, parent) : "");

        outermost = name ? name : outermost;
    }
    return outermost;
}

bool series_roles_counts(const struct series_roles *roles, const struct profile *profile,
                         const struct call_tree *tree, uint32_t series, enum metric_id metric)
{
    uint8_t role = series < roles->by_series.count ? roles->by_series.items[series].metric : 0;

    if (role && (role == metric ||
                 metric_includes(metric, catalog_series(&profile->catalog, series)->metric)))
        return true;
    return role && metric == METRIC_SYSCALL_TIME && !profile->has_metric[METRIC_SYSCALL_COUNT] &&
           profile->has_metric[METRIC_WAIT_CALLS] && series_roles_call(profile, tree, series);
}
