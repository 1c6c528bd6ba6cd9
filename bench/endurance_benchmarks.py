"""Whether memory and descriptors stay level over a long run. These have no peer, and run only when they are named."""

import os
import pathlib
import re
import subprocess
import time
from statistics import median

from measure import DPROF, show
from screen import Screen
from harness import SOURCE, Processes, Snapshot, free_port, is_listening, run, wait_for

MAX_GROWTH = 1.05


def usage_of(pid):
    """Resident MiB, and descriptors."""
    status = pathlib.Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024, len(os.listdir(f"/proc/{pid}/fd"))


def watch(minutes, pids, wait=time.sleep):
    """Shows a row for each process, with its medians in the second and in the last quarter of the time."""
    readings = {name: [] for name in pids}
    for _ in range(minutes * 12):
        wait(5)
        for name, pid in pids.items():
            readings[name].append(usage_of(pid))
    quarter = minutes * 3
    for name, values in readings.items():
        (old_mib, old_fds), (new_mib, new_fds) = ([median(column) for column in zip(*part)]
                                                  for part in (values[quarter:2 * quarter], values[-quarter:]))
        show(f"{name}, {minutes} minutes", f"{new_mib:.1f} MiB", "",
             f"{old_mib:.1f} MiB, then {new_mib:.1f}; {old_fds:.0f} descriptors, then {new_fds:.0f}", "within 5%",
             "met" if new_mib <= old_mib * MAX_GROWTH and new_fds <= old_fds * MAX_GROWTH + 2 else "MISSED")


def flight_recorder(folder):
    program = folder / "novelty"
    run("gcc", "-O2", "-D_GNU_SOURCE", "-fno-optimize-sibling-calls", "-pthread", SOURCE / "tests/workloads/sampling/novelty.c", "-o", program)
    with Processes() as processes:
        recorder = processes.start(DPROF, "record", "--keep", "1m", "-o", folder, "--", program)
        watch(20, {"`--keep 1m` on ever-new threads and stacks": recorder.pid})
        recorder.communicate()
    (path,) = folder.glob("*.dprof")
    assert len(Snapshot(DPROF, path).rows("threads", "--metric", "io-count")) > 1000


def start_web_server(processes, folder):
    """Each request has a connection and a thread of its own, and those for the script a process too."""
    port, script = free_port(), folder / "cgi-bin/date"
    folder.chmod(0o755)
    script.parent.mkdir()
    script.write_text("#!/bin/sh\nprintf 'Content-Type: text/plain\\n\\n'; date\n")
    script.chmod(0o755)
    server = processes.start(DPROF, "run", "--", "/usr/bin/python3", "-m", "http.server", "--cgi", "-b", "127.0.0.1", port,
                             cwd=folder, stderr=subprocess.DEVNULL)
    wait_for(lambda: is_listening(port))
    for path in "", "cgi-bin/date":
        processes.start("wrk", "-t1", "-c1", "-d1h", f"http://127.0.0.1:{port}/{path}")
    return server


def start_cache(processes, folder):
    """Each command has a connection of its own, and the server forks every second to save."""
    server, port = processes.start_redis("--dir", folder, "--save", "1 1")
    processes.start("redis-benchmark", "-h", "127.0.0.1", "-p", port, "-q", "-l", "-k", 0, "-c", 2, "-r", 10000, "-t", "set,get",
                    stdout=subprocess.DEVNULL)
    return server


def soak(folder):
    with Processes() as processes:
        web, cache = start_web_server(processes, folder), start_cache(processes, folder)
        recorder = processes.start(DPROF, "record", "-c", "all", "-o", folder / "cache.dprof", "-p", cache.pid)
        screen = Screen(DPROF, "top", "-c", "all", "--view", "summary", "--max-memory", "32M", "-o", folder / "web.dprof", "-p", web.pid)
        try:
            watch(30,
                  {"`dprof top` on a web server": screen.process.pid, "That web server": web.pid,
                   "`dprof record` on redis-server": recorder.pid, "That redis-server": cache.pid},
                  lambda seconds: screen.read_until(screen.age() + seconds))
        finally:
            screen.quit()
        recorder.terminate()
        assert recorder.wait() == 0
    for name, server in ("web", "the web server"), ("cache", "redis-server"):
        snapshot, start = Snapshot(DPROF, folder / f"{name}.dprof", patience_s=600), time.monotonic()
        assert snapshot.info()["complete"]
        show(f"Opening those 30 minutes of {server}", f"{time.monotonic() - start:.1f} s", "",
             f"a file of {snapshot.path.stat().st_size >> 20} MiB", "none", "")
        assert sum(row["accepts"] or 0 for row in snapshot.rows("io")) > 10_000
