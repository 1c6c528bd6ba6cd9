#include "tracer/restart/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/io_uring.h>
#include <signal.h>
#include <sys/socket.h>

#include "procfs/remote_memory.h"
#include "tracer/restart/open_file.h"

enum {
    MAX_TRANSFER_BYTES = 0x7ffff000, /* the kernel moves no more in one call */
    IO_EVENT_BYTES = 32,
    VECTOR_WORDS = 2,
};

/* The words of a struct mmsghdr, which starts with a struct msghdr. */
enum {
    MESSAGE_VECTORS = 2,
    MESSAGE_VECTOR_COUNT,
    MESSAGE_CONTROL,
    MESSAGE_CONTROL_BYTES,
    MESSAGE_FLAGS,
    MESSAGE_LENGTH,
    MESSAGE_WORDS,
};

struct plan {
    const struct system_call *call;
    struct piece *piece;
    uint64_t *arguments;  /* the piece's */
    uint64_t goal;        /* the result past which it is not to go on */
    uint64_t plain_bytes; /* as the last piece has found */
    bool has_file;
    struct open_file file; /* of the first argument */
};

static const struct open_file *find_file(struct plan *plan)
{
    if (!plan->has_file)
        plan->file = open_file_find(plan->call->tid, plan->call->arguments[0]);
    plan->has_file = true;
    return &plan->file;
}

static bool read_words(const struct system_call *call, uint64_t address, uint64_t *words,
                       size_t count)
{
    return remote_memory_read_words(call->tid, address, call->word_bytes, words, count);
}

/* Returns the address that they will have. */
static uint64_t add_scratch(const struct plan *plan, const uint64_t *words, size_t count)
{
    struct piece *piece = plan->piece;

    while (count--) {
        piece->scratch_bytes += plan->call->word_bytes;
        memcpy(piece->scratch + PIECE_SCRATCH_BYTES - piece->scratch_bytes, &words[count],
               plan->call->word_bytes);
    }
    return piece->scratch_end - piece->scratch_bytes;
}

static bool skip_length(const struct plan *plan, size_t index, uint64_t done)
{
    uint64_t whole = MIN(plan->arguments[index], plan->goal);

    plan->arguments[index] = plan->piece->whole_result = whole - done;
    return done < whole;
}

static bool skip_buffer(const struct plan *plan, size_t index, uint64_t done)
{
    plan->arguments[index] += done;
    return skip_length(plan, index + 1, done);
}

/* `list` is the address and the count of a list of struct iovec. The program's list isn't changed:
 * an entry that is partly done is a piece by itself, with a list of its own. */
static bool skip_vectors(const struct plan *plan, uint64_t list[2], uint64_t done)
{
    uint64_t vectors[IOV_MAX][VECTOR_WORDS];
    size_t count = (uint32_t)list[1];
    size_t first = 0;
    uint64_t most_bytes = plan->goal - done;

    if (done >= plan->goal || count > IOV_MAX ||
        !read_words(plan->call, list[0], &vectors[0][0], count * VECTOR_WORDS))
        return false;
    for (; first < count && done >= vectors[first][1]; first++)
        done -= vectors[first][1];
    if (first == count)
        return false;
    if (done || plan->goal < MAX_TRANSFER_BYTES) {
        plan->piece->whole_result = MIN(vectors[first][1] - done, most_bytes);
        list[0] = add_scratch(
            plan, (uint64_t[]){vectors[first][0] + done, plan->piece->whole_result}, VECTOR_WORDS);
        list[1] = 1;
        return true;
    }
    list[0] += first * VECTOR_WORDS * plan->call->word_bytes;
    list[1] = count - first;
    for (size_t i = first; i < count; i++)
        plan->piece->whole_result += vectors[i][1];
    return true;
}

