"""Locks without hooks: their rows, contention against idleness, and processes that have hung."""

import re

import pytest

from harness import PATIENCE_S, SOURCE, WORKLOADS, Snapshot, run, state_of, wait_for
from postgres import Postgres
from reruns import statistical
from suites import extra

HOLD_NS = 600e6


def findings(snapshot, topic, *options):
    return " ".join(row["finding"] for row in snapshot.rows("summary", *options) if row["topic"] == topic)


def waited(snapshot):
    return {row["name"]: row for row in snapshot.rows("locks", "--limit", 0) if row["wait_ns"] > HOLD_NS / 10}


@pytest.fixture(scope="session")
def journal(tools):
    run("rustc", "-O", WORKLOADS / "waiting/journal.rs", "-o", tools / "journal", timeout=3 * PATIENCE_S)
    return tools / "journal"


@pytest.fixture(scope="session")
def java_pool(tools):
    run("javac", "-d", tools, WORKLOADS / "waiting/Pool.java")
    return ["java", "-XX:-UsePerfData", "-cp", tools, "Pool"]


@pytest.mark.timed
@pytest.mark.parametrize("collected, backend, flags", [("wall", "perf", []), ("all", "perf", []), extra("wall", "ptrace", []),
                                                       extra("wall", "perf", ["-static"])],
                         ids=["no hooks", "hooks", "ptrace", "static"])
def test_each_lock_is_a_row_and_each_wait_counts_once(record, build, folder, user, collected, backend, flags):
    snapshot = record("-c", collected, "--backend", backend, "--", build("blockers", *flags), "kinds", prefix=user, cwd=folder)
    rows = waited(snapshot)
    by_hooks = "hooks" if collected == "all" else "kernel"
    [stream] = [name for name in rows if "stdfile_2" in name or name.endswith("wait_for_stream")]
    [semaphores] = [name for name in rows if re.fullmatch(r"semaphore set \d+", name)]
    for name, kind, seen_by, waiters in [("plain_lock", "mutex", by_hooks, 1), ("timed_lock", "mutex", by_hooks, 1),
                                         ("table_lock", "rwlock", by_hooks, 2), ("meeting", "barrier", "kernel", 1),
                                         (stream, "futex", "kernel", 1), (f"{folder}/lock file", "file", "kernel", 1),
                                         (semaphores, "sysv", "kernel", 1)]:
        assert (rows[name]["kind"], rows[name]["seen_by"]) == (kind, seen_by), name
        assert (rows[name]["acquired"] is None) == (seen_by == "kernel"), name
        with statistical():
            assert rows[name]["wait_ns"] == pytest.approx(waiters * HOLD_NS, rel=0.08), name
    with statistical():
        assert snapshot.report("locks")["total"] == pytest.approx(10 * HOLD_NS, rel=0.05)
    assert snapshot.share("wait_for_mutex", options=["--metric", "lock-wait", "--object", "plain_lock"]) == 100
    if collected == "wall":
        assert (rows["waited for in wait_for_shared"]["pid"], len(rows)) == (None, 8)


@pytest.mark.extra
def test_musl_mutexes_are_locks_and_its_conditions_are_not(record, build):
    program = build("blockers", "-static", "-idirafter", "/usr/include", compiler="musl-gcc")
    assert list(waited(record("--", program, "retake"))) == ["queue_lock+0x4"]
    assert waited(record("--", program, "pool", 500)) == {}


@pytest.mark.timed
@pytest.mark.parametrize("collected", ["wall", "all"])
def test_retaking_a_mutex_after_a_condition_wait_is_contention(record, build, collected):
    snapshot = record("-c", collected, "--", build("blockers"), "retake")
    rows = waited(snapshot)
    assert list(rows) == ["queue_lock"]
    with statistical():
        assert rows["queue_lock"]["wait_ns"] == pytest.approx(HOLD_NS, rel=0.08)


