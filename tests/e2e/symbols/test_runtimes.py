"""32-bit programs, code without unwind tables, JITs and containers."""

import os
import pathlib
import shutil
import signal
import statistics
import time

import pytest

from harness import PATIENCE_S, WORKLOADS, expect_exit, go, run
from reruns import statistical
from suites import extra
from test_debug_files import build_id, detach_debug_file
from test_symbols import build_go, check_inlined, sampled_share, sampled_stacks

pytestmark = pytest.mark.timed

WORD_SIZES = pytest.mark.parametrize("bits", ["-m64", "-m32"])
NO_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]


def callers_of(snapshot, function):
    return {stack[stack.index(function) - 1] for stack in snapshot.stacks()
            if function in stack} - {"[truncated]"}


def attach(record, *arguments, **options):
    snapshot = record.start("-F", 999, *arguments, **options)
    snapshot.started = time.monotonic()
    return snapshot


def catch_up(snapshot, more_s=0.1):
    """Waits until dprof has dealt with all that has happened so far, and some time more."""
    snapshot.wait_until_longer_than(time.monotonic() - snapshot.started + more_s)


def finish(snapshot):
    snapshot.process.terminate()
    expect_exit(snapshot.process)
    return snapshot


@pytest.mark.extra
@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_split_of_a_32_bit_command(record, build, user, backend):
    """The word size bears on the stacks. How exact the times are is for test_accuracy."""
    snapshot = record("--backend", backend, "--", build("split", "-m32"), 1500, prefix=user)
    for expected, *path in [(60, "call_sixty", "sixty"), (30, "call_thirty", "thirty"),
                            (10, "call_ten", "qsort_r", "ten")]:
        with statistical():
            assert expected / 2 < sampled_share(snapshot, "work", *path) < expected + 20
    assert callers_of(snapshot, "sixty") == {"call_sixty"}
    assert callers_of(snapshot, "thirty") == {"call_thirty"}
    with statistical():
        assert snapshot.share("[truncated]") < 5


@pytest.mark.extra
@pytest.mark.parametrize("kind, inside", [
    ("realigned", ["work"]),
    ("plain_signal", ["__kernel_sigreturn", "on_signal", "work"]),
    ("info_signal", ["__kernel_rt_sigreturn", "on_signal_with_info", "work"]),
    ("in_vdso", []),
])
def test_awkward_32_bit_frames(record, build, needs_perf, kind, inside):
    snapshot = record("-F", 999, "--", build("frames", "-m32"), kind)
    with statistical():
        assert sampled_share(snapshot, "_start", "main", kind, *inside) > 80
    if kind == "in_vdso":
        assert "[vdso]" in {row["module"] for row in snapshot.rows("modules")}


@pytest.mark.extra
def test_the_32_bit_vdso_is_known_after_its_process_has_ended(record, build, processes, needs_perf):
    target = processes.start_ready(build("frames", "-m32"), "in_vdso")
    snapshot = attach(record, "-c", "cpu", "-p", target.pid)
    catch_up(snapshot)
    snapshot.process.send_signal(signal.SIGSTOP)
    go(target)
    expect_exit(target)
    snapshot.process.send_signal(signal.SIGCONT)
    expect_exit(snapshot.process)
    assert "[vdso]" in {row["module"] for row in snapshot.rows("modules")}
    assert not [notice for notice in snapshot.info()["notices"] if "[vdso]" in notice]
    assert snapshot.share("_start", "main", "in_vdso") > 0


@pytest.mark.extra
@pytest.mark.parametrize("flags", [["-pie"], ["-no-pie", "-fno-pie"], ["-pie", "-fuse-ld=lld"]],
                         ids=" ".join)
def test_32_bit_stubs_and_thunks(record, build, needs_perf, flags):
    snapshot = record("-F", 4999, "--", build("frames", "-m32", *flags), "tiny_calls")
    with statistical():
        assert sampled_share(snapshot, "_start", "main", "tiny_calls") > 80
        assert snapshot.share("_start", "tiny", "labs@plt") > 0.8 * snapshot.share("labs@plt")
        assert snapshot.share("_start", "tiny_calls", "tiny") > 0.98 * snapshot.share("tiny")
    assert callers_of(snapshot, "labs@plt") == {"tiny"}
    assert not [stack for stack in snapshot.stacks() if "get_pc_thunk" in stack[0]]


