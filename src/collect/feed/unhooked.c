#include "collect/feed/unhooked.h"

#include "loading/hook_library.h"
#include "procfs/maps.h"

enum {
    MAX_NAMES = 4096,
    MAX_SUSPECTS = 256,
    TICKS_PER_SEARCH = 3,
    FAILING_TICKS = 2,
    LOADING_TICKS = 50,
};

/* The kernel keeps only the start of a name. */
static uint64_t key_of(const char *name)
{
    return hash_bytes(name, strnlen(name, PROCFS_NAME_BYTES - 1));
}

void unhooked_report(struct hook_feed *feed, const char *reason)
{
    bool has_notice = false;

    feed->sampler->lineage.lacks_hooks = true;
    vec_for_each_value (struct consumer *, consumer, &feed->consumers)
        if (consumer->ops->report_unhooked)
            has_notice |= consumer->ops->report_unhooked(consumer, reason);
    recorder_report_unhooked(feed->recorder, reason, !feed->has_hooks, has_notice);
}

static void explain(struct hook_feed *feed, enum program_kind kind, const char *name)
{
    struct error reason;

    hook_library_explain(kind, name[0] ? name : "a program", &reason);
    unhooked_report(feed, reason.message);
}

void unhooked_announce(struct unhooked *unhooked, struct hook_feed *feed,
                       struct feed_thread *thread)
{
    const struct pool_record *record = &thread->record;
    struct feed_exec exec = {.kind = record->fields.kind};

    memcpy(exec.name, record->payload, MIN(record->payload_bytes, HOOK_MAX_NAME_BYTES));
    if (unhooked->announced.count < MAX_NAMES)
        map_put(&unhooked->announced, key_of(exec.name), 1);
    if (record->fields.detail)
        thread->process->exec = exec;
    else
        explain(feed, exec.kind, exec.name);
}

/* A program that should have hooks gets time to load. In another PID namespace, it may also have
 * come and gone under ids that can't be matched. */
void unhooked_settle_exec(struct hook_feed *feed, struct feed_process *process, bool is_final)
{
    struct feed_exec *exec = &process->exec;
    bool expects_hooks = exec->kind <= PROGRAM_COMPAT;

    if (exec->kind == PROGRAM_MISSING || process->is_replaced ||
        (!is_final && ++exec->tick_count < (expects_hooks ? LOADING_TICKS : FAILING_TICKS)))
        return;
    if (!expects_hooks ||
        !((process->owner.flags & SLOT_HAS_FOREIGN_IDS) || process->pool->received.has_foreign_ids))
        explain(feed, expects_hooks ? PROGRAM_SILENT : exec->kind, exec->name);
    feed_notify(feed, end_program, process);
    exec->kind = PROGRAM_MISSING;
}

static bool lacks_library(const struct process *process)
{
    for (size_t i = process->space.mappings.count; i--;)
        if (process->space.mappings.items[i].module->is_hooks)
            return false;
    return process->space.mappings.count > 0;
}

static void suspect(struct unhooked *unhooked, const struct thread *thread, pid_t pid)
{
    struct unhooked_program program = {.pid = pid};

    memcpy(program.name, thread->name, sizeof program.name);
    if (thread->tid == thread->process->pid && unhooked->suspects.count < MAX_SUSPECTS &&
        lacks_library(thread->process))
        vec_push(&unhooked->suspects, program);
}

void unhooked_note_end(void *unhooked, const struct thread *thread)
{
    suspect(unhooked, thread, 0);
}

static void find_library(void *has_library, const struct maps_line *line)
{
    *(bool *)has_library |= module_table_names_hooks(line->path);
}

/* It was suspected some ticks ago, when it may have been loading. A program that had hooks and has
 * become this one holds nothing any more. */
static bool confirm(struct hook_feed *feed, const struct unhooked_program *program)
{
    struct feed_process *former = map_get_pointer(&feed->processes_by_pid, (uint64_t)program->pid);
    struct task_stat stat;
    bool has_library = false;

    if (!program->pid)
        return true;
    if (!procfs_read_stat(program->pid, program->pid, &stat) ||
        strcmp(stat.name, program->name) != 0 ||
        !procfs_read_maps(program->pid, find_library, &has_library) || has_library)
        return false;
    if (former && former->exec.kind == PROGRAM_MISSING)
        former->is_replaced = true;
    return true;
}

void unhooked_review(struct unhooked *unhooked, struct hook_feed *feed)
{
    const struct target *target = &feed->sampler->target;

    if (++unhooked->tick_count % TICKS_PER_SEARCH && !feed->is_stopped)
        return;
    for (size_t i = 0; i < unhooked->suspects.count; i++) {
        const struct unhooked_program *program = &unhooked->suspects.items[i];
        bool is_news =
            !unhooked->has_reported && !map_get(&unhooked->announced, key_of(program->name));

        if ((is_news || map_get(&feed->processes_by_pid, (uint64_t)program->pid)) &&
            confirm(feed, program) && is_news && feed->has_hooks) {
            explain(feed, PROGRAM_UNCHECKED, program->name);
            unhooked->has_reported = true;
        }
    }
    unhooked->suspects.count = 0;
    for (size_t i = 0; i < target->processes.count; i++) {
        const struct thread *first = target_thread(target, target->processes.items[i]->pid);

        if (first)
            suspect(unhooked, first, first->tid);
    }
}

void unhooked_free(struct unhooked *unhooked)
{
    map_free(&unhooked->announced);
    vec_free(&unhooked->suspects);
}
