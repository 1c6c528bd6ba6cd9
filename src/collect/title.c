#include "collect/title.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/io.h"
#include "base/text.h"
#include "preflight/loader_command.h"

enum {
    MAX_WORDS = 64,
    SCRIPT_PLACES = 2, /* among an interpreter's arguments */
};

struct command_line {
    char text[4096];
    char *words[MAX_WORDS + 1];
};

static void read_command_line(pid_t pid, struct command_line *line)
{
    char path[32];
    size_t count = 0;

    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);

    ssize_t length = io_read_text(path, line->text, sizeof line->text);

    for (ssize_t at = 0; at < length && count < MAX_WORDS;
         at += (ssize_t)strlen(line->text + at) + 1)
        line->words[count++] = line->text + at;
    line->words[count] = NULL;
}

/* The kernel names a thread after the file that it executes, cut to 15 bytes. */
static bool gives_name(const char *path, const char *thread_name)
{
    return !strncmp(text_base_name(path), thread_name, PROCFS_NAME_BYTES - 1);
}

static char *const *find_word(char *const *words, size_t limit, const char *thread_name)
{
    for (size_t i = 0; words && i < limit && words[i]; i++)
        if (gives_name(words[i], thread_name))
            return words + i;
    return NULL;
}

static bool is_loader(const char *name)
{
    return !strcmp(name, "ld.so") || !fnmatch("ld-*.so*", name, 0);
}

static const char *program_of(char *const *words)
{
    const char *loaded =
        is_loader(text_base_name(words[0])) ? loader_command_parse(words).program : NULL;

    return text_base_name(loaded ? loaded : words[0]);
}

void title_start(struct title *title, struct tick_writer *ticks, pid_t pid, char *const *command,
                 bool has_exec_records)
{
    struct task_stat stat = {0};
    struct command_line line;

    *title = (struct title){.pid = pid, .command = command, .has_exec_records = has_exec_records};
    procfs_read_stat(pid, pid, &stat);
    memcpy(title->thread_name, stat.name, sizeof stat.name);
    read_command_line(pid, &line);
    if (command)
        tick_writer_set_property(ticks, "name", program_of(command));
    else if (find_word(line.words, 1, stat.name) && is_loader(text_base_name(line.words[0])))
        tick_writer_set_property(ticks, "name", program_of(line.words));
}

static bool asks_env_for(const char *script, const char *name)
{
    struct stat status;
    char start[128];

    if (stat(script, &status) != 0 || !S_ISREG(status.st_mode) ||
        io_read_text(script, start, sizeof start) <= 0)
        return false;
    start[strcspn(start, "\n")] = '\0';
    return text_starts_with(start, "#!") && strstr(start, "/env ") && strstr(start, name);
}

/* After "#!/usr/bin/env python3", the script is still the program. It is the interpreter's
 * argument, for as long as that can be read. */
static bool is_interpreter(const struct title *title, const struct command_line *line,
                           const char *program, const char *name)
{
    char *const *script = find_word(title->command, SIZE_MAX, program);

    return line->words[0] ? find_word(line->words + 1, SCRIPT_PLACES, program) != NULL
                          : script && asks_env_for(*script, name);
}

static bool runs_file(pid_t pid, const char *thread_name)
{
    char path[32];
    char file[PATH_MAX] = "";

    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    return readlink(path, file, sizeof file - 1) > 0 && gives_name(file, thread_name);
}

/* A program can also rename itself. An exec shows in that the new name is a file's: the program's,
 * or a script's. If the process is gone and no record will tell, an exec is the likelier. */
static bool looks_like_exec(const struct title *title, const struct command_line *line)
{
    if (!line->words[0])
        return !title->has_exec_records;

    char *const *word = find_word(line->words, 2, title->thread_name);

    return runs_file(title->pid, title->thread_name) ||
           (word && (strchr(*word, '/') || !strpbrk(*word, ": ")));
}

void title_follow(struct title *title, struct tick_writer *ticks, const struct thread *thread,
                  bool is_exec)
{
    struct command_line line;

    if (thread->tid != title->pid || (!is_exec && !strcmp(thread->name, title->thread_name)))
        return;
    memcpy(title->thread_name, thread->name, sizeof thread->name);
    read_command_line(title->pid, &line);

    /* These have the whole name. */
    char *const *word = find_word(line.words, 2, thread->name);

    if (!word)
        word = find_word(title->command, SIZE_MAX, thread->name);
    if ((is_exec || looks_like_exec(title, &line)) &&
        !is_interpreter(title, &line, session_get(&ticks->session, "name"), thread->name))
        tick_writer_set_property(ticks, "name", word ? program_of(word) : thread->name);
}
