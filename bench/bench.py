"""`make bench` runs every benchmark but the long ones; `make bench ONLY="unwinding slowdown"` runs some.

Each measures dprof and its peer in turns, and prints a row of a Markdown table. Brackets hold 95%
confidence intervals, and a goal counts as met only if the whole interval meets it."""

import pathlib
import shutil
import sys
import tempfile

import attach_benchmarks
import call_benchmarks
import endurance_benchmarks
import heap_benchmarks
import instrumented_benchmarks
import kernel_benchmarks
import live_benchmarks
import memory_benchmarks
import scale_benchmarks
import screen_benchmarks
import snapshot_benchmarks
import wall_benchmarks
from measure import show

BENCHMARKS = {function.__name__: function for function in [
    live_benchmarks.unwinding, live_benchmarks.slowdown, live_benchmarks.brief_commands,
    live_benchmarks.live_screen,
    snapshot_benchmarks.size_and_report, snapshot_benchmarks.long_recording,
    wall_benchmarks.ptrace_slowdown, wall_benchmarks.sleeping_threads,
    kernel_benchmarks.switching_cost, kernel_benchmarks.system_call_cost,
    screen_benchmarks.large_profile, screen_benchmarks.traffic, screen_benchmarks.stalled_terminal,
    heap_benchmarks.malloc_cost, heap_benchmarks.heap_slowdown, heap_benchmarks.idle_memory,
    heap_benchmarks.fiber_cost, scale_benchmarks.live_blocks,
    memory_benchmarks.fault_cost, memory_benchmarks.scan_pause,
    call_benchmarks.io_cost, call_benchmarks.lock_cost, call_benchmarks.server_cost,
    instrumented_benchmarks.instrumented_cost,
    attach_benchmarks.attach_time, attach_benchmarks.attach_pause, attach_benchmarks.after_detaching]}
LONG_BENCHMARKS = {function.__name__: function for function in [
    endurance_benchmarks.flight_recorder, endurance_benchmarks.soak, scale_benchmarks.scale]}
# What the tests don't need. Each comes in a package of its name.
EXTRA_TOOLS = {"malloc_cost": "heaptrack", "heap_slowdown": "heaptrack", "idle_memory": "heaptrack", "server_cost": "wrk",
               "attach_time": "heaptrack", "soak": "wrk"}
TOOLS = ["perf", "sqlite3", "redis-server", "redis-benchmark", "time", "strace", "valgrind", "uftrace", "gdb"]


def main(names):
    known = BENCHMARKS | LONG_BENCHMARKS
    if unknown := set(names) - set(known):
        sys.exit(f"there is no benchmark {unknown.pop()}; choose from {', '.join(known)}")
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        sys.exit(f"the benchmarks need {', '.join(missing)}; scripts/test --all installs all but gdb")
    for name in names or BENCHMARKS:
        if name in EXTRA_TOOLS and not shutil.which(EXTRA_TOOLS[name]):
            sys.exit(f"{name} needs {EXTRA_TOOLS[name]}; install the package of that name")
    show("Measure", "dprof", "Peer", "Result", "Goal", "Verdict")
    show(*["---"] * 6)
    for name in names or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="dprof-bench-") as folder:
            known[name](pathlib.Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
