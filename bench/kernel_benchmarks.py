"""What the kernel's view of waits and system calls costs the target."""

import contextlib
import time
from statistics import geometric_mean, median

from call_benchmarks import on_cpu
from measure import DPROF, at_most, median_of, ratio, show
from harness import IS_ROOT, SOURCE, Processes, Snapshot, go, run

SETTINGS = ["", "cpu", "cpu,wall"]
TURNS = 60


@contextlib.contextmanager
def attached(folder, processes, target, collected):
    if not collected:
        yield
        return
    path = folder / f"{target.pid}.dprof"
    profiler = processes.start(*on_cpu(1), DPROF, "record", "-c", collected, "-p", target.pid, "-o", path)
    time.sleep(0.3)
    yield
    profiler.terminate()
    profiler.wait()
    assert Snapshot(DPROF, path).report("functions")["total"], "dprof saw nothing"
    path.unlink()


def show_losses(name, rates):
    lost = {side: [100 * (1 - rate / bare) for rate, bare in zip(rates[side], rates[""])] for side in rates}
    beyond = median_of([wall - cpu for wall, cpu in zip(lost["cpu,wall"], lost["cpu"])])
    show(f"Throughput lost to `cpu,wall` and to `cpu`, {name}", f"{median(lost['cpu,wall']):.1f}%", f"{median(lost['cpu']):.1f}%",
         f"{beyond:+.1f} points, of {median(rates['']):,.0f} a second", "2 points", at_most(beyond, 2))


def measure_ping_pong(folder, processes):
    target = processes.start(*on_cpu(0), folder / "ping_pong")
    rates = {collected: [] for collected in SETTINGS}
    for turn in range(TURNS):
        for collected in sorted(SETTINGS, reverse=turn % 2):
            with attached(folder, processes, target, collected):
                go(target)
                rates[collected].append(float(target.stdout.readline()))
    return rates


def compare_servers(folder, processes, first, second):
    """The first is under `cpu` throughout. The rates are scaled to the machine's speed in the first load."""
    def load():
        return map(float, run(*on_cpu(1), folder / "redis_turns", first[1], second[1]).stdout.split())

    with attached(folder, processes, first[0], "cpu"):
        under_cpu, bare = load()
        with attached(folder, processes, second[0], "cpu,wall"):
            load()
            again, under_wall = load()
    return {"": bare, "cpu": under_cpu, "cpu,wall": under_wall * under_cpu / again}


def measure_redis(folder, processes):
    """Two servers never have quite the same speed, so each figure is the mean of both in that role."""
    servers = [processes.start_redis() for _ in range(2)]
    rates = {collected: [] for collected in SETTINGS}
    for server, _ in servers:
        run(*on_cpu(0)[:1], "-a", "-p", *on_cpu(0)[1:], server.pid)
    for _ in range(TURNS // 4):
        both = [compare_servers(folder, processes, *order) for order in (servers, servers[::-1])]
        for collected in SETTINGS:
            rates[collected].append(geometric_mean(one[collected] for one in both))
    return rates


def switching_cost(folder):
    for name, program, measure in ("futex ping-pong", "ping_pong", measure_ping_pong), ("redis-server", "redis_turns", measure_redis):
        run("gcc", "-O2", "-pthread", SOURCE / f"bench/{program}.c", "-o", folder / program)
        with Processes() as processes:
            show_losses(name, measure(folder, processes))


def system_call_cost(folder):
    """The command times itself, which leaves out the start and the end of each tool."""
    if not IS_ROOT:
        return show("Time added by `-c syscalls`", "", "", "needs root", "1/20", "not run")
    commands = {"dd": "dd if=/dev/zero of=/dev/null bs=512 count=50000 status=none",
                "tar": "tar cf - -C /usr include | cat >/dev/null"}
    prefixes = {"none": [], "dprof": [DPROF, "record", "-c", "syscalls", "-o", folder / "out", "--"],
                "strace": ["strace", "-f", "-c", "-o", folder / "counts"]}
    for name, command in commands.items():
        times_s = {tool: [] for tool in prefixes}
        for turn in range(9):
            for tool in sorted(prefixes, reverse=turn % 2):
                done = run(*prefixes[tool], "bash", "-c", f"TIMEFORMAT=%R; time {command}")
                times_s[tool].append(float(done.stderr.split()[0]))
            assert not Snapshot(DPROF, folder / "out").report("syscalls")["unseen"], "dprof missed calls"
            (folder / "out").unlink()
        bare_s = median(times_s["none"])
        ours, theirs = ([max(time_s - bare_s, 0.001) for time_s in times_s[tool]] for tool in ("dprof", "strace"))
        share = ratio(ours, theirs)
        show(f"Time added by `-c syscalls` and by `strace -c`, {name}", f"{1000 * median(ours):.0f} ms",
             f"{1000 * median(theirs):.0f} ms", f"{share:.3f}×, to {1000 * bare_s:.0f} ms", "0.05×", at_most(share, 0.05))
