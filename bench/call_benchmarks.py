"""What the hooks for I/O and locks cost: for each call, beside strace and drd, and to real servers."""

import os
import re
import signal
import subprocess
from statistics import mean, median

from measure import DPROF, at_most, median_of, ratio, show
from harness import SOURCE, Processes, Snapshot, free_port, is_listening, nginx_command, run, wait_for

TURNS = 15
PEER_TURNS = 3
PEER_DIVISOR = 100  # a peer makes so many times fewer calls
SERVER_STARTS = 5
SERVER_TURNS = 12
COLLECTED = {"bare": None, "cpu": "cpu", "hooks": "cpu,heap,io,locks"}


def time_pair(folder, prefix, mode, count):
    return float(run(*prefix, folder / "calls", mode, count, cwd=folder, timeout=900).stdout.split()[-1])


def compare(folder, title, mode, count, peer, total, goal):
    run("gcc", "-O2", "-g", "-D_GNU_SOURCE", "-pthread", SOURCE / "bench/calls.c", "-o", folder / "calls")
    snapshot, times = Snapshot(DPROF, folder / "out"), {"bare": [], "dprof": []}
    for turn in range(TURNS):
        for side in sorted(times, reverse=turn % 2):
            times[side].append(time_pair(folder, [DPROF, "record", "-o", snapshot.path, "--"] * (side == "dprof"), mode, count))
        assert total(snapshot) >= count, "dprof missed calls"
        assert not snapshot.info()["dropped"], "dprof missed calls"
        snapshot.path.unlink()
    theirs = mean(time_pair(folder, peer, mode, count // PEER_DIVISOR) for _ in range(PEER_TURNS))
    ours = ratio(times["dprof"], times["bare"])
    show(title, f"{ours.mean:.2f} times", f"{theirs / mean(times['bare']):.0f} times",
         f"{ours:.2f} times the bare {mean(times['bare']):.0f} ns", f"{goal} times", at_most(ours, goal))


def io_cost(folder):
    for mode in "file", "pipe":
        compare(folder, f"A write and a read of 64 bytes, on a {mode}", mode, 500_000, ["strace", "-c", "-o", folder / "trace"],
                lambda snapshot: sum(row["reads"] or 0 for row in snapshot.rows("io")), 1.15)


def lock_cost(folder):
    compare(folder, "An uncontended lock and unlock", "lock", 20_000_000, ["valgrind", "-q", "--tool=drd"],
            lambda snapshot: snapshot.rows("locks")[0]["acquired"], 3)


def redis_command(folder, port):
    return ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--pidfile", folder / "server.pid"]


def load_redis(port):
    output = run(*on_cpu(1), "redis-benchmark", "-h", "127.0.0.1", "-p", port, "--csv", "-n", 50000, "-r", 100000, "-t", "set").stdout
    return float(output.splitlines()[1].split(",")[1].strip('"'))


def load_nginx(port):
    output = run(*on_cpu(1), "wrk", "-t1", "-c32", "-d1", f"http://127.0.0.1:{port}/small").stdout
    assert "Non-2xx" not in output
    return float(re.search(r"Requests/sec: +([\d.]+)", output)[1])


def serve_nginx(folder, port):
    (folder / "small").write_text("x" * 1000)
    return nginx_command(folder, port, workers=1)


def on_cpu(index):
    cpus = sorted(os.sched_getaffinity(0))
    return ["taskset", "-c", cpus[index % len(cpus)]]


def take_turns(folder, command, load, results):
    """Three servers run side by side, and one at a time is loaded."""
    with Processes() as processes:
        servers = {}
        for side, collected in COLLECTED.items():
            home, port = folder / f"{side}-{len(results[side])}", free_port()
            home.mkdir(mode=0o755)
            prefix = [DPROF, "record", "-c", collected, "-o", home / "out", "--"] if collected else []
            servers[side] = home, port, processes.start(*prefix, *on_cpu(0), *command(home, port), stdout=subprocess.DEVNULL)
            wait_for(lambda: is_listening(port))
            load(port)
        for turn in range(SERVER_TURNS):
            for side in sorted(servers, reverse=turn % 2):
                results[side].append(load(servers[side][1]))
        for home, _, process in servers.values():
            os.kill(int((home / "server.pid").read_text()), signal.SIGTERM)
            process.communicate()
        snapshot = Snapshot(DPROF, servers["hooks"][0] / "out")
        assert snapshot.report("io")["total"], "dprof missed calls"
        assert not snapshot.info()["dropped"], "dprof missed calls"


def server_cost(folder):
    folder.chmod(0o755)
    for name, command, load in ("redis-server", redis_command, load_redis), ("nginx", serve_nginx, load_nginx):
        results = {side: [] for side in COLLECTED}
        (folder / name).mkdir(mode=0o755)
        for _ in range(SERVER_STARTS):
            take_turns(folder / name, command, load, results)
        lost = {side: [100 * (1 - rate / bare) for rate, bare in zip(results[side], results["bare"])] for side in results}
        beyond = median_of([hooks - cpu for hooks, cpu in zip(lost["hooks"], lost["cpu"])])
        show(f"Throughput lost to all hooks and CPU sampling, {name}", f"{median(lost['hooks']):.1f}%", f"{median(lost['cpu']):.1f}%",
             f"{beyond:+.1f} points, of {median(results['bare']):,.0f} requests/s", "3 points", at_most(beyond, 3))
