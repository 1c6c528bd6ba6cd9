"""System calls: sampled for anyone, and counted as strace counts them."""

import os
import signal

import pytest

from harness import BUILD, PATIENCE_S, SOURCE, WORKLOADS, run, state_of, wait_for
from reruns import statistical
from suites import extra


def counted_by_strace(folder, *command, **options):
    run("strace", "-f", "-c", "-U", "name,calls,errors", "-o", folder / "counts", *command, **options)
    rows = [line.split() for line in (folder / "counts").read_text().splitlines()]
    rows = [row for row in rows if row[1].isdigit() and row[0] != "total"]
    return {name: (int(calls), int(errors[0]) if errors else 0) for name, calls, *errors in rows}


def counted(snapshot):
    return {row["name"]: (row["calls"], row["errors"]) for row in snapshot.rows("syscalls", "--limit", 0) if row["calls"]}


@pytest.mark.parametrize("command", [
    ["tar", "cf", "sources.tar", "-C", SOURCE, "src", "docs"],
    extra(["sqlite3", "data.db", f".read {WORKLOADS / 'queries.sql'}"]),
    extra(["sh", "-c", "cd /missing 2>/dev/null; exec ls /"])], ids=["tar", "sqlite3", "exec"])
def test_counts_and_errors_are_those_of_strace(record, folder, needs_root, command):
    for side in "ab":
        (folder / side).mkdir()
    snapshot = record("-c", "syscalls", "--", *command, cwd=folder / "a")
    assert counted(snapshot) == counted_by_strace(folder, *command, cwd=folder / "b")
    assert snapshot.report("syscalls")["unseen"] == []


@pytest.mark.extra
def test_32_bit_calls_have_their_own_names(record, build, folder, needs_root):
    command = [build("own_clock", "-m32"), "cache", 0]
    assert counted(record("-c", "syscalls", "--", *command, cwd=folder))["mmap2"] == \
        counted_by_strace(folder, *command, cwd=folder)["mmap2"]


@pytest.mark.timed
def test_threads_and_children_have_times_and_stacks(record, build, needs_root):
    snapshot = record("-c", "wall,syscalls", "--", build("blockers"), "chain")
    naps = {row["name"]: row for row in snapshot.rows("syscalls")}["clock_nanosleep"]
    assert naps["calls"] == 40
    assert 20e6 * 0.88 <= naps["p50_ns"] <= naps["p99_ns"] <= naps["max_ns"] < naps["time_ns"]
    with statistical():
        assert naps["time_ns"] == pytest.approx(40 * 20e6, rel=0.1)
        assert snapshot.share("think", options=["--metric", "syscall-time", "--object", "nanosleep"]) > 90
        assert snapshot.share("await_reply", options=["--metric", "syscall-count", "--object", "read"]) > 40


@pytest.mark.timed
def test_a_call_from_before_the_attach_has_its_time(record, build, processes, needs_root):
    target = processes.start_ready(build("own_clock"), "requests", 0, 60_000_000)
    snapshot = record("-c", "wall,syscalls", "-p", target.pid, "-d", 0.6)
    [row] = snapshot.rows("syscalls")
    assert (row["name"], row["calls"]) == ("read", 0)
    with statistical():
        assert row["time_ns"] == pytest.approx(0.6e9, rel=0.1)


@pytest.mark.timed
def test_anyone_gets_sampled_times(record, build, user):
    snapshot = record("-c", "wall", "--", build("blockers"), "chain", prefix=user)
    rows = {row["name"]: row for row in snapshot.rows("syscalls")}
    assert (rows["read"]["calls"], rows["read"]["p99_ns"]) == (None, None)
    with statistical():
        assert [rows["read"]["time_ns"], rows["clock_nanosleep"]["time_ns"]] == pytest.approx([1.6e9, 0.8e9], rel=0.1)
    assert not snapshot.report("syscalls")["exact"]
    assert "think" in snapshot.output("report", "--view", "syscall-stacks")


@pytest.mark.timed
def test_time_on_a_cpu_counts_for_its_call(record, build, folder, needs_root):
    snapshot = record("-c", "wall", "--", build("own_clock"), "cache", 500, cwd=folder)
    with statistical():
        assert snapshot.rows("syscalls")[0]["name"] == "pwrite64"
        assert snapshot.rows("syscalls")[0]["time_ns"] > 0.35e9


