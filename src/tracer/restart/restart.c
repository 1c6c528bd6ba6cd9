#include "tracer/restart/restart.h"

#include <errno.h>

#include "base/clock.h"
#include "procfs/remote_memory.h"

static bool plan_piece(struct restart *restart)
{
    uint64_t sp = arch_thread_call(&restart->registers).sp;

    return transfer_plan(&restart->call, (uint64_t)restart->result,
                         (sp - ARCH_RED_ZONE_BYTES) / ARCH_STACK_ALIGNMENT_BYTES *
                             ARCH_STACK_ALIGNMENT_BYTES,
                         &restart->piece);
}

/* A second connect that times out gives another error than the first. fallocate may undo its work
 * at each interruption, and so never end unless it is left in peace. */
static bool plan_wait(struct restart *restart, uint64_t began_ns, uint64_t slack_ns)
{
    enum call_name name = restart->call.name;
    bool has_failed = restart->result == -EINTR;

    if (name == NAME_FALLOCATE)
        return has_failed;
    if (clock_now_ns() <= began_ns + slack_ns && !(name == NAME_CONNECT && has_failed))
        return false;

    struct timeout timeout = timeout_find(&restart->call);

    restart->deadline_ns = timeout.kind == TIMEOUT_KNOWN ? began_ns + timeout.length_ns : 0;
    restart->late_result = timeout.result;
    return restart->deadline_ns != 0;
}

/* A call that fails with EINTR has done nothing, apart from close. A sleep would go on as another
 * call, which a seccomp filter may forbid. Such a thread is only ever stopped while it runs. */
static void leave_to_kernel(struct restart *restart)
{
    restart->kind = RESTART_BY_KERNEL;
    if ((restart->result == -EINTR && restart->call.name != NAME_CLOSE) ||
        (restart->result == -ERESTART_RESTARTBLOCK && procfs_has_seccomp_filter(restart->call.tid)))
        restart->result = -ERESTARTNOHAND;
}

bool restart_begin(struct restart *restart, pid_t pid, pid_t tid, uint64_t began_ns,
                   uint64_t slack_ns)
{
    *restart = (struct restart){.call.tid = tid};
    if (!arch_thread_read(tid, &restart->registers))
        return false;

    struct blocked_call call = arch_thread_call(&restart->registers);
    int64_t result = restart->result = arch_thread_result(&restart->registers);

    if (call.number < 0)
        return true;
    restart->call = system_call_decode(pid, tid, &call, arch_thread_is_compat(&restart->registers));
    if (result > 0 && plan_piece(restart))
        restart->kind = RESTART_TRANSFER;
    else if ((result == -EINTR || arch_is_restart(result)) &&
             plan_wait(restart, began_ns, slack_ns))
        restart->kind = RESTART_WAIT;
    if (restart->kind == RESTART_BY_KERNEL || !arch_thread_can_repeat(tid, &restart->registers))
        leave_to_kernel(restart);
    return true;
}

static void restore_scratch(struct restart *restart)
{
    remote_memory_patch(restart->call.tid, restart->piece.scratch_end - restart->saved_bytes,
                        restart->saved, restart->saved_bytes);
    restart->saved_bytes = 0;
}

static bool write_scratch(struct restart *restart)
{
    const struct piece *piece = &restart->piece;
    uint64_t address = piece->scratch_end - piece->scratch_bytes;

    if (!piece->scratch_bytes || restart->saved_bytes)
        return true;
    remote_memory_read(restart->call.tid, address, restart->saved, piece->scratch_bytes);
    restart->saved_bytes = piece->scratch_bytes;
    return remote_memory_patch(restart->call.tid, address,
                               piece->scratch + PIECE_SCRATCH_BYTES - piece->scratch_bytes,
                               piece->scratch_bytes);
}

