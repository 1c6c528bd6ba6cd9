#include "inject/control_block.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"
#include "procfs/files.h"

/* Another user's descriptors can't be seen, so there the process has to do. */
static bool is_host_alive(const struct hook_setting *setting)
{
    const char *path = PROCFS_PATH("%" PRIu64 "/fd/%" PRIu64, setting->pid, setting->fd);
    char link[32] = "";

    if (readlink(path, link, sizeof link - 1) < 0)
        return errno == EACCES;
    return setting->pid != (uint64_t)getpid() && text_starts_with(link, "/memfd:" POOL_NAME);
}

/* A pool that a dprof died too early to take is stopped here, since the kernel couldn't. */
static bool is_pool_in_use(const struct inspection *inspection, const struct hook_control *control)
{
    uint64_t address = control->pool_address + offsetof(struct pool_header, reader_tid);
    uint32_t owner = POOL_STOPPED;

    if (control->state != HOOKS_AWAKE ||
        !inspection_read(inspection, address, &owner, sizeof owner))
        return false;
    if (owner)
        return !(owner & POOL_STOPPED);
    return is_host_alive(&control->setting) ||
           !inspection_write(inspection, address, &(uint32_t){POOL_STOPPED}, sizeof owner);
}

static enum control_state deny(const struct hook_setting *holder, const char *name,
                               struct error *error)
{
    error_format(error,
                 "%s has its hooks in use by another dprof, process %" PRIu64
                 "; quit that one, or switch its hooks off with the key a",
                 name, holder->pid);
    return CONTROL_DENIED;
}

enum control_state control_block_read(const struct inspection *inspection, uint64_t token,
                                      struct hook_control *control, const char *name,
                                      struct error *error)
{
    const struct hook_request *request = &control->request;

    if (!inspection_read(inspection, inspection->control, control, sizeof *control))
        return CONTROL_LOST;
    if (control->version != POOL_VERSION || control->state == HOOKS_DISABLED) {
        error_format(error,
                     control->version == POOL_VERSION
                         ? "%s has hooks that are switched off for good, as in a setuid program"
                         : "%s has the hooks of another version of dprof; use that, or restart it",
                     name);
        return CONTROL_DENIED;
    }
    if (control->state < HOOKS_AWAKE)
        return CONTROL_BUSY;
    if (control->setting.token == token)
        return CONTROL_ANSWERED;
    if (is_pool_in_use(inspection, control))
        return deny(&control->setting, name, error);
    if (request->setting.token == token)
        return CONTROL_REQUESTED;
    if (request->check == hook_request_check(request) && is_host_alive(&request->setting))
        return deny(&request->setting, name, error);
    return CONTROL_FREE;
}

bool control_block_ring(const struct inspection *inspection)
{
    return inspection_write(inspection,
                            inspection->control + offsetof(struct hook_control, doorbell),
                            &(uint32_t){1}, sizeof(uint32_t));
}

static bool write_request(const struct inspection *inspection, const struct hook_request *request)
{
    return inspection_write(inspection,
                            inspection->control + offsetof(struct hook_control, request), request,
                            sizeof *request);
}

bool control_block_request(const struct inspection *inspection, const struct hook_request *request)
{
    return write_request(inspection, request) && control_block_ring(inspection);
}

void control_block_withdraw(const struct inspection *inspection)
{
    write_request(inspection, &(struct hook_request){0});
}
