"""No view gives an all-clear for what it can't see, and none cries wolf."""

import json
import os
import re

import pytest

import snapshot_format as fmt
from harness import BUILD, PATIENCE_S, WORKLOADS, Snapshot, expect_exit, free_port, is_listening, run, wait_for
from reruns import statistical

VIEWS = ["functions", "threads", "waits", "modules", "tree", "callers", "flame", "history", "lines", "addresses", "stacks",
         "leaks", "outstanding", "sizes", "rss", "io", "latency", "io-details", "locks", "lock-sites", "deadlocks", "blame",
         "summary"]
ALL_CLEARS = re.compile("No thread waited for a lock|No deadlock was seen|has grown steadily|No function stands out|Nothing is outstanding"
                        "|There was no such I/O")
LOST, TRUNCATED, IO_COUNT, LOCK_WAIT, UNATTRIBUTED = 2, 4, 22, 24, 46
MIB, MS = 1 << 20, 10**6


def unseen(snapshot, view, *options):
    return " ".join(snapshot.report(view, *options)["unseen"])


def admits(snapshot, view, words):
    """The gap is in the view's JSON and text and in the Summary's, and no all-clear is beside it."""
    text = snapshot.output("report", "--view", view)
    assert re.search(words, unseen(snapshot, view)), text
    assert re.search(f"Unseen: .*{words}", text), text
    assert not ALL_CLEARS.search(text), text
    assert re.search(words, unseen(snapshot, "summary"))
    assert re.search(words, snapshot.output("report", "--view", "summary"))


@pytest.fixture(scope="session")
def go_deadlock(tools):
    run("go", "build", "-o", tools / "deadlock", WORKLOADS / "runtimes/deadlock.go", timeout=5 * PATIENCE_S,
        env={**os.environ, "GOCACHE": BUILD / "go-cache", "CGO_ENABLED": "1"})
    return tools / "deadlock"


def test_an_idle_pool_is_seen_whole(record, build):
    snapshot = record("--", build("hidden"), "pool", 2200)
    assert {view: text for view in VIEWS if (text := unseen(snapshot, view))} == {}
    assert "No deadlock was seen" in snapshot.output("report", "--view", "deadlocks")
    assert "No suspects" in snapshot.output("report", "--view", "leaks")
    assert "Nothing that is still held has grown" in snapshot.output("report", "--view", "summary")


def test_so_is_a_long_wait_for_a_mutex(record, build):
    snapshot = record("--", build("hidden"), "mutex")
    assert snapshot.rows("locks")[0]["wait_ns"] > 0
    assert unseen(snapshot, "locks") == unseen(snapshot, "deadlocks") == ""


@pytest.mark.parametrize("mode, view, words", [
    ("futex", "locks", "on bare futexes, which may be locks, most in take_futex"),
    ("join", "deadlocks", "1 thread is still waiting, for the mutex mutex"),
    ("reader", "deadlocks", "2 threads are still waiting, one for the rwlock tables"),
    ("read", "io", r"waited [\d.]+ s in I/O calls .* haven't returned, most on pipe:")])
def test_waits_that_the_hooks_miss_or_cannot_follow(record, build, mode, view, words):
    admits(record("--", build("hidden"), mode, 1200), view, words)


@pytest.mark.parametrize("mode, view, key, kind", [("stdio", "locks", "wait_ns", "futex"), ("raw", "io", "time_ns", "pipe")])
def test_the_kernel_fills_in_for_the_hooks(record, build, mode, view, key, kind):
    snapshot = record("--", build("hidden"), mode, 1200)
    row = snapshot.rows(view)[0]
    assert row["kind"] == kind
    assert unseen(snapshot, view) == ""
    with statistical():
        assert row[key] == pytest.approx(1.2e9, rel=0.05)


def test_a_wait_that_began_before_the_attach(record, build, processes, needs_attach):
    target = processes.start_ready(build("hidden"), "mutex")
    snapshot = record("-p", target.pid, "-c", "wall,locks", "-d", "1s")
    admits(snapshot, "deadlocks", "1 thread is still waiting, for the mutex mutex")
    assert "take_mutex" in snapshot.output("report", "--view", "deadlocks")
    assert "locks taken and waits begun before then" in unseen(snapshot, "locks")


