"""CPU time against getrusage, where samples alone fall short; and work that could fall into step
with them."""

import os
import re

import pytest

from harness import PATIENCE_S, go, stolen_ns
from reruns import statistical
from suites import extra

pytestmark = pytest.mark.timed

BACKENDS = pytest.mark.parametrize("backend", ["perf", "ptrace"])
CPUS = sorted(os.sched_getaffinity(0))


def check_total(snapshot, true_ns, before):
    stolen = (stolen_ns() - before) / true_ns
    with statistical():
        assert 0.97 < snapshot.report()["total"] / true_ns < 1.03 + stolen


@pytest.mark.parametrize("kind", ["forks", *map(extra, ["threads", "shell", "turns"])])
def test_total_of_a_command(record, build, user, kind):
    program, before = build("churn"), stolen_ns()
    snapshot = record("--backend", "perf", "--", program, kind, prefix=user)
    check_total(snapshot, int(snapshot.done.stdout), before)


@BACKENDS
def test_total_of_a_short_command(record, build, user, backend):
    """The last round of each thread, and /proc's rounding, are each several percent of it."""
    program, before = build("churn"), stolen_ns()
    snapshot = record("--backend", backend, "-c", "cpu", "--", program, "team", 150, prefix=user)
    check_total(snapshot, int(snapshot.done.stdout), before)


@pytest.mark.extra
@pytest.mark.parametrize("kind", ["threads", "shell", "zombie"])
@BACKENDS
def test_total_of_a_running_process(record, build, processes, needs_attach, backend, kind):
    target = processes.start_ready(build("churn"), kind)
    snapshot, before = record.start("--backend", backend, "-p", target.pid), stolen_ns()
    go(target)
    assert snapshot.process.wait(PATIENCE_S) == 0
    check_total(snapshot, int(target.stdout.readline()), before)


@pytest.mark.extra
@pytest.mark.parametrize("kind, length_ms", [("ignoring", 60), ("disowning", 60), ("reaping", 600)])
@BACKENDS
def test_children_that_are_in_no_total_are_admitted(record, build, backend, kind, length_ms):
    snapshot = record("--backend", backend, "-c", "cpu", "--", build("churn"), kind, length_ms)
    for view in "functions", "threads", "summary":
        gaps = " ".join(snapshot.report(view)["unseen"])
        assert bool(re.search(r"too low: churn \(\d+\) doesn't wait for its children", gaps)) == (kind != "reaping"), gaps


@pytest.mark.extra
def test_a_child_that_is_in_no_total_hides_no_brief_threads(record, build):
    program, before = build("churn"), stolen_ns()
    snapshot = record("--backend", "ptrace", "--", program, "bereaved")
    check_total(snapshot, int(snapshot.done.stdout) + 400_000_000, before)


@pytest.mark.extra
def test_advice_under_ptrace_is_not_to_use_ptrace(record, build):
    for command, advice in [([build("churn"), "threads"], "has no caller; ptrace finds no page faults"),
                            (["busybox", "awk", "BEGIN { while (i++ < 5e6); }"], "code needs unwind tables")]:
        text = record("--backend", "ptrace", "--", *command).output("report", "--view", "summary")
        assert advice in text, text
        assert "--backend ptrace" not in text, text
        assert "as root" not in text, text


@pytest.mark.extra
@pytest.mark.parametrize("backend, options, allowed", [("perf", [], 0.16), ("ptrace", ["-F", 499], 0.31)])
def test_threads_of_a_millisecond_get_their_share(record, build, user, backend, options, allowed):
    """The two functions do the same work. What starting the threads adds depends on the machine."""
    program, before = build("churn"), stolen_ns()
    snapshot = record("--backend", backend, *options, "--", program, "halves", 4000, prefix=user)
    check_total(snapshot, int(snapshot.done.stdout), before)
    with statistical():
        assert snapshot.share("start_thread", "brief_work") == pytest.approx(snapshot.share("persistent_work"), rel=allowed)
        assert snapshot.share("persistent_work") > 20


def first_share(snapshot, first, second, *options):
    shares = [snapshot.share(name, options=options) for name in (first, second)]
    return 100 * shares[0] / sum(shares)


