"""What watching resident memory and scanning the heap cost the target."""

import os
import signal
import subprocess
import time
from statistics import median

from call_benchmarks import on_cpu
from measure import DPROF, at_most, estimate, median_of, ratio, show
from harness import SOURCE, Processes, Snapshot, expect_line, go, run

TURNS = 30


def measure_faults(processes, target, profiler_command):
    profiler = profiler_command and processes.start(*on_cpu(1), *profiler_command, "-p", target.pid, stderr=subprocess.DEVNULL)
    time.sleep(1 if profiler else 0)
    go(target)
    rate = float(target.stdout.readline())
    if profiler:
        assert profiler.poll() is None, "the profiler ended early"
        profiler.send_signal(signal.SIGINT)
        profiler.wait()
    return rate


def fault_cost(folder):
    run("gcc", "-O2", "-pthread", SOURCE / "bench/faults.c", "-o", folder / "faults")
    commands = {"bare": [], "dprof": [DPROF, "record", "-o", folder / "out"],
                "perf": ["perf", "record", "-e", "cpu-clock", "-F", 499, "--call-graph", "dwarf", "-o", folder / "perf.data"]}
    rates = {tool: [] for tool in commands}
    with Processes() as processes:
        target = processes.start(*on_cpu(0), folder / "faults")
        for turn in range(TURNS):
            for tool in sorted(commands, reverse=turn % 2):
                rates[tool].append(measure_faults(processes, target, commands[tool]))
            faults = Snapshot(DPROF, folder / "out").rows("functions", "--metric", "page-faults")
            assert faults[0]["function"] == "touch", "dprof didn't sample the faults"
            (folder / "out").unlink()
    ours, theirs = ([100 * (1 - rate / bare) for rate, bare in zip(rates[tool], rates["bare"])] for tool in ("dprof", "perf"))
    beyond = median_of([own - peer for own, peer in zip(ours, theirs)])
    show("Throughput lost by a program that only takes page faults", f"{median(ours):.1f}%", f"{median(theirs):.1f}%",
         f"{beyond:+.1f} points, of {median(rates['bare']):,.0f} faults a second", "2 points", at_most(beyond, 2))


def time_exit_ms(processes, program, checks_leaks):
    target = processes.start(program, "large", 1024, env=os.environ | {"LSAN_OPTIONS": f"detect_leaks={int(checks_leaks)}"})
    expect_line(target, "done")
    start_s = time.monotonic()
    target.stdin.close()
    assert target.wait() == 0
    return 1000 * (time.monotonic() - start_s)


def time_scan_ms(folder, processes):
    target = processes.start(folder / "lost", "large", 1024)
    expect_line(target, "done")
    run(DPROF, "record", "--scan", "-d", 0.1, "-p", target.pid, "-o", folder / "out")
    target.stdin.close()
    target.wait()
    info = Snapshot(DPROF, folder / "out").info()
    assert "found 0 B of 9" in info["scan"], info
    (folder / "out").unlink()
    return info["scan_pause_ns"] / 1e6


def scan_pause(folder):
    for name, flags in ("lost", []), ("checked", ["-fsanitize=leak"]):
        run("gcc", "-O2", "-D_GNU_SOURCE", "-pthread", *flags, SOURCE / "tests/workloads/memory/lost.c", "-o", folder / name)
    ours, theirs = [], []
    with Processes() as processes:
        for _ in range(9):
            ours.append(time_scan_ms(folder, processes))
            theirs.append(time_exit_ms(processes, folder / "checked", True) - time_exit_ms(processes, folder / "checked", False))
    pause = estimate(ours)
    show("Pause for a scan of a 1 GiB heap", f"{pause:.0f} ms", f"{median(theirs):.0f} ms",
         f"{ratio(ours, theirs):.2f} of its pause", "100 ms", at_most(pause, 100))
