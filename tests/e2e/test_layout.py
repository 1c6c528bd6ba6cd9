"""scripts/check-includes, on a small tree that breaks each of its rules in turn."""

import pytest

from harness import SOURCE, run

TREE = {"low/a.h": "", "low/b.h": '#include "low/a.h"\n', "high/c.c": '#include "low/b.h"\n#include "arch/page.h"\n',
        "high/part/d.h": "", "arch/page.h": '#ifdef __x86_64__\n#include "arch/x86_64/page.h"\n#endif\n',
        "arch/x86_64/page.h": ""}
RULES = {"low": "", "high": "low arch/*", "high/part": "", "arch": "arch/x86_64", "arch/x86_64": ""}


def check(folder, files, rules, unlisted=(), status=1):
    files, rules = TREE | files, RULES | rules
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for name, rule in rules.items():
        listed = " ".join(f"src/{path}" for path in files if path not in unlisted)
        (folder / name / "files.am").write_text(f"## May include: {rule}\n{listed}\n")
    return run(SOURCE / "scripts/check-includes", folder, status=status).stderr


def test_a_tidy_tree_passes(folder):
    assert check(folder, {}, {}, status=0) == ""


@pytest.mark.parametrize("files, rules, complaint", [
    ({"low/e.c": '#include "arch/page.h"\n'}, {}, "src/low/e.c may not include arch/page.h"),
    ({"high/e.c": '#include "high/part/d.h"\n'}, {}, "src/high/e.c may not include high/part/d.h"),
    ({"high/e.c": '#include "arch/x86_64/page.h"\n'}, {}, "src/high/e.c may not include arch/x86_64/page.h"),
    ({"high/e.c": "#include <curses.h>\n"}, {}, "src/high/e.c may not include curses.h"),
    ({"low/e.c": "#ifdef __i386__\n"}, {}, "src/low/e.c has __i386__, which belongs in src/arch"),
    ({"low/a.c": '#include "low/b.h"\n'}, {}, "a circle of includes: low/"),
    ({"low/e.c": '#include "high/f.h"\n', "high/f.h": ""}, {"low": "high"}, "a circle of includes: "),
    ({f"low/{number}.c": "" for number in range(24)}, {}, "src/low has 26 C files"),
    ({"new/e.c": ""}, {}, "src/new/files.am has no line"),
])
def test_a_broken_rule_is_named(folder, files, rules, complaint):
    assert complaint in check(folder, files, rules)


def test_an_unlisted_file_is_named(folder):
    assert check(folder, {}, {}, unlisted=["low/a.h"]) == "src/low/files.am doesn't list a.h\n"
