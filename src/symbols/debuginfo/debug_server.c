#include "symbols/debuginfo/debug_server.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/os/io.h"
#include "base/os/thread.h"

#define LIBRARY "libdebuginfod.so.1"
#define RECENT_NS NS_PER_S
#define CANCEL_PATIENCE_NS (50 * NS_PER_MS)
#define REST_AFTER_TIMEOUT_NS (60 * NS_PER_S)

enum {
    MAX_WORKERS = 4, /* so that one large file doesn't hold up the rest */
};

enum download_step {
    STEP_QUEUED,
    STEP_RUNNING,
    STEP_ENDED,
    STEP_ANNOUNCED
};

struct download {
    struct debug_server *server;
    char *build_id;
    void *owner;
    enum download_step step;
    atomic_bool is_released; /* while running; the worker then frees it */
    char *path;
    int failure; /* an errno value, or 0 */
};

/* A worker can be stuck for long where nothing cancels it, as in looking up a host. Workers are
 * therefore never joined, and whoever uses the server last frees it. */
struct debug_server {
    atomic_bool is_cancelled;

    pthread_mutex_t lock; /* for the rest, and the downloads' steps */
    pthread_cond_t has_changed;
    VEC(struct download *) downloads; /* in the order of their requests */
    size_t worker_count;
    bool is_destroyed;
    uint64_t busy_since_ns;
    uint64_t resting_until_ns;
};

#define FUNCTION(library, name) ((__typeof__(name) *)dlsym((library), #name))

/* For the progress callback, which can't ask for its user data without the library's handle. */
static _Thread_local const struct download *running;

struct debug_server *debug_server_create(void)
{
    const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);

    if (!urls || !urls[strspn(urls, " ")])
        return NULL;

    struct debug_server *server = memory_zeroed(1, sizeof *server);

    pthread_mutex_init(&server->lock, NULL);
    pthread_cond_init(&server->has_changed, NULL);
    return server;
}

static void unlock_or_free(struct debug_server *server)
{
    bool is_unused = server->is_destroyed && !server->worker_count && !server->downloads.count;

    pthread_mutex_unlock(&server->lock);
    if (!is_unused)
        return;
    vec_free(&server->downloads);
    free(server);
}

static bool wait_for_change(struct debug_server *server, uint64_t deadline_ns)
{
    struct timespec deadline = clock_to_timespec(deadline_ns);

    return pthread_cond_clockwait(&server->has_changed, &server->lock, CLOCK_MONOTONIC,
                                  &deadline) == 0;
}

void debug_server_destroy(struct debug_server *server)
{
    uint64_t deadline_ns = clock_now_ns() + CANCEL_PATIENCE_NS;

    if (!server)
        return;
    pthread_mutex_lock(&server->lock);
    server->is_cancelled = true;
    while (server->worker_count && wait_for_change(server, deadline_ns))
        continue;
    server->is_destroyed = true;
    unlock_or_free(server);
}

static struct download *find_at(const struct debug_server *server, enum download_step step)
{
    for (size_t i = 0; i < server->downloads.count; i++)
        if (server->downloads.items[i]->step == step)
            return server->downloads.items[i];
    return NULL;
}

static void remove_download(struct debug_server *server, struct download *download)
{
    size_t kept = 0;

    for (size_t i = 0; i < server->downloads.count; i++)
        if (server->downloads.items[i] != download)
            server->downloads.items[kept++] = server->downloads.items[i];
    server->downloads.count = kept;
    free(download->build_id);
    free(download->path);
    free(download);
}

static int wants_to_cancel(debuginfod_client *client, long done, long total)
{
    (void)client, (void)done, (void)total;
    return running->is_released || running->server->is_cancelled;
}

/* Returns an errno value, or 0. The library stays loaded: curl can't safely be unloaded. */
static int fetch(struct download *download)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    debuginfod_client *client = library ? FUNCTION(library, debuginfod_begin)() : NULL;

    if (!client)
        return library ? ENOMEM : ELIBACC;
    running = download;
    FUNCTION(library, debuginfod_set_progressfn)(client, wants_to_cancel);

    int fd = FUNCTION(library, debuginfod_find_debuginfo)(
        client, (const unsigned char *)download->build_id, 0, &download->path);
    int failure = fd < 0 ? -fd : 0;

    io_close(&fd);
    FUNCTION(library, debuginfod_end)(client);
    return failure;
}