@pytest.mark.extra
def test_32_bit_library_was_deleted(record, build, processes, folder, user):
    library = shutil.copy(build("plugin", "-m32", "-shared", "-fPIC"), folder / "plugin.so")
    target = processes.start_ready(*user, build("plugin_host", "-m32"), 1, 400, library)
    os.unlink(library)
    snapshot = record.start("-p", target.pid, prefix=user)
    go(target)
    assert snapshot.process.wait(PATIENCE_S) == 0
    with statistical():
        assert sampled_share(snapshot, "_start", "main", "plugin_run", "plugin_work") > 80


@pytest.mark.extra
@WORD_SIZES
def test_ptrace_leaves_timed_waits_alone(record, build, processes, needs_attach, bits):
    target = processes.start_ready(build("touchy", bits))
    snapshot = record("--backend", "ptrace", "-F", 1999, "-d", 1.5, "-p", target.pid)
    go(target)
    _, expired, failed = map(int, target.stdout.readline().split())
    with statistical():
        assert snapshot.share("wait_in_turns", options=["--metric", "wall"]) > 0
    assert failed == 0
    assert expired > 100


@pytest.mark.extra
@WORD_SIZES
def test_timeouts_expire_on_time_under_ptrace(record, build, processes, needs_attach, bits):
    """Each timeout spans many rounds of sampling; one that started again at each would never end."""
    timeout_us = 100_000
    target = processes.start("sh", "-c", 'read go; exec "$@"', "sh", build("touchy", bits), timeout_us)
    snapshot = attach(record, "--backend", "ptrace", "-p", target.pid)
    go(target)
    assert target.stdout.readline() == "ready\n"
    catch_up(snapshot, 1)
    go(target)
    counts, *kinds = [list(map(int, line.split())) for line in target.stdout]
    assert counts[2] == 0
    assert len(kinds) == 3
    for lengths_us in kinds:
        assert min(lengths_us) > 0.8 * timeout_us
        with statistical():
            assert statistics.median(lengths_us) < 2 * timeout_us


@pytest.mark.parametrize("flags", [["-O0", "-fno-omit-frame-pointer"], ["-fno-omit-frame-pointer"],
                                   []], ids=["O0", "frame-pointers", "neither"])
def test_code_without_tables_skips_no_caller(record, build, needs_perf, flags):
    snapshot = record("-F", 4999, "--", build("frames", *NO_TABLES, *flags), "tiny_calls")
    with statistical():
        assert sampled_share(snapshot, "_start", "main", "tiny_calls") > 80
    assert callers_of(snapshot, "tiny") == {"tiny_calls"}
    assert callers_of(snapshot, "tiny_calls") == {"main"}


@pytest.mark.extra
@pytest.mark.parametrize("backend, flags", [("perf", []), ("ptrace", ["-ldflags=-s -w"])],
                         ids=["perf", "ptrace-stripped"])
def test_go(record, folder, tools, needs_perf, backend, flags):
    snapshot = record("--backend", backend, "-F", 999, "--", build_go(tools, folder, "shares", *flags))
    entry = "runtime.goexit" if flags else "runtime.goexit.abi0"
    in_leaf = sampled_share(snapshot, "main.leaf")
    heavy, light = (sampled_share(snapshot, entry, "main.work", caller, "main.leaf")
                    for caller in ("main.heavy", "main.light"))
    with statistical():
        assert in_leaf > 50
        assert heavy + light > 0.98 * in_leaf
        assert heavy > light > 0


@pytest.mark.extra
def test_node(record, folder, needs_perf):
    snapshot = record("-F", 999, "--", "node", "--perf-basic-prof", "--no-turbo-inlining",
                      "--interpreted-frames-native-stack", WORKLOADS / "runtimes/shares.js", cwd=folder)
    os.unlink(f"/tmp/perf-{int(snapshot.done.stdout)}.map")
    stacks = sampled_stacks(snapshot)

    def weight_under(caller):
        return sum(weight for stack, weight in stacks.items()
                   if stack[0] == "_start" and "leaf " in stack[-1] and caller in stack[-2])

    heavy, light = weight_under("heavy "), weight_under("light ")
    with statistical():
        assert weight_under("") > 0.25 * stacks.total()
        assert heavy + light > 0.9 * weight_under("")
        assert heavy > light > 0
    assert "perf-PID.map" not in snapshot.done.stderr


