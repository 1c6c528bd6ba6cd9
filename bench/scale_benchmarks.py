"""What ten times the usual size costs. The peer is dprof itself, on a tenth of it."""

from statistics import mean

from measure import DPROF, at_most, ratio, show
from screen import Screen, cpu_s
from harness import SOURCE, Snapshot, run

TURNS = 3


def cost_of(path, *arguments):
    """dprof's CPU seconds and peak MiB, once the command has ended."""
    path.unlink(missing_ok=True)
    screen = Screen(DPROF, "top", "-o", path, *arguments)
    try:
        screen.read_until(120, rb"EXITED")
        return cpu_s(screen.process.pid), screen.peak_mib()
    finally:
        screen.quit()


def scale(folder):
    giant, snapshot = folder / "giant", Snapshot(DPROF, folder / "out")
    run("gcc", "-O2", "-D_GNU_SOURCE", "-fno-builtin", "-pthread", SOURCE / "bench/giant.c", "-o", giant)
    for kind, count, metric, expected in [("threads", 5000, "io-count", 14 * 5000), ("processes", 500, "io-count", 15 * 500),
                                          ("blocks", 10_000_000, "alloc-count", 10_000_000)]:
        small, large = [], []
        for _ in range(TURNS):
            for size, costs in (count // 10, small), (count, large):
                costs.append(cost_of(snapshot.path, *["--exact"] * (kind == "blocks"), "--", giant, kind, size))
            report = snapshot.report("modules", "--metric", metric)
            assert report["total"] >= expected, report
            assert not report["dropped"], report
            assert not report["lost"], report
        for index, (what, unit) in enumerate([("Own CPU time", "s"), ("Peak resident memory", "MiB")]):
            ours, tenth = ([cost[index] for cost in costs] for costs in (large, small))
            show(f"{what}, {count:,} {kind}", f"{mean(ours):.3g} {unit}", f"{mean(tenth):.3g} {unit}",
                 f"{ratio(ours, tenth):.1f} times", "10 times", at_most(ratio(ours, tenth), 10))
