"""Wall time against a program's own clock, on a quiet core and on a crowded one."""

import os
import re
import signal

import pytest

from harness import PATIENCE_S, expect_exit, expect_line, go
from reruns import statistical
from suites import extra

pytestmark = pytest.mark.timed

WALL = ["--metric", "wall"]
ONE_CORE = ["taskset", "-c", max(os.sched_getaffinity(0))]
OTHER_CORE = ["taskset", "-c", min(os.sched_getaffinity(0))]


@pytest.fixture(params=["quiet", "crowded"])
def core(request, processes):
    """The prefix that puts a command on that core."""
    for _ in range(2 * (request.param == "crowded")):
        processes.start(*ONE_CORE, "sh", "-c", "while :; do :; done")
    return ONE_CORE


def own_times(output):
    return {name: int(time_ns) for name, time_ns in map(str.split, output.splitlines())}


def totals(snapshot, *options):
    return {row["function"]: row["total"] for row in snapshot.rows("functions", "--limit", 0, *WALL, *options)}


def assert_agrees(snapshot, within=0.05):
    found = totals(snapshot)
    for name, time_ns in own_times(snapshot.done.stdout).items():
        with statistical():
            assert found.get(name, 0) == pytest.approx(time_ns, rel=within), f"{name}\n{found}"


def test_the_delay_after_a_wake_up_belongs_to_the_wait(record, build, disk_folder, core, user):
    assert_agrees(record("-c", "wall", "--", *core, build("own_clock"), "log", 8000, prefix=user, cwd=disk_folder))


@pytest.mark.extra
@pytest.mark.parametrize("core", ["crowded"], indirect=True)
def test_a_wait_that_is_mostly_delay_keeps_its_site(record, build, disk_folder, core, ordinary, needs_perf):
    """The kernel no longer says where a woken thread is, and the delay makes waits of all kinds equally long. So
    the figures rest on some 300 polls, and the bound is three standard errors."""
    snapshot = record("-c", "wall", "--", *core, build("own_clock"), "log-and-nap", 6000, prefix=ordinary, cwd=disk_folder)
    assert_agrees(snapshot, 0.15)
    with statistical():
        assert totals(snapshot).get("[unsampled]", 0) < 0.15e9


@pytest.mark.extra
@pytest.mark.parametrize("core", ["crowded"], indirect=True)
def test_a_call_that_has_returned_gets_no_preemptions(record, build, core, user):
    found = totals(record("-c", "wall", "--", *core, build("own_clock"), "spin-after-calls", 3000, prefix=user))
    with statistical():
        assert found.get("check_in", 0) < found["spin_after_calls"] / 10


@pytest.mark.extra
def test_brief_waits_count_beside_long_ones(record, build, core, user):
    assert_agrees(record("-c", "wall", "--", *core, build("own_clock"), "naps", 5000, prefix=user))


@pytest.mark.extra
def test_polls_give_a_nap_none_of_the_brief_waits_beside_it(record, build, user, needs_perf):
    """The naps rest on some 150 polls, and the bound is two standard errors. An ordinary user's questions lack the
    kernel time of their writes."""
    snapshot = record("-c", "wall", "--", build("own_clock"), "ask-and-nap", 7000, prefix=user)
    found, own = totals(snapshot), own_times(snapshot.done.stdout)
    with statistical():
        assert found["nap_a_while"] == pytest.approx(own["nap_a_while"], rel=0.15)
        assert user or found["ask_server"] == pytest.approx(own["ask_server"], rel=0.1)


@pytest.mark.extra
@pytest.mark.parametrize("backend, is_apart", [("perf", False), ("perf", True), ("ptrace", False)])
def test_long_waits_get_none_of_the_brief_ones_at_their_stack(record, needs_perf, backend, is_apart):
    """Perl reads from the socket and from the pipe at one stack, and sleeps in a select. From another core, polls
    hardly ever find it on the socket."""
    script = """use Socket; use Time::HiRes "time"; socketpair A, B, AF_UNIX, SOCK_STREAM, 0; pipe R, W;
        if (!fork) { close A; while (sysread B, $_, 1) { if ($_) { select undef, undef, undef, 0.03; syswrite W, 1 } else { syswrite B, 0 } } exit }
        for ($end = time + 4; time < $end; $sum += time) { syswrite(A, 0), sysread A, $byte, 1 for 1 .. 1000; $sum -= time; syswrite A, 1; sysread R, $byte, 1 }
        close A; wait; print $sum"""
    snapshot = record("-c", "wall", "--backend", backend, "--", *ONE_CORE * is_apart, "perl", "-e", script,
                      prefix=OTHER_CORE * is_apart)
    rows = snapshot.rows("waits", "--limit", 0)
    with statistical():
        assert sum(row["total"] for row in rows if (row["waits_on"] or "").startswith("pipe:")) == pytest.approx(
            float(snapshot.done.stdout) * 1e9, rel=0.1)
    assert snapshot.report("waits", "--object", "timer")["total"] > 0


