/* The names of files that are opened by a path. */
#include "../unit.h"

#include <stdlib.h>

#include "base/vec.h"
#include "collect/io/descriptor_text.h"

TEST(a_path_is_joined_to_its_folder_and_simplified)
{
    static const char *const cases[][3] = {{"/srv", "page", "/srv/page"},
                                           {"/", "page", "/page"},
                                           {"/srv", "/etc/hosts", "/etc/hosts"},
                                           {"/srv/", "./a//b/", "/srv/a/b"},
                                           {"/srv/www", "../log/./x", "/srv/log/x"},
                                           {"/srv", "../../..", "/"},
                                           {"/srv", "../../etc", "/etc"},
                                           {"/srv", ".../..a/.b/c.", "/srv/.../..a/.b/c."},
                                           {"/srv", "", "/srv"},
                                           {"", "//", "/"},
                                           {"", "../unknown", "../unknown"}};

    for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
        char *joined = descriptor_text_join(cases[i][0], cases[i][1]);

        assert_string_equal(joined, cases[i][2]);
        free(joined);
    }
}

int run_descriptor_text_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_is_joined_to_its_folder_and_simplified),
    };

    return cmocka_run_group_tests_name("descriptor text", tests, NULL, NULL);
}