/* Called with the lock held. A server that has just timed out would do so for every module. */
static void run_download(struct debug_server *server, struct download *download)
{
    download->failure = server->is_cancelled ? ECANCELED : ETIME;
    if (!server->is_cancelled && clock_now_ns() >= server->resting_until_ns) {
        download->step = STEP_RUNNING;
        pthread_mutex_unlock(&server->lock);
        download->failure = fetch(download);
        pthread_mutex_lock(&server->lock);
        if (download->failure == ETIME)
            server->resting_until_ns = clock_now_ns() + REST_AFTER_TIMEOUT_NS;
    }
    download->step = STEP_ENDED;
    if (download->is_released)
        remove_download(server, download);
    pthread_cond_broadcast(&server->has_changed);
}

static void *run_worker(void *argument)
{
    struct debug_server *server = argument;

    pthread_setname_np(pthread_self(), "dprof-fetch");
    pthread_mutex_lock(&server->lock);
    for (struct download *download; (download = find_at(server, STEP_QUEUED));)
        run_download(server, download);
    server->worker_count--;
    pthread_cond_broadcast(&server->has_changed);
    unlock_or_free(server);
    return NULL;
}

static void add_worker(struct debug_server *server)
{
    pthread_t thread;

    if (server->worker_count == MAX_WORKERS || !thread_start(&thread, run_worker, server))
        return;
    pthread_detach(thread);
    if (!server->worker_count++)
        server->busy_since_ns = clock_now_ns();
}

struct download *debug_server_request(struct debug_server *server, const char *build_id,
                                      void *owner)
{
    struct download *download = memory_zeroed(1, sizeof *download);

    download->server = server;
    download->build_id = memory_copy_text(build_id);
    download->owner = owner;
    pthread_mutex_lock(&server->lock);
    vec_push(&server->downloads, download);
    add_worker(server);
    if (!server->worker_count) {
        download->failure = EAGAIN;
        download->step = STEP_ENDED;
    }
    pthread_mutex_unlock(&server->lock);
    return download;
}

static enum download_state state_of(const struct debug_server *server)
{
    if (find_at(server, STEP_ENDED))
        return DOWNLOADS_ENDED;
    if (!server->worker_count)
        return DOWNLOADS_NONE;
    return clock_now_ns() < server->busy_since_ns + RECENT_NS ? DOWNLOADS_RECENT : DOWNLOADS_SLOW;
}

enum download_state debug_server_wait(struct debug_server *server, uint64_t deadline_ns)
{
    pthread_mutex_lock(&server->lock);
    while (state_of(server) == DOWNLOADS_RECENT &&
           wait_for_change(server, MIN(deadline_ns, server->busy_since_ns + RECENT_NS)))
        continue;

    enum download_state state = state_of(server);

    pthread_mutex_unlock(&server->lock);
    return state;
}

void *debug_server_next_ended(struct debug_server *server)
{
    pthread_mutex_lock(&server->lock);

    struct download *download = find_at(server, STEP_ENDED);
    void *owner = download ? download->owner : NULL;

    if (download)
        download->step = STEP_ANNOUNCED;
    pthread_mutex_unlock(&server->lock);
    return owner;
}

const char *debug_server_result(struct download *download, notice_list *notices)
{
    struct debug_server *server = download->server;

    pthread_mutex_lock(&server->lock);
    while (download->step < STEP_ENDED)
        pthread_cond_wait(&server->has_changed, &server->lock);
    pthread_mutex_unlock(&server->lock);
    if (download->failure == ELIBACC)
        notice_list_add(notices, "DEBUGINFOD_URLS is set, but " LIBRARY
                                 " can't be loaded; install libdebuginfod1");
    else if (download->failure && download->failure != ENOENT)
        notice_list_add(notices, "a download from the servers in DEBUGINFOD_URLS failed: %s",
                        strerror(download->failure == ETIME ? ETIMEDOUT : download->failure));
    return download->failure ? NULL : download->path;
}

void debug_server_release(struct download *download)
{
    if (!download)
        return;

    struct debug_server *server = download->server;

    pthread_mutex_lock(&server->lock);
    download->is_released = true;
    if (download->step != STEP_RUNNING)
        remove_download(server, download);
    unlock_or_free(server);
}