/* Sets the goal. Only endless devices stop for a signal while they have more to give. */
static bool may_receive_on(struct plan *plan, uint64_t flags)
{
    if (flags & (MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE))
        return false;

    const struct open_file *file = find_file(plan);

    if (flags & MSG_WAITALL)
        return open_file_is_stream(file) && open_file_blocks(file);
    if (!open_file_is_endless(file))
        plan->goal = open_file_least_read(file, plan->call->pid);
    return plan->goal != 0;
}

/* No signal cuts short a write to a regular file, or one that doesn't wait for room. */
static bool may_write_on(struct plan *plan)
{
    const struct open_file *file = find_file(plan);

    if (S_ISCHR(file->status.st_mode))
        return !plan->call->is_positioned || open_file_is_endless(file);
    return (S_ISFIFO(file->status.st_mode) || S_ISSOCK(file->status.st_mode)) &&
           open_file_blocks(file);
}

/* The kernel numbers the calls that ask for no copying, and the program counts along. So the rest
 * is copied. */
static bool may_send_on(struct plan *plan, size_t flags_index)
{
    plan->arguments[flags_index] &= ~(uint64_t)(MSG_FASTOPEN | MSG_ZEROCOPY);
    return !(plan->arguments[flags_index] & MSG_DONTWAIT) && may_write_on(plan);
}

/* A peek has taken nothing, so it starts again. */
static bool repeat_peek(const struct plan *plan)
{
    memcpy(plan->arguments, plan->call->arguments, sizeof plan->call->arguments);
    plan->piece->whole_result = UINT64_MAX;
    plan->piece->scratch_bytes = plan->piece->flags_address = 0;
    return true;
}

/* The address has served, and so have the descriptors and credentials of a Unix socket. The length
 * of a struct msghdr that is no struct mmsghdr is never looked at. */
static bool skip_in_sent_message(struct plan *plan, uint64_t address, uint64_t done)
{
    uint64_t words[MESSAGE_WORDS] = {0};

    if (!read_words(plan->call, address, words, MESSAGE_LENGTH) ||
        !skip_vectors(plan, &words[MESSAGE_VECTORS], done))
        return false;

    words[0] = words[1] = 0;
    if (open_file_is_unix_socket(find_file(plan)))
        words[MESSAGE_CONTROL] = words[MESSAGE_CONTROL_BYTES] = 0;
    plan->arguments[1] = add_scratch(plan, words, MESSAGE_WORDS);
    return true;
}

/* On a Unix socket, receiving stops by itself where descriptors come. The kernel has overwritten
 * how much room there is for those, so each piece first peeks, and the call ends before any. */
static bool skip_in_received_message(struct plan *plan, uint64_t done)
{
    uint64_t words[MESSAGE_WORDS] = {0};

    if (!read_words(plan->call, plan->arguments[1], words, MESSAGE_LENGTH))
        return false;

    bool is_unix = open_file_is_unix_socket(find_file(plan));
    bool peeks = is_unix && words[MESSAGE_CONTROL] && !plan->plain_bytes;

    if (plan->plain_bytes)
        plan->goal = MIN(plan->goal, done + plan->plain_bytes);
    if ((is_unix && (words[MESSAGE_CONTROL_BYTES] || (words[MESSAGE_FLAGS] & MSG_CTRUNC))) ||
        !skip_vectors(plan, &words[MESSAGE_VECTORS], done))
        return false;
    words[0] = words[1] = 0;
    if (!peeks)
        words[MESSAGE_CONTROL] = words[MESSAGE_CONTROL_BYTES] = 0;
    plan->arguments[1] = add_scratch(plan, words, MESSAGE_WORDS);
    if (peeks) {
        plan->arguments[2] = (plan->arguments[2] & ~(uint64_t)MSG_WAITALL) | MSG_PEEK;
        plan->piece->flags_address = plan->arguments[1] + MESSAGE_FLAGS * plan->call->word_bytes;
    }
    return true;
}

