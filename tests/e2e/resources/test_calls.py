"""Exact counts and times for builds with -finstrument-functions."""

import collections
import itertools
import json
import os
import pathlib
import re
import signal
import time

import pytest

from attaching import attach, detach
from harness import BUILD, SOURCE, Snapshot, clock, expect_exit, expect_line, go, run, wait_for
from reruns import statistical
from suites import extra

MS = 10**6
BUILDS = {"gcc": ["g++"], "clang": ["clang++"], "tail calls": ["g++", "-foptimize-sibling-calls", "-D_FORTIFY_SOURCE=2"],
          "-O0": ["g++", "-O0"], "32": ["g++", "-m32"]}


@pytest.fixture(params=[name if name == "gcc" else extra(name) for name in BUILDS])
def program(request, build):
    compiler, *flags = BUILDS[request.param]
    return build("instrumented", "-finstrument-functions", *flags, compiler=compiler)


@pytest.fixture
def usual(build):
    return build("instrumented", "-finstrument-functions", compiler="g++")


def calls(snapshot, *options):
    return {row["function"]: row for row in snapshot.rows("calls", *options)}


def counts(snapshot, *options):
    return {";".join(stack): count for stack, count in snapshot.stacks("--metric", "call-count", *options).items()}


def about(length_ns):
    return pytest.approx(length_ns, rel=0.1)


def printed_lengths(snapshot):
    return [int(line) for line in snapshot.done.stdout.split()]


def uftrace_counts(folder, *command):
    run("uftrace", "record", "--no-libcall", "--no-event", "-d", folder / "trace", *command, cwd=folder)
    lines = run("uftrace", "report", "-d", folder / "trace", "-f", "call", "--demangle=full").stdout
    found = collections.Counter()
    for count, name in re.findall(r"^ +(\d+) +(.*)", lines, re.M):
        found[name] += int(count)
    return found


def test_counts_are_exact(record, program):
    snapshot = record("--", program, "recursion")
    rows = calls(snapshot)
    assert {name: row["calls"] for name, row in rows.items()} == {
        "main": 1, "recursion": 1, "fibonacci": 242785, "inlined": 1000, "leaf": 1000, "compare": 1}
    stacks = counts(snapshot)
    assert stacks["main;recursion;inlined;leaf"] == 1000
    assert stacks["main;recursion;compare"] == 1
    assert max(stack.count("fibonacci") for stack in stacks) == 25
    assert rows["fibonacci"]["self_ns"] == rows["fibonacci"]["total_ns"] <= rows["main"]["total_ns"]
    assert rows["main"]["total_ns"] == sum(row["self_ns"] for row in rows.values()) == snapshot.report("calls")["total"]
    assert snapshot.report("calls")["exact"]


@pytest.mark.extra
@pytest.mark.parametrize("program", [name for name in BUILDS if name != "32"], indirect=True)
def test_counts_equal_uftrace_s(record, program, folder):
    rows = calls(record("--", program, "recursion"))
    assert {name: row["calls"] for name, row in rows.items()} == uftrace_counts(folder, program, "recursion") != {}


@pytest.mark.extra
def test_counts_equal_uftrace_s_on_dprof_itself(record, folder):
    """Its reading half is built again, with the flag."""
    flags = run("make", "-s", "-C", BUILD, "print-cppflags").stdout.replace("\\", "").split()
    flags = [f'-DHOOKS_FOLDER="{folder}"' if "HOOKS_FOLDER" in flag else flag for flag in flags]
    sources = [path for part in ("base", "store", "query", "export") for path in (SOURCE / "src" / part).rglob("*.c")]
    run("gcc", "-finstrument-functions", *flags, *sources, *(BUILD / "src/cli").rglob("*.o"),
        *run("make", "-s", "-C", BUILD, "print-libraries").stdout.split(), "-o", folder / "traced", cwd=BUILD, timeout=300)
    command = [folder / "traced", "report", SOURCE / "tests/data/version-1-io-locks.dprof", "--view", "summary"]
    ours = collections.Counter()
    for row in record("--", *command).rows("calls"):
        # uftrace gives static functions of one name one row.
        ours[row["function"].split(" [")[0]] += row["calls"]
    assert len(ours) > 250
    assert ours.total() > 50_000
    assert ours == uftrace_counts(folder, *command)


