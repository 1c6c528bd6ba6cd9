"""RSS and PSS, their growth by stack, and their parts, in real processes."""

import json
import os
import pathlib
import re

import pytest

from harness import PATIENCE_S, WORKLOADS, Snapshot, children_of, expect_exit, expect_line, go, run, wait_for
from postgres import Postgres
from reruns import statistical

MIB = 1 << 20


def kernel_bytes(pid, key):
    return 1024 * int(re.search(rf"^{key}: +(\d+)", pathlib.Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)[1])


def findings(snapshot):
    return " ".join(row["finding"] for row in snapshot.rows("summary"))


def parts(snapshot):
    return {row["part"]: row["bytes"] for row in snapshot.rows("rss")}


def record_plainly(record, *command, prefix=()):
    """With `-p` alone, so without hooks."""
    target = record.processes.start_ready(*prefix, *command)
    snapshot = record.start("-p", target.pid, prefix=prefix)
    snapshot.wait_until_longer_than(0)
    go(target)
    expect_exit(snapshot.process)
    return snapshot


def assert_rates(snapshot):
    rows = snapshot.rows("leaks")
    assert [(row["function"], row["kind"]) for row in rows] == [
        ("fill_pool", "touched"), ("fill_index", "touched"), ("[unexplained]", "unexplained")]
    with statistical():
        assert rows[0]["growth"] / rows[1]["growth"] == pytest.approx(4, rel=0.15)
        assert abs(rows[2]["growth"]) < 4 * MIB


def test_the_code_that_touches_pages_is_named_without_hooks(record, build, needs_perf, needs_attach, user):
    snapshot = record_plainly(record, build("resident"), "touch", prefix=user)
    assert_rates(snapshot)
    assert re.search(r"RSS grew by \d\d.\d MiB .* fill_pool touched the most new pages", findings(snapshot))
    with statistical():
        assert snapshot.share("use_scratch", options=["--metric", "page-faults"]) == pytest.approx(80, abs=8)


def test_a_static_program_is_explained_too(record, build, needs_perf):
    assert_rates(record("--", build("resident", "-static"), "touch"))


def test_the_pages_of_brief_threads_have_their_stacks(record, build, needs_perf, needs_attach, user):
    rows = record_plainly(record, build("resident"), "requests", prefix=user).rows("leaks")
    assert [row["function"] for row in rows] == ["fill_pool", "[unexplained]"]
    with statistical():
        assert rows[0]["growth"] > 4 * rows[1]["growth"]


def test_huge_pages_count_at_their_size(record, build, needs_perf):
    snapshot = record("--", build("resident"), "huge")
    with statistical():
        assert [(row["function"], round(row["growth"] / MIB / 10)) for row in snapshot.rows("leaks")] == [
            ("fill_pool", 4), ("fill_index", 1), ("[unexplained]", 0)]


def test_churn_is_no_growth(record, build, needs_perf):
    snapshot = record("--", build("resident"), "churn")
    assert snapshot.rows("leaks") == []
    assert "grew" not in findings(snapshot)
    assert snapshot.report("functions", "--metric", "page-faults")["total"] == pytest.approx(200 * 256, rel=0.05)


@pytest.mark.timed
def test_very_frequent_faults_are_sampled_in_turns(record, build, needs_perf):
    snapshot = record("-c", "cpu", "--", build("resident"), "storm")
    steps = [row["value"] for row in snapshot.rows("history", "--metric", "page-faults", "--limit", 0)]
    faults = {row["function"]: row["total"] for row in snapshot.rows("functions", "--metric", "page-faults")}
    with statistical():
        assert steps.count(0) > len(steps) / 4
        assert faults["use_more_scratch"] / faults["use_scratch"] == pytest.approx(0.75, abs=0.1)
        assert faults["use_scratch"] > sum(steps) / 2


def test_without_faults_the_growth_is_unexplained(record, build):
    snapshot = record("--backend", "ptrace", "-c", "cpu", "--", build("resident"), "touch")
    [row] = snapshot.rows("leaks")
    assert row["kind"] == "unexplained"
    assert row["growth"] > 40 * MIB
    assert "Page faults were not sampled" in snapshot.output("report", "--view", "leaks")


def test_doubling_buffers_rank_first_and_the_rows_add_up(record, build, needs_perf):
    snapshot = record("--", build("containers", compiler="g++"))
    rows = snapshot.rows("leaks")
    assert [row["function"].split("(")[0] for row in rows] == [
        "add_readings", "extend_journal", "remember", "pair_up", "drop_buffer", "[unexplained]"]
    start, end = re.search(r"RSS grew by .* from ([\d.]+) s to ([\d.]+) s", snapshot.output("report", "--view", "leaks")).groups()
    before, after = (snapshot.report("modules", "--metric", "rss", "--to", time_s)["total"] for time_s in (start, end))
    with statistical():
        assert sum(row["growth"] for row in rows) == pytest.approx(after - before, rel=0.03)
        assert abs(rows[-1]["growth"]) < (after - before) / 10
    own = snapshot.rows("functions", "--metric", "peak-bytes")
    assert [row["function"].split("(")[0] for row in own[:3]] == ["add_readings", "extend_journal", "remember"]


