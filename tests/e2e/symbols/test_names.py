"""Each piece of code or lock has its own true name, or says that it has several."""

import json
import re

import pytest

from harness import WORKLOADS, run
from suites import extra

pytestmark = pytest.mark.usefixtures("needs_perf")


def functions(snapshot, module):
    return {row["function"] for row in snapshot.rows() if row["module"] == module}


def callers(snapshot, function):
    return {stack[stack.index(function) - 1] for stack in snapshot.stacks() if function in stack}


def test_assembly_without_sizes_or_types(record, build):
    snapshot = record("-F", 999, "--", build("assembly"))
    assert not {"bare.again", "inner_label"} & functions(snapshot, "assembly")
    for name in "typed", "bare", "described":
        assert callers(snapshot, name) == {"main"}


PART = """#include "workload.h"
#include "common.h"
{opening} __attribute__(({inlining})) inline void helper(void) {{ BURN_MS({length_ms}); }} {closing}
void {name}(void) {{ helper(); shared(); }}
"""


def build_parts(folder, paths, *flags, lengths_ms=(60, 60), inlining="noinline"):
    """Each of the files has a `helper` of its own, and a copy of `shared` from a header."""
    is_cpp = paths[0].endswith(".cc")
    folder.mkdir(exist_ok=True)
    (folder / "common.h").write_text("FRAME void shared(void) { BURN_MS(20); }\n")
    names = ["first", "second"][:len(paths)]
    for path, name, length_ms in zip(paths, names, lengths_ms):
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(PART.format(opening="namespace {" if is_cpp else "static", closing="}" * is_cpp,
                                               name=name, length_ms=length_ms, inlining=inlining))
    main = folder / ("main.cc" if is_cpp else "main.c")
    main.write_text("".join(f"void {name}(void);" for name in names)
                    + "int main(void) {" + "".join(f"{name}();" for name in names) + "}")
    run("g++" if is_cpp else "gcc", "-O2", "-w", "-fno-ipa-icf", "-fno-optimize-sibling-calls", "-I", WORKLOADS, "-I.",
        *flags, main, *paths, "-o", "parts", cwd=folder)
    return folder / "parts"


def helpers(snapshot):
    return {name: callers(snapshot, name) for name in functions(snapshot, "parts") if "helper" in name}


@pytest.mark.parametrize("flags, inlining", [
    ("-g0", "noinline"), ("-g", "noinline"), ("-g", "always_inline"), ("-g -flto", "noinline"),
    ("-g -gsplit-dwarf", "always_inline"), extra("-gdwarf-4 -fuse-ld=gold", "noinline")])
def test_static_functions_of_one_name(record, folder, flags, inlining):
    snapshot = record("--", build_parts(folder, ["a.c", "b.c"], *flags.split(), inlining=inlining))
    assert helpers(snapshot) == {"helper [a.c]": {"first"}, "helper [b.c]": {"second"}}
    if flags != "-g0":
        assert callers(snapshot, "shared") == {"first", "second"}


@pytest.mark.parametrize("flag", ["-g0", "-g"])
def test_anonymous_namespaces(record, folder, flag):
    snapshot = record("--", build_parts(folder, ["a.cc", "b.cc"], flag))
    assert helpers(snapshot) == {"(anonymous namespace)::helper() [a.cc]": {"first()"},
                                 "(anonymous namespace)::helper() [b.cc]": {"second()"}}


@pytest.mark.parametrize("flag", ["-g0", "-g"])
def test_files_of_one_name(record, folder, flag):
    snapshot = record("--", build_parts(folder, ["x/util.c", "y/util.c"], flag))
    assert helpers(snapshot) == {"helper [util.c #1]": {"first"}, "helper [util.c #2]": {"second"}}


@pytest.mark.parametrize("old, new, flag, expected", [
    (["a.c", "b.c"], ["b.c", "a.c"], "-g0", {"helper [a.c]": (True, True), "helper [b.c]": (True, True)}),
    (["a.c"], ["a.c", "b.c"], "-g", {"helper [a.c]": (True, True), "helper [b.c]": (False, True)}),
    (["a.c"], ["moved.c"], "-g", {"helper": (True, True)})])