def test_any_depth_is_counted(record, program):
    snapshot = record("--", program, "deep")
    assert {name: row["calls"] for name, row in calls(snapshot).items()} == {"main": 1, "deep": 1, "descend": 10000, "inlined": 1, "leaf": 2}
    assert counts(snapshot)["main;deep;inlined;leaf"] == 1
    assert "1,000 deep" in snapshot.done.stderr


@pytest.mark.timed
def test_planted_calls_are_timed(record, program):
    snapshot = record("--", program, "planted")
    rows = calls(snapshot)
    *slow, own, chatty = printed_lengths(snapshot)
    assert rows["slow"]["calls"] == 10
    with statistical():
        assert rows["slow"]["self_ns"] == about(sum(slow))
        assert rows["slow"]["mean_ns"] == about(sum(slow) / 10)
        assert rows["slow"]["max_ns"] == about(max(slow))
        assert rows["planted"]["self_ns"] == about(own)
        assert rows["planted"]["max_ns"] / (sum(slow) + own) > 0.99
        assert rows["planted"]["max_ns"] / rows["planted"]["total_ns"] < 1.01
    subtracted_ns, cpu_ns = chatty - rows["chatty"]["total_ns"], snapshot.report("functions", "--filter", "chatty")["total"]
    with statistical():
        assert subtracted_ns / cpu_ns > 0.5


@pytest.mark.timed
@pytest.mark.parametrize("mode, start, thrower", [("jumps", "jumps;start_jump", "jump"), ("exceptions", "exceptions;hurl", "hurl")])
def test_jumps_and_exceptions_end_calls(record, program, mode, start, thrower):
    snapshot = record("--", program, mode)
    assert counts(snapshot) == {"main": 1, f"main;{mode}": 1, f"main;{mode};leaf": 5,
                                **{f"main;{start}" + f";{thrower}" * depth: 5 for depth in range(5 - start.endswith(f";{thrower}"))}}
    rows = calls(snapshot)
    with statistical():
        assert rows[mode]["self_ns"] == about(sum(printed_lengths(snapshot)))
        assert rows[thrower]["total_ns"] / MS < 10.0


@pytest.mark.extra
def test_a_runtime_that_no_hook_reaches_still_gives_the_right_callers(record, build):
    snapshot = record("--", build("instrumented", "-finstrument-functions", "-static-libstdc++", compiler="clang++"), "exceptions")
    assert counts(snapshot)["main;exceptions;leaf"] == counts(snapshot)["main;exceptions;hurl;hurl;hurl;hurl"] == 5


@pytest.mark.extra
@pytest.mark.timed
def test_calls_that_never_return(record, program):
    snapshot = record("--", program, "threads")
    rows = calls(snapshot)
    *quits, _, whole = printed_lengths(snapshot)
    assert rows["quit"]["calls"] == 5
    with statistical():
        assert rows["quit"]["self_ns"] == about(sum(quits))
        assert rows["quit"]["max_ns"] == about(max(quits))
        assert rows["threads"]["total_ns"] == about(whole)
        assert rows["main"]["max_ns"] == about(whole)
    tids = [row["tid"] for row in snapshot.rows("threads", "--metric", "call-count") if row["total"] == 1]
    assert [list(calls(snapshot, "--thread", tid)) for tid in tids] == [["quit"]] * 5


def test_a_child_goes_on_within_its_parent_s_calls(record, program):
    snapshot = record("--", program, "forks")
    assert counts(snapshot) == {"main": 1, "main;forks": 1, "main;forks;leaf": 1, "main;forks;slow": 3}