@pytest.mark.extra
@pytest.mark.parametrize("language", ["Go", "Java"])
def test_the_growth_of_a_managed_heap_is_reported(record, processes, folder, needs_perf, needs_attach, language):
    if language == "Go":
        run("go", "build", "-o", folder / "hoard", WORKLOADS / "memory/hoard.go", timeout=5 * PATIENCE_S,
            env={**os.environ, "GOCACHE": str(folder / "cache")})
        target = processes.start(folder / "hoard")
    else:
        run("javac", "-d", folder, WORKLOADS / "memory/Hoard.java")
        target = processes.start("java", "-XX:-UsePerfData", "-cp", folder, "Hoard")
    expect_line(target, "ready")
    text = findings(record("-d", 5, "-p", target.pid))
    assert float(re.search(r"RSS grew by ([\d.]+) MiB", text)[1]) > 25
    assert f"{'main.fill' if language == 'Go' else ''} touched the most new pages" in text


def test_free_memory_and_stacks_are_told_from_the_rest(record, build, processes, needs_attach):
    target = processes.start(build("resident"), "kept")
    expect_line(target, "done")
    wait_for(lambda: kernel_bytes(target.pid, "Anonymous") > 56 * MIB)
    snapshot = record("-d", 1.5, "-p", target.pid)
    found = parts(snapshot)
    assert found["rss"] == pytest.approx(kernel_bytes(target.pid, "Rss"), rel=0.02)
    assert [round(found[part] / MIB) for part in ("kept", "stacks", "rest")] == [30, 8, 18]
    assert "The allocator keeps 30.0 MiB of free memory resident" in findings(snapshot)


def assert_sums_to_pss(snapshot, pids):
    expected = {pid: (kernel_bytes(pid, "Rss"), kernel_bytes(pid, "Pss")) for pid in pids}
    rows = {row["pid"]: (row["rss_bytes"], row["pss_bytes"]) for row in snapshot.rows("processes", "--metric", "rss") if row["pid"]}
    assert rows == {pid: pytest.approx(sizes, rel=0.05, abs=MIB) for pid, sizes in expected.items()}
    for metric in "rss", "pss":
        assert snapshot.report("modules", "--metric", metric)["total"] == pytest.approx(sum(pss for _, pss in expected.values()), rel=0.05)


def test_shared_pages_count_once(record, build, processes, needs_attach):
    target = processes.start(build("resident"), "shared")
    assert [target.stdout.readline() for _ in range(4)] == ["done\n"] * 4
    snapshot = record("-d", 1.5, "-p", target.pid)
    assert_sums_to_pss(snapshot, [target.pid, *children_of(target.pid)])
    assert "Rows count it for each process" in snapshot.output("report", "--metric", "rss")
    assert parts(snapshot)["rss"] == pytest.approx(81 * MIB, abs=2 * MIB)


@pytest.mark.extra
def test_the_buffers_of_postgresql_count_once(record, processes, folder, needs_attach):
    server = Postgres(processes, folder)
    try:
        server.query("create table t as select repeat('x', 900) from generate_series(1, 12000)")
        for _ in range(3):
            server.start_session("select count(*) from t; select pg_sleep(60)")
        wait_for(lambda: server.query("select count(*) from pg_stat_activity where wait_event = 'PgSleep'") == "3")
        pids = [server.process.pid, *children_of(server.process.pid)]
        total = record("-d", 1.5, "-p", server.process.pid).report("modules", "--metric", "rss")["total"]
        pids = [pid for pid in pids if pid in [server.process.pid, *children_of(server.process.pid)]]
        assert total == pytest.approx(sum(kernel_bytes(pid, "Pss") for pid in pids), rel=0.1)
        assert total < sum(kernel_bytes(pid, "Rss") for pid in pids) / 2
    finally:
        server.stop()


def test_rss_has_a_history_and_a_difference(record, build, needs_perf):
    small, large = (record("-c", "cpu", "-d", seconds, "--", build("resident"), "touch") for seconds in (1, 3))
    steps = [row["value"] for row in large.rows("history", "--metric", "rss", "--limit", 6)]
    assert steps == sorted(set(steps))
    rows = json.loads(run(record.dprof, "diff", small.path, large.path, "--metric", "rss", "--format", "json").stdout)["rows"]
    assert rows[0]["function"] == "fill_pool"


def test_rss_is_a_trigger(dprof, build, processes, folder):
    processes.start(dprof, "record", "-c", "cpu", "--keep", "1m", "--when", "rss>30M", "-o", folder, "--", build("leaky"), 100, 2)
    snapshot = Snapshot(dprof, wait_for(lambda: list(folder.glob("*.dprof")))[0])
    assert snapshot.info()["trigger"] == "rss>30M"
    assert 30 * MIB < snapshot.report("modules", "--metric", "rss")["total"] < 100 * MIB


def test_the_screen_shows_growth_without_hooks(dprof, build, processes, terminal, needs_perf, needs_attach):
    target = processes.start(build("leaky"), 1000, 1)
    screen = terminal([dprof, "top", "-p", target.pid])
    screen.until(re.compile(r"RSS +[\d.]+ MiB"))
    screen.press("3")
    screen.until(re.compile(r"\[3 Memory\].*\[Functions\].* leak_mib", re.S))
    screen.press("Tab")
    screen.until(re.compile(r"\[Leaks\].* MiB/s .*touched +leak_mib.*\[unexplained\]", re.S))