@pytest.mark.parametrize("collected", ["wall", "all"])
@pytest.mark.parametrize("language", ["C", extra("Rust"), extra("Python"), extra("Java"), extra("Node")])
def test_an_idle_pool_is_no_contention(request, record, build, language, collected):
    command = {"C": lambda: [build("blockers"), "pool", 800],
               "Rust": lambda: [request.getfixturevalue("journal"), "idle", 800],
               "Python": lambda: ["/usr/bin/python3", WORKLOADS / "waiting/pool.py"],
               "Java": lambda: request.getfixturevalue("java_pool"),
               "Node": lambda: ["node", WORKLOADS / "waiting/pool.js"]}[language]()
    snapshot = record("-c", collected, "--", *command)
    assert len(snapshot.rows("threads", "--metric", "wall")) >= 5
    # On a busy machine, threads do contend while they start and end.
    length_s = snapshot.info()["duration_ns"] / 1e9
    idle = ["--from", f"{0.5 * length_s:.2f}s", "--to", f"{0.8 * length_s:.2f}s"]
    with statistical():
        assert snapshot.report("locks", *idle)["total"] < 0.01 * snapshot.report("waits", *idle)["total"]
        assert findings(snapshot, "locks", *idle) == ""
    assert "deadlock" not in findings(snapshot, "deadlock")
    assert "still waiting" not in findings(snapshot, "unseen")


@pytest.fixture(scope="session", params=["-Cdebuginfo=0", "-g"])
def closures(request, tools):
    """Without debug information, they have no names of their own."""
    run("rustc", "-O", request.param, WORKLOADS / "waiting/journal.rs", "-o", tools / f"journal{request.param}", timeout=3 * PATIENCE_S)
    return tools / f"journal{request.param}"


def assert_idle(snapshot):
    with statistical():
        assert (waited(snapshot), findings(snapshot, "locks")) == ({}, "")
        assert snapshot.rows("waits", "--state", "lock-wait") == []
        assert "still waiting" not in findings(snapshot, "unseen")


@pytest.mark.timed
@pytest.mark.parametrize("collected", ["wall", "all"])
def test_workers_that_take_turns_to_accept_are_idle(record, build, collected):
    assert_idle(record("-c", collected, "--", build("blockers"), "turns", 2500))


@pytest.mark.extra
@pytest.mark.timed
def test_workers_that_share_a_channel_are_idle_and_those_beside_one_are_not(record, closures):
    assert_idle(record("--", closures, "turns", 2500))
    assert "waiting for the mutex journal::JOURNAL" in findings(record("--", closures, "beside", 1000), "locks")


@pytest.mark.extra
@pytest.mark.timed
def test_a_busy_pool_has_contention_only_if_its_jobs_do(record, closures):
    assert_idle(record("--", closures, "busy", 2500))
    with statistical():
        assert "waiting for the mutex journal::JOURNAL" in findings(record("--", closures, "own", 2500), "locks")


@pytest.mark.timed
def test_a_holder_gets_none_of_the_io_of_another(record, build, disk_folder):
    text = findings(record("--", build("blockers"), "holders", cwd=disk_folder), "locks")
    with statistical():
        assert re.search(r"hold_for_nap caused .* In all, for \S+ of the time held, some holder was syncing", text)
    assert not re.search(r"hold_for_nap caused.*the holder was (syncing|waiting for the disk)", text)


@pytest.mark.extra
def test_the_parked_threads_of_redis_are_idle(record, processes, needs_attach):
    server, _ = processes.start_redis("--io-threads", 2)
    snapshot = record("-p", server.pid, "-d", 1)
    assert "IOThreadMain" in [row["site"] for row in snapshot.rows("waits")]
    assert waited(snapshot) == {}
    assert "still waiting" not in findings(snapshot, "unseen")


@pytest.mark.parametrize("view", ["locks", "lock-sites", "blame"])
def test_a_range_after_the_last_wait_has_no_lock(dprof, view):
    snapshot = Snapshot(dprof, SOURCE / "tests/data/version-2-waits.dprof")
    assert snapshot.rows(view)
    assert snapshot.rows(view, "--from", "0.8s") == []


def test_only_what_is_known_to_be_idle_is_hidden(record, build):
    """A semaphore may as well be a lock."""
    snapshot = record("-c", "wall", "--", build("blockers"), "pool", 800)
    sites = lambda *options: {row["site"] for row in snapshot.rows("waits", *options) if row["total"] > 0.5e9}  # noqa: E731
    assert sites() == {"wait_for_work", "wait_for_job", "idle_in_pool"}
    assert sites("--hide-idle") == {"wait_for_job"}


def test_the_summary_places_a_lock_where_most_was_waited(record, build):
    assert "waiting for a mutex in wait_in_crowd" in findings(record("-c", "wall", "--", build("blockers"), "crowd"), "locks")


