"""What ten times the usual size costs. The peer, if there is one, is dprof itself on a tenth of it."""

from statistics import mean

from heap_benchmarks import build_allocations
from measure import DPROF, at_most, estimate, ratio, show
from screen import Screen, cpu_s
from harness import SOURCE, Snapshot, run

TURNS = 3
BLOCK_COUNT = 10_000_000


def cost_of(path, *arguments):
    """dprof's CPU seconds and peak MiB, once the command has ended."""
    path.unlink(missing_ok=True)
    screen = Screen(DPROF, "top", "-o", path, *arguments)
    try:
        screen.read_until(120, rb"EXITED")
        return cpu_s(screen.process.pid), screen.peak_mib()
    finally:
        screen.quit()


def live_blocks(folder):
    program, snapshot = build_allocations(folder), Snapshot(DPROF, folder / "out")
    for size_count, sizes in (1, "24 bytes"), (256, "24 to 279 bytes"):
        peaks = []
        for _ in range(TURNS):
            peaks.append(cost_of(snapshot.path, "--exact", "--", program, "hold", BLOCK_COUNT, size_count)[1])
            report = snapshot.report("modules", "--metric", "live-count")
            assert report["total"] >= BLOCK_COUNT, report
        show(f"Peak resident memory, {BLOCK_COUNT:,} live blocks of {sizes}", f"{mean(peaks):.0f} MiB", "",
             f"{estimate(peaks):.0f} MiB", "400 MiB", at_most(estimate(peaks), 400))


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