def test_a_call_that_enters_by_a_helper_has_its_time(record, needs_root):
    script = """import os, time
zero, block, end = os.open("/dev/zero", os.O_RDONLY), bytearray(1 << 20), time.process_time() + 0.4
while time.process_time() < end: os.readv(zero, [block])"""
    times = {row["name"]: row["time_ns"] for row in record("-c", "wall", "--", "/usr/bin/python3", "-c", script).rows("syscalls")}
    assert times["readv"] > 0.2e9


@pytest.mark.parametrize("call, script", [("clock_nanosleep", "ctypes.CDLL(None).sleep(600)"),
                                          extra("poll", "select.poll().poll(600000)"),
                                          extra("futex", "threading.Event().wait(600)")])
def test_a_wait_keeps_its_call_after_a_stop(record, processes, needs_attach, call, script):
    target = processes.start("/usr/bin/python3", "-c", f"import ctypes, select, threading; print(flush=True); {script}")
    target.stdout.readline()
    for sent, state in (0, "S"), (signal.SIGSTOP, "T"), (signal.SIGCONT, "S"):
        os.kill(target.pid, sent)
        wait_for(lambda: state_of(target.pid) == state)
    assert [row["name"] for row in record("-c", "wall", "-p", target.pid, "-d", 0.3).rows("syscalls")] == [call]


def test_counting_is_refused_without_root(dprof, folder, ordinary):
    done = run(*ordinary, dprof, "record", "-o", folder / "out", "-c", "syscalls", "--", "touch", folder / "ran", status=1)
    assert "`-c syscalls` needs root" in done.stderr
    assert not (folder / "ran").exists()


def test_all_leaves_counting_out(record):
    assert "syscall-count" not in record("-c", "all", "--", "true").info()["metrics"]


@pytest.mark.extra
@pytest.mark.timed
def test_the_io_of_go(record, tools, disk_folder, needs_root):
    run("go", "build", "-o", tools / "files", WORKLOADS / "waiting/files.go", timeout=5 * PATIENCE_S,
        env={**os.environ, "GOCACHE": BUILD / "go-cache", "CGO_ENABLED": "0"})
    sampled, traced = ({row["name"]: row for row in record(*options, "--", "sh", "-c", f"sleep 1 | {tools / 'files'}", cwd=disk_folder)
                        .rows("io")}[f"{disk_folder}/ledger"] for options in ([], ["-c", "wall,syscalls"]))
    assert sampled["writes"] is None
    assert (traced["writes"], traced["write_bytes"], traced["syncs"]) == (3000, 300_000, 3000)
    with statistical():
        assert 0.2 * traced["time_ns"] < sampled["time_ns"] < 2 * traced["time_ns"]


COPIER = """
import os, time
source, target, (out, into) = os.open("source", os.O_RDONLY), os.open("target", os.O_WRONLY | os.O_CREAT), os.pipe()
os.copy_file_range(source, target, 100)
os.sendfile(target, source, None, 200)
os.splice(source, into, 400)
os.splice(out, target, 400)
time.sleep(0.3)
"""


@pytest.mark.parametrize("collected", ["syscalls", extra("io")])
def test_a_copy_is_a_read_and_a_write(record, folder, needs_root, collected):
    (folder / "source").write_bytes(bytes(1000))
    rows = {row["name"]: row for row in record("-c", collected, "--", "/usr/bin/python3", "-c", COPIER, cwd=folder).rows("io", "--limit", 0)}
    source, target = rows[f"{folder}/source"], rows[f"{folder}/target"]
    assert (source["reads"], source["read_bytes"], source["time_ns"]) == (3, 700, 0)
    assert (target["writes"], target["write_bytes"]) == (3, 700)


def test_the_kept_snapshot_of_version_2_reads_the_same(dprof):
    path = SOURCE / "tests/data/version-2-waits"
    shown = [run(dprof, "report", f"{path}.dprof", "--format", "csv", *options).stdout
             for options in (["--view", "waits"], ["--view", "locks"], ["--view", "syscalls"],
                             ["--view", "functions", "--metric", "wait-blame"])]
    assert "".join(shown) == path.with_suffix(".csv").read_text()
