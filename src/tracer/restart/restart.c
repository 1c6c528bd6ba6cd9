#include "tracer/restart/restart.h"

#include <errno.h>

#include "base/clock.h"
#include "procfs/remote_memory.h"

static bool plan_piece(struct resumption *resumption)
{
    uint64_t sp = arch_thread_call(&resumption->registers).sp;

    return transfer_plan(&resumption->call, (uint64_t)resumption->result,
                         (sp - ARCH_RED_ZONE_BYTES) / ARCH_STACK_ALIGNMENT_BYTES *
                             ARCH_STACK_ALIGNMENT_BYTES,
                         &resumption->piece);
}

/* A second connect that times out gives another error than the first. fallocate may undo its work
 * at each interruption, and so never end unless it is left in peace. */
static bool plan_wait(struct resumption *resumption, uint64_t began_ns, uint64_t slack_ns)
{
    enum call_name name = resumption->call.name;
    bool has_failed = resumption->result == -EINTR;

    if (name == NAME_FALLOCATE)
        return has_failed;
    if (clock_now_ns() <= began_ns + slack_ns && !(name == NAME_CONNECT && has_failed))
        return false;

    struct timeout timeout = timeout_find(&resumption->call);

    resumption->deadline_ns = timeout.kind == TIMEOUT_KNOWN ? began_ns + timeout.length_ns : 0;
    resumption->late_result = timeout.result;
    return resumption->deadline_ns != 0;
}

static bool is_filtered(pid_t tid)
{
    struct task_status status;

    return procfs_read_status(tid, &status) && status.has_seccomp_filter;
}

/* A call that fails with EINTR has done nothing, apart from close. A sleep would go on as another
 * call, which a seccomp filter may forbid. Such a thread is only ever stopped while it runs. */
static void leave_to_kernel(struct resumption *resumption)
{
    resumption->kind = RESUMES_ALONE;
    if ((resumption->result == -EINTR && resumption->call.name != NAME_CLOSE) ||
        (resumption->result == -ERESTART_RESTARTBLOCK && is_filtered(resumption->call.tid)))
        resumption->result = -ERESTARTNOHAND;
}

bool resumption_begin(struct resumption *resumption, pid_t pid, pid_t tid, uint64_t began_ns,
                      uint64_t slack_ns)
{
    *resumption = (struct resumption){.call.tid = tid};
    if (!arch_thread_read(tid, &resumption->registers))
        return false;

    struct blocked_call call = arch_thread_call(&resumption->registers);
    int64_t result = resumption->result = arch_thread_result(&resumption->registers);

    if (call.number < 0)
        return true;
    resumption->call =
        system_call_decode(pid, tid, &call, arch_thread_is_compat(&resumption->registers));
    if (result > 0 && plan_piece(resumption))
        resumption->kind = RESUMES_TRANSFER;
    else if ((result == -EINTR || arch_is_restart(result)) &&
             plan_wait(resumption, began_ns, slack_ns))
        resumption->kind = RESUMES_WAIT;
    if (resumption->kind == RESUMES_ALONE || !arch_thread_can_repeat(tid, &resumption->registers))
        leave_to_kernel(resumption);
    return true;
}

static void uncover(struct resumption *resumption)
{
    remote_memory_patch(resumption->call.tid,
                        resumption->piece.scratch_end - resumption->covered_bytes,
                        resumption->covered, resumption->covered_bytes);
    resumption->covered_bytes = 0;
}

static bool cover(struct resumption *resumption)
{
    const struct piece *piece = &resumption->piece;
    uint64_t address = piece->scratch_end - piece->scratch_bytes;

    if (!piece->scratch_bytes || resumption->covered_bytes)
        return true;
    remote_memory_read(resumption->call.tid, address, resumption->covered, piece->scratch_bytes);
    resumption->covered_bytes = piece->scratch_bytes;
    return remote_memory_patch(resumption->call.tid, address,
                               piece->scratch + PIECE_SCRATCH_BYTES - piece->scratch_bytes,
                               piece->scratch_bytes);
}

