"""Releases that no binding leads to the hooks: none of them may look like a leak."""

import os

import pytest

from attaching import attach, detach, record_late, regions, start_patient
from harness import PATIENCE_S, run, wait_for
from reruns import statistical
from sites import LIBRARY, SYSTEM_LIBRARIES, both_word_sizes, counts, only_sites, outstanding, stated
from suites import extra

pytestmark = pytest.mark.usefixtures("needs_attach")
ALLOCATORS = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"]
NO_WRITABLE_CODE = """if True:
    import ctypes, os, sys
    assert ctypes.CDLL(None).prctl(65, 1, 0, 0, 0) == 0
    os.execv(sys.argv[1], sys.argv[1:])"""


def assert_only_true_leaks(snapshot):
    assert only_sites(outstanding(snapshot)) == stated(snapshot.done.stdout)
    assert any("site_released" in stack for stack in snapshot.stacks("--metric", "alloc-count"))


@both_word_sizes
@pytest.mark.parametrize("flags", [(), *map(extra, [("-no-pie", "-fno-pie"), ("-fno-plt", "-Wl,-z,now")])],
                         ids=["lazy", "fixed", "bound"])
def test_pointers_from_before_an_attach_are_seen_and_stay_equal(record, build, bits, flags):
    snapshot = record_late(record, build("bypass", bits, *flags), "saved")
    assert_only_true_leaks(snapshot)
    assert "can't be redirected" not in " ".join(snapshot.info()["notices"])


@pytest.mark.extra
@pytest.mark.parametrize("name", ALLOCATORS)
def test_a_saved_pointer_to_another_allocators_free_is_seen(record, build, name):
    assert_only_true_leaks(record_late(record, build("bypass", "-m64", SYSTEM_LIBRARIES / name), "saved-free"))


def test_code_that_cannot_be_changed_gives_no_false_leak(record, build):
    program = build("bypass", "-m64")
    if run("/usr/bin/python3", "-c", NO_WRITABLE_CODE, "/bin/true", status=None).returncode:
        pytest.skip("the kernel is older than 6.3")
    snapshot = record_late(record, "/usr/bin/python3", "-c", NO_WRITABLE_CODE, program, "saved-free")
    assert any("site_released" in stack for stack in snapshot.stacks("--metric", "alloc-count"))
    for view in "leaks", "outstanding":
        report = snapshot.report(view)
        assert not report["rows"]
        assert "`dprof run`" in " ".join(report["unseen"])
        assert not report["exact"]