static bool skip_messages(const struct plan *plan, uint64_t done)
{
    uint64_t count = MIN((uint32_t)plan->arguments[2], (uint32_t)IOV_MAX);

    plan->arguments[1] += done * MESSAGE_WORDS * plan->call->word_bytes;
    plan->arguments[2] = plan->piece->whole_result = count - done;
    return done < count;
}

/* On a stream, the last message that counts as sent may be so only in part. */
static bool plan_sent_messages(struct plan *plan, uint64_t done)
{
    struct piece *piece = plan->piece;
    uint64_t length_offset = MESSAGE_LENGTH * plan->call->word_bytes;
    uint64_t last = plan->arguments[1] + (done - 1) * MESSAGE_WORDS * plan->call->word_bytes;
    uint32_t length = 0;

    if (!remote_memory_read(plan->call->tid, last + length_offset, &length, sizeof length))
        return false;
    if (!skip_in_sent_message(plan, last, length))
        return skip_messages(plan, done);
    piece->length_address = last + length_offset;
    piece->own_length_address = plan->arguments[1] + length_offset;
    piece->rest_bytes = piece->whole_result;
    piece->whole_result = plan->arguments[2] = 1;
    piece->adds_to_result = false;
    return true;
}

static bool plan_received_messages(struct plan *plan, uint64_t done)
{
    return !(plan->arguments[3] & (MSG_DONTWAIT | MSG_WAITFORONE)) && skip_messages(plan, done) &&
           open_file_blocks(find_file(plan));
}

/* Into a pipe, it moves only what fits. */
static bool may_send_file_on(struct plan *plan)
{
    const struct open_file *out = find_file(plan);

    return !S_ISFIFO(out->status.st_mode) && open_file_blocks(out);
}

/* It ends by itself when its pipe is empty or full, so the rest must not wait for the pipe. */
static bool may_splice_on(struct plan *plan)
{
    struct open_file out = open_file_find(plan->call->tid, plan->arguments[2]);

    plan->arguments[5] |= SPLICE_F_NONBLOCK;
    return S_ISFIFO(out.status.st_mode) ? open_file_is_endless(find_file(plan))
                                        : open_file_blocks(&out);
}

static bool skip_events(const struct plan *plan, uint64_t done)
{
    if (done >= plan->arguments[1])
        return false;
    plan->arguments[1] = plan->piece->whole_result = plan->arguments[1] - done;
    plan->arguments[2] -= done;
    plan->arguments[3] += done * IO_EVENT_BYTES;
    return true;
}

/* Its result counts what it has submitted, even if its wait was cut off. Waiting again ends at once
 * if the completion has come. A wait for several can end with fewer by itself. */
static bool repeat_ring_wait(const struct plan *plan, uint64_t done)
{
    uint32_t flags = (uint32_t)plan->arguments[3];

    plan->arguments[1] = 0;
    plan->piece->whole_result = UINT64_MAX;
    plan->piece->adds_to_result = false;
    return done == (uint32_t)plan->call->arguments[1] && (uint32_t)plan->arguments[2] == 1 &&
           (flags & IORING_ENTER_GETEVENTS);
}

