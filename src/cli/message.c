#include "cli/message.h"

#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text.h"

#define ERASE_LINE "\r\033[K"

bool message_has_status_line(void)
{
    const char *terminal = getenv("TERM");

    return tcgetpgrp(STDERR_FILENO) == getpgrp() && terminal && strcmp(terminal, "dumb") != 0;
}

void message_print(const char *format, ...)
{
    char text[4096];

    FORMAT_ARGUMENTS(text, sizeof text, format);

    AUTO_FREE char *escaped = text_escape(text, TEXT_TERMINAL);

    fprintf(stderr, "dprof: %s\n", escaped);
}

int message_fail(const struct error *error)
{
    message_print("%s", error->message);
    return STATUS_FAILURE;
}

void message_print_notices(const struct session *session, size_t *printed)
{
    for (; *printed < session->notices.count; ++*printed)
        message_print("%s", session->notices.items[*printed]);
}

/* The cursor is left at the start of the line, so that a command's own output replaces it. */
void message_show_status(const char *format, ...)
{
    struct winsize size = {0};
    char text[256];

    if (!message_has_status_line())
        return;
    FORMAT_ARGUMENTS(text, sizeof text, format);
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    fprintf(stderr, ERASE_LINE "%.*s\r", size.ws_col ? size.ws_col - 1 : 79, text);
}

void message_clear_status(void)
{
    if (message_has_status_line())
        fputs(ERASE_LINE, stderr);
}

char *message_quote(const char *path)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./,:@%";
    VEC(char) quoted = {0};

    if (!path[strspn(path, plain)])
        return memory_format("%s%s", path[0] == '-' ? "./" : "", path);
    vec_push(&quoted, '\'');
    for (; *path; path++)
        vec_append(&quoted, *path == '\'' ? "'\\''" : path, *path == '\'' ? 4 : 1);
    vec_append(&quoted, "'", 2);
    return quoted.items;
}

/* A reader that has seen enough, as `head` does, is no failure. */
int message_finish_output(void)
{
    if ((fflush(stdout) == 0 && !ferror(stdout)) || errno == EPIPE)
        return STATUS_SUCCESS;
    message_print("can't write to standard output: %s", strerror(errno));
    return STATUS_FAILURE;
}