def test_diff_matches_static_functions(dprof, record, folder, old, new, flag, expected):
    sides = [record("--", build_parts(folder / "old", old, "-g")).path,
             record("--", build_parts(folder / "new", new, flag, "-O1")).path]
    rows = json.loads(run(dprof, "diff", *sides, "--format", "json").stdout)["rows"]
    assert {row["function"]: (row["old"] > 0, row["new"] > 0) for row in rows if "helper" in row["function"]} == expected


MEMBERS = {"state.readers", "state.writers", "state.shards[1][2].lock", "derived.guard", "derived.own", "alone"}


@pytest.mark.parametrize("compiler, flag, expected", [
    ("g++", "-g", MEMBERS), extra("g++", "-flto", MEMBERS), extra("clang++", "-g", MEMBERS), extra("g++", "-gsplit-dwarf", MEMBERS),
    ("g++", "-g0", {"state", "state+0x28", "state+0x158", "derived+0x8", "derived+0x30", "alone"})])
def test_locks_in_one_structure(record, build, compiler, flag, expected):
    snapshot = record("-c", "locks", "--", build("static_locks", flag, compiler=compiler))
    assert {row["name"] for row in snapshot.rows("locks")} >= expected


@pytest.mark.extra
@pytest.mark.parametrize("linker", ["lld", "gold", "mold"])
def test_folded_functions(record, build, linker):
    """mold leaves no sign that an alias was weak."""
    program = build("identical", "-ffunction-sections", f"-fuse-ld={linker}", "-Wl,--icf=all", compiler="clang")
    names = functions(record("--", program), "identical")
    assert {name for name in names if re.search("used|alias|spelling", name)} == {
        "never_used [or used]", "aliased [or other_spelling]" if linker == "mold" else "aliased"}


def test_aliases_in_libc_stay_plain(record, build):
    rows = record("-c", "cpu,heap", "--", build("split"), 200).rows()
    assert [row for row in rows if row["module"] == "libc.so.6"]
    assert not [row["function"] for row in rows if " [or " in row["function"]]


@pytest.mark.parametrize("type_count", [40, 400])
def test_very_long_cpp_names(record, folder, type_count):
    types = [f"a_type_with_a_rather_long_name_{number}" for number in range(type_count)]
    (folder / "long.cc").write_text(f"""#include "workload.h"
        {"".join(f"struct {name};" for name in types)}
        template <class...> struct list {{}};
        template <class T> struct engine {{ __attribute__((noipa)) static void turn() {{ BURN_MS(50); }} }};
        int main() {{ engine<list<{",".join(types)}, int>>::turn(); engine<list<{",".join(types)}, long>>::turn(); }}""")
    run("g++", "-O2", "-g", "-I", WORKLOADS, "long.cc", "-o", "long", cwd=folder)
    names = {name for name in functions(record("--", folder / "long"), "long") if "turn" in name}
    if type_count == 40:
        assert names == {f"engine<list<{', '.join(types)}, {last}> >::turn()" for last in ["int", "long"]}
    else:
        assert len(names) == 2
        assert all(name.startswith("engine<list<...> >::turn() [#") for name in names)


def test_inlined_calls_that_find_no_room_leave_a_marker(record, folder):
    levels = "".join(f"INLINE level_{i}(void) {{ level_{i - 1}(); }}\n" for i in range(1, 40))
    (folder / "deep.c").write_text("#define INLINE static inline __attribute__((always_inline)) void\n"
                                   f"INLINE level_0(void) {{ for (volatile int i = 0; i < 100000000; i++); }}\n{levels}"
                                   "int main(void) { level_39(); }")
    run("gcc", "-O1", "-g", "-o", folder / "deep", folder / "deep.c")
    stack = max(record("--", folder / "deep").stacks().items(), key=lambda item: item[1])[0]
    assert stack[stack.index("main"):] == ("main", "[more inlined calls]", *(f"level_{i}" for i in range(29, -1, -1)))
