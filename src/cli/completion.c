#include "cli/completion.h"

#include "cli/option_specs.h"
#include "query/views/views.h"

static void write_options(FILE *out, const struct command *command)
{
    for (const struct option_spec *spec = option_specs; spec->name; spec++)
        if (spec->group & command->takes)
            fprintf(out, "--%s\n", spec->name);
    fputs("--help\n", out);
}

static void write_values(FILE *out, const struct command *command, const char *option)
{
    static const char *const fixed[][2] = {
        {"backend", "auto\nperf\nptrace\n"}, {"collect", "all\n"}, {"compare", "totals\nrates\n"}};

    for (unsigned bit = 1; !strcmp(option, "collect") && (bit & COLLECTED_ALL); bit <<= 1)
        fprintf(out, "%s\n", collected_word(bit));
    for (size_t i = 0; i < ARRAY_COUNT(fixed); i++)
        if (!strcmp(option, fixed[i][0]))
            fputs(fixed[i][1], out);
    for (size_t i = 0; !strcmp(option, "view") && views_list()[i]; i++)
        fprintf(out, "%s\n", views_list()[i]->name);
    for (enum metric_id id = 0; !strcmp(option, "metric") && id < METRIC_COUNT; id++)
        if (metric_get(id)->title)
            fprintf(out, "%s\n", metric_get(id)->name);
    for (enum thread_state state = 0; !strcmp(option, "state") && state < STATE_COUNT; state++)
        fprintf(out, "%s\n", thread_state_name(state));
    for (size_t i = 0; !strcmp(option, "format") && i < ARRAY_COUNT(command->formats); i++)
        if (command->formats[i])
            fprintf(out, "%s\n", command->formats[i]);
}

void completion_write(FILE *out, const struct command *command, const char *word)
{
    if (!strcmp(word, "-"))
        write_options(out, command);
    for (const struct option_spec *spec = option_specs; word[0] == '-' && word[1] && spec->name;
         spec++)
        if ((spec->group & command->takes) &&
            (word[1] == '-' ? !strcmp(word + 2, spec->name) : word[1] == spec->letter && !word[2]))
            write_values(out, command, spec->name);
}
