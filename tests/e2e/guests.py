"""Runs commands in the virtual machines of scripts/guest, and reads what dprof recorded there."""

import fcntl
import hashlib
import os
import pathlib

import pytest

from harness import SOURCE, run, words
from snapshot_format import CELLS, KEYFRAME, PROPERTY, SERIES, records

BOOT_PATIENCE_S = 600


def guest_command(*command, name="amd64", options=()):
    if "ID=debian" not in pathlib.Path("/etc/os-release").read_text().split():
        pytest.skip("a guest needs Debian's kernel package")
    return words([SOURCE / "scripts/guest", name, *options, "--", *command])


def run_once(*command, **guest):
    """Runs the command in a guest, once for all tests and workers. Returns the folder in which it ran."""
    key = hashlib.sha256(repr((command, guest)).encode()).hexdigest()[:12]
    place = pathlib.Path(os.environ["DPROF_TEST_BUILDS"], f"guest-{key}")
    place.mkdir(exist_ok=True)
    place.chmod(0o777)
    with open(place / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (place / "log").exists():
            line = guest_command(*command, **guest)
            (place / "log").write_text("the guest didn't finish")
            done = run(*line, cwd=place, status=None, timeout=BOOT_PATIENCE_S)
            (place / "log").write_text(done.stdout + done.stderr)
            (place / "status").write_text(str(done.returncode))
    assert [path.read_text() for path in place.glob("status")] == ["0"], (place / "log").read_text()
    return place


def properties(snapshot):
    return {body.counted().decode(): body.counted().decode()
            for kind, body in records(snapshot.path.read_bytes()) if kind == PROPERTY}


def levels(snapshot, metric):
    """The values that the level took, in order. A snapshot also restates it now and then."""
    metrics, values = [None], []
    for kind, body in records(snapshot.path.read_bytes()):
        if kind == KEYFRAME:
            metrics = [None]
        elif kind == SERIES:
            width = body.number()
            while body.has_more():
                metrics.append([body.number() for _ in range(width)][0])
        elif kind == CELLS:
            scale, has_details, series = body.number(), body.number(), 0
            while body.has_more():
                series += body.number()
                if has_details:
                    body.number()
                value = body.signed() * scale
                if metrics[series] == metric and values[-1:] != [value]:
                    values.append(value)
    return values
