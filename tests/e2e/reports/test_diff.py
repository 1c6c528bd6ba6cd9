"""Comparing two snapshots, or two ranges of one."""

import collections
import json
import re

import pytest

import snapshot_format as fmt
from harness import Snapshot, run
from reruns import statistical

MS = 10**6


def diff(dprof, *arguments, status=0):
    return json.loads(run(dprof, "diff", *arguments, "--format", "json", status=status).stdout)


def made(path, ticks, **properties):
    """Each tick is a dictionary from a folded stack to milliseconds."""
    writer = fmt.Writer(name="shop", pids="10", frequency_hz="1000", **properties)
    for tick in ticks:
        writer.add_plain(fmt.RATE, 1000)
        for stack, length_ms in tick.items():
            writer.add(stack.split(";"), length_ms * MS)
        writer.tick()
    return writer.save(path)


@pytest.fixture
def pair(folder):
    return (made(folder / "old.dprof", [{"main;parse": 40, "main;render": 20, "main;gone": 10, "main;same": 20}] * 10),
            made(folder / "new.dprof", [{"main;parse": 10, "main;render": 60, "main;fresh": 5, "main;same": 21}] * 20))


@pytest.mark.extra
@pytest.mark.timed
def test_a_planted_regression_comes_first(dprof, record, build):
    old, again, new = (record("--", build("regression", *flags)).path for flags in ([], [], ["-DSLOWER"]))
    slower = diff(dprof, old, new, "--fail-above", 10, status=3)
    assert slower["basis"] == "totals"
    with statistical():
        assert slower["percent"] == pytest.approx(20, abs=3)
    first, *others = slower["rows"]
    assert (first["function"], first["noise"]) == ("render", False)
    with statistical():
        assert first["delta"] == pytest.approx(200 * MS, rel=0.15)
    assert all(row["noise"] or not row["delta"] for row in others)
    same = diff(dprof, old, again, "--fail-above", 10)
    assert "render" in {row["function"] for row in same["rows"]}
    assert all(row["noise"] or not row["delta"] for row in same["rows"])