@pytest.mark.extra
def test_waits_of_several_kinds_keep_their_own_time(record, build, user):
    snapshot = record("-c", "wall", "--", build("own_clock"), "mixed", 5000, prefix=user)
    assert_agrees(snapshot)
    text = " ".join(row["finding"] for row in snapshot.rows("summary"))
    with statistical():
        assert user or float(re.search(r"for ~([\d.]+)% of that time the holder was sleeping, in usleep called from hold_lock", text)[1]) > 85


@pytest.mark.extra
def test_quick_calls_keep_their_time_in_the_kernel_beside_a_blocking_one(record, build, ordinary, needs_perf, disk_folder):
    snapshot = record("-c", "wall", "--", build("own_clock"), "clock-and-log", 5000, prefix=ordinary, cwd=disk_folder)
    assert_agrees(snapshot)


@pytest.mark.extra
def test_a_call_before_a_nap_keeps_its_time_in_the_kernel(record, build, user, needs_perf, disk_folder):
    """No sample shows an ordinary user the writes, and their time must not pass for that of the naps. Nor does one
    show anyone all of a switch, which is a good part of so brief a nap."""
    snapshot = record("-c", "wall", "--", build("own_clock"), "write-and-nap", 3000, prefix=user, cwd=disk_folder)
    assert_agrees(snapshot)


@pytest.mark.parametrize("work, within", [(1000, 0.05), pytest.param(200, 0.15, marks=pytest.mark.extra)])
def test_a_call_that_hands_over_the_cpu_keeps_that_time(record, build, user, work, within):
    """With little work there are too many switches for records, and one window of them stands for the rest.
    An ordinary user often can't tell which call it was."""
    snapshot = record("-c", "wall", "--", *ONE_CORE, build("own_clock"), "questions", 4000, work, prefix=user)
    found, own = totals(snapshot), own_times(snapshot.done.stdout)
    with statistical():
        assert found["prepare"] == pytest.approx(own["prepare"], rel=within)
        assert user or found["ask_server"] == pytest.approx(own["ask_server"], rel=within)


@pytest.mark.parametrize("core", ["crowded"], indirect=True)
def test_only_a_thread_that_a_call_woke_is_handed_the_cpu(record, build, disk_folder, core, user):
    """Only one thread asks questions, so those rest on few polls."""
    snapshot = record("-c", "wall", "--", *core, build("own_clock"), "jobs", 10000, prefix=user, cwd=disk_folder)
    found, own = totals(snapshot), own_times(snapshot.done.stdout)
    with statistical():
        assert found["prepare"] == pytest.approx(own["prepare"], rel=0.05)
        assert found["ask_server"] == pytest.approx(own["ask_server"], rel=0.1)


def test_workers_that_wake_each_other_keep_their_preemptions(record, build, user):
    assert_agrees(record("-c", "wall", "--", *ONE_CORE, build("own_clock"), "workers", 2000, prefix=user))


@pytest.mark.parametrize("backend", ["perf", extra("ptrace")])
def test_a_descriptor_that_was_seen_once_gets_no_other_waits(record, user, needs_perf, backend):
    script = """import os, select
for _ in range(1500):
    ends, poller = os.pipe(), select.poll()
    poller.register(ends[0])
    poller.poll(1)
    for end in ends: os.close(end)"""
    rows = record("-c", "wall", "--backend", backend, "--", "/usr/bin/python3", "-c", script, prefix=user).rows(
        "waits", "--state", "io-wait", "--limit", 0)
    with statistical():
        assert sum(row["total"] for row in rows) > 1.4e9
        assert sum(row["total"] for row in rows if row["waits_on"].startswith("pipe:")) < 0.5e9


@pytest.mark.parametrize("nap_us", [5000, extra(1000)])
def test_a_thread_for_each_request(record, build, user, nap_us):
    assert_agrees(record("-c", "wall", "--backend", "perf", "--", build("own_clock"), "requests", 2000, nap_us, prefix=user))


@pytest.mark.extra
def test_ptrace_estimates_a_thread_for_each_request(record, build, user):
    snapshot = record("-c", "wall", "--backend", "ptrace", "--", build("own_clock"), "requests", 3000, 5000, prefix=user)
    workers = [row for row in snapshot.rows("threads", "--limit", 0, *WALL) if row["tid"] not in (None, 0, row["pid"])]
    assert_agrees(snapshot)
    with statistical():
        assert [row for row in workers if row["total"] > 40e6] == []


@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_no_thread_has_more_time_than_it_lived(record, build, needs_perf, backend):
    snapshot = record("-c", "wall", "--backend", backend, "--", build("own_clock"), "requests", 0, 505000)
    rows = [row for row in snapshot.rows("threads", *WALL) if row["tid"]]
    assert len(rows) == 5
    assert max(row["total"] for row in rows) <= snapshot.info()["duration_ns"]
    steps = snapshot.rows("history", "--limit", 0, *WALL)
    assert [step for step in steps if step["value"] > 5.5 * (step["end_ns"] - step["start_ns"])] == []
    assert_agrees(snapshot)


