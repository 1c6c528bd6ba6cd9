/* setuid_exec PROGRAM SECONDS: has children compute for a moment and then execute PROGRAM, a setuid
 * copy of this one. It prints how many have, and how many of those lacked the privileges.
 *
 * The copy gets many arguments, so that most of an exec comes before the kernel looks for a tracer.
 */
#include "../sites.h"

#include <sys/prctl.h>

enum {
    ARGUMENTS = 10000,
};

static int check_privileges(char **arguments)
{
    char name[16] = "";

    prctl(PR_GET_NAME, name);
    CHECK(!strcmp(name, strrchr(arguments[0], '/') + 1));
    CHECK(!strcmp(used(getenv("WORD")), "kept"));
    return geteuid() == getuid() ? 2 : 0;
}

int main(int count, char **arguments)
{
    static char *list[ARGUMENTS + 1];
    long total = 0;
    long lacking = 0;
    int status;

    if (count == ARGUMENTS)
        return check_privileges(arguments);
    for (size_t i = 0; i < ARGUMENTS; i++)
        list[i] = arguments[1];
    wait_for_go();
    for (int64_t end_ns = now_ns() + number(arguments[2]) * INT64_C(1000000000); now_ns() < end_ns;
         total++) {
        if (!fork()) {
            BURN_US(12000 + total % 20 * 100);
            execve(arguments[1], list, (char *[]){"WORD=kept", NULL});
            _exit(1);
        }
        CHECK(wait(&status) > 0);
        CHECK(WIFEXITED(status));
        CHECK(WEXITSTATUS(status) != 1);
        lacking += status != 0;
    }
    printf("%ld %ld\n", total, lacking);
    return 0;
}
