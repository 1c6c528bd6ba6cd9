/* Downloads debug files from the debuginfod servers in DEBUGINFOD_URLS, on threads of its own.
 * libdebuginfod, and curl with it, is loaded for the first download. Any thread may call these. */
#ifndef DPROF_SYMBOLS_DEBUGINFO_DEBUG_SERVER_H
#define DPROF_SYMBOLS_DEBUGINFO_DEBUG_SERVER_H

#include <stdbool.h>
#include <stdint.h>

#include "symbols/debuginfo/notice_list.h"

enum download_state {
    DOWNLOADS_NONE,
    DOWNLOADS_ENDED,  /* debug_server_next_ended has one */
    DOWNLOADS_RECENT, /* some are under way, and worth a wait */
    DOWNLOADS_SLOW,   /* some have been under way for too long to wait for */
};

/* Returns NULL if DEBUGINFOD_URLS names no server. */
struct debug_server *debug_server_create(void);
/* Cancels the downloads, and hardly waits for them. They must still be released. */
void debug_server_destroy(struct debug_server *server);

/* Returns at once. The id must be hexadecimal. */
struct download *debug_server_request(struct debug_server *server, const char *build_id,
                                      void *owner);
/* Waits while the state is DOWNLOADS_RECENT, until the deadline at most. */
enum download_state debug_server_wait(struct debug_server *server, uint64_t deadline_ns);
/* The owner of a download that has ended and isn't released, once for each; or NULL. */
void *debug_server_next_ended(struct debug_server *server);

/* Waits for the end. Returns the path in libdebuginfod's cache, which lasts until the release, or
 * NULL. There is a notice for any failure but that the servers don't have the file. */
const char *debug_server_result(struct download *download, notice_list *notices);
/* Cancels the download if it is under way. */
void debug_server_release(struct download *download);

#endif
