#include "collect/host.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/io.h"
#include "base/text.h"
#include "procfs/program.h"

static void set_and_free(struct tick_writer *ticks, const char *key, char *value)
{
    tick_writer_set_property(ticks, key, value ? value : "");
    free(value);
}

static char *processor_name(void)
{
    char text[4096];

    io_read_text("/proc/cpuinfo", text, sizeof text);

    const char *line = strstr(text, "model name");
    const char *name = line ? strstr(line, ": ") : NULL;

    return name ? memory_format("%.*s", (int)strcspn(name + 2, "\n"), name + 2) : NULL;
}

static char *extend(char *text, const char *separator, const char *word)
{
    char *longer = memory_format("%s%s%s", text ? text : "", text ? separator : "", word);

    free(text);
    return longer;
}

static void describe_target(struct tick_writer *ticks, const struct sampler *sampler,
                            const struct sampler_config *config, char *const *command)
{
    struct task_stat stat = {0};
    char *line = NULL;
    char *pids = NULL;

    for (size_t i = 0; command && command[i] && (!line || strlen(line) < CATALOG_MAX_STRING_BYTES);
         i++)
        line = extend(line, " ", command[i]);
    for (size_t i = 0; !line && i < sampler->target.threads.count; i++)
        if (sampler->target.threads.items[i]->process->pid == config->pids[0])
            line = procfs_read_command(sampler->target.threads.items[i]->tid);
    for (size_t i = 0; i < config->pid_count; i++) {
        char number[16];

        snprintf(number, sizeof number, "%d", config->pids[i]);
        pids = extend(pids, ",", number);
    }
    procfs_read_stat(config->pids[0], config->pids[0], &stat);
    tick_writer_set_property(ticks, "name", command ? text_base_name(command[0]) : stat.name);
    set_and_free(ticks, "command", line);
    set_and_free(ticks, "pids", pids);
    tick_writer_set_property(ticks, "mode", command ? "launched" : "attached");
}

void host_describe(struct tick_writer *ticks, const struct sampler *sampler,
                   const struct sampler_config *config, char *const *command)
{
    struct utsname system = {0};
    time_t now = time(NULL);
    struct tm utc;
    char started[32];

    describe_target(ticks, sampler, config, command);
    uname(&system);
    strftime(started, sizeof started, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &utc));
    tick_writer_set_property(ticks, "started", started);
    set_and_free(ticks, "started_ns",
                 memory_format("%" PRIu64, clock_read_ns(CLOCK_REALTIME) -
                                               (clock_now_ns() - sampler->start_ns)));
    tick_writer_set_property(ticks, "host", system.nodename);
    tick_writer_set_property(ticks, "kernel", system.release);
    tick_writer_set_property(ticks, "machine", system.machine);
    set_and_free(ticks, "cpu", processor_name());
    set_and_free(ticks, "cpus", memory_format("%ld", sysconf(_SC_NPROCESSORS_ONLN)));
    tick_writer_set_property(ticks, "backend", sampler->backend_name);
    set_and_free(ticks, "frequency_hz", memory_format("%u", sampler->frequency_hz));
    tick_writer_set_property(ticks, "dprof_version", PACKAGE_VERSION);
}
