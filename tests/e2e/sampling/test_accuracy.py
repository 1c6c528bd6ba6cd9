"""Shares, totals and callers, on programs that know their own and on Debian's."""

import collections
import os
import re
import signal

import pytest

from harness import PATIENCE_S, WORKLOADS, expect_exit, go, run, stolen_ns
from reruns import statistical
from suites import extra

pytestmark = pytest.mark.timed

ONE_CORE = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]


def check_total(total_ns, true_ns, stolen, tolerance=0.05):
    with statistical():
        assert true_ns * (1 - tolerance) <= total_ns <= true_ns * (1 + tolerance) + stolen


def check_split(snapshot, true_ns, stolen):
    report = snapshot.report("threads")
    threads = {row["name"]: 100 * row["total"] / report["total"] for row in report["rows"]}
    check_total(report["total"], true_ns, stolen)
    allowed = 3 + 100 * stolen / true_ns
    for thread, expected, path in [("t60", 60, ["call_sixty", "sixty"]),
                                   ("t30", 30, ["call_thirty", "thirty"]),
                                   ("t10", 10, ["call_ten", "qsort_r", "ten"])]:
        with statistical():
            assert threads[thread] == pytest.approx(expected, abs=allowed)
            assert snapshot.share("work", *path) == pytest.approx(expected, abs=allowed)
    callers = {stack[-2] for stack in snapshot.stacks() if stack[-1] in ("sixty", "thirty")}
    assert callers == {"call_sixty", "call_thirty"}


@pytest.mark.parametrize("pin", [[], extra(ONE_CORE)], ids=["free", "pinned"])
@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_split_of_a_command(record, build, user, backend, pin):
    program, before = build("split"), stolen_ns()
    snapshot = record("--backend", backend, "--", *pin, program, 2500, prefix=user)
    check_split(snapshot, int(snapshot.done.stdout), stolen_ns() - before)
    assert snapshot.info()["backend"] == backend


@pytest.mark.extra
@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_split_of_a_running_process(record, build, processes, user, backend):
    target = processes.start_ready(*user, build("split"), 2500)
    snapshot = record.start("--backend", backend, "-p", target.pid, prefix=user)
    before = stolen_ns()
    go(target)
    true_ns = int(target.stdout.readline())
    assert snapshot.process.wait(PATIENCE_S) == 0
    check_split(snapshot, true_ns, stolen_ns() - before)
    assert snapshot.info()["ended_by"] == "exit"


@pytest.mark.extra
@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_kernel_time_counts(record, user, backend):
    script = "dd if=/dev/zero of=/dev/null bs=1M count=40000 2>/dev/null; times"
    before = stolen_ns()
    snapshot = record("--backend", backend, "--", "bash", "-c", script, prefix=user)
    true_s = sum(60 * int(m) + float(s) for m, s in re.findall(r"(\d+)m([\d.]+)s", snapshot.done.stdout))
    report = snapshot.report("modules")
    check_total(report["total"], true_s * 1e9, stolen_ns() - before, tolerance=0.1)
    assert report["rows"][0]["module"] == "[kernel]"
    with statistical():
        assert report["rows"][0]["self"] > 0.6 * report["total"]


def test_root_sees_kernel_functions_under_their_user_callers(record, needs_root):
    snapshot = record("--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=10000")
    with statistical():
        assert snapshot.share("__libc_start_main", "vfs_read") > 80


@pytest.mark.extra
@pytest.mark.parametrize("kind", ["brief", "lingering", "forker"])
@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_threads_too_brief_for_a_sample_still_count(record, build, user, backend, kind):
    program, before = build("lifecycle"), stolen_ns()
    snapshot = record.start("--backend", backend, "--", *ONE_CORE, program, kind, prefix=user)
    true_ns = int(snapshot.process.stdout.readline())
    if kind == "lingering":
        snapshot.process.terminate()
    expect_exit(snapshot.process, status=128 + signal.SIGTERM if kind == "lingering" else 0)
    check_total(snapshot.report()["total"], true_ns, stolen_ns() - before, 0.2)
    if kind == "forker" and backend == "perf":
        check_total(snapshot.report("functions", "--filter", "forker_work")["total"], 0.87e9,
                    stolen_ns() - before, 0.25)


@pytest.mark.extra
@pytest.mark.parametrize("shells", [0, 2])
def test_children_that_end_with_their_parent_count_once(record, build, processes, shells):
    """The ptrace back end reads the processes' totals only while something on the machine takes new ids."""
    processes.start(build("novelty"))
    command, before = [*ONE_CORE, build("lifecycle"), "family", build("inlined")], stolen_ns()
    snapshot = record("--backend", "ptrace", "--", *["sh", "-c", '"$@"; :', "sh"] * shells, *command)
    check_total(snapshot.report()["total"], int(snapshot.done.stdout), stolen_ns() - before, 0.1)