class Jit:
    """The jit workload, and the map that it would write."""

    def __init__(self, process, pid=None):
        self.process = process
        self.map = pathlib.Path(f"/tmp/perf-{pid or process.pid}.map")

    def command(self, letter):
        self.process.stdin.write(f"{letter}\n")
        self.process.stdin.flush()
        return int(self.process.stdout.readline())

    def write(self, text, mode="a"):
        with self.map.open(mode) as file:
            file.write(text)
        self.map.chmod(0o644)

    def name_code(self, prefix, mode="a"):
        self.write(f"10000000 b {prefix}_caller\n10000040 a {prefix}_leaf\n", mode)


@pytest.fixture
def start_jit(build, processes, needs_attach):
    started = []

    def start(*flags, prefix=(), child_of=None):
        started.append(Jit(child_of.process, child_of.command("f")) if child_of else
                       Jit(processes.start_ready(*prefix, build("jit", *flags))))
        started[-1].map.unlink(missing_ok=True)
        return started[-1]

    yield start
    for jit in started:
        jit.map.unlink(missing_ok=True)


def named_share(snapshot, phase, prefix):
    whole = snapshot.share("_start", "main", phase, f"{prefix}_caller", f"{prefix}_leaf")
    return 100 * whole / snapshot.share(phase)


@pytest.mark.parametrize("backend, bits", [("perf", "-m64"), extra("ptrace", "-m32")])
def test_jit_lines_that_come_late(record, start_jit, user, backend, bits):
    jit = start_jit(bits, prefix=user)
    jit.write("no line\n10000000 zz bad\n" + "x" * 100_000 + "\n10000000 b late_caller\n10000040 a la")
    snapshot = attach(record, "--backend", backend, "-p", jit.process.pid, prefix=user)
    jit.command(1)
    catch_up(snapshot)
    jit.write("te_leaf\n")
    finish(snapshot)
    jit.map.unlink()
    with statistical():
        assert named_share(snapshot, "phase_one", "late") > 80


@pytest.mark.parametrize("mode", ["a", extra("w")], ids=["appended", "truncated"])
def test_jit_address_is_reused(record, start_jit, mode):
    jit = start_jit()
    jit.name_code("old")
    snapshot = attach(record, "-p", jit.process.pid)
    jit.command(1)
    catch_up(snapshot)
    jit.command(1)
    jit.name_code("new", mode)
    jit.command(2)
    catch_up(snapshot)
    jit.command(2)
    finish(snapshot)
    with statistical():
        assert named_share(snapshot, "phase_one", "old") > 20
        assert named_share(snapshot, "phase_two", "new") > 20
    assert snapshot.share("phase_one", "new_leaf") == snapshot.share("phase_two", "old_leaf") == 0


@pytest.mark.extra
def test_jit_calls_by_a_push_and_a_jump(record, start_jit):
    jit = start_jit()
    jit.name_code("inner")
    jit.write("10000050 15 jumper\n")
    snapshot = attach(record, "-p", jit.process.pid)
    jit.command("j")
    with statistical():
        assert sampled_share(finish(snapshot), "_start", "phase_one", "jumper", "inner_caller", "inner_leaf") > 80


@pytest.mark.extra
def test_jit_names_stay_with_their_process(record, start_jit):
    parent = start_jit()
    parent.name_code("parent")
    snapshot = attach(record, "-p", parent.process.pid)
    parent.command(1)
    child = start_jit(child_of=parent)
    child.name_code("child")
    child.command(2)
    finish(snapshot)
    with statistical():
        assert named_share(snapshot, "phase_one", "parent") > 80
        assert named_share(snapshot, "phase_two", "child") > 80


@pytest.mark.extra
@pytest.mark.parametrize("fault, notice", [("absent", "no names until"), ("stale", "older than"),
                                           ("foreign", "belongs to"), ("link", "regular file"),
                                           ("fifo", "regular file")])
def test_jit_map_is_not_trusted(record, start_jit, folder, needs_root, fault, notice):
    jit = start_jit()
    if fault == "link":
        jit.map.symlink_to(folder / "map")
        (folder / "map").write_text("10000000 100 wrong_leaf\n")
    elif fault == "fifo":
        os.mkfifo(jit.map)
    elif fault != "absent":
        jit.name_code("wrong")
    if fault == "stale":
        os.utime(jit.map, (time.time() - 60,) * 2)
    elif fault == "foreign":
        os.chown(jit.map, 65534, 0)
    snapshot = attach(record, "-p", jit.process.pid)
    jit.command(1)
    finish(snapshot)
    with statistical():
        assert sampled_share(snapshot, "_start", "phase_one", "[anonymous]", "[anonymous]") > 80
    (given,) = [text for text in snapshot.info()["notices"] if "perf-PID.map" in text]
    assert notice in given