@pytest.mark.parametrize("backend", ["perf", extra("ptrace")])
def test_no_time_vanishes_while_dprof_is_stopped(record, build, processes, needs_perf, needs_attach, backend):
    target = processes.start_ready(build("own_clock"), "requests", 0, 60_000_000)
    napper = processes.start_ready(build("own_clock"), "ping-pong", 0, 60000)
    go(target)
    go(napper)
    snapshot = record.start("--backend", backend, "-p", f"{target.pid},{napper.pid}", "-d", 2.5)
    snapshot.wait_until_longer_than(0.2)
    snapshot.process.send_signal(signal.SIGSTOP)
    processes.start("sleep", 1).wait()
    snapshot.process.send_signal(signal.SIGCONT)
    assert snapshot.process.wait(PATIENCE_S) == 0
    info = snapshot.info()
    rows = [row for row in snapshot.rows("threads", *WALL) if row["live"]]
    assert len(rows) == 6
    with statistical():
        assert [row["total"] for row in rows] == pytest.approx([info["duration_ns"]] * 6, rel=0.05)
    assert "dprof was held up" in " ".join(info["notices"])
    steps = snapshot.rows("history", "--limit", 0, *WALL)
    assert [step for step in steps if step["value"] > 9 * (step["end_ns"] - step["start_ns"])] == []


@pytest.mark.parametrize("rest_s", [0, extra(0.5)])
def test_time_whose_samples_were_lost_goes_to_no_wait(record, build, processes, user, needs_perf, rest_s):
    """The thread runs for 1.5 s while dprof is stopped, and is blocked otherwise."""
    snapshot = record.start("-c", "wall", "--", build("moods"), prefix=user)
    snapshot.wait_until_longer_than(0.5)
    snapshot.process.send_signal(signal.SIGSTOP)
    snapshot.process.stdin.write("spike\n")
    snapshot.process.stdin.flush()
    expect_line(snapshot.process, "done")
    processes.start("sleep", rest_s).wait()
    snapshot.process.send_signal(signal.SIGCONT)
    snapshot.wait_until_longer_than(3)
    expect_exit(snapshot.process)
    info = snapshot.info()
    assert info["lost"] > 0
    assert "or is CPU time whose samples were lost" in " ".join(snapshot.report("waits")["unseen"])
    with statistical():
        assert snapshot.report("waits")["total"] == pytest.approx(info["duration_ns"], rel=0.05)
        assert snapshot.report("waits", "--state", "runnable")["total"] < 0.1e9
        assert totals(snapshot)["calm"] < info["duration_ns"] - 1.4e9


def test_threads_that_switch_too_often_for_records(record, build, user):
    snapshot = record("-c", "wall", "--", build("own_clock"), "ping-pong", 1500, 1500, prefix=user)
    players = [row for row in snapshot.rows("threads", *WALL) if row["tid"] not in (None, 0, row["pid"])]
    assert min(row["context_switches"] for row in players) > 10000
    assert "Waits were polled" in snapshot.output("report", "--view", "waits", "--to", "1.4s")
    found, own = totals(snapshot), own_times(snapshot.done.stdout)
    with statistical():
        assert [row["total"] for row in players] == pytest.approx([own["play"] / 2] * 2, rel=0.05)
        assert found["nap_long"] == pytest.approx(own["nap_long"], rel=0.05)


def test_ptrace_does_not_guess_why_a_thread_waited_for_a_cpu(record, build, processes, disk_folder, needs_attach):
    """Only switch records tell a preemption from the delay after a wake-up."""
    for _ in range(2):
        processes.start(*ONE_CORE, "sh", "-c", "while :; do :; done")
    snapshot = record("-c", "wall", "--backend", "ptrace", "--", *ONE_CORE, build("own_clock"), "naps", 2000)
    found = totals(snapshot)
    for name, time_ns in own_times(snapshot.done.stdout).items():
        with statistical():
            assert found[name] <= 1.3 * time_ns, name
    with statistical():
        assert snapshot.report("waits")["total"] == pytest.approx(2e9, rel=0.07)
        assert "is in waits for a CPU whose stack wasn't seen" in " ".join(snapshot.report("waits")["unseen"])


@pytest.mark.parametrize("collected", ["wall,io", extra("wall,syscalls")])
def test_preemption_in_a_call_is_not_slow_io(record, build, processes, folder, needs_root, collected):
    for _ in range(2):
        processes.start(*ONE_CORE, "sh", "-c", "while :; do :; done")
    snapshot = record("-c", collected, "--", *ONE_CORE, build("own_clock"), "cache", 1500, cwd=folder)
    [row] = [row for row in snapshot.rows("io") if row["name"].endswith("/cached")]
    with statistical():
        assert row["time_ns"] == pytest.approx(own_times(snapshot.done.stdout)["write_blocks"], rel=0.2)
