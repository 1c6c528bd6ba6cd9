"""How the hooks reach a program, and what is said when they can't."""

import os
import re
import shutil

import pytest

from harness import AS_NOBODY, BUILD, Snapshot, run
from sites import (LIBRARY, SYSTEM_LIBRARIES, both_word_sizes, only_sites, outstanding, own_errors, record_heap,
                   rows_of_kind, stated)
from suites import extra

ONE_LEAK = {"site_only": (1, 1234)}


def test_the_users_preloads_are_loaded_beside_the_hooks(record, build):
    theirs = [str(build("leaky_plugin", "-m64", *LIBRARY)), "libm.so.6"]
    snapshot = record_heap(record, "sh", "-c", 'echo "$LD_PRELOAD"; exec cat /proc/self/maps',
                           env={**os.environ, "LD_PRELOAD": ":".join(theirs)})
    variable, maps = snapshot.done.stdout.split("\n", 1)
    assert variable == ":".join(theirs)
    assert all(name in maps for name in ["/libdprof-hooks.so", *theirs])


def test_nothing_is_preloaded_unless_the_heap_is_collected(record):
    maps = record("-c", "cpu,wall", "--", "cat", "/proc/self/maps").done.stdout
    assert "libc.so" in maps
    assert "libdprof-hooks" not in maps


@pytest.mark.extra
def test_an_installed_dprof_finds_its_libraries(build, folder):
    run("make", "-s", "-C", BUILD, "install", f"DESTDIR={folder}")
    (dprof,) = folder.glob("**/bin/dprof")
    script = f'grep -om1 "/.*libdprof-hooks.*" /proc/self/maps; {build("one_leak", "-m64")}; {build("one_leak", "-m32")}'
    done = run(dprof, "record", "-c", "heap", "-o", folder / "out", "--", "sh", "-c", script)
    assert os.path.samefile(done.stdout.splitlines()[0], dprof.parents[1] / "lib/dprof/libdprof-hooks.so")
    assert only_sites(outstanding(Snapshot(dprof, folder / "out"))) == {"site_only": (2, 2468)}


@both_word_sizes
def test_an_ordinary_user(record, build, ordinary, bits):
    assert outstanding(record("--", build("one_leak", bits), prefix=ordinary)) == ONE_LEAK


def test_hooks_work_beside_ptrace(record, build):
    assert outstanding(record("--backend", "ptrace", "--", build("one_leak", "-m64"))) == ONE_LEAK


def test_the_command_enters_a_pid_namespace_with_its_own_proc(record, build, needs_root):
    snapshot = record_heap(record, "unshare", "--pid", "--fork", "--mount-proc", build("one_leak", "-m64"))
    assert only_sites(outstanding(snapshot)) == ONE_LEAK
    assert not own_errors(snapshot.done.stderr)


def test_exec_ends_the_heap_of_the_program_before(record, build):
    snapshot = record_heap(record, "sh", "-c", f"exec {build('one_leak', '-m64')}")
    assert [(row["function"], row["bytes"]) for row in rows_of_kind(snapshot) if not row["exited"]] == [
        ("site_only", 1234)]


@both_word_sizes
def test_the_command_changes_its_user(record, build, needs_root, bits):
    snapshot = record_heap(record, *AS_NOBODY, build("one_leak", bits))
    assert only_sites(outstanding(snapshot)) == ONE_LEAK
    assert not own_errors(snapshot.done.stderr)


@both_word_sizes
@pytest.mark.parametrize("next_bits", ["-m64", extra("-m32")], ids=["to-64", "to-32"])
def test_every_exec_function_is_followed(record, build, bits, next_bits):
    snapshot = record_heap(record, build("children", bits), "execs", build("one_leak", next_bits))
    assert only_sites(outstanding(snapshot)) == stated(snapshot.done.stdout) == {"site_only": (13, 13 * 1234)}
    assert not own_errors(snapshot.done.stderr)


@both_word_sizes
def test_a_scripts_interpreter_decides_the_word_size(record, build, folder, bits):
    script = folder / "script"
    script.write_text(f"#!{build('one_leak', bits)}\n")
    script.chmod(0o755)
    for command in [script], ["env", "-i", script]:
        snapshot = record_heap(record, *command)
        assert only_sites(outstanding(snapshot)) == ONE_LEAK
        assert not own_errors(snapshot.done.stderr)


@pytest.mark.parametrize("way", ["preloaded", "linked"])
@pytest.mark.parametrize("name", ["arena", *map(extra, ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"])])
def test_another_allocator_serves_the_same_calls(record, build, name, way):
    library = build(name, "-m64", *LIBRARY, compiler="g++") if name == "arena" else SYSTEM_LIBRARIES / name
    program = build("leaks", "-m64", *([library] if way == "linked" else []), compiler="g++")
    command = [*(["env", f"LD_PRELOAD={library}"] if way == "preloaded" else []), program, "served"]
    alone = run(*command)
    assert "site_malloc: another" in alone.stderr
    snapshot = record_heap(record, *command)
    assert own_errors(snapshot.done.stderr) == own_errors(alone.stderr)
    assert only_sites(outstanding(snapshot)) == stated(alone.stdout)


REASONS = {"static": "static", "static-pie": "static", "musl": "musl", "setuid": "set-?u", "sanitizer": "sanitizer",
           "own-allocator": "allocator"}


@pytest.fixture(params=[extra(kind) if kind == "musl" else kind for kind in REASONS])
def unseen(request, build, folder):
    """A program whose heap the hooks can't see, and a pattern for the reason."""
    kind, program = request.param, folder / "opaque"
    flags = {"static": ["-static"], "static-pie": ["-static-pie"], "sanitizer": ["-fsanitize=address"]}
    if kind == "own-allocator":
        flags[kind] = [build("arena", "-c", "-fno-exceptions", compiler="g++")]
    shutil.copy(build("one_leak", "-m64", *flags.get(kind, []), compiler="musl-gcc" if kind == "musl" else "gcc"),
                program)
    if kind == "setuid":
        request.getfixturevalue("needs_root")
        os.chown(program, 65534, 65534)
        program.chmod(0o4755)
    return program, re.compile(REASONS[kind], re.IGNORECASE)


@pytest.mark.parametrize("launcher", [[], ["env"]], ids=["launched", "by-exec"])
def test_a_heap_that_cannot_be_seen_is_not_reported_as_empty(dprof, record, unseen, launcher):
    program, reason = unseen
    variables = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    alone = run(program, env=variables)
    snapshot = record("--", *launcher, program, env=variables)
    assert (snapshot.done.stdout, own_errors(snapshot.done.stderr)) == (alone.stdout, own_errors(alone.stderr))
    (notice,) = (notice for notice in snapshot.info()["notices"] if reason.search(notice) and "some callers" not in notice)
    if launcher:
        assert program.name in notice
    else:
        assert reason.search(run(dprof, "report", snapshot.path, "--metric", "alloc-bytes", status=1).stderr)