/* Unlike the first, a later piece that comes back short and undisturbed is known to be the end. */
static bool take_piece(struct restart *restart, int64_t result, bool is_disturbed)
{
    uint64_t done = (uint64_t)restart->result;
    bool is_whole =
        result > 0 && transfer_count(&restart->call, &restart->piece, (uint64_t)result, &done);

    restart->result = (int64_t)done;
    restart->spurious_signal = transfer_spurious_signal(&restart->call, result);
    restore_scratch(restart);
    return (is_whole || (result > 0 && is_disturbed)) && plan_piece(restart);
}

void restart_take_result(struct restart *restart, bool is_disturbed)
{
    struct user_regs_struct registers;

    if (!arch_thread_read(restart->call.tid, &registers))
        return;

    int64_t result = arch_thread_result(&registers);

    if (arch_is_restart(result) || (result == -EINTR && is_disturbed))
        return;
    if (restart->kind == RESTART_TRANSFER) {
        if (!take_piece(restart, result, is_disturbed))
            restart->kind = RESTART_BY_KERNEL;
        return;
    }
    restart->result =
        restart->call.name == NAME_CONNECT && result == -EALREADY ? -EINPROGRESS : result;
    restart->kind =
        result > 0 && is_disturbed && plan_piece(restart) ? RESTART_TRANSFER : RESTART_BY_KERNEL;
}

void restart_abandon(struct restart *restart)
{
    if (restart->kind == RESTART_BY_KERNEL && restart->result == -ERESTARTNOHAND &&
        arch_thread_result(&restart->registers) == -EINTR)
        restart->result = -EINTR;
    restart->kind = RESTART_BY_KERNEL;
}

uint64_t restart_shorten_wait(struct restart *restart)
{
    uint64_t rest_ns = restart->deadline_ns - MIN(restart->deadline_ns, clock_now_ns());
    uint64_t rest_ms = howmany(rest_ns, NS_PER_MS);

    if (restart->call.name != NAME_EPOLL_WAIT || !restart->deadline_ns)
        return 0;
    arch_thread_set_argument(&restart->registers, TIMEOUT_EPOLL_ARGUMENT, rest_ms);
    restart->has_changed_registers = true;
    leave_to_kernel(restart);
    return rest_ms * NS_PER_MS;
}

struct user_regs_struct restart_registers(const struct restart *restart)
{
    struct user_regs_struct registers = restart->registers;
    bool starts_again = restart->kind == RESTART_WAIT && restart->result == -EINTR;

    arch_thread_set_result(&registers, starts_again ? -ERESTARTNOHAND : restart->result);
    return registers;
}

void restart_restore(struct restart *restart)
{
    struct user_regs_struct registers = restart_registers(restart);

    restore_scratch(restart);
    if (restart->has_changed_registers ||
        arch_thread_result(&registers) != arch_thread_result(&restart->registers))
        arch_thread_write(restart->call.tid, &registers);
}

static bool start_call(struct restart *restart)
{
    struct user_regs_struct registers = restart->registers;
    const struct piece *piece = &restart->piece;

    for (size_t i = 0; restart->kind == RESTART_TRANSFER && i < PROCFS_CALL_ARGUMENTS; i++)
        if (!restart->call.has_argument_block || i == 1)
            arch_thread_set_argument(&registers, i, piece->arguments[i]);
    arch_thread_rewind(&registers);
    restart->has_changed_registers = true;
    return (restart->kind == RESTART_WAIT || write_scratch(restart)) &&
           arch_thread_write(restart->call.tid, &registers);
}

bool restart_prepare(struct restart *restart)
{
    if (restart->kind == RESTART_WAIT && restart->deadline_ns &&
        clock_now_ns() >= restart->deadline_ns) {
        restart->result = restart->late_result;
        restart->kind = RESTART_BY_KERNEL;
    }
    if (restart->kind != RESTART_BY_KERNEL && start_call(restart))
        return true;
    restart->kind = RESTART_BY_KERNEL;
    restart_restore(restart);
    return false;
}