@pytest.mark.extra
@pytest.mark.parametrize("backend, kind, multiple", [
    ("perf", "spin", 1), ("perf", "thread", 1), ("perf", "spin", 3), ("ptrace", "spin", 1)])
def test_work_with_the_sampling_period(record, build, needs_perf, backend, kind, multiple):
    """The rate is out of step with the kernel's tick, at which other programs preempt this one."""
    snapshot = record("--backend", backend, "-F", 970, "--", build("periodic"), kind, 10**9 // 970 * multiple, 1500)
    with statistical():
        assert first_share(snapshot, "first", "second") == pytest.approx(50, abs=6)


@pytest.mark.extra
def test_waits_with_the_sampling_period(record, build):
    snapshot = record("--", build("periodic"), "wait", 10_000_000, 2500)
    with statistical():
        assert first_share(snapshot, "first_wait", "second_wait", "--metric", "wall") == pytest.approx(50, abs=10)


@pytest.mark.extra
def test_a_short_wait_in_step_with_the_ticks(record, build):
    snapshot = record("--", build("periodic"), "blink", 600_000_000, 3000)
    with statistical():
        assert first_share(snapshot, "first_wait", "second_wait", "--metric", "wall", "--from", "0.7s") == pytest.approx(95, abs=2)


def check_split(snapshot, before):
    check_total(snapshot, int(snapshot.done.stdout), before)
    assert snapshot.info()["ended_by"] == "exit"
    with statistical():
        assert snapshot.share("work", "sixty") == pytest.approx(60, abs=5)


@pytest.mark.extra
@pytest.mark.parametrize("online", [str(CPUS[0]), "0-4095"], ids=["too few", "too many"])
def test_a_false_list_of_cpus(record, build, folder, needs_root, online):
    (folder / "online").write_text(f"{online}\n")
    script = f'mount --bind {folder}/online /sys/devices/system/cpu/online && exec "$@"'
    program, before = build("split"), stolen_ns()
    check_split(record("--backend", "perf", "--", "taskset", "-c", CPUS[-1], program, 1000,
                       prefix=["unshare", "--mount", "sh", "-c", script, "sh"]), before)


def confined_to_one_cpu(folder):
    """Neither the list, nor dprof's affinity, nor the first process's, tells of any other."""
    (folder / "online").write_text(f"{CPUS[0]}\n")
    script = f'mount --bind {folder}/online /sys/devices/system/cpu/online && exec "$@"'
    return ["taskset", "-c", CPUS[0], "unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", script, "sh"]


@pytest.mark.extra
def test_a_cpu_that_turns_up_later(record, build, folder, needs_root):
    program, before = build("split"), stolen_ns()
    snapshot = record("--backend", "perf", "--", "taskset", "-c", CPUS[-1], program, 1500,
                      prefix=confined_to_one_cpu(folder))
    with statistical():
        assert snapshot.report()["total"] == pytest.approx(int(snapshot.done.stdout), abs=45e6 + stolen_ns() - before)
        assert snapshot.share("work") > 80.0


@pytest.mark.extra
def test_an_exit_on_an_unknown_cpu_ends_the_recording(record, folder, needs_root):
    snapshot = record("--backend", "perf", "--", "taskset", "-c", CPUS[-1], "true", prefix=confined_to_one_cpu(folder))
    assert snapshot.info()["ended_by"] == "exit"


@pytest.mark.extra
@pytest.mark.parametrize("offset", ["-1 700000000", "0 300000000", "1000 0"])
def test_in_a_time_namespace(record, build, needs_root, offset):
    """unshare(1) takes only whole seconds."""
    enter = f"""if True:
        import ctypes, os, sys
        assert ctypes.CDLL(None).unshare(0x80) == 0
        with open("/proc/self/timens_offsets", "w") as offsets: offsets.write("monotonic {offset}")
        sys.exit(os.spawnv(os.P_WAIT, sys.argv[1], sys.argv[1:]))"""
    program, before = build("split"), stolen_ns()
    snapshot = record("--backend", "perf", "--", program, 1000, prefix=["/usr/bin/python3", "-c", enter])
    check_split(snapshot, before)
    assert snapshot.info()["lost"] == 0
