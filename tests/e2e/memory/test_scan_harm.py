"""A scan stops the target, and must leave it as it was."""

import os
import pathlib
import re
import signal
import time

import pytest

import attaching
from harness import expect_exit, expect_line, state_of, suspend, tracer_of, wait_for
from reruns import statistical
from suites import extra

pytestmark = pytest.mark.usefixtures("needs_attach")


def scan(record, pid):
    return record("--scan", "-d", 0.1, "-p", pid).info()


@pytest.mark.parametrize("mode", ["malloc", "vectors", "epoll", "sleep", *map(extra, ["dlopen", "read", "invited-handler", "filtered"])])
def test_a_scanned_program_goes_on(record, build, processes, mode):
    target = attaching.start_patient(processes, build("patient"), mode)
    assert all(scan(record, target.pid)["scan"] for _ in range(3))
    attaching.assert_unharmed(target)


@pytest.mark.timed
@pytest.mark.parametrize("kind", ["epoll", "write", *map(extra, ["signal", "receive", "terminal", "poll", "sleep", "wait-all"])])
def test_a_wait_ends_when_it_would_have(record, build, processes, folder, kind):
    """Either the scan knows when the wait began, or it waits for its end."""
    target = processes.start(build("one_wait"), kind, 1200, cwd=folder)
    expect_line(target, "ready")
    time.sleep(0.3)
    scan(record, target.pid)
    length_ms = int(expect_exit(target))
    with statistical():
        assert 1195 <= length_ms < 1300


def test_a_stopped_process_stays_stopped(record, build, processes):
    target = attaching.start_patient(processes, build("patient"), "malloc")
    suspend(target)
    assert scan(record, target.pid)["scan"]
    wait_for(lambda: state_of(target.pid) == "T")
    target.send_signal(signal.SIGCONT)
    attaching.assert_unharmed(target)


def hold_in_pause(record, target):
    """Returns dprof, stopped at a moment at which it has the target paused."""
    profiler = record.start("--scan", "-d", 0.5, "-p", target.pid).process
    while True:
        wait_for(lambda: state_of(target.pid) == "t" or profiler.poll() is not None)
        profiler.send_signal(signal.SIGSTOP)
        time.sleep(0.2)
        if state_of(target.pid) == "t":
            return profiler
        assert profiler.poll() is None, "the pause was over before it was seen"
        profiler.send_signal(signal.SIGCONT)


@pytest.mark.timed
@pytest.mark.parametrize("fate", ["killed", "killed with its tracer", "left stopped"])
def test_the_pause_ends_without_dprof(record, build, processes, fate):
    target = processes.start(build("lost"), "large", 512)
    expect_line(target, "done")
    profiler = hold_in_pause(record, target)
    for pid in {"killed": [profiler.pid], "killed with its tracer": [tracer_of(profiler.pid), profiler.pid]}.get(fate, []):
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: state_of(target.pid) == "S", patience_s=3)
    expect_exit(target)


def test_a_process_that_waits_at_its_exit_goes_when_dprof_is_killed(record, build):
    snapshot = record.start("--scan", "--", "sh", "-c", f"echo $$; exec {build('lost')} large 1")
    pid = int(snapshot.process.stdout.readline())
    assert snapshot.process.stdout.readline() == "done\n"
    snapshot.process.kill()
    snapshot.process.stdin.close()
    wait_for(lambda: state_of(pid) in (None, "Z"), patience_s=10)


def test_pages_that_a_child_shares_stay_shared(record, build, processes):
    def private_kib():
        return int(re.search(r"Private_Dirty: +(\d+)", pathlib.Path(f"/proc/{target.pid}/smaps_rollup").read_text())[1])

    target = processes.start(build("lost"), "large", 64, "fork")
    expect_line(target, "done")
    assert "2 processes" in scan(record, target.pid)["scan"]
    assert private_kib() < 2048