def test_a_read_that_began_before_the_attach(record, build, processes, needs_attach):
    target = processes.start_ready(build("hidden"), "read")
    rows = record("-p", target.pid, "-c", "wall,io", "-d", "1s").rows("io")
    assert [(row["kind"], row["time_ns"] > 0.5e9) for row in rows] == [("pipe", True)] * 2
    assert "A call counts when it returns" in record("-p", target.pid, "-c", "io", "-d", "0.3s").output("report", "--view", "io")


@pytest.mark.parametrize("mode", ["reads", "poll"])
def test_timed_reads_and_polls_are_no_gap(record, build, mode):
    snapshot = record("--", build("hidden"), mode, 1200)
    assert unseen(snapshot, "io") == ""
    assert ("in poll for one descriptor" in snapshot.output("report", "--view", "io")) == (mode == "poll")


def test_growth_that_has_no_suspect(record, build):
    """Without perf events, nothing says who touches a block from the start."""
    snapshot = record("--backend", "ptrace", "--", build("hidden"), "touch", 2400)
    admits(snapshot, "leaks", r"No suspect explains 2\d.\d MiB of the growth of RSS")
    assert re.search("RSS grew steadily .* not by new blocks", unseen(snapshot, "functions", "--metric", "live-bytes"))
    assert not ALL_CLEARS.search(snapshot.output("report", "--view", "summary"))


@pytest.mark.parametrize("mode, kind", [("touch", "touched"), ("doubling", "heap")])
def test_growth_that_has_a_suspect_is_no_gap(record, build, needs_perf, mode, kind):
    snapshot = record("--", build("hidden"), mode, 2400)
    assert [(row["function"], row["kind"]) for row in snapshot.rows("leaks")][0] == ("grow", kind)
    assert unseen(snapshot, "leaks") == ""


def test_a_process_without_hooks_beside_one_that_has_them(record, build):
    snapshot = record("--", "sh", "-c", '"$0" pool 300; true', build("hidden", "-static"))
    for view in "outstanding", "io", "locks":
        admits(snapshot, view, "hidden is linked statically")
    assert unseen(snapshot, "threads") == ""


def test_an_allocator_of_its_own_hides_only_the_heap(record, build):
    program = build("hidden", "-xc++", WORKLOADS / "hooks/arena.cc", "-lstdc++")
    snapshot = record("--", "sh", "-c", '"$0" mutex 300; true', program)
    admits(snapshot, "outstanding", "hidden has its allocator inside")
    assert unseen(snapshot, "locks") == unseen(snapshot, "io") == ""


@pytest.mark.extra
def test_stripped_rust(record, folder):
    run("rustc", "-O", WORKLOADS / "runtimes/deadlock.rs", "-o", folder / "deadlock")
    run("strip", folder / "deadlock")
    snapshot = record("--", folder / "deadlock")
    for view in "locks", "deadlocks":
        admits(snapshot, view, "2 threads waited .* on bare futexes")


@pytest.mark.extra
def test_rust(record, folder, dprof, terminal):
    run("rustc", "-O", "-g", WORKLOADS / "runtimes/deadlock.rs", "-o", folder / "deadlock")
    snapshot = record("--", folder / "deadlock")
    # The threads may be seen at their barrier too.
    stuck = [row for row in snapshot.rows("locks") if row["wait_ns"] > 0.5e9]
    assert [row["name"] for row in stuck] == ["waited for in deadlock::take_both"] * 2
    admits(snapshot, "deadlocks", "2 threads are still waiting, one for a mutex in deadlock::take_both")
    assert "still waiting" in run(dprof, "report", snapshot.path, "--view", "deadlocks", "--format", "csv").stderr
    screen = terminal([dprof, "replay", snapshot.path, "--view", "deadlocks"])
    text = screen.until("Unseen 2 threads are still")
    assert "Stuck" in text
    assert not ALL_CLEARS.search(text)
    screen.resize(60, 10)
    screen.until(re.compile(r"Unseen 2 threads are still.*…\n"))
    screen.resize(80, 24)
    screen.press("0")
    screen.until("take_both")