static bool plan_arguments(struct plan *plan, uint64_t done)
{
    const struct system_call *call = plan->call;
    uint64_t *arguments = plan->arguments;

    switch (call->name) {
    case NAME_READ:
        return done < arguments[2] && may_receive_on(plan, 0) && skip_buffer(plan, 1, done);
    case NAME_WRITE:
        return skip_buffer(plan, 1, done) && may_write_on(plan);
    case NAME_READV:
        return may_receive_on(plan, 0) && skip_vectors(plan, &arguments[1], done);
    case NAME_WRITEV:
        return skip_vectors(plan, &arguments[1], done) && may_write_on(plan);
    case NAME_RECVFROM:
        arguments[4] = arguments[5] = 0;
        return done < arguments[2] && may_receive_on(plan, arguments[3]) &&
               skip_buffer(plan, 1, done) && (!(arguments[3] & MSG_PEEK) || repeat_peek(plan));
    case NAME_SENDTO:
        arguments[4] = arguments[5] = 0;
        return skip_buffer(plan, 1, done) && may_send_on(plan, 3);
    case NAME_RECVMSG:
        return may_receive_on(plan, arguments[2]) && skip_in_received_message(plan, done) &&
               (!(call->arguments[2] & MSG_PEEK) || repeat_peek(plan));
    case NAME_SENDMSG:
        return skip_in_sent_message(plan, arguments[1], done) && may_send_on(plan, 2);
    case NAME_RECVMMSG:
        return plan_received_messages(plan, done);
    case NAME_SENDMMSG:
        return plan_sent_messages(plan, done) && may_send_on(plan, 3);
    case NAME_SENDFILE:
        return skip_length(plan, 3, done) && may_send_file_on(plan);
    case NAME_SPLICE:
        return skip_length(plan, 4, done) && may_splice_on(plan);
    case NAME_COPY_FILE_RANGE:
        return skip_length(plan, 4, done);
    case NAME_GETRANDOM:
        return skip_buffer(plan, 0, done);
    case NAME_IO_GETEVENTS:
        return skip_events(plan, done);
    case NAME_IO_URING_ENTER:
        return repeat_ring_wait(plan, done);
    default:
        return false;
    }
}

bool transfer_plan(const struct system_call *call, uint64_t done, uint64_t scratch_end,
                   struct piece *piece)
{
    struct plan plan = {call, piece, piece->arguments, MAX_TRANSFER_BYTES,
                        .plain_bytes = piece->plain_bytes};

    *piece = (struct piece){.scratch_end = scratch_end, .adds_to_result = true};
    memcpy(piece->arguments, call->arguments, sizeof piece->arguments);
    if (!plan_arguments(&plan, done))
        return false;
    if (call->has_argument_block)
        piece->arguments[1] = add_scratch(&plan, piece->arguments, PROCFS_CALL_ARGUMENTS);
    return true;
}

static bool count_rest_of_message(pid_t tid, const struct piece *piece)
{
    uint32_t length = 0;
    uint32_t added = 0;

    remote_memory_read(tid, piece->length_address, &length, sizeof length);
    remote_memory_read(tid, piece->own_length_address, &added, sizeof added);
    return remote_memory_patch(tid, piece->length_address, &(uint32_t){length + added},
                               sizeof length) &&
           added == piece->rest_bytes;
}

/* With no room for them, descriptors show as a truncation, and stay where they are. */
static bool count_peek(pid_t tid, struct piece *piece, uint64_t result)
{
    int flags = MSG_CTRUNC;

    remote_memory_read(tid, piece->flags_address, &flags, sizeof flags);
    piece->plain_bytes = flags & MSG_CTRUNC ? 0 : result;
    return piece->plain_bytes != 0;
}

bool transfer_count(const struct system_call *call, struct piece *piece, uint64_t result,
                    uint64_t *done)
{
    if (piece->length_address)
        return count_rest_of_message(call->tid, piece);
    if (piece->flags_address)
        return count_peek(call->tid, piece, result);
    if (piece->adds_to_result)
        *done = piece->whole_result == UINT64_MAX ? MAX(*done, result) : *done + result;
    return result >= piece->whole_result;
}

/* A pipe raises SIGPIPE also after it has taken some bytes, and a socket doesn't. */
int transfer_spurious_signal(const struct system_call *call, int64_t result)
{
    if (result != -EPIPE)
        return result == -EFBIG ? SIGXFSZ : 0;

    struct open_file file =
        open_file_find(call->tid, call->arguments[call->name == NAME_SPLICE ? 2 : 0]);

    return S_ISSOCK(file.status.st_mode) ? SIGPIPE : 0;
}
