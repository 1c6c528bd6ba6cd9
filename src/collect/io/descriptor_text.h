/* The words for what a descriptor is. The caller frees a result that isn't const. */
#ifndef DPROF_COLLECT_IO_DESCRIPTOR_TEXT_H
#define DPROF_COLLECT_IO_DESCRIPTOR_TEXT_H

#include <stdbool.h>
#include <stddef.h>

const char *descriptor_text_socket_kind(int domain, int type);
/* Resolves "." and "..", without looking at any file. The folder is "" if it isn't known. */
char *descriptor_text_join(const char *folder, const char *path);
/* A socket's name from its own address or its peer's. NULL if that says nothing. */
char *descriptor_text_address(const char *kind, bool is_peer, const void *address,
                              size_t size_bytes);

#endif
