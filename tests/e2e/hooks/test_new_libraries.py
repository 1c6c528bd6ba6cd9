"""The hooks with a glibc and a liburing that are newer than the system's, and programs that a loader is told to run."""

import pytest

from harness import BUILD, run
from sites import both_word_sizes, counts, only_sites, outstanding, stated

LOADERS = {"-m64": "/lib64/ld-linux-x86-64.so.2", "-m32": "/lib/ld-linux.so.2"}


@pytest.fixture
def newer():
    if not (BUILD / "newer/lib/liburing.so").exists():
        pytest.skip("scripts/test --all installs the newer libraries, with micromamba")
    return BUILD / "newer"


@both_word_sizes
@pytest.mark.parametrize("prefix, options", [([], []), (["env"], ["--inhibit-cache", "--argv0", "other"])])
def test_a_start_through_the_loader_has_hooks(record, build, bits, prefix, options):
    snapshot = record("--", *prefix, LOADERS[bits], *options, build("one_leak", bits))
    assert outstanding(snapshot) == stated(snapshot.done.stdout)
    # A sample can be of the 32-bit vDSO, which can't be read once so brief a process has ended.
    assert not [notice for notice in snapshot.info()["notices"] if bits == "-m64" or not notice.startswith("[vdso]")]


@pytest.mark.parametrize("command", [["ldd"], [LOADERS["-m64"], "--list"], ["env", "LD_TRACE_LOADED_OBJECTS=1"]])
def test_a_list_of_libraries_does_not_have_the_hooks(record, command):
    output = record("--", *command, "/bin/true").done.stdout
    assert "libc.so" in output
    assert "dprof" not in output


def test_a_loader_that_is_told_to_run_a_sanitized_program_gives_it_no_hooks(record, build):
    snapshot = record("--", LOADERS["-m64"], build("one_leak", "-fsanitize=address"), env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert "sanitizer" in snapshot.done.stderr


@pytest.mark.extra
def test_a_program_from_pidfd_spawn_has_hooks(record, build, newer):
    libraries = newer / "x86_64-conda-linux-gnu/sysroot/lib64"
    program = build("new_calls", libraries / "libc.so.6", "-Wl,--allow-shlib-undefined")
    snapshot = record("--", libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, program, "spawn", build("one_leak"))
    assert only_sites(outstanding(snapshot)) == stated(snapshot.done.stdout)
    assert counts(outstanding(snapshot, "fd")) == {"site_spawn": 1}


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_descriptor_from_openat2_is_held_and_named(record, build, folder, is_wrapped):
    """No glibc at hand has the function, so a library stands in for one."""
    (folder / "open.map").write_text("GLIBC_2.43 { openat2; };")
    (folder / "open.s").write_text(".globl openat2; .type openat2, @function\nopenat2: mov %rcx, %r10; mov $437, %eax; syscall; ret")
    run("gcc", "-shared", "-Wl,-z,noexecstack,--version-script=open.map", "-o", "open.so", "open.s", cwd=folder)
    snapshot = record("--", build("new_calls", *["-Wl,--no-as-needed", folder / "open.so"] * is_wrapped), "open", cwd=folder)
    assert counts(outstanding(snapshot, "fd")) == {"site_open": 1}
    assert [row["write_bytes"] for row in snapshot.rows("io", "--object", f"{folder}/data")] == [3]


def test_a_program_that_probes_for_new_functions_gets_its_usual_answer(record, build):
    assert record("--", build("new_calls"), "probe").done.stdout == run(build("new_calls"), "probe").stdout != ""


@pytest.mark.extra
@pytest.mark.parametrize("name", ["liburing.so.2", "liburing-ffi.so.2"])
def test_the_calls_of_liburing_2_14_are_seen(record, build, folder, newer, ordinary, name):
    run("cp", newer / "lib" / name, folder)
    program = build("new_calls", "-DWITH_LIBURING", f"-I{newer}/include", folder / name, f"-Wl,-rpath,{folder}")
    rows = record("--", program, "ring", cwd=folder, prefix=ordinary).rows("latency")
    assert {row["operation"]: (row["calls"], row["bytes"]) for row in rows if row["upper_bound"]} == {
        "async write": (3, 3000), "async read": (1, 7)}