@pytest.mark.extra
@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_short_bursts_are_not_charged_to_long_ones(record, build, needs_perf, backend):
    snapshot = record("--backend", backend, "--", build("lifecycle"), "bursts")
    with statistical():
        assert snapshot.share("long_burst") == pytest.approx(30, abs=8)


def share_that_reaches_an_entry(snapshot):
    """Entries are told by what they call, since Debian strips their names."""
    def reaches(stack):
        return ("__libc_start_main" in stack[:2] or stack[0] in ("clone", "clone3")
                or stack[0].startswith("ld-linux"))

    stacks = {stack: weight for stack, weight in snapshot.stacks().items()
              if stack not in [("[kernel]",), ("[unsampled]",)]}
    return 100 * sum(w for s, w in stacks.items() if reaches(s)) / sum(stacks.values())


def perf_shares(data):
    """By name, for the functions that have one."""
    text = run("perf", "report", "-i", data, "--stdio", "--no-children", "--sort", "symbol").stdout
    shares = collections.Counter()
    for share, name in re.findall(r"([\d.]+)%\s+\[\.\] (?!0x)(\S+)", text):
        shares[name] += float(share)
    return shares


def outermost_shares(snapshot):
    """perf names no inlined function, so the comparison keeps to modules without DWARF."""
    with_lines = {os.path.basename(module["path"]) for module in snapshot.info()["modules"]
                  if module["symbols"] == "lines"} | {"[kernel]", "[vdso]"}
    report = snapshot.report()
    shares = collections.Counter()
    for row in report["rows"]:
        if row["module"] not in with_lines and not re.search(r"\+0x|@plt|^\[", row["function"]):
            shares[re.sub(r"\(.*", "", row["function"])] += 100 * row["self"] / report["total"]
    return shares


def check_against_perf(snapshot, data):
    """Both sampled the very same run, so they differ by sampling noise alone."""
    ours, theirs = outermost_shares(snapshot), perf_shares(data)
    count = snapshot.info()["samples"]
    with statistical():
        assert count > 500
    for name, share in ours.most_common(5):
        noise = 100 * (2 * share / 100 / count) ** 0.5
        with statistical():
            assert theirs.get(name, 0) == pytest.approx(share, abs=1 + 4 * noise), name
    leader = max((name for name in theirs if name in ours), key=theirs.get)
    with statistical():
        assert ours[leader] > ours.most_common(1)[0][1] / 3


PERF_RECORD = ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", "1009", "-o"]


@pytest.mark.extra
@pytest.mark.parametrize("command", [
    ["sqlite3", ":memory:", f".read {WORKLOADS / 'queries.sql'}"],
    ["/usr/bin/python3", WORKLOADS / "nested.py"],
    ["g++", "-O2", "-c", WORKLOADS / "patterns.cc", "-o", "/dev/null"],
], ids=["sqlite3", "python3", "g++"])
def test_debian_program(record, processes, folder, needs_root, command):
    target = processes.start("sh", "-c", 'read go; exec "$@" >/dev/null', "sh", *command)
    snapshot = record.start("-p", target.pid)
    peer = processes.start(*PERF_RECORD, folder / "perf.data", "-p", target.pid, "-D", "-1",
                           "--control", "fd:0,1")
    peer.stdin.write("enable\n")
    peer.stdin.flush()
    assert "ack" in peer.stdout.readline()
    go(target)
    assert target.wait(PATIENCE_S) == 0
    assert snapshot.process.wait(PATIENCE_S) == 0
    assert peer.wait(PATIENCE_S) == 0
    with statistical():
        assert share_that_reaches_an_entry(snapshot) >= 99
    check_against_perf(snapshot, folder / "perf.data")
    if command[0] == "g++":
        assert {"cc1plus", "as"} <= {row["name"] for row in snapshot.rows("threads")}
    if "python" in command[0]:
        with statistical():
            assert snapshot.share(*["_PyEval_EvalFrameDefault"] * 50) > 90
        assert max(map(len, snapshot.stacks())) >= 250


@pytest.mark.extra
def test_redis_under_load(record, processes, folder, needs_root):
    server, port = processes.start_redis()
    processes.load_redis(port, "-r", 100000, "-P", 16, "-t", "set")
    peer = processes.start(*PERF_RECORD, folder / "perf.data", "-p", server.pid, "--", "sleep", 4)
    snapshot = record("-p", server.pid, "-d", 4)
    assert peer.wait(PATIENCE_S) == 0
    with statistical():
        assert share_that_reaches_an_entry(snapshot) >= 99
        assert snapshot.share("main", "aeMain") >= 98
    check_against_perf(snapshot, folder / "perf.data")