def test_python(record):
    snapshot = record("--", "/usr/bin/python3", WORKLOADS / "runtimes/deadlock.py")
    admits(snapshot, "deadlocks", "2 threads are still waiting, one for the semaphore")
    admits(snapshot, "outstanding", "PYTHONMALLOC=malloc")
    assert "Python's functions can't be seen" in unseen(snapshot, "functions", "--metric", "wall")
    assert "mostly waited for work" not in snapshot.output("report", "--view", "summary")
    assert "waiting" not in unseen(record("--", "/usr/bin/python3", WORKLOADS / "runtimes/deadlock.py", "idle"), "deadlocks")


@pytest.mark.extra
def test_ruby(record):
    snapshot = record("--", "ruby", "-e", """a, b = Mutex.new, Mutex.new
        [[a, b], [b, a]].each { |first, second| Thread.new { first.synchronize { sleep 0.1; second.lock } } }
        sleep 0.6; exit! 0""")
    admits(snapshot, "deadlocks", "A deadlock of Ruby's locks")
    admits(snapshot, "locks", "Ruby's mutexes")


@pytest.mark.extra
def test_php(record):
    admits(record("--", "php", "-r", "usleep(300000);"), "outstanding", "USE_ZEND_ALLOC=0")


def test_only_an_ordinary_user_is_told_to_become_root(record, build, user):
    text = unseen(record("-c", "cpu", "--", build("churn"), "forks", prefix=user), "functions")
    assert ("as root" in text) == bool(user), text


@pytest.mark.extra
def test_java(record, folder):
    run("javac", "-d", folder, WORKLOADS / "runtimes/Deadlock.java")
    snapshot = record("--", "java", "-XX:-UsePerfData", "-cp", folder, "Deadlock")
    admits(snapshot, "deadlocks", "jstack")
    assert snapshot.rows("locks")[0]["kind"] == "monitor"
    admits(snapshot, "leaks", "Java's objects")
    admits(snapshot, "functions", "without a name.*jcmd PID Compiler.perfmap")
    summary = snapshot.output("report", "--view", "summary")
    assert "jcmd" in snapshot.done.stderr
    assert "--perf-basic-prof" not in snapshot.done.stderr + summary
    assert "stands out" not in summary


@pytest.mark.extra
def test_node(record):
    snapshot = record("--", "node", "-e", "let x = 0; while (process.cpuUsage().user < 6e5) for (let i = 0; i < 1e6; i++) x ^= i")
    admits(snapshot, "functions", "without a name.* --perf-basic-prof")
    admits(snapshot, "outstanding", "JavaScript's objects")
    assert unseen(snapshot, "deadlocks") == ""
    assert "jcmd" not in snapshot.done.stderr


@pytest.mark.extra
def test_go(record, go_deadlock):
    snapshot = record("--", go_deadlock, "500ms")
    for view, words in ("deadlocks", "goroutines"), ("locks", "Go's mutexes"), ("leaks", "Go's own heap"), ("io", "Go's own I/O"):
        admits(snapshot, view, words)


@pytest.mark.extra
def test_go_is_not_told_to_attach_again(record, go_deadlock, processes, needs_attach):
    snapshot = record.start("-p", processes.start_ready(go_deadlock, "60s").pid, "-c", "locks")
    snapshot.wait_until_longer_than(2)
    notice = wait_for(lambda: snapshot.info()["hooks_unseen"])
    assert "runs Go" in notice
    assert "dprof run" in notice
    assert "try again" not in notice


