"""Only a program that has been checked gets the library, and running one works as it does without the hooks."""

import os
import pathlib
import re
import shutil

import pytest

from harness import BUILD, WORKLOADS, run
from sites import SYSTEM_LIBRARIES, only_sites, outstanding, total
from suites import extra
from ways import every_way, notices_of, outcome_of, run_hooked

VERSION_HASH = (0x069691b5).to_bytes(4, "little")  # of GLIBC_2.35; its definition comes before any use
launching_ways = pytest.mark.parametrize("way", ["record-perf", extra("record-ptrace"), "run"])


@pytest.fixture(scope="session")
def spawner(tools):
    run("go", "build", "-o", tools / "spawner", WORKLOADS / "runtimes/spawner.go", timeout=300,
        env={**os.environ, "GOCACHE": BUILD / "go-cache", "CGO_ENABLED": "1"})
    return tools / "spawner"


@pytest.mark.extra
@launching_ways
@pytest.mark.parametrize("compiler, flag", [("musl-gcc", "-m64"), ("gcc", "-fsanitize=address"), ("gcc", "-m32")])
def test_a_child_of_go_runs_as_it_does_alone(record, build, spawner, user, way, compiler, flag):
    command = ["env", "ASAN_OPTIONS=detect_leaks=0", spawner, build("one_leak", flag, compiler=compiler)]
    outcome, snapshot = run_hooked(record, way, user, *command)
    assert outcome == (0, "site_only 1 1234\n", [])
    if way == "record-perf":
        assert "one_leak was started where no hook could check it" in notices_of(snapshot)


@pytest.mark.extra
@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_a_program_that_go_becomes_is_reported_and_holds_nothing(record, spawner, needs_perf, backend):
    snapshot = record("--backend", backend, "--", "env", "IN_PLACE=1", spawner, shutil.which("sleep"), 1.5)
    assert "sleep was started where no hook could check it" in notices_of(snapshot)
    assert total(snapshot, "live-bytes") == 0


def test_programs_with_hooks_get_no_such_notice(record, needs_perf):
    assert notices_of(record("--", "sh", "-c", "for i in $(seq 200); do (/bin/true); done; sleep 0.7")) == ""


@launching_ways
@pytest.mark.parametrize("preloads", [None, "", "libm.so.6 libz.so.1"])
@pytest.mark.parametrize("starter", ["exec", extra("go"), "system"])
def test_the_environment_is_the_programs_own(request, record, needs_perf, way, preloads, starter):
    spawner = starter == "go" and request.getfixturevalue("spawner")
    shown = {"exec": ["env"], "go": [spawner, shutil.which("env")],
             "system": ["/usr/bin/python3", "-c", "import os; os.system('env | sort')"]}[starter]
    command = ["env", "-i", "PATH=/usr/bin:/bin", *([] if preloads is None else [f"LD_PRELOAD={preloads}"]), "LAST=1", *shown]
    assert run_hooked(record, way, [], *command)[0] == outcome_of(run(*command))


SHELL_COMMANDS = ["echo $0 $# \"it's\" 'a  b' \\\\; exit 3", "no-such-command", "-x", "kill -TERM $$", "", "echo 'unclosed",
                  "echo one\necho two # three", "echo " + "x" * 120_000]


def test_system_and_popen_work_as_they_do_alone(record, build):
    script = """if True:
        import ctypes, os, sys
        libc = ctypes.CDLL(None)
        libc.popen.restype = ctypes.c_void_p
        for command in sys.argv[1:]:
            print(os.system(command), libc.pclose(ctypes.c_void_p(libc.popen(command.encode(), b"w"))), flush=True)"""
    command = ["/usr/bin/python3", "-c", script, *SHELL_COMMANDS, build("one_leak", "-m64")]
    snapshot = record("--", *command)
    assert outcome_of(snapshot.done) == outcome_of(run(*command))
    assert only_sites(outstanding(snapshot)) == {"site_only": (2, 2468)}


@pytest.mark.extra
def test_the_longest_command_that_runs_alone_still_runs(record):
    script = """if True:
        import os
        def runs(size):
            try:
                return os.waitpid(os.posix_spawn("/bin/true", ["x" * 1000] * (size // 1000) + ["x" * (size % 1000)], {}), 0)
            except OSError:
                return False
        size, step = 0, 2**24
        while step := step // 2:
            size += step if runs(size + step) else 0
        print(size)"""
    command = ["/usr/bin/python3", "-c", script]
    assert int(record("--", *command).done.stdout) == int(run(*command).stdout) > 100_000


@pytest.fixture
def old_root(dprof, build, folder, needs_root):
    """A root with the library at its usual path, and a glibc that lacks the version which that needs."""
    for source, path in [(SYSTEM_LIBRARIES / "libc.so.6", None), ("/lib64/ld-linux-x86-64.so.2", None),
                         (dprof.with_name("libdprof-hooks.so"), None), (build("one_leak", "-m64"), "/one_leak")]:
        copy = folder / "root" / str(path or source).lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        content = pathlib.Path(source).read_bytes()
        copy.write_bytes(content.replace(VERSION_HASH, b"none", 1) if copy.name == "libc.so.6" else content)
        copy.chmod(0o755)
    return folder / "root"


@launching_ways
def test_a_launch_into_a_root_with_an_older_glibc(dprof, record, old_root, way):
    command = ["chroot", old_root, "/one_leak"]
    forced = run("/usr/bin/python3", "-c", "import os, sys; os.chroot(sys.argv[1]); os.execve('/one_leak', ['x'], {'LD_PRELOAD': sys.argv[2]})",
                 old_root, dprof.with_name("libdprof-hooks.so"), status=1)
    assert "GLIBC_2.35' not found" in forced.stderr
    outcome, snapshot = run_hooked(record, way, [], *command)
    assert outcome == (0, "site_only 1 1234\n", [])
    assert not snapshot or "one_leak has a glibc that is older than 2.35" in notices_of(snapshot)


@pytest.mark.parametrize("name", ["libdprof-hooks.so", extra("libdprof-hooks32.so")])
def test_the_library_needs_no_glibc_past_2_35_wherever_it_is_built(name):
    """From 2.38 on, the headers turn the functions that parse numbers into others of that version."""
    versions = re.findall(r" (GLIBC_\S+)$", run("objdump", "--private-headers", BUILD / name).stdout.partition("Version References")[2],
                          re.MULTILINE)
    assert max(tuple(map(int, version.removeprefix("GLIBC_").split("."))) for version in versions) == (2, 35)
    assert not re.findall(r"\w*(?:strto|scanf|ato[il])\w*", run("nm", "--dynamic", "--undefined-only", BUILD / name).stdout)


@pytest.mark.extra
@every_way
def test_bad_pointers_give_the_errors_that_they_give_alone(record, build, needs_attach, user, way):
    program = build("bad_pointers", "-w", "-laio")
    alone = outcome_of(run(*user, program))
    assert alone.output.count(": -1 14\n") > 60
    assert run_hooked(record, way, user, program)[0] == alone