def test_the_waits_of_one_function_are_told_apart(dprof, record, build):
    snapshot = record("-c", "wall", "--", build("blockers"), "two-ways")
    for command in ["report", snapshot.path], ["diff", snapshot.path, snapshot.path]:
        text = run(dprof, *command, "--view", "waits").stdout
        assert sorted(re.findall(r"wait_in_two_ways.*", text)) == ["wait_in_two_ways (events)", "wait_in_two_ways (timer)"]


@pytest.mark.extra
def test_a_java_monitor_is_a_lock(record, java_pool):
    assert "waiting for a monitor in ObjectMonitor::" in findings(record("-c", "wall", "--", *java_pool, "fight"), "locks")


@pytest.mark.extra
@pytest.mark.timed
def test_a_rust_mutex_that_is_held_across_a_sync(record, journal, disk_folder, user):
    snapshot = record("--", journal, "held", 2000, prefix=user, cwd=disk_folder)
    text = findings(snapshot, "locks")
    assert re.search(r"2 threads spent .* waiting for the mutex journal::JOURNAL", text)
    assert "The usual waiter is journal::read_journal" in text
    assert "waiting for a lock" not in findings(snapshot, "waits")
    assert ("the holder journal::write_journal" in text) == (not user)
    assert " ".join(row["finding"] for row in snapshot.rows("summary")).count("that takes root") == bool(user)
    with statistical():
        assert user or float(re.search(r"write_journal caused ~([\d.]+)%", text)[1]) > 70
        assert user or re.search(rf"the holder was waiting for the disk on {disk_folder}/journal.txt, in fsync", text)


@pytest.mark.extra
def test_a_holder_without_a_function_is_named_by_its_thread(record, journal, disk_folder, needs_root):
    text = findings(record("--", journal, "inlined", 1500, cwd=disk_folder), "locks")
    assert "JOURNAL; the thread writer caused" in text
    assert "The usual waiter is the thread reader, and the holder is the thread writer." in text


@pytest.mark.extra
def test_a_wait_of_javascript_may_be_for_a_lock(record):
    snapshot = record("-c", "wall", "--", "node", "-e", "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1000)")
    assert snapshot.rows("waits", "--hide-idle")[0]["total"] > 0.9e9


@pytest.mark.extra
def test_backends_that_queue_for_a_row_wait_for_a_lock(request, record, processes, folder, needs_root):
    server = Postgres(processes, folder)
    request.addfinalizer(server.stop)
    server.query("create table account (balance int); insert into account values (0)")
    server.start_session("begin; update account set balance = 1; select pg_sleep(600)")
    wait_for(lambda: server.query("select count(*) from pg_stat_activity where wait_event = 'PgSleep'") == "1")
    for _ in range(5):
        server.start_session("update account set balance = balance + 1")
    wait_for(lambda: server.query("select count(*) from pg_stat_activity where wait_event_type = 'Lock'") == "5")
    snapshot = record("-p", server.process.pid, "-d", 1)
    assert re.search(r"5 threads spent .* waiting for a lock in ProcSleep", findings(snapshot, "locks"))
    shown = snapshot.rows("threads", "--hide-idle")
    assert [(row["state"], row["site"]) for row in shown if row["total"] > 0.5e9] == [("lock-wait", "ProcSleep")] * 5
    assert re.search(r"lock-wait +ProcSleep\n", snapshot.output("report", "--view", "waits"))


@pytest.mark.timed
def test_a_thread_that_is_busy_at_the_attach_has_its_whole_life(record, build, processes, needs_attach):
    target = processes.start_ready(build("blockers"), "asking")
    for _ in range(3):
        share = re.search(r"1 thread spent ([\d.]+)% of its time", findings(record("-p", target.pid, "-d", 0.6), "locks"))
        assert float(share[1]) < 80


def start_hung(processes, *command, threads):
    target = processes.start_ready(*command)
    tasks = lambda: run("ls", f"/proc/{target.pid}/task").stdout.split()  # noqa: E731
    wait_for(lambda: [state_of(tid) for tid in tasks()] == ["S"] * threads)
    return target


