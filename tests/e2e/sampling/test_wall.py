"""Wall time: waits, states and what threads wait on."""

import os
import re
import signal

import pytest

from harness import PATIENCE_S, go, run, state_of, stolen_ns, wait_for
from reruns import statistical
from suites import extra

pytestmark = pytest.mark.timed

WALL = ["--metric", "wall"]


def wait_until_all_are(state, process):
    wait_for(lambda: {state_of(tid) for tid in os.listdir(f"/proc/{process.pid}/task")} == {state})


@pytest.mark.parametrize("flags, period_us", [((), 40000), extra(("-m32",), 40000), extra(("-O0", "-fno-omit-frame-pointer"), 4000)],
                         ids=["64 bits", "32 bits", "frame pointers"])
@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_a_quarter_computing_and_the_rest_asleep(record, build, ordinary, backend, flags, period_us):
    """The program exits with 4 on EINTR. On a busy machine the wait for a CPU after a sleep belongs
    to neither part, so that much more is allowed, as is the time that a hypervisor steals."""
    program = build("waits", *flags)
    stolen_before = stolen_ns()
    snapshot = record("--backend", backend, "--", program, "quarter", period_us, prefix=ordinary)
    stolen = stolen_ns() - stolen_before
    computed = float(snapshot.done.stdout)
    report = snapshot.report("waits")
    runnable = sum(row["total"] for row in report["rows"] if row["state"] == "runnable")
    allowed = 5 + 100 * (runnable + stolen) / report["total"]
    with statistical():
        assert report["total"] == pytest.approx(snapshot.info()["duration_ns"], rel=0.07 + stolen / report["total"])
        assert snapshot.share("main", "alternate", "compute", options=WALL) == pytest.approx(computed, abs=allowed)
        assert snapshot.share("main", "alternate", "take_nap", options=WALL) == pytest.approx(100 - computed, abs=allowed)


@pytest.mark.parametrize("flags", [(), extra(("-m32",))], ids=["64 bits", "32 bits"])
def test_states_and_what_they_wait_on(record, build, processes, folder, user, flags):
    target = processes.start_ready(*user, build("waits", *flags), "zoo", cwd=folder)
    snapshot = record.start("-p", target.pid, prefix=user)
    go(target)
    port = int(target.stdout.readline())
    snapshot.wait_until_longer_than(snapshot.info()["duration_ns"] / 1e9 + 1.2)
    snapshot.process.send_signal(signal.SIGINT)
    assert snapshot.process.wait(PATIENCE_S) == 0
    rows = {row["name"]: row for row in snapshot.rows("threads", *WALL) if row["pid"] == target.pid}
    connection = r"tcp 127\.0\.0\.1:\d+ -> 127\.0\.0\.1:\d+"
    for name, state, subject in [("mutex", "lock-wait", "futex"), ("rwlock", "lock-wait", "futex"),
                                 ("flock", "lock-wait", f"{folder}/lock file"), ("condition", "sleeping", "futex"),
                                 ("accept", "sleeping", f"tcp 127.0.0.1:{port}"), ("fifo", "io-wait", f"{folder}/fifo"),
                                 ("recv", "io-wait", connection), ("poll", "io-wait", connection),
                                 ("vfork", "sleeping", "child process")]:
        row = rows[name]
        assert (row["state"], row["live"], row["priority"]) == (state, True, rows["waits"]["priority"]), name
        assert re.fullmatch(subject, row["waits_on"]), name
        with statistical():
            assert row["total"] == pytest.approx(snapshot.info()["duration_ns"], rel=0.25), name
    leaver, main = rows["leaver"], rows["waits"]
    assert (leaver["state"], leaver["live"], leaver["priority"]) == ("exited", False, min(main["priority"] + 7, 39))
    assert 30 <= leaver["context_switches"] < 150
    assert main["state"] in ("running", "runnable")
    with statistical():
        assert main["user_ns"] > 2 * main["system_ns"]
        assert snapshot.share("block", options=["--state", "lock-wait,io-wait"]) > 95
    assert "waiting for " in " ".join(row["finding"] for row in snapshot.rows("summary") if row["topic"] == "locks")


def test_idle_threads_can_be_hidden(record, build, processes, needs_attach):
    target = processes.start_ready(build("waits"), "pool", 200)
    wait_until_all_are("S", target)
    go(target)
    snapshot = record("-p", target.pid, "-d", 1.5)
    with statistical():
        assert snapshot.share("wait_for_job", options=WALL) > 99
    assert snapshot.share("wait_for_job", options=["--hide-idle"]) == 0
    with statistical():
        assert snapshot.share("alternate", options=["--hide-idle"]) > 60
        assert snapshot.share("take_nap", options=["--hide-idle"]) > 30
    assert [row["name"] for row in snapshot.rows("threads", "--hide-idle") if row["tid"]] == ["waits"]
    assert "200 of 201 threads mostly waited for work." in [row["finding"] for row in snapshot.rows("summary")]


