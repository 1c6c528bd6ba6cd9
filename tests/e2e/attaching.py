"""Attaches dprof to running processes, and looks at those from outside. The benchmarks use this too."""

import collections
import hashlib
import os
import pathlib
import signal
import subprocess

from harness import PATIENCE_S, wait_for

Region = collections.namedtuple("Region", "start end rights inode path")


def regions(pid):
    lines = pathlib.Path(f"/proc/{pid}/maps").read_text().splitlines()
    return [Region(*(int(end, 16) for end in span.split("-")), rights, int(inode), "".join(path))
            for span, rights, _, _, inode, *path in (line.split(None, 5) for line in lines)]


def pools(pid):
    return {region.inode for region in regions(pid) if "dprof-pool" in region.path}


def has_library(pid):
    return any("libdprof-hooks" in region.path for region in regions(pid))


def status_of(pid, key, base=10):
    lines = pathlib.Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1], base) for line in lines if line.startswith(key + ":"))


def is_traced(pid):
    return any(status_of(f"{pid}/task/{tid}", "TracerPid") for tid in os.listdir(f"/proc/{pid}/task"))


def linkage(pid):
    """A digest of the read-only data of the program and libc, which holds their symbols and bound calls."""
    digest, program = hashlib.sha256(), os.readlink(f"/proc/{pid}/exe")
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for region in regions(pid):
            if region.rights == "r--p" and (region.path == program or region.path.endswith("/libc.so.6")):
                digest.update(os.pread(memory.fileno(), region.end - region.start, region.start))
    return digest.hexdigest()


def attach(record, pid, *options, prefix=(), is_released=True):
    """Returns once the process has the hooks. The result's `process` is dprof."""
    before = pools(pid)
    snapshot = record.new_snapshot()
    snapshot.process = record.processes.start(*prefix, record.dprof, "record", "-c", "all", "-o", snapshot.path,
                                              *options, "-p", pid)
    wait_for(lambda: pools(pid) - before and not (is_released and is_traced(pid))
             and snapshot.path.exists() and snapshot.path.stat().st_size,
             lambda: detach(snapshot))
    return snapshot


def detach(snapshot):
    """Returns dprof's messages."""
    snapshot.process.send_signal(signal.SIGINT)
    errors = snapshot.process.communicate(timeout=PATIENCE_S)[1]
    assert snapshot.process.returncode == 0, errors
    return errors


def record_late(record, *command, options=(), prefix=(), dprof_prefix=None, find_pid=lambda pid: pid, **settings):
    """Records a workload from its start signal to its end. The result's `done` has its output."""
    variables = {**settings.pop("env", os.environ), "WAIT_FOR_HOOKS": "1"}
    target = record.processes.start(*prefix, *command, env=variables, **settings)
    assert "ready\n" in iter(target.stdout.readline, "")
    snapshot = attach(record, find_pid(target.pid), *options, prefix=prefix if dprof_prefix is None else dprof_prefix)
    output, errors = target.communicate("\n", timeout=PATIENCE_S)
    assert target.returncode == 0, errors
    snapshot.done = subprocess.CompletedProcess(command, 0, output, errors)
    assert snapshot.process.wait(PATIENCE_S) == 0
    return snapshot


def start_patient(processes, *command):
    target = processes.start(*command)
    assert target.stdout.readline() == "ready\n"
    return target


def assert_unharmed(target):
    assert target.poll() is None, target.stderr.read()
    target.send_signal(signal.SIGUSR1)
    assert (target.wait(PATIENCE_S / 3), target.stdout.read(), target.stderr.read()) == (0, "unharmed\n", "")
