"""Whether memory and descriptors stay level over a long run. These have no peer, and run only when they are named."""

import os
import pathlib
import re
import time
from statistics import median

from measure import DPROF, show
from harness import SOURCE, Processes, Snapshot, run

MAX_GROWTH = 1.05


def usage_of(pid):
    """Resident MiB, and descriptors."""
    status = pathlib.Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024, len(os.listdir(f"/proc/{pid}/fd"))


def watch(minutes, pids):
    """Shows a row for each process, with its medians in the second and in the last quarter of the time."""
    readings = {name: [] for name in pids}
    for _ in range(minutes * 12):
        time.sleep(5)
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
    run("gcc", "-O2", "-D_GNU_SOURCE", "-fno-optimize-sibling-calls", "-pthread", SOURCE / "tests/workloads/novelty.c", "-o", program)
    with Processes() as processes:
        recorder = processes.start(DPROF, "record", "--keep", "1m", "-o", folder, "--", program)
        watch(20, {"`--keep 1m` on ever-new threads and stacks": recorder.pid})
        recorder.communicate()
    (path,) = folder.glob("*.dprof")
    assert len(Snapshot(DPROF, path).rows("threads", "--metric", "io-count")) > 1000