/* Unlike the first, a later piece that comes back short and undisturbed is known to be the end. */
static bool take_piece(struct resumption *resumption, int64_t result, bool is_disturbed)
{
    uint64_t done = (uint64_t)resumption->result;
    bool is_whole = result > 0 &&
                    transfer_count(&resumption->call, &resumption->piece, (uint64_t)result, &done);

    resumption->result = (int64_t)done;
    resumption->needless_signal = transfer_needless_signal(&resumption->call, result);
    uncover(resumption);
    return (is_whole || (result > 0 && is_disturbed)) && plan_piece(resumption);
}

void resumption_take_result(struct resumption *resumption, bool is_disturbed)
{
    struct user_regs_struct registers;

    if (!arch_thread_read(resumption->call.tid, &registers))
        return;

    int64_t result = arch_thread_result(&registers);

    if (arch_is_restart(result) || (result == -EINTR && is_disturbed))
        return;
    if (resumption->kind == RESUMES_TRANSFER) {
        if (!take_piece(resumption, result, is_disturbed))
            resumption->kind = RESUMES_ALONE;
        return;
    }
    resumption->result =
        resumption->call.name == NAME_CONNECT && result == -EALREADY ? -EINPROGRESS : result;
    resumption->kind =
        result > 0 && is_disturbed && plan_piece(resumption) ? RESUMES_TRANSFER : RESUMES_ALONE;
}

void resumption_abandon(struct resumption *resumption)
{
    if (resumption->kind == RESUMES_ALONE && resumption->result == -ERESTARTNOHAND &&
        arch_thread_result(&resumption->registers) == -EINTR)
        resumption->result = -EINTR;
    resumption->kind = RESUMES_ALONE;
}

void resumption_shorten_wait(struct resumption *resumption)
{
    uint64_t rest_ns = resumption->deadline_ns - MIN(resumption->deadline_ns, clock_now_ns());

    if (resumption->call.name != NAME_EPOLL_WAIT || !resumption->deadline_ns)
        return;
    arch_thread_set_argument(&resumption->registers, TIMEOUT_EPOLL_ARGUMENT,
                             howmany(rest_ns, NS_PER_MS));
    resumption->has_changed_registers = true;
    leave_to_kernel(resumption);
}

struct user_regs_struct resumption_registers(const struct resumption *resumption)
{
    struct user_regs_struct registers = resumption->registers;
    bool starts_again = resumption->kind == RESUMES_WAIT && resumption->result == -EINTR;

    arch_thread_set_result(&registers, starts_again ? -ERESTARTNOHAND : resumption->result);
    return registers;
}

void resumption_restore(struct resumption *resumption)
{
    struct user_regs_struct registers = resumption_registers(resumption);

    uncover(resumption);
    if (resumption->has_changed_registers ||
        arch_thread_result(&registers) != arch_thread_result(&resumption->registers))
        arch_thread_write(resumption->call.tid, &registers);
}

static bool start_call(struct resumption *resumption)
{
    struct user_regs_struct registers = resumption->registers;
    const struct piece *piece = &resumption->piece;

    for (size_t i = 0; resumption->kind == RESUMES_TRANSFER && i < PROCFS_CALL_ARGUMENTS; i++)
        if (!resumption->call.has_argument_block || i == 1)
            arch_thread_set_argument(&registers, i, piece->arguments[i]);
    arch_thread_rewind(&registers);
    resumption->has_changed_registers = true;
    return (resumption->kind == RESUMES_WAIT || cover(resumption)) &&
           arch_thread_write(resumption->call.tid, &registers);
}

bool resumption_prepare(struct resumption *resumption)
{
    if (resumption->kind == RESUMES_WAIT && resumption->deadline_ns &&
        clock_now_ns() >= resumption->deadline_ns) {
        resumption->result = resumption->late_result;
        resumption->kind = RESUMES_ALONE;
    }
    if (resumption->kind != RESUMES_ALONE && start_call(resumption))
        return true;
    resumption->kind = RESUMES_ALONE;
    resumption_restore(resumption);
    return false;
}
