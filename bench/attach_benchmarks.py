"""Attaching the hooks: how soon data comes, beside heaptrack, and what it costs the target then and afterwards."""

import itertools
import pathlib
import subprocess
import time
from statistics import mean, median

from call_benchmarks import on_cpu, redis_command
from measure import DPROF, at_most, median_of, ratio, running, show
from screen import Screen
from attaching import has_library, start_patient
from harness import SOURCE, Processes, Snapshot, free_port, is_listening, run, wait_for

TURNS = 15
PAUSE_TURNS = 31
SERVER_STARTS = 60
REQUESTS = 300_000


def time_screen(pid):
    screen = Screen(DPROF, "top", "-c", "all", "--metric", "alloc-count", "-p", pid)
    seconds = screen.read_until(10, rb"zmalloc|ztrymalloc|sds[A-Za-z]")
    screen.close()
    return seconds


def time_heaptrack(processes, folder, pid):
    start = time.monotonic()
    heaptrack = processes.start("env", "-u", "DISPLAY", "heaptrack", "-o", folder / "peer", "-p", pid, stderr=subprocess.STDOUT)
    assert any("injection finished" in line for line in heaptrack.stdout)
    return time.monotonic() - start


def attach_time(folder):
    """Each turn has a new server."""
    ours, theirs = [], []
    for _ in range(TURNS):
        with Processes() as processes:
            ours.append(time_screen(running("redis-server", processes).pid))
        with Processes() as processes:
            theirs.append(time_heaptrack(processes, folder, running("redis-server", processes).pid))
    show("First heap data on the screen after `-p`, redis-server", f"{mean(ours):.2f} s", f"{mean(theirs):.2f} s",
         f"{ratio(ours, theirs):.2f} of its time to attach", "0.5", at_most(ratio(ours, theirs), 0.5))


def attach_once(folder, pid):
    run(DPROF, "record", "-c", "all", "-d", "300ms", "-o", folder / "out", "-p", pid)
    info = Snapshot(DPROF, folder / "out").info()
    (folder / "out").unlink()
    assert info["attached_ns"], info["notices"]
    return info["attach_pause_ns"] / 1e6


def attach_pause(folder):
    patient = folder / "patient"
    run("gcc", "-O2", "-D_GNU_SOURCE", "-fno-builtin", "-pthread", SOURCE / "tests/workloads/attach/patient.c", "-o", patient)
    for name in "malloc", "dlopen", "vectors", "epoll", "python3", "redis-server":
        is_real, pauses = name in ("python3", "redis-server"), []
        for _ in range(PAUSE_TURNS):
            with Processes() as processes:
                target = running(name, processes) if is_real else start_patient(processes, patient, name)
                pauses.append(attach_once(folder, target.pid))
        show(f"Longest pause of a thread for loading the hooks, {name if is_real else f'`patient {name}`'}",
             f"{median(pauses):.1f} ms", "", f"{median_of(pauses):.1f} ms", "5 ms", at_most(median_of(pauses), 5))


def cpu_ns(pid):
    return int(pathlib.Path(f"/proc/{pid}/schedstat").read_text().split()[0])


def measure_costs(folder, sides):
    """The servers share a core and are loaded at once, so that the machine's drift is the same for each."""
    with Processes() as processes:
        servers = {}
        for side in sides:
            port = free_port()
            server = processes.start(*on_cpu(0), *([DPROF, "run"] if side == "sleeping" else []),
                                     *redis_command(folder, port), stdout=subprocess.DEVNULL)
            wait_for(lambda: is_listening(port))
            if side == "detached":
                attach_once(folder, server.pid)
            assert has_library(server.pid) == (side != "bare")
            servers[side] = server.pid, port
        before = {side: cpu_ns(pid) for side, (pid, _) in servers.items()}
        for client in [processes.start(*on_cpu(1), "redis-benchmark", "-h", "127.0.0.1", "-p", port, "-q", "-n", REQUESTS,
                                       "-r", 100000, "-P", 16, "-t", "set", stdout=subprocess.DEVNULL) for _, port in servers.values()]:
            assert client.wait() == 0
        return {side: (cpu_ns(pid) - before[side]) / REQUESTS for side, (pid, _) in servers.items()}


def after_detaching(folder):
    orders = itertools.cycle(itertools.permutations(["detached", "bare", "sleeping"]))
    costs = [measure_costs(folder, next(orders)) for _ in range(SERVER_STARTS)]
    for side, name in ("detached", "after detaching"), ("sleeping", "with sleeping hooks"):
        lost = median_of([100 * (1 - cost["bare"] / cost[side]) for cost in costs])
        show(f"Throughput lost {name}, redis-server", f"{lost.mean:.1f}%", "",
             f"{lost:+.1f}% of {1e9 / median(cost['bare'] for cost in costs):,.0f} requests/s", "1%", at_most(lost, 1))