def test_signal_handlers_are_counted(record, program):
    snapshot = record("--", program, "signals")
    assert calls(snapshot)["handler"]["calls"] == int(snapshot.done.stdout) > 50
    assert counts(snapshot)["main;signals;chatty;leaf"] == 3_000_000


def test_fibers_pile_nothing_up(record, program):
    snapshot = record("--", program, "fibers")
    assert calls(snapshot)["leaf"]["calls"] == 10000
    assert counts(snapshot)["main;fibers;slow"] == 1
    assert max(stack.count(";") for stack in counts(snapshot)) <= 4


def test_a_library_s_own_hooks_still_run(record, build, folder):
    (folder / "own.c").write_text("""#include <stdio.h>
        static long entered, left;
        void __cyg_profile_func_enter(void *function, void *site) { entered++; }
        void __cyg_profile_func_exit(void *function, void *site) { left++; }
        __attribute__((destructor)) static void tell(void) { printf("%ld %ld", entered, left); }""")
    run("gcc", "-shared", "-fPIC", folder / "own.c", "-o", folder / "own.so")
    snapshot = record("--", build("instrumented", "-finstrument-functions", folder / "own.so", compiler="g++"), "deep")
    assert snapshot.done.stdout == "10005 10005"
    assert snapshot.report("calls", "--metric", "call-count")["total"] == 10005


def test_after_a_late_attach(record, processes, program, needs_attach):
    target = processes.start_ready(program, "serving")
    for _ in range(2):
        snapshot = attach(record, target.pid)
        for _ in range(3):
            go(target)
            target.stdout.readline()
        detach(snapshot)
        rows = calls(snapshot)
        assert {name: row["calls"] for name, row in rows.items()} == {"fibonacci": 3 * 177, "await_line": 3, "say(char const*)": 3}
        assert counts(snapshot)["[truncated];fibonacci"] == 3


@pytest.mark.extra
@pytest.mark.timed
def test_an_open_call_shows_while_it_lasts_and_counts_once(record, usual):
    """It outlasts the table, which an idle thread loses."""
    snapshot = record.start("--", usual, "serving")
    snapshot.wait_until_longer_than(7)
    waiting = calls(snapshot, "--from", "6s", "--to", "7s")["await_line"]
    assert (waiting["calls"], waiting["mean_ns"]) == (0, None)
    with statistical():
        assert waiting["self_ns"] == about(1000 * MS)
    expect_exit(snapshot.process, "go\n")
    rows, length_ms = calls(snapshot), snapshot.info()["duration_ns"] / MS
    assert rows["await_line"]["calls"] == 2
    with statistical():
        assert rows["await_line"]["self_ns"] == pytest.approx(length_ms * MS, rel=0.02)
        assert rows["await_line"]["max_ns"] == about(length_ms * MS)
    assert counts(snapshot)["main;serving;fibonacci"] == 1


def test_plugins_at_one_address_keep_their_names(record, build):
    plugins = [build("plugin", "-shared", "-fPIC", "-finstrument-functions", f"-DWORK={name}") for name in ("alpha", "beta")]
    rows = calls(record("--", build("plugin_host"), 5, 0, *plugins))
    assert rows["alpha"]["calls"] == rows["beta"]["calls"] == 5


def test_the_other_views_have_both_metrics(dprof, record, usual):
    old, new = record("--", usual, "forks"), record("--", usual, "recursion")
    for metric in "call-count", "call-time":
        total = new.report("functions", "--metric", metric)["total"]
        assert sum(row["value"] for row in new.rows("history", "--metric", metric)) == total > 0
        for view in "tree", "callers":
            assert sum(row["total"] for row in new.rows(view, "--metric", metric) if not row["depth"]) == total
        assert f'data-w="{total}"' in new.output("export", "--format", "svg", "--metric", metric)
    rows = json.loads(run(dprof, "diff", old.path, new.path, "--view", "calls", "--metric", "call-count", "--format", "json").stdout)["rows"]
    assert [(row["function"], row["delta"]) for row in (rows[0], rows[-1])] == [("fibonacci", 242785), ("slow", -3)]


