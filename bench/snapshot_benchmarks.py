"""The size of a recording and the time to report on it, beside perf's."""

import time
from statistics import mean

from measure import DPROF, at_least, at_most, ratio, running, show
from harness import Processes, Snapshot, run


def timed(*command):
    start = time.monotonic()
    run(*command, timeout=900)
    return time.monotonic() - start


def record(path, pid, seconds):
    run(DPROF, "record", "-F", 999, "-d", seconds, "-p", pid, "-o", path, timeout=900)
    assert Snapshot(DPROF, path).info()["samples"] > 400 * seconds


def size_and_report(folder):
    for name in "sqlite3", "redis-server":
        sizes, times = [], []
        for _ in range(3):
            ours, theirs = folder / "short.dprof", folder / "perf.data"
            with Processes() as processes:
                record(ours, running(name, processes).pid, 10)
            with Processes() as processes:
                run("perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", 999, "--call-graph", "dwarf",
                    "-p", running(name, processes).pid, "-o", theirs, "--", "sleep", 10)
            sizes.append((ours.stat().st_size, theirs.stat().st_size))
            times.append((timed(DPROF, "report", ours, "--view", "tree", "--limit", 0),
                          timed("perf", "report", "--stdio", "-i", theirs)))
            ours.unlink()
            theirs.unlink()
        ours, theirs = zip(*sizes)
        show(f"File for 10 s at 999 Hz, {name}", f"{mean(ours) / 1024:.0f} KiB", f"{mean(theirs) / 2**20:.1f} MiB",
             f"{ratio(theirs, ours):.0f} times smaller", "500 times", at_least(ratio(theirs, ours), 500))
        ours, theirs = zip(*times)
        show(f"Report with call tree, {name}", f"{mean(ours) * 1000:.0f} ms", f"{mean(theirs):.2f} s",
             f"{ratio(theirs, ours):.0f} times faster", "5 times", at_least(ratio(theirs, ours), 5))


def long_recording(folder):
    paths = {seconds: folder / f"{seconds}.dprof" for seconds in (10, 100)}
    with Processes() as processes:
        pid = running("redis-server", processes).pid
        for seconds, path in paths.items():
            record(path, pid, seconds)
    short, long = zip(*([timed(DPROF, "report", path) for path in paths.values()] for _ in range(15)))
    peak_mib = int(run("time", "-f", "%M", DPROF, "report", paths[100]).stderr.split()[-1]) / 1024
    show("Opening 100 s of redis-server, beside 10 s", f"{mean(long) * 1000:.1f} ms", f"{mean(short) * 1000:.1f} ms",
         f"{ratio(long, short):.1f} times as long, in {peak_mib:.0f} MiB", "10 times, 256 MiB",
         at_most(ratio(long, short), 10) if peak_mib < 256 else "MISSED")