def libc_code(pid):
    """Without the last page, in whose unused end the stub may lie."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return [(region.rights, os.pread(memory.fileno(), region.end - region.start - 4096, region.start))
                for region in regions(pid) if "x" in region.rights and region.path.endswith("/libc.so.6")]


@both_word_sizes
def test_code_is_changed_and_restored_under_running_threads(record, build, processes, bits):
    target = start_patient(processes, build("bypass", bits), "busy")
    before = libc_code(target.pid)
    for _ in range(int(os.environ.get("DPROF_CYCLES", 5))):
        snapshot = attach(record, target.pid)
        wait_for(lambda: libc_code(target.pid) != before)
        detach(snapshot)
        wait_for(lambda: libc_code(target.pid) == before)
    assert target.communicate("\n", timeout=PATIENCE_S) == ("", "")
    assert target.returncode == 0


@both_word_sizes
@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_samples_in_a_detour_belong_to_the_allocator(record, build, processes, needs_perf, bits, backend):
    target = start_patient(processes, build("bypass", bits), "busy")
    snapshot = record("-c", "cpu,heap", "--backend", backend, "-F", 1999, "-d", 0.7, "-p", target.pid)
    with statistical():
        assert [stack for stack in snapshot.stacks() if "malloc" in stack]
    assert not [stack for stack in snapshot.stacks() if "[anonymous]" in stack]
    assert "JIT" not in snapshot.done.stderr


def record_paused(record, processes, program, mode):
    """Returns the recording of a workload that has released its things and waits."""
    target = processes.start(program, mode, env={**os.environ, "WAIT_FOR_HOOKS": "1"})
    assert target.stdout.readline() == "ready\n"
    snapshot = attach(record, target.pid)
    target.stdin.write("\n")
    target.stdin.flush()
    assert target.stdout.readline() == "released\n"
    snapshot.wait_until_longer_than(0.5)
    detach(snapshot)
    return snapshot


@both_word_sizes
def test_descriptors_and_mappings_that_are_gone_are_not_held(record, build, processes, bits):
    snapshot = record_paused(record, processes, build("bypass", bits), "handles")
    assert counts(outstanding(snapshot, "fd")) == counts(outstanding(snapshot, "mapping")) == {"site_kept": 1}


@both_word_sizes
def test_a_lock_that_was_let_go_has_no_owner(record, build, processes, bits):
    rows = record_paused(record, processes, build("bypass", bits), "locks").rows("locks")
    assert {row["name"]: (row["acquired"], bool(row["owner"])) for row in rows} == {
        "let_go_lock": (50, False), "kept_lock": (1, True)}


@pytest.fixture(params=["launched", "attached"])
def hooked(request, record):
    return lambda *command: record("--", *command) if request.param == "launched" else record_late(record, *command)


@both_word_sizes
def test_free_from_libcs_own_handle_is_seen(hooked, build, bits):
    assert_only_true_leaks(hooked(build("bypass", bits), "looked-up", "libc.so.6", "free"))


@both_word_sizes
@pytest.mark.parametrize("mode", ["deep", "namespace"])
def test_a_plugin_that_binds_to_its_own_libc_has_only_its_true_leak(hooked, build, bits, mode):
    snapshot = hooked(build("bypass", bits), mode, build("bypass", bits, *LIBRARY, "-DPLUGIN"))
    assert_only_true_leaks(snapshot)
    assert not [site for site in outstanding(snapshot) if "strdup" in site]
    assert ("dlmopen" in " ".join(snapshot.report("io")["unseen"])) == (mode == "namespace")


@pytest.mark.extra
def test_a_plugin_that_binds_to_libc_beside_another_allocator_is_seen(record, build):
    program = build("bypass", "-m64", SYSTEM_LIBRARIES / ALLOCATORS[0])
    assert_only_true_leaks(record("--", program, "deep", build("bypass", "-m64", *LIBRARY, "-DPLUGIN",
                                                                "-DOWN_BLOCKS_ONLY")))


@pytest.mark.extra
@pytest.mark.parametrize("name, release", [
    (ALLOCATORS[0], "free(rallocx(block, 9 * size_bytes, 0))"), (ALLOCATORS[1], "tc_free(block)"),
    (ALLOCATORS[1], "tc_free_sized(block, size_bytes)"), (ALLOCATORS[2], "mi_free(block)")])
def test_an_allocators_own_ways_to_free_are_seen(hooked, build, name, release):
    assert_only_true_leaks(hooked(build("bypass", "-m64", f"-DRELEASE={release}", SYSTEM_LIBRARIES / name), "linked"))


@pytest.mark.parametrize("release", ["free_sized(block, size_bytes)", "free_aligned_sized(block, 16, size_bytes)"])
def test_c23s_sized_frees_are_seen(record, build, folder, release):
    """No allocator of Debian 12 has them, so a library puts them on top of libc's inner names."""
    (folder / "sized.c").write_text("""
        void *__libc_malloc(unsigned long), __libc_free(void *);
        void *malloc(unsigned long size) { return __libc_malloc(size); }
        void free(void *block) { __libc_free(block); }
        void free_sized(void *block) { __libc_free(block); }
        void free_aligned_sized(void *block) { __libc_free(block); }""")
    run("gcc", "-w", "-shared", "-fPIC", "-o", folder / "sized.so", folder / "sized.c")
    assert_only_true_leaks(record("--", build("bypass", "-m64", f"-DRELEASE={release}", folder / "sized.so"), "linked"))


def test_ctypes_frees_what_libc_has_returned(record):
    script = """if True:
        import ctypes
        libc = ctypes.CDLL("libc.so.6")
        libc.strdup.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
        for copy in [libc.strdup(b"a" * 100 * size) for size in range(100)][1:]:
            libc.free(copy)"""
    rows = record("--exact", "--", "/usr/bin/python3", "-c", script).rows("outstanding")
    assert [(row["count"], row["bytes"]) for row in rows if row["stack"][-1:] == ["strdup"] and "ffi_call" in row["stack"]] == [(1, 1)]