def test_a_plain_program_gets_a_hint(dprof, record, terminal):
    snapshot = record("--", "true")
    assert "-finstrument-functions" in run(dprof, "report", snapshot.path, "--view", "calls", status=1).stderr
    assert "-c calls" in run(dprof, "top", "-c", "heap", "--view", "calls", "--", "true", status=2).stderr
    screen = terminal([dprof, "replay", snapshot.path])
    screen.until("6 Calls")
    screen.press("6")
    screen.until("-finstrument-functions")


def test_the_screen(screen_dprof, record, usual, terminal):
    screen = terminal([screen_dprof, "replay", record("--", usual, "threads").path])
    screen.until("6 Calls")
    screen.press("6")
    assert re.search(r" 5 .* quit", screen.until("[Calls]"))
    screen.press("Tab")
    screen.until("[Threads]")
    screen.press("Enter")
    assert "quit " not in screen.until("[Calls]").split("? help")[0]


def pool_mib(pid):
    path = next(path for number in itertools.count() if "dprof-pool" in os.path.realpath(path := pathlib.Path(f"/proc/{pid}/fd/{number}")))
    return path.stat().st_blocks / 2048


@pytest.mark.extra
@pytest.mark.timed
def test_a_multitude_of_functions_and_threads(dprof, build, folder, processes, terminal):
    recorder = processes.start(dprof, "record", "-o", "out", "--", build("multitude"), 500, 400, cwd=folder)
    assert recorder.stdout.readline() == "ready\n"
    snapshot = Snapshot(dprof, folder / "out")
    screen = terminal(f"tail -c +1 -f out | {dprof} replay - --view calls")
    for second in 1, 3:
        wait_for(lambda: clock(text := screen.text(), "LIVE") >= second and re.search(r"work_\d+", text), screen.text)
    assert 7 < pool_mib(recorder.pid) <= 64
    go(recorder)
    count = int(recorder.stdout.readline())
    wait_for(lambda: pool_mib(recorder.pid) < 2, lambda: pool_mib(recorder.pid))
    screen.close()
    expect_exit(recorder)
    report = snapshot.report("calls", "--metric", "call-count", "--max-memory", "2G")
    assert (report["total"], len(report["rows"]), report["exact"]) == (count, 20000, True)
    assert_no_call_is_early(snapshot, 500 * 400)


def assert_no_call_is_early(snapshot, round_calls):
    """The multitude starts a round of calls every 200 ms at most, and counts can be read 300 ms late."""
    steps = snapshot.rows("history", "--metric", "call-count", "--limit", 0, "--max-memory", "2G")
    so_far = zip((step["end_ns"] for step in steps), itertools.accumulate(step["value"] for step in steps))
    with statistical():
        assert [(end_ns, calls) for end_ns, calls in so_far if calls > round_calls * (1 + (end_ns + 300 * MS) // (200 * MS))] == []


def test_calls_keep_their_time_while_dprof_is_held_up(record, build):
    snapshot = record.start("-c", "calls", "--", build("multitude"), 1, 10)
    expect_line(snapshot.process, "ready")
    snapshot.wait_until_longer_than(0.2)
    snapshot.process.send_signal(signal.SIGSTOP)
    time.sleep(2)
    snapshot.process.send_signal(signal.SIGCONT)
    snapshot.wait_until_longer_than(3)
    expect_exit(snapshot.process, "\n")
    assert_no_call_is_early(snapshot, 10)


def test_the_kept_snapshot_of_calls_reads_the_same(dprof):
    path = SOURCE / "tests/data/version-1-calls"
    assert run(dprof, "report", f"{path}.dprof", "--view", "calls", "--format", "csv").stdout == path.with_suffix(".csv").read_text()
