"""Unwinding, the target's slowdown, and the live screen beside `perf top`."""

import os
import time
from statistics import mean

from measure import DPROF, at_least, at_most, estimate, ratio, running, show
from harness import BUILD, SOURCE, Processes, go, run
from screen import Screen, cpu_s


def unwinding(_folder):
    for name in "sqlite3", "redis-server", "python3":
        with Processes() as processes:
            lines = run(BUILD / "bench/unwind-bench", running(name, processes).pid).stdout.splitlines()
        agreeing, count = map(int, lines[0].split())
        ours, theirs = zip(*(map(float, line.split()) for line in lines[1:]))
        speedup = ratio(theirs, ours)
        show(f"Warm unwinding per frame, {name}", f"{mean(ours):.1f} ns", f"{mean(theirs):.0f} ns",
             f"{speedup:.0f} times faster; {agreeing} of {count} stacks identical", "20 times",
             at_least(speedup, 20) if agreeing == count else "MISSED")


def slowdown(folder):
    """The target has one core to itself, and each profiler has the others."""
    *others, own = map(str, sorted(os.sched_getaffinity(0)))
    elsewhere = ["taskset", "-c", ",".join(others or [own])]
    run("gcc", "-O2", SOURCE / "bench/stolen_time.c", "-o", folder / "stolen")
    stolen = {"none": [], "dprof": [], "perf": []}
    with Processes() as processes:
        target = processes.start("taskset", "-c", own, folder / "stolen")
        commands = {
            "none": ["sleep", 60],
            "dprof": [DPROF, "record", "-F", 999, "-p", target.pid, "-o", folder / "out"],
            "perf": ["perf", "record", "-q", "-N", "-B", "-e", "cpu-clock", "-F", 999,
                     "--call-graph", "dwarf", "-p", target.pid, "-o", folder / "out"],
        }
        for turn in range(90):
            for name in sorted(commands, reverse=turn % 2):
                profiler = processes.start(*elsewhere, *commands[name])
                time.sleep(0.35)
                go(target)
                stolen[name].append(float(target.stdout.readline()))
                assert profiler.poll() is None, profiler.stderr.read()
                profiler.terminate()
                profiler.wait()
                (folder / "out").unlink(missing_ok=True)

    def beyond(first, second):
        return estimate([a - b for a, b in zip(stolen[first], stolen[second])])

    show("Target's slowdown at 999 Hz", f"{beyond('dprof', 'none'):.2f}%", f"{beyond('perf', 'none'):.2f}%",
         f"{beyond('dprof', 'perf'):+.2f} points", "within 1 point", at_most(beyond("dprof", "perf"), 1))


def brief_commands(folder):
    loop = ["bash", "-c", "TIMEFORMAT=%R; time for ((i = 0; i < 2000; i++)); do /bin/true; done"]
    prefixes = {"none": [], "dprof": [DPROF, "record", "-c", "cpu", "-o", folder / "out", "--"],
                "perf": ["perf", "record", "-q", "-N", "-B", "-e", "cpu-clock", "-F", 499, "--call-graph", "dwarf",
                         "-o", folder / "out", "--"]}
    times_s = {name: [] for name in prefixes}
    for turn in range(15):
        for name in sorted(prefixes, reverse=turn % 2):
            times_s[name].append(float(run(*prefixes[name], *loop).stderr.split()[0]))
            (folder / "out").unlink(missing_ok=True)
    beside = ratio(times_s["dprof"], times_s["perf"])
    show("A shell loop of tiny commands, times its bare length", f"{ratio(times_s['dprof'], times_s['none']):.2f}",
         f"{ratio(times_s['perf'], times_s['none']):.2f}", f"{beside:.2f} times as long", "1.01 times", at_most(beside, 1.01))


def watch(command, pattern):
    screen = Screen(*command)
    try:
        first_s = screen.read_until(20, pattern)
        screen.read_until(3)
        start_s = cpu_s(screen.process.pid)
        screen.read_until(13)
        end_s = cpu_s(screen.process.pid)
        return {"first": first_s, "memory": screen.peak_mib(), "steady": (end_s - start_s) * 10,
                "whole": end_s / 13 * 100}
    finally:
        screen.close()


def live_screen(_folder):
    """A screen is populated once it names one of the target's own functions."""
    for name, pattern in ("sqlite3", rb"sqlite3[A-Z]"), ("redis-server", rb"dict[A-Z]|process[A-Z]|siphash"):
        with Processes() as processes:
            pid = running(name, processes).pid
            runs = [(watch([DPROF, "top", "-p", pid], pattern),
                     watch(["perf", "top", "-e", "cpu-clock", "-F", 499, "-p", pid], pattern))
                    for _ in range(3)]

        def both(key):
            return [ours[key] for ours, _ in runs], [theirs[key] for _, theirs in runs]

        ours, theirs = both("first")
        show(f"First populated screen, {name}", f"{mean(ours):.2f} s", f"{mean(theirs):.2f} s",
             f"{ratio(ours, theirs):.3f} of its time", "0.25", at_most(ratio(ours, theirs), 0.25))
        ours, theirs = both("memory")
        show(f"Peak resident memory, {name}", f"{mean(ours):.1f} MiB", f"{mean(theirs):.1f} MiB",
             f"{ratio(ours, theirs):.2f} of its size", "below 1", at_most(ratio(ours, theirs), 1))
        for key, span in ("steady", "seconds 3 to 13"), ("whole", "first 13 s"):
            ours, theirs = both(key)
            show(f"Own CPU, {span}, {name}", f"{mean(ours):.2f}%", f"{mean(theirs):.2f}%",
                 f"{estimate(ours):.2f}% of a core", "2%", at_most(estimate(ours), 2))
