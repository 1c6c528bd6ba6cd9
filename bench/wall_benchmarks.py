"""What ptrace costs a real program, and what wall time costs dprof."""

import os
import signal
import statistics
import time

from measure import DPROF, at_most, estimate, median_of, show
from harness import SOURCE, Processes, run, state_of, tracer_of, wait_for
from screen import Screen, cpu_s

QUERY = ("with recursive n(i) as (select 1 union all select i + 1 from n where i < 200000) "
         "select sum(length(printf('%x', i))) from n;\n")


def ptrace_slowdown(folder):
    """One sqlite3 answers the same query with dprof running and with dprof suspended, in turns."""
    *others, own = map(str, sorted(os.sched_getaffinity(0)))
    with Processes() as processes:
        target = processes.start("taskset", "-c", own, "sqlite3", "-batch", ":memory:")
        profiler = processes.start("taskset", "-c", ",".join(others or [own]), DPROF, "record",
                                   "--backend", "ptrace", "-p", target.pid, "-o", folder / "out")

        def query_s(is_profiled):
            profiler.send_signal(signal.SIGCONT if is_profiled else signal.SIGTSTP)
            wait_for(lambda: (state_of(profiler.pid) != "T") == is_profiled)
            start = time.perf_counter()
            target.stdin.write(QUERY)
            target.stdin.flush()
            assert target.stdout.readline().strip().isdigit()
            return time.perf_counter() - start

        time.sleep(0.5)
        query_s(True)
        pairs = [{side: query_s(side) for side in (turn % 2 == 0, turn % 2 == 1)} for turn in range(300)]
    slowdown = median_of([100 * (pair[True] / pair[False] - 1) for pair in pairs])
    ours, bare = (1000 * statistics.median(pair[side] for pair in pairs) for side in (True, False))
    show("sqlite3's slowdown under ptrace at 99 Hz", f"{ours:.1f} ms", f"{bare:.1f} ms", f"{slowdown:.2f}%",
         "2%", at_most(slowdown, 2))


def steady_cost(*options):
    screen = Screen(DPROF, "top", *options)
    try:
        screen.read_until(2)
        pids = [screen.process.pid, tracer_of(screen.process.pid)]
        start_s = sum(map(cpu_s, pids))
        screen.read_until(8)
        return (sum(map(cpu_s, pids)) - start_s) / 6 * 100
    finally:
        screen.close()


def sleeping_threads(folder):
    run("gcc", "-O2", "-D_GNU_SOURCE", "-pthread", SOURCE / "tests/workloads/sampling/waits.c", "-o", folder / "waits")
    with Processes() as processes:
        target = processes.start_ready(folder / "waits", "pool", 1000)
        for backend in "perf", "ptrace":
            ours, without = zip(*([steady_cost("--backend", backend, "-c", collected, "--metric", metric, "-p", target.pid)
                                   for collected, metric in [("cpu,wall", "wall"), ("cpu", "cpu")]] for _ in range(3)))
            show(f"Own CPU for wall time on 1,000 sleeping threads, {backend}", f"{statistics.mean(ours):.2f}%",
                 f"{statistics.mean(without):.2f}%", f"{estimate(ours):.2f}% of a core", "3%", at_most(estimate(ours), 3))