def test_rates_and_totals(dprof, pair):
    rates = diff(dprof, *pair)
    assert (rates["basis"], rates["old"], rates["new"]) == ("rates", 900 * MS, 960 * MS)
    assert [(row["function"], row["delta"] // MS, row["noise"]) for row in rates["rows"] if row["delta"]] == [
        ("render", 400, False), ("fresh", 50, False), ("same", 10, True), ("gone", -100, False), ("parse", -300, False)]
    totals = diff(dprof, *pair, "--compare", "totals")
    assert (totals["basis"], totals["old"], totals["new"]) == ("totals", 900 * MS, 1920 * MS)
    assert [row["function"] for row in diff(dprof, *pair, "--limit", 2)["rows"]] == ["render", "parse"]
    assert "900 ms/s -> 960 ms/s, +6.7%" in run(dprof, "diff", *pair).stdout


@pytest.mark.parametrize("limit, status", [("6.6", 3), ("6.7%", 0), ("0", 3)])
def test_the_limit_is_on_the_whole(dprof, pair, limit, status):
    run(dprof, "diff", *pair, "--fail-above", limit, status=status)
    run(dprof, "diff", *reversed(pair), "--fail-above", limit)


def test_only_whole_runs_are_compared_as_totals(dprof, record, folder):
    whole, crashed = record("--", "true").path, record("--", "sh", "-c", "kill -TERM $$", status=143).path
    done = run(dprof, "diff", whole, crashed)
    assert "as rates" in done.stdout
    assert "ended by signal 15" in done.stderr
    for other, basis in (record("--", "true").path, "totals"), (crashed, "rates"):
        run(dprof, "merge", whole, other, "-o", folder / "merged")
        assert diff(dprof, whole, folder / "merged")["basis"] == basis


def test_a_side_that_was_not_measured_is_no_drop(dprof, folder):
    writer = fmt.Writer()
    writer.add(["main"], MS)
    writer.tick()
    writer.add_plain(fmt.PAUSED_TIME, 100 * MS)
    writer.tick()
    assert "nothing compares" in run(dprof, "diff", writer.save(folder / "run"), "--old", "..100ms", "--new", "100ms..", status=1).stderr


def test_two_ranges_of_one_run(dprof, folder):
    path = made(folder / "run.dprof", [{"main;early": 50}] * 10 + [{"main;late": 80}] * 30)
    rows = diff(dprof, path, "--old", "..1s", "--new", "2s..")["rows"]
    assert {row["function"]: (row["old"], row["new"]) for row in rows if row["delta"]} == {"early": (500 * MS, 0), "late": (0, 800 * MS)}


def test_names_match_across_versions_of_a_library(dprof, folder):
    old = made(folder / "old", [{"main;libz.so.1.2!inflate.isra.0": 10, "main;liba.so!init": 7, "main;libb.so!init": 9}])
    new = made(folder / "new", [{"main;libz.so.1.3!inflate": 30, "main;liba.so!init": 7, "main;libb.so!init": 9}])
    assert sorted((row["old"] // MS, row["new"] // MS) for row in diff(dprof, old, new, "--compare", "totals")["rows"]) == [
        (0, 0), (7, 7), (9, 9), (10, 30)]


TABLES = ["functions", "threads", "modules", "lines", "addresses", "tree", "callers"]


@pytest.fixture(scope="module")
def busy(dprof, build, tools):
    run(dprof, "record", "-o", tools / "busy.dprof", "--", "sh", "-c", 'ls -l /usr; "$0" planted; ls /', build("lock_waits"))
    return Snapshot(dprof, tools / "busy.dprof")


@pytest.mark.parametrize("view, metric", [
    *((view, metric) for view in TABLES for metric in ("wall", "io-bytes", "lock-wait", "alloc-count")),
    ("io", "io-time"), ("latency", "io-time"), ("locks", "lock-wait"), ("lock-sites", "lock-wait"), ("waits", "wall")])
def test_each_side_adds_up_to_its_report(dprof, busy, view, metric):
    options = ["--view", view, "--metric", metric, "--compare", "totals"]
    compared = diff(dprof, busy.path, "--old", "..500ms", "--new", "0s..", *options)
    sums = collections.Counter()
    for row in compared["rows"]:
        assert row["delta"] == row["new"] - row["old"]
        sums.update({side: row[side] for side in ("old", "new") if not row.get("depth")})
    for side, filtering in ("old", ["--to", "500ms"]), ("new", []):
        assert sums[side] == compared[side] == busy.report("functions", "--metric", metric, *filtering)["total"]
    assert sums["new"] > 0


def test_what_is_held_is_compared_by_stack(dprof, folder):
    paths = []
    for name, count in ("old", 2), ("new", 7):
        writer = fmt.HeapWriter()
        writer.malloc(["main", "leak"], 100, count)
        writer.malloc(["main", "cache"], 5000)
        writer.tick()
        paths.append(writer.save(folder / name))
    for view in "outstanding", "functions":
        compared = diff(dprof, *paths, "--view", view, "--metric", "live-bytes")
        assert [(row["function"], row["delta"]) for row in compared["rows"] if row["delta"]] == [("leak", 500)]
        assert compared["exact"]
        assert compared["basis"] == "totals"


@pytest.mark.parametrize("arguments, status, expected", [
    (["old.dprof"], 2, "name two files"), (["-", "-"], 2, "only one of the two"),
    (["old.dprof", "new.dprof", "--view", "history"], 2, "can't be compared"),
    (["old.dprof", "new.dprof", "--fail-above", "much"], 2, "a percentage"),
    (["old.dprof", "--old", "2s..1s", "--new", "..1s"], 2, "a range such as"),
    (["old.dprof", "--old", "..1s", "--new", "1m.."], 1, "the recording is 1.00 s long"),
    (["old.dprof", "none"], 1, "can't read none"), (["old.dprof", "new.dprof", "--metric", "io-time"], 1, "old.dprof: ")])
def test_refusals(dprof, pair, folder, arguments, status, expected):
    assert expected in run(dprof, "diff", *arguments, status=status, cwd=folder).stderr


def colour_of(styled, name):
    """The red and the blue of a box's background."""
    number = int(re.findall(r"48;5;(\d+)m", styled[:styled.rindex(name)])[-1]) - 16
    return number // 36, number % 6


def test_the_screen(screen_dprof, pair, terminal):
    screen = terminal(f"TERM=tmux-256color {screen_dprof} diff {pair[0]} {pair[1]}")
    lines = screen.until("DELTA").splitlines()
    assert re.search(r"\+400 ms/s +\+200% .* render", next(line for line in lines if "ms/s" in line and "%" in line and "->" not in line))
    assert "900 ms/s -> 960 ms/s" in "".join(lines)
    seen = set()
    while (view := re.findall(r"\[([A-Z]\w+)\]", screen.text())[0]) not in seen:
        seen.add(view)
        if view == "Flame":
            (more_red, more_blue), (less_red, less_blue) = (colour_of(screen.styled(), name) for name in ("render", "parse"))
            assert more_red > more_blue
            assert less_red < less_blue
        screen.press("Tab")
        screen.until(lambda text: f"[{view}]" not in text)
    assert {"Functions", "Tree", "Flame"} < seen
    screen.press("Enter", "Escape", "0", "1", "?", "q", "q")
    screen.until("exit status 0")


def test_a_baseline_on_the_screen(screen_dprof, folder, terminal):
    path = made(folder / "run.dprof", [{"main;early": 50}] * 100 + [{"main;late": 80}] * 100)
    screen = terminal([screen_dprof, "replay", path])
    screen.until("early")
    screen.press("t")
    screen.until(lambda text: "late" not in text)
    screen.press("b", *["t"] * 30)
    text = screen.until(re.compile(r"\+800 ms/s +new .* late"))
    assert re.search(r"-500 ms/s +gone .* early", text)
    screen.press("b")
    screen.until("SELF")
