"""Awkward targets and awkward conditions for the sampler."""

import os
import random
import shutil
import signal
import time

import pytest

from harness import PATIENCE_S, go, run, state_of, wait_for
from reruns import statistical
from suites import extra

pytestmark = pytest.mark.timed


def stop_and_finish(snapshot):
    snapshot.process.send_signal(signal.SIGINT)
    assert snapshot.process.wait(PATIENCE_S) == 0


@pytest.mark.extra
@pytest.mark.parametrize("limit", [256, 4096])
def test_more_threads_than_descriptors(record, build, processes, user, limit):
    target = processes.start_ready(*user, build("crowd"))
    limit *= max(1, os.cpu_count() // 2) if limit > 256 else 1
    snapshot = record.start("-p", target.pid, prefix=["prlimit", f"--nofile={limit}", *user])
    go(target)
    assert target.stdout.readline() == "done\n"
    stop_and_finish(snapshot)
    info, rows = snapshot.info(), snapshot.rows("threads")
    busy = [row["total"] for row in rows if row["name"] == "busy"]
    idle = [row["total"] for row in rows if row["name"] == "idle"]
    assert len(busy) == len(idle) == 170
    assert min(busy) > 0
    with statistical():
        assert sum(busy) == pytest.approx(1.7e9, rel=0.2)
        assert sum(idle) < 0.01 * sum(busy)
    if limit == 256:
        assert 0 < info["uncovered_threads"] < 300
        assert "ulimit -n" in " ".join(info["notices"])
        assert f"{info['uncovered_threads']} of 341 threads not sampled" in snapshot.output("report")
        with statistical():
            assert snapshot.share("[unsampled]") > 10
    else:
        # Each thread leaves part of a period unsampled on every CPU that it has run on.
        assert info["uncovered_threads"] == 0
        with statistical():
            assert snapshot.share("crowd_work") > 65


@pytest.mark.extra
def test_rings_shrink_and_then_name_the_limit(dprof, record, build, processes, ordinary):
    target = processes.start_ready(*ordinary, build("steady"))
    confined = ["prlimit", "--memlock=0", *ordinary]
    first = record.start("--backend", "perf", "-p", target.pid, prefix=confined)
    first.wait_until_longer_than(0.5)
    with statistical():
        assert first.share("work", "major") > 30

    # The first one now holds this user's whole allowance.
    refused = run(*confined, dprof, "top", "--backend", "perf", "-p", target.pid, status=1)
    assert "ulimit -l" in refused.stderr
    assert "perf_event_mlock_kb" in refused.stderr
    assert record("-p", target.pid, "-d", "300ms", prefix=confined).info()["backend"] == "ptrace"

    small = record("--backend", "perf", "-p", target.pid, "-d", 1,
                   prefix=["prlimit", f"--memlock={140 * 1024 * os.cpu_count()}", *ordinary])
    with statistical():
        assert small.share("work", "major") > 30


@pytest.mark.parametrize("kind", ["deep", extra("huge")])
def test_stacks_past_the_copy_are_marked(record, build, needs_perf, kind):
    snapshot = record("--", build("stacks"), kind)
    info = snapshot.info()
    with statistical():
        assert snapshot.share("[truncated]", "awkward_work") == pytest.approx(66.7, abs=5)
        assert snapshot.share("_start", "main", "shallow_work") == pytest.approx(33.3, abs=5)
    assert {s[0] for s in snapshot.stacks() if "awkward_work" in s} == {"[truncated]"}
    assert f"{100 * info['truncated'] / info['samples']:.1f}% truncated" in snapshot.output("report")


@pytest.mark.extra
@pytest.mark.parametrize("kind, through, options", [
    ("medium", "recurse", []),
    ("medium", "recurse", ["-F", 5000]),  # the copy starts short, and has to grow
    ("untouched", "untouched_frame", []),
    ("realigned", "realigned_frame", []),
    ("register", "through_rbx", []),
    ("deep", "recurse", ["--backend", "ptrace"]),
])
def test_awkward_stacks_reach_main(record, build, needs_perf, kind, through, options):
    snapshot = record(*options, "--", build("stacks", "-fno-stack-clash-protection"), kind)
    whole = snapshot.share("_start", "main", through, "awkward_work")
    with statistical():
        assert whole > 0.7 * snapshot.share("awkward_work") > 40


@pytest.mark.extra
@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_dprof_is_stopped_for_two_seconds(record, build, processes, user, backend):
    target = processes.start_ready(*user, build("steady"))
    snapshot = record.start("--backend", backend, "-F", 499, "-p", target.pid, prefix=user)
    snapshot.wait_until_longer_than(1)
    snapshot.process.send_signal(signal.SIGSTOP if backend == "perf" else signal.SIGTSTP)
    wait_for(lambda: state_of(snapshot.process.pid) == "T")
    time.sleep(2)
    assert "t" not in {state_of(tid) for tid in os.listdir(f"/proc/{target.pid}/task")}
    snapshot.process.send_signal(signal.SIGCONT)
    snapshot.wait_until_longer_than(4)
    stop_and_finish(snapshot)
    info = snapshot.info()
    with statistical():
        assert 300 < info["lost"] < 1500
    assert f"{info['lost']:,} lost" in snapshot.output("report")
    with statistical():
        assert snapshot.share("major", options=["--thread", "worker"]) == pytest.approx(75, abs=7)
    assert not any("lowered" in notice for notice in info["notices"])


@pytest.mark.extra
def test_rate_drops_when_dprof_cannot_keep_up(record, steady, needs_perf):
    snapshot = record.start("-F", 4000, "-p", steady.pid)
    for _ in range(8):
        snapshot.process.send_signal(signal.SIGSTOP)
        time.sleep(0.25)
        snapshot.process.send_signal(signal.SIGCONT)
        time.sleep(0.12)
    stop_and_finish(snapshot)
    assert "the rate was lowered to 2000 Hz, because dprof could not keep up" in snapshot.info()["notices"]
    assert "4000 Hz" not in snapshot.output("report")
    with statistical():
        assert snapshot.share("major", options=["--thread", "worker"]) == pytest.approx(75, abs=7)


@pytest.mark.extra
@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_first_thread_has_exited(record, build, processes, user, backend):
    target = processes.start_ready(*user, build("lifecycle"), "first-exits")
    wait_for(lambda: state_of(target.pid) == "Z")
    snapshot = record.start("--backend", backend, "-p", target.pid, prefix=user)
    go(target)
    assert snapshot.process.wait(PATIENCE_S) == 0
    with statistical():
        assert snapshot.share("survive", "survivor_work") > 90


@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_children_are_followed_under_their_own_modules(record, build, processes, user, backend):
    target = processes.start_ready(*user, build("lifecycle"), "family", build("inlined"))
    snapshot = record.start("--backend", backend, "-p", target.pid, prefix=user)
    go(target)
    assert target.stdout.readline() == "ready\n"
    go(target)
    assert snapshot.process.wait(PATIENCE_S) == 0
    modules = {row["function"]: row["module"] for row in snapshot.rows()}
    for function, module in [("parent_work", "lifecycle"), ("child_work", "lifecycle"),
                             ("hidden_work", "inlined")]:
        assert modules[function] == module
        with statistical():
            assert snapshot.share("main", function) == pytest.approx(33.3, abs=6)
    assert len({row["pid"] for row in snapshot.rows("threads") if row["pid"]}) == 3


@pytest.mark.extra
@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_exec_from_a_second_thread(record, build, user, backend):
    snapshot = record("--backend", backend, "--", build("lifecycle"), "thread-execs",
                      build("inlined"), prefix=user)
    with statistical():
        assert snapshot.share("main", "parent_work") == pytest.approx(50, abs=7)
        assert snapshot.share("main", "hidden_work") == pytest.approx(50, abs=7)


@pytest.mark.extra
def test_children_that_exist_already_are_included(record, build, processes, needs_attach):
    shell = processes.start_ready("sh", "-c", f"{build('steady')}; true")
    with statistical():
        assert record("-p", shell.pid, "-d", 1).share("work", "major") > 40


def test_several_pids(record, build, processes, steady):
    other = processes.start_ready(build("steady"))
    rows = record("-p", f"{steady.pid},{other.pid}", "-d", 1).rows("threads")
    assert {row["pid"] for row in rows if row["name"] == "worker" and row["total"]} == {steady.pid, other.pid}


@pytest.mark.extra
@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_a_stranger_with_a_reused_pid_is_not_sampled(dprof, record, build, needs_root, backend):
    """In a PID namespace of its own, a script hands the id of one of two targets to a stranger while
    dprof is stopped."""
    snapshot = record.new_snapshot()
    script = f"""
        sleep 60 & keeper=$!
        sleep 60 & victim=$!
        {dprof} record --backend {backend} -o {snapshot.path} -d 2 -p $keeper,$victim & profiler=$!
        until [ -s {snapshot.path} ]; do sleep 0.05; done
        kill -STOP $profiler; kill $victim; wait $victim
        echo $((victim - 1)) > /proc/sys/kernel/ns_last_pid
        {build("steady")} & [ $! = $victim ] || exit 9
        sleep 0.4; kill -CONT $profiler; wait $profiler
    """
    run("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script)
    report = snapshot.report("threads")
    assert {row["name"] for row in report["rows"] if row["pid"]} == {"sleep"}
    with statistical():
        assert report["total"] < 50e6


def test_ptrace_does_not_interrupt_waits(record, build, processes, needs_attach):
    target = processes.start_ready(build("touchy"))
    snapshot = record("--backend", "ptrace", "-F", 999, "-d", 3, "-p", target.pid)
    go(target)
    _, expired, failed = map(int, target.stdout.readline().split())
    with statistical():
        assert snapshot.share("wait_in_turns") > 0
    assert failed == 0
    assert expired > 1000


@pytest.mark.extra
def test_killing_dprof_under_ptrace_loses_no_signal(record, build, processes, needs_attach):
    target = processes.start_ready(build("touchy"))
    chance, sent = random.Random(1), 0
    for _ in range(20):
        snapshot = record.start("--backend", "ptrace", "-F", 1999, "-p", target.pid)
        for _ in range(chance.randrange(20, 200)):
            target.send_signal(signal.SIGRTMIN)
            sent += 1
            time.sleep(0.0002)
        snapshot.process.kill()
        snapshot.process.wait()
        assert not {"t", "T"} & {state_of(tid) for tid in os.listdir(f"/proc/{target.pid}/task")}
    go(target)
    assert int(target.stdout.readline().split()[0]) == sent


def test_a_stop_by_the_user_stays_under_ptrace(record, steady):
    snapshot = record.start("--backend", "ptrace", "-F", 1999, "-p", steady.pid)
    threads = os.listdir(f"/proc/{steady.pid}/task")
    for _ in range(20):
        steady.send_signal(signal.SIGSTOP)
        wait_for(lambda: {state_of(tid) for tid in threads} == {"T"})
        time.sleep(0.01)
        assert {state_of(tid) for tid in threads} == {"T"}
        steady.send_signal(signal.SIGCONT)
        time.sleep(0.01)
    stop_and_finish(snapshot)
    assert "R" in {state_of(tid) for tid in threads}


@pytest.mark.extra
def test_ptrace_samples_a_thread_that_lives_in_the_kernel(record):
    snapshot = record("--backend", "ptrace", "--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=400")
    assert "400+0 records in" in snapshot.done.stderr
    assert not snapshot.info()["notices"]
    stacks = snapshot.stacks()
    in_read = sum(weight for stack, weight in stacks.items() if stack[-1] == "[kernel]" and any("read" in name for name in stack))
    with statistical():
        assert in_read / sum(stacks.values()) > 0.8


@pytest.mark.extra
def test_modules_get_descriptors_when_threads_want_them_all(record, build, processes, folder, needs_perf,
                                                            needs_attach):
    libraries = [shutil.copy(build("plugin", "-shared", "-fPIC"), folder / f"{i}.so") for i in range(70)]
    target = processes.start_ready("/usr/bin/python3", "-u", "-c", f"""if True:
        import ctypes, threading, time
        plugins = [ctypes.CDLL(path) for path in {list(map(str, libraries))}]
        for _ in range(200): threading.Thread(target=time.sleep, args=[60], daemon=True).start()
        input("ready\\n")
        for plugin in plugins: plugin.plugin_run(10)""")
    snapshot = record.start("-p", target.pid, prefix=["prlimit", "--nofile=256"])
    go(target)
    assert snapshot.process.wait(PATIENCE_S) == 0
    assert len([row for row in snapshot.rows() if row["function"] == "plugin_work"]) == 70
