"""What the heap hooks cost a target in time and memory, beside heaptrack. Each target measures
itself, so neither profiler's start nor its work afterwards counts."""

import re
from statistics import mean

from measure import DPROF, Estimate, at_most, estimate, ratio, show
from harness import SOURCE, Snapshot, run

PAIR_COUNT = 4_000_000
TURNS = 5
# A difference of 5% between whole runs takes more turns to show. heaptrack sits most of them out.
PROGRAM_TURNS = 30

JSON_JOB = """
import json, time
start = time.perf_counter()
for _ in range(150):
    json.loads(json.dumps({str(i): [i, i * 1.5] for i in range(2000)}))
print("result", time.perf_counter() - start)
"""
RESULT = re.compile(r"^(?:result|Run Time: real) ([\d.]+)", re.MULTILINE)


def measure(folder, side, command, variables=()):
    """The sum of the results that the command prints."""
    output = folder / "out"
    profiler = {"bare": [], "heaptrack": ["heaptrack", "-o", output],
                "default": [DPROF, "record", "-o", output, "--"],
                "exact": [DPROF, "record", "--exact", "-o", output, "--"]}[side]
    # Without a display, heaptrack doesn't open its viewer.
    done = run("env", "-u", "DISPLAY", "-u", "WAYLAND_DISPLAY", *variables, *profiler, *command, timeout=900)
    if side in ("default", "exact"):
        snapshot = Snapshot(DPROF, output)
        report = snapshot.report("modules", "--metric", "alloc-count")
        assert report["total"] > 10000, "dprof missed allocations"
        assert not snapshot.info()["dropped"], "dprof missed allocations"
        assert report["exact"] or side == "default"
    for path in folder.glob("out*"):
        path.unlink()
    results = RESULT.findall(done.stdout)
    assert results, done.stdout
    return sum(map(float, results))


def in_turns(folder, turns, command, variables=()):
    """`turns` says how many each side takes. The order is reversed every time."""
    results = {side: [] for side in turns}
    for turn in range(max(turns.values())):
        for side in sorted(turns, reverse=turn % 2):
            if turn < turns[side]:
                results[side].append(measure(folder, side, command, variables))
    return results


def added(results, side):
    return [profiled - bare for profiled, bare in zip(results[side], results["bare"])]


def build_allocations(folder):
    run("gcc", "-O2", "-g", "-D_GNU_SOURCE", "-fno-builtin", "-pthread", SOURCE / "bench/allocations.c",
        "-o", folder / "allocations")
    return folder / "allocations"


def malloc_cost(folder):
    program = build_allocations(folder)
    for count, threads in (1, "one thread"), (2, "two threads"):
        results = in_turns(folder, dict.fromkeys(["bare", "default", "exact", "heaptrack"], TURNS),
                           [program, "loop", count, PAIR_COUNT])
        theirs = added(results, "heaptrack")
        for side, name, goal in ("default", "by default", 1 / 50), ("exact", "with `--exact`", 1 / 4):
            ours = added(results, side)
            share = estimate([a / b for a, b in zip(ours, theirs)])
            show(f"Added to malloc and free under 20 frames, {threads}, {name}", f"{mean(ours):.1f} ns",
                 f"{mean(theirs):.0f} ns", f"{share:.3f} of its cost; bare, {mean(results['bare']):.1f} ns", goal,
                 at_most(share, goal))


def fiber_cost(folder):
    program = build_allocations(folder)
    for side, name in ("default", "by default"), ("exact", "with `--exact`"):
        fiber, own = (added(in_turns(folder, dict.fromkeys(["bare", side], TURNS), [program, *mode, PAIR_COUNT]), side)
                      for mode in (["fiber"], ["loop", 1]))
        show(f"Added to malloc and free under 20 frames, on a fiber, {name}", f"{mean(fiber):.1f} ns",
             f"{mean(own):.1f} ns", f"{estimate([a - b for a, b in zip(fiber, own)]):.1f} ns more", "", "")


def slowdown_percent(results, side):
    times = ratio(results[side], results["bare"])
    return Estimate(*(100 * (value - 1) for value in (times.mean, times.low, times.high)))


def heap_slowdown(folder):
    # The shell times only statements that it reads from a file.
    script = folder / "timed.sql"
    script.write_text(".timer on\n" + (SOURCE / "tests/workloads/queries.sql").read_text())
    for name, command, variables in [
            ("python3 on JSON", ["/usr/bin/python3", "-c", JSON_JOB], ["PYTHONMALLOC=malloc"]),
            ("sqlite3", ["sqlite3", ":memory:", f".read {script}"], [])]:
        results = in_turns(folder, {"bare": PROGRAM_TURNS, "default": PROGRAM_TURNS, "heaptrack": TURNS},
                           command, variables)
        ours, theirs = slowdown_percent(results, "default"), slowdown_percent(results, "heaptrack")
        show(f"Slowdown with heap hooks, {name}", f"{ours.mean:.1f}%", f"{theirs.mean:.0f}%",
             f"{ours:.1f}% of {mean(results['bare']):.2f} s", "5%", at_most(ours, 5))


def idle_memory(folder):
    results = in_turns(folder, dict.fromkeys(["bare", "default", "heaptrack"], TURNS),
                       [build_allocations(folder), "idle", 1000])
    ours, theirs = (estimate([kib / 1024 for kib in added(results, side)]) for side in ("default", "heaptrack"))
    show("Resident memory added to 1,000 mostly idle threads", f"{ours.mean:.1f} MiB", f"{theirs.mean:.1f} MiB",
         f"{ours:.1f} MiB", "16 MiB", at_most(ours, 16))