@pytest.mark.parametrize("kind, second, flags, backend", [
    ("plain", "other_lock", [], "perf"), extra("plain", "other_lock", [], "ptrace"), extra("plain", "other_lock", ["-m32"], "perf"),
    extra("plain", "other_lock", ["-static"], "perf"), ("rwlock", "table_lock", [], "perf"),
    extra("inheriting", "other_lock", [], "perf"), extra("robust", "other_lock", [], "perf")])
def test_a_deadlock_from_before_the_attach(record, build, processes, user, needs_attach, kind, second, flags, backend):
    target = start_hung(processes, *user, build("blockers", *flags), "hang", kind, threads=3)
    snapshot = record("--backend", backend, "-p", target.pid, "-d", 0.8, prefix=user)
    lines = [re.sub(r" \d+", "", row["text"]) for row in snapshot.rows("deadlocks")]
    assert lines == ["A deadlock", f"forwards waits for {second}, held by backwards",
                     "backwards waits for plain_lock, held by forwards"]
    assert "waits in lock_forwards" in findings(snapshot, "deadlock")


def test_each_deadlock_has_its_own_sentence_and_explains_its_queue(record, build, processes, needs_attach):
    targets = [start_hung(processes, build("blockers"), "queue", threads=3) for _ in range(2)]
    snapshot = record("-p", ",".join(str(target.pid) for target in targets), "-d", 1)
    assert re.findall(r"There is (\w+) deadlock", findings(snapshot, "deadlock")) == ["a", "another"]
    assert "still waiting" not in findings(snapshot, "unseen")
    headings = [row["text"] for row in snapshot.rows("deadlocks") if row["depth"] == 0]
    assert "Waiting for a thread that is in a deadlock" in headings
    assert "Stuck, in no cycle that can be found" not in headings


@pytest.mark.extra
@pytest.mark.timed
def test_no_holder_is_named_for_waits_that_mostly_run_out(record, needs_root):
    spin = "import threading; [threading.Thread(target=lambda: [0 for _ in range(20_000_000) if not _]).start() for _ in range(3)]"
    text = findings(record("-c", "wall", "--", "/usr/bin/python3", "-c", spin), "locks")
    assert "waiting for a Python GIL" in text
    assert text.count("Most waits had no waker in the target") + text.count(", and the holder ") == text.count("The usual waiter")
    with statistical():
        assert all(float(share) > 15 for share in re.findall(r"caused ~([\d.]+)%", text))


def test_the_screen_shows_an_old_deadlock_within_two_seconds(dprof, build, processes, terminal, needs_attach):
    target = start_hung(processes, build("blockers"), "hang", "plain", threads=3)
    text = terminal([dprof, "top", "-p", target.pid]).until("Deadlock of 2 threads")
    with statistical():
        assert re.search(r"LIVE 00:0[01]", text)


def test_the_header_shows_lock_waits_only_if_there_are_some(dprof, record, build, terminal):
    for mode, has_line in (["retake"], True), (["pool", 500], False):
        text = terminal([dprof, "replay", record("-c", "cpu,wall", "--", build("blockers"), *mode).path]).until("Summary")
        with statistical():
            assert ("Lock wait" in text) == has_line


@pytest.mark.extra
def test_a_deadlock_in_another_pid_namespace(record, build, processes, needs_root):
    target = processes.start_ready("unshare", "--pid", "--fork", build("blockers"), "hang", "plain")
    assert "There is a deadlock" in findings(record("-p", target.pid, "-d", 1), "deadlock")


def test_a_thread_whose_lock_has_no_owner_is_listed_as_stuck(record, build, processes, needs_attach):
    target = start_hung(processes, build("blockers"), "abandon", threads=2)
    rows = record("-p", target.pid, "-d", 1).rows("deadlocks")
    assert [re.sub(r" \d+", "", row["text"]) for row in rows] == ["Stuck, in no cycle that can be found",
                                                                  "blockers waits for plain_lock"]
    assert "wait_for_mutex" in rows[1]["stack"]


def test_a_trigger_sees_lock_waits_without_hooks(dprof, build, processes, folder, needs_attach):
    target = start_hung(processes, build("blockers"), "hang", "plain", threads=3)
    run(dprof, "record", "-p", target.pid, "--keep", "5s", "--when", "lock-wait>150%", "-d", 2, "-o", folder / "hang.dprof")
    assert ["lock-wait>150%" in run(dprof, "info", path).stdout for path in folder.glob("hang*.dprof")].count(True) == 1