@pytest.mark.extra
def test_huge_jit_map(record, start_jit):
    jit = start_jit()
    jit.write("".join(f"{0x20000000 + 64 * (i * 7919 % 200_000):x} 40 f{i}\n" for i in range(200_000)))
    jit.name_code("last")
    snapshot = attach(record, "-p", jit.process.pid)
    jit.command(1)
    with statistical():
        assert named_share(finish(snapshot), "phase_one", "last") > 80


ENTER = {
    "pivot_root": "mkdir old; pivot_root . old; exec /usr/sbin/chroot --userspec=$1 /",
    "chroot": "exec /usr/sbin/chroot --userspec=$1 .",
}


@pytest.mark.extra
@pytest.mark.parametrize("entry, backend", [("pivot_root", "perf"), ("chroot", "ptrace")])
def test_container(record, build, processes, folder, needs_root, user, entry, backend):
    """The program, its C library and its map exist only in the container's own mounts. There, the
    program's PID is 1, and /tmp is a link that would lead elsewhere if followed from outside."""
    (folder / "root").mkdir()
    script = f"""
        set -e
        mount -t tmpfs -o mode=755 none {folder}/root
        cd {folder}/root
        mkdir usr inside private
        mount --rbind /usr usr
        ln -s usr/lib usr/lib64 .
        ln -s /private tmp
        cp {build("jit", "-Wl,-rpath,/inside")} "$(gcc -print-file-name=libc.so.6)" inside
        {ENTER[entry]} /inside/jit
    """
    outer = processes.start_ready("unshare", "--mount", "--pid", "--fork", "sh", "-c", script, "sh",
                                  "65534:65534" if user else "0:0")
    pid = int(run("pgrep", "-P", outer.pid).stdout)
    jit = Jit(outer)
    jit.map = pathlib.Path(f"/proc/{pid}/root/private/perf-1.map")
    jit.write("10000000 b inner_caller\n")
    snapshot = attach(record, "--backend", backend, "-p", pid, prefix=user)
    assert jit.command(1) == 1
    catch_up(snapshot)
    jit.write("10000040 a inner_leaf\n")
    finish(snapshot)
    with statistical():
        assert named_share(snapshot, "phase_one", "inner") > 80
        assert sampled_share(snapshot, "__libc_start_main", "main") > 80
    assert {"/inside/jit", "/inside/libc.so.6"} <= {each["path"] for each in snapshot.info()["modules"]}

    jit.map.rename(jit.map.with_name("perf-2.map"))
    jit.map.symlink_to("perf-2.map")
    snapshot = attach(record, "--backend", backend, "-p", pid, prefix=user)
    jit.command(1)
    assert finish(snapshot).share("inner_leaf") == 0
    assert "regular file" in snapshot.output("info")


@pytest.mark.extra
@pytest.mark.parametrize("way", ["build-id", "debug-link"])
def test_debug_file_is_only_in_the_targets_mounts(record, build, processes, folder, needs_root, user, way):
    """The target has the host's root, but a /usr/lib/debug of its own. There the file is behind a
    link that leads nowhere if followed from outside."""
    original = build("inlined")
    program = detach_debug_file(original, folder / "inlined", folder / "away/inlined.dbg")
    place = pathlib.Path(f".build-id/{build_id(original)[:2]}/{build_id(original)[2:]}.debug"
                         if way == "build-id" else f".{folder}/inlined.dbg")
    script = f"""
        set -e
        mount -t tmpfs -o mode=755 none /usr/lib/debug
        cd /usr/lib/debug
        mkdir -p {place.parent}
        mv {folder}/away/inlined.dbg kept
        ln -s /usr/lib/debug/kept {place}
        exec "$@"
    """
    target = processes.start_ready("unshare", "--mount", "sh", "-c", script, "sh", *user, program,
                                   1000 * PATIENCE_S)
    snapshot = attach(record, "-p", target.pid, prefix=user)
    go(target)
    catch_up(snapshot, 0.3)
    check_inlined(finish(snapshot))
