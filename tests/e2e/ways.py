"""Runs a workload in each of the ways in which it can get the hooks."""

import collections

import pytest

from attaching import record_late
from harness import run
from sites import own_errors
from suites import extra

Outcome = collections.namedtuple("Outcome", "status output errors")

# Nothing samples a program with sleeping hooks, so that way has no back end.
every_way = pytest.mark.parametrize("way", ["record-perf", extra("record-ptrace"), "run", "attach-perf", extra("attach-ptrace")])


def outcome_of(done):
    return Outcome(done.returncode, done.stdout, own_errors(done.stderr))


def run_hooked(record, way, user, *command, options=(), limits=()):
    """Returns the outcome, and the snapshot if there is one. `limits` is a prefix for the command alone."""
    name, _, backend = way.partition("-")
    if name == "run":
        return outcome_of(run(*user, *limits, record.dprof, "run", "--", *command, status=None)), None
    options = ["--backend", backend, *options]
    if name == "record":
        snapshot = record(*options, "--", *limits, *command, prefix=user, status=None)
    else:
        snapshot = record_late(record, *limits, *command, options=options, prefix=user)
    return outcome_of(snapshot.done), snapshot


def notices_of(snapshot):
    return "\n".join(snapshot.info()["notices"])