def test_sleeping_threads_are_never_woken(record, build, processes, needs_attach):
    def switches():
        return run("sh", "-c", f"cat /proc/{target.pid}/task/*/schedstat").stdout

    target = processes.start_ready(build("waits"), "pool", 20)
    wait_until_all_are("S", target)
    before = wait_for(lambda: (text := switches()) == switches() and text.count("\n") == 21 and text)
    snapshot = record("--backend", "ptrace", "-p", target.pid, "-d", 0.5)
    with statistical():
        assert snapshot.share("wait_for_job", options=WALL) > 90
    assert switches() == before


@pytest.mark.extra
@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_waiting_for_a_cpu_goes_to_the_running_stack(record, build, needs_perf, backend):
    snapshot = record("--backend", backend, "--", "taskset", "-c", min(os.sched_getaffinity(0)), build("split"), 1000)
    with statistical():
        assert snapshot.report("functions", "--state", "runnable")["total"] > 0.3e9
        assert snapshot.share("work", options=["--state", "runnable"]) > 65


@pytest.mark.extra
def test_a_wait_right_after_exec_has_its_callers(record, build, needs_attach):
    snapshot = record("--backend", "ptrace", "--", build("waits"), "nap", 990000)
    with statistical():
        assert snapshot.share("main", "take_nap", options=["--state", "sleeping"]) > 60


@pytest.mark.extra
@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_short_children_keep_their_last_wait(record, build, needs_perf, backend):
    """Each lives for less than a tick. Losing the wait since the last tick would leave a third."""
    snapshot = record("--backend", backend, "--", "sh", "-c", 'for i in $(seq 25); do "$0" nap 80000; done',
                      build("waits"))
    rows = snapshot.rows("threads", "--limit", 0, *WALL)
    with statistical():
        assert sum(row["total"] for row in rows if row["tid"] and row["name"] == "waits") > 0.65 * 25 * 80e6


def test_a_stopped_process_is_stopped(record, steady):
    steady.send_signal(signal.SIGSTOP)
    wait_until_all_are("T", steady)
    rows = record("-p", steady.pid, "-d", 0.6).rows("threads", *WALL)
    assert {row["state"] for row in rows} == {"stopped"}
    assert len(rows) == 3


def test_cpu_alone_has_no_wall_time(dprof, record, steady):
    snapshot = record("-c", "cpu", "-p", steady.pid, "-d", 0.5)
    assert "collected with `-c cpu`" in run(dprof, "report", snapshot.path, *WALL, status=1).stderr
    assert snapshot.info()["metrics"] == ["cpu", "rss", "pss", "page-faults"]
    assert {row["state"] for row in snapshot.rows("threads") if row["tid"]} == {"live"}
    assert "-c cpu,wall" in snapshot.output("report", "--view", "summary")


@pytest.mark.extra
def test_waits_without_permission_have_states_but_no_stacks(record, build, processes, ordinary):
    """A process that stops being dumpable closes its memory, as Yama does."""
    target = processes.start_ready(*ordinary, "/usr/bin/python3", "-u", "-c", """if True:
        import ctypes, time
        input("ready\\n")
        ctypes.CDLL(None).prctl(4, 0)
        for _ in range(30): time.sleep(0.03)""")
    snapshot = record.start("-p", target.pid, prefix=ordinary)
    go(target)
    assert snapshot.process.wait(PATIENCE_S) == 0
    with statistical():
        assert snapshot.report("waits", "--filter", "unsampled", "--state", "sleeping")["total"] > 0.6e9
    assert "some waits have no stacks" in " ".join(snapshot.info()["notices"])


@pytest.mark.timed
@pytest.mark.extra
@pytest.mark.parametrize("busy_count", [1, 2])
def test_only_a_lone_busy_thread_is_a_bottleneck(record, busy_count):
    spin = f"for (1..{busy_count}) {{ next if fork; alarm 1; 1 while 1 }} 1 while wait > 0"
    text = " ".join(row["finding"] for row in record("-c", "cpu", "--", "perl", "-e", spin).rows("summary"))
    assert "The busiest thread" in text
    with statistical():
        assert ("more cores would not" in text) == (busy_count == 1)


def test_no_thread_is_the_busiest_where_brief_ones_do_the_work(record):
    snapshot = record("--", "sh", "-c", "for i in $(seq 300); do perl -e '$sum += $_ for 1..50000'; done")
    text = " ".join(row["finding"] for row in snapshot.rows("summary"))
    assert "of CPU time was used" in text
    assert "The busiest thread is sh" not in text
