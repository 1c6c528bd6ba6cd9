"""I/O and locks in the general views, and on the screen."""

import re
import time

import pytest

from harness import SOURCE, Snapshot
from reruns import statistical

KEPT = SOURCE / "tests/data/version-1-io-locks.dprof"
METRICS = ["io-time", "io-bytes", "io-count", "lock-wait", "lock-blame", "lock-hold"]


@pytest.fixture
def kept(dprof):
    return Snapshot(dprof, KEPT)


@pytest.mark.parametrize("metric", METRICS)
def test_every_general_view_adds_up(kept, metric):
    total = kept.report("functions", "--metric", metric)["total"]
    assert total > 0
    assert sum(kept.stacks("--metric", metric).values()) == total
    for view, key in ("functions", "self"), ("modules", "self"), ("lines", "self"), ("threads", "total"), ("history", "value"):
        assert sum(row[key] for row in kept.rows(view, "--metric", metric)) == total
    assert sum(row["total"] for row in kept.rows("tree", "--metric", metric) if not row["depth"]) == total


def test_ranges_add_up_and_objects_filter(kept):
    for view, name, key in ("io", "journal", "writes"), ("locks", "first_lock", "acquired"), ("locks", "first_lock", "wait_ns"):
        whole, early, late = (sum(row[key] for row in kept.rows(view, "--object", name, *limit))
                              for limit in ([], ["--to", "500ms"], ["--from", "500ms"]))
        assert early > 0
        assert late > 0
        assert early + late == whole
    assert {stack[-1] for stack in kept.stacks("--metric", "io-count", "--object", "journal")} == {"run_sync", "site_commit"}
    assert "such a name" in kept.output("report", "--view", "locks", "--object", "absent")


def test_views_of_an_object_and_a_lock(terminal, screen_dprof):
    screen = terminal([screen_dprof, "replay", "--to", "900ms", KEPT])
    screen.until(re.compile(r"I/O +[\d.]+ MiB/s  [▁-█]{10,} +Lock wait +\d+%  [▁-█]{10,}"))
    screen.press("4")
    assert re.search(r"TIME.*WRITTEN.*P99 +OBJECT\n.*MiB.*/journal\n", screen.until("[Objects]"))
    screen.press("Enter")
    text = screen.until("Slowest calls")
    assert re.search(r"% █.* sync in site_commit < run_sync", text)
    assert "Latency of each write" in text
    screen.press("Escape", "Tab")
    screen.until(re.compile(r"\[Latency\].*\n.*P50 +P99.*\n.* sync +\S*/journal\n.* write "))
    screen.press("5")
    screen.until(re.compile(r"\[Locks\].*\n.*WAIT.*\n.*first_lock"))
    screen.press("Enter")
    screen.until(re.compile(r"Waiters\n.*site_append.*Holders.*?\n.*?site_commit.*sync journal in site_commit", re.S))
    screen.press("Down", "Enter")
    screen.until(re.compile(r"site_append at lock_waits.c:\d+"))
    for size in (20, 6), (1, 1), (200, 50):
        screen.resize(*size)
        screen.press("G", "Up")
    screen.press("Escape", "m")
    screen.until(re.compile(r"Lock blame.* site_commit", re.S))
    screen.press("q")
    screen.until("exit status 0")


@pytest.mark.timed
def test_a_deadlock_shows_within_two_seconds(terminal, dprof, build):
    program = build("lock_waits")
    start = time.monotonic()
    screen = terminal([dprof, "top", "--", program, "deadlock", 6])
    screen.until("Deadlock of 2 threads")
    with statistical():
        assert time.monotonic() - start < 2.0
    screen.press("5", "Tab", "Tab")
    screen.until(re.compile(r"forwards \d+ waits for second_lock, held by backwards \d+\n +site_forwards at"))
    screen.press("q", "e")
    screen.until("exit status 0")
