"""What counting and timing each call of an instrumented build costs, beside uftrace."""

import shutil
from statistics import mean

from measure import DPROF, at_least, at_most, ratio, show
from harness import SOURCE, Snapshot, run

TURNS = 9
CALLS = 10_000_000


def instrumented_cost(folder):
    program, snapshot, trace = folder / "instrumented", Snapshot(DPROF, folder / "out"), folder / "trace"
    run("gcc", "-O2", "-g", "-finstrument-functions", SOURCE / "bench/instrumented.c", "-o", program)
    prefixes = {"bare": [], "dprof": [DPROF, "record", "-o", snapshot.path, "--"],
                "uftrace": ["uftrace", "record", "--no-libcall", "--no-event", "-d", trace]}
    times, sizes = {side: [] for side in prefixes}, {"dprof": [], "uftrace": []}
    for turn in range(TURNS):
        for side in sorted(prefixes, reverse=turn % 2):
            times[side].append(float(run(*prefixes[side], program, CALLS, cwd=folder).stdout))
        assert snapshot.report("calls", "--metric", "call-count")["total"] == CALLS + 3, "dprof missed calls"
        sizes["dprof"].append(snapshot.path.stat().st_size)
        sizes["uftrace"].append(sum(path.stat().st_size for path in trace.iterdir()))
        snapshot.path.unlink()
        shutil.rmtree(trace)
    ours, theirs = ([time - bare for time, bare in zip(times[side], times["bare"])] for side in ("dprof", "uftrace"))
    show("Added to each instrumented call", f"{mean(ours):.1f} ns", f"{mean(theirs):.0f} ns",
         f"{ratio(ours, theirs):.2f} of its cost; bare, {mean(times['bare']):.1f} ns", "0.33", at_most(ratio(ours, theirs), 1 / 3))
    smaller = ratio(sizes["uftrace"], sizes["dprof"])
    show("File for 10 million calls", f"{mean(sizes['dprof']) / 2**10:.1f} KiB", f"{mean(sizes['uftrace']) / 2**20:.0f} MiB",
         f"{smaller:,.0f} times smaller", "1,000 times", at_least(smaller, 1000))