@pytest.mark.extra
def test_a_server_under_load_raises_no_alarm(record, processes):
    port = free_port()
    snapshot = record.start("--", "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
    wait_for(lambda: is_listening(port))
    processes.load_redis(port, "-c", 2, "-t", "get")
    snapshot.wait_until_longer_than(2.2)
    run("redis-cli", "-h", "127.0.0.1", "-p", port, "shutdown", "nosave")
    expect_exit(snapshot.process)
    assert [row["finding"] for row in snapshot.rows("summary") if row["topic"] == "unseen"] == []


def written(dprof, folder, fill, tick_count=10, name="made.dprof", **properties):
    """A recording with the hooks, in which `fill(writer, tick)` adds to each tick."""
    writer = fmt.HeapWriter(collect="cpu,wall,heap,io,locks", **properties)
    for tick in range(tick_count):
        writer.add(["main", "work"], 50 * MS)
        writer.add(["main", "libc.so.6!nanosleep"], 50 * MS, state="sleeping", on="timer")
        for metric in IO_COUNT, LOCK_WAIT:
            writer.add_plain(metric, 0)
        fill(writer, tick)
        writer.tick()
    return Snapshot(dprof, writer.save(folder / name))


def test_a_recording_without_gaps_gets_every_all_clear(dprof, folder):
    """The other tests look for the absence of these words."""
    def spread(writer, _):
        for index in range(50):
            writer.add(["main", f"f{index}"], 50 * MS)
        writer.free(writer.malloc(["main"], 8))

    snapshot = written(dprof, folder, spread, 40)
    text = "".join(snapshot.output("report", "--view", view) for view in VIEWS)
    assert set(ALL_CLEARS.findall(text)) == set(ALL_CLEARS.pattern.split("|"))


@pytest.mark.parametrize("fill, words, views", [
    (lambda w, t: w.add_plain(LOST, 1), "10 of 30 samples were lost", {"functions", "waits"}),
    (lambda w, t: w.add_plain(TRUNCATED, 1), "stacks are truncated", {"functions"}),
    (lambda w, t: w.add_plain(fmt.DROPPED, 1), "10 hook events were dropped", {"leaks", "io", "locks"}),
    (lambda w, t: w.add_plain(fmt.ESTIMATED, 1), "are estimates", {"leaks"}),
    (lambda w, t: w.add_plain(fmt.PAUSED_TIME, 10 * MS), "paused for 100 ms", {"functions", "waits", "leaks", "io", "locks"}),
    (lambda w, t: w.add_plain(fmt.HOOKED_TIME, 20 * MS), "hooks were off for 800 ms", {"leaks", "io", "locks"}),
    (lambda w, t: w.add_plain(UNATTRIBUTED, MIB), "10.0 MiB of I/O is unattributed", {"io"}),
    (lambda w, t: w.add_plain(fmt.RSS_ANONYMOUS, 100 * MIB), "100 MiB of the 100 MiB of RSS", {"leaks"}),
    (lambda w, t: w.add(["scan"], 100 * MS, tid=11, state="disk", on="page fault"), "in page faults", {"io"}),
    (lambda w, t: w.add(["reap"], 100 * MS, tid=11, state="io-wait", on="asynchronous I/O"), "that no hook saw", {"io"}),
    (lambda w, t: w.add(["load"], 100 * MS, tid=11, state="disk", on="/data"), "haven't returned, most on /data", {"io"}),
    (lambda w, t: w.add(["SYSTEM_$$_SYSGETMEM$QWORD$$POINTER"], 50 * MS), "Free Pascal's own", {"leaks", "io"}),
    (lambda w, t: w.add(["flock"], 100 * MS, tid=11, state="lock-wait", on="/lock"), "hooks didn't see", {"locks"}),
    (lambda w, t: w.add(["brief"], 100 * MS, tid=11, state="unknown"), "whose reason wasn't seen", {"waits"}),
    (lambda w, t: [w.add(["x"], MS, tid=tid, state="sleeping") for tid in (11, 12)], "1.98 s is in no row", {"waits"})])
def test_each_gap_shows_where_it_applies(dprof, folder, fill, words, views):
    snapshot = written(dprof, folder, fill)
    assert {view for view in ("functions", "waits", "leaks", "io", "locks") if words in unseen(snapshot, view)} == views
    assert words in unseen(snapshot, "summary")


@pytest.mark.parametrize("rss_mib, is_gap", [
    (lambda tick: 2 + tick // 3, True), (lambda tick: 2 + max(tick - 65, 0), True), (lambda tick: 2 if tick < 60 else 12, True),
    (lambda tick: 2 + min(tick, 10), False), (lambda tick: 2 + tick % 7, False)],
    ids=["steady", "late", "jump", "start", "sawtooth"])
def test_shapes_of_rss(dprof, folder, rss_mib, is_gap):
    snapshot = written(dprof, folder, lambda writer, tick: writer.add_plain(fmt.RSS_ANONYMOUS, rss_mib(tick) * MIB), 80)
    assert ("RSS grew" in unseen(snapshot, "leaks")) == is_gap
    assert ("has grown steadily" in snapshot.output("report", "--view", "summary")) != is_gap


def test_a_leak_explains_its_rss(dprof, folder):
    def leak(writer, tick):
        writer.malloc(["main", "leak"], 8, count=32768)
        writer.add_plain(fmt.RSS_ANONYMOUS, (2 + tick) * MIB)

    report = written(dprof, folder, leak, 40).report("leaks")
    assert [row["function"] for row in report["rows"]] == ["leak"]
    assert report["unseen"] == []


def test_a_runtime_counts_only_for_its_own_threads(dprof, folder):
    snapshot = written(dprof, folder, lambda writer, _: writer.add(["libjvm.so!JavaMain"], 100 * MS, pid=20, tid=20))
    assert "Java" in unseen(snapshot, "locks")
    assert "Java" in unseen(snapshot, "locks", "--thread", 20)
    assert "No thread waited for a lock" not in snapshot.output("report", "--view", "locks", "--thread", 10)
    assert unseen(snapshot, "locks", "--thread", 10) == ""


@pytest.mark.parametrize("frame, words", [("libtcl8.6.so!Tcl_EvalEx", "Tcl's procedures"), ("gawk!r_interpret", "awk script's")])
def test_interpreters_are_known_by_their_modules(dprof, folder, frame, words):
    assert words in unseen(written(dprof, folder, lambda writer, _: writer.add([frame], 50 * MS)), "functions")


def test_a_comparison_names_the_side(dprof, folder):
    lossy = written(dprof, folder, lambda writer, _: writer.add_plain(LOST, 1), name="lossy.dprof").path
    whole = written(dprof, folder, lambda *_: None).path
    lost = "10 of 30 samples were lost."
    for old, new, expected in (whole, whole, []), (lossy, lossy, [lost]), (lossy, whole, [f"Old side: {lost}"]), \
                              (whole, lossy, [f"New side: {lost}"]):
        assert json.loads(run(dprof, "diff", old, new, "--format", "json").stdout)["unseen"] == expected


def test_a_full_table_gives_up_room(dprof, folder, terminal):
    def fill(writer, _):
        for index in range(40):
            writer.add(["python3.11!_PyEval_EvalFrameDefault", f"f{index}"], MS * (index + 1))

    screen = terminal([dprof, "replay", written(dprof, folder, fill).path])
    assert "Python's functions can't be seen" in screen.until("f39").splitlines()[-2]
    for width, height in (20, 5), (40, 12), (80, 24):
        screen.resize(width, height)
    screen.press("End")
    assert "Python's functions" in screen.until(" main ")


def test_released_snapshots_tell_of_processes_without_hooks(dprof, folder):
    def add_notice(writer, _):
        writer.body += fmt.record(fmt.NOTICE, fmt.counted(b"a heap can't be seen: tool is linked statically"))

    admits(written(dprof, folder, add_notice), "locks", "tool is linked statically")


def test_asynchronous_requests_come_with_a_note(record, build, folder):
    snapshot = record("--", build("requests"), "posix", cwd=folder)
    assert "Note: Asynchronous requests overlap" in snapshot.output("report", "--view", "io")
    assert "overlap" not in unseen(snapshot, "io")


@pytest.mark.extra
def test_names_from_a_jits_map_come_with_a_note(record, folder):
    snapshot = record("--", "node", "--perf-basic-prof", "-e",
                      "for (let end = Date.now() + 500; Date.now() < end;) for (let i = 0; i < 1e6; i++); console.log(process.pid)",
                      cwd=folder)
    os.unlink(f"/tmp/perf-{int(snapshot.done.stdout)}.map")
    assert "Note: Where a JIT reuses an address" in snapshot.output("report")
