"""What the kernel's view of waits and system calls costs the target."""

import time
from statistics import median

from call_benchmarks import load_redis, on_cpu
from measure import DPROF, at_most, median_of, ratio, show
from harness import IS_ROOT, SOURCE, Processes, Snapshot, go, run

TURNS = 60


def compare_settings(name, folder, processes, target, measure):
    """One target is measured bare and under each setting, in turns."""
    rates = {"": [], "cpu": [], "cpu,wall": []}
    for turn in range(TURNS):
        for collected in sorted(rates, reverse=turn % 2):
            if not collected:
                rates[""].append(measure())
                continue
            profiler = processes.start(*on_cpu(1), DPROF, "record", "-c", collected, "-p", target.pid, "-o", folder / "out")
            time.sleep(0.3)
            rates[collected].append(measure())
            profiler.terminate()
            profiler.wait()
            assert Snapshot(DPROF, folder / "out").report("functions")["total"], "dprof saw nothing"
            (folder / "out").unlink()
    lost = {side: [100 * (1 - rate / bare) for rate, bare in zip(rates[side], rates[""])] for side in rates}
    beyond = median_of([wall - cpu for wall, cpu in zip(lost["cpu,wall"], lost["cpu"])])
    show(f"Throughput lost to `cpu,wall` and to `cpu`, {name}", f"{median(lost['cpu,wall']):.1f}%", f"{median(lost['cpu']):.1f}%",
         f"{beyond:+.1f} points, of {median(rates['']):,.0f} a second", "2 points", at_most(beyond, 2))


def switching_cost(folder):
    run("gcc", "-O2", "-pthread", SOURCE / "bench/ping_pong.c", "-o", folder / "ping_pong")
    with Processes() as processes:
        target = processes.start(*on_cpu(0), folder / "ping_pong")

        def round_trips():
            go(target)
            return float(target.stdout.readline())

        compare_settings("futex ping-pong", folder, processes, target, round_trips)
    with Processes() as processes:
        server, port = processes.start_redis()
        run(*on_cpu(0)[:1], "-a", "-p", *on_cpu(0)[1:], server.pid)
        compare_settings("redis-server", folder, processes, server, lambda: load_redis(port))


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
