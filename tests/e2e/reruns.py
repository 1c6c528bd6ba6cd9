"""A sampled or timed figure can miss its bound by chance. A test whose only failures are such misses is run once
more, and listed. No other failure gets a second try.

While a hypervisor takes the CPUs away, figures are off for another reason. Such a try doesn't count, for a limited time
in all."""

import os
import pathlib
import time

import pytest
from _pytest.runner import runtestprotocol

MAX_STOLEN_SHARE = 0.03
MAX_SPOILED_S = 240

misses = []
spoiled_s = []


class Miss(AssertionError):
    pass


class statistical:
    """`with statistical():` marks the assertions that are written in its block. One that fails inside a function that
    the block calls, such as the check of dprof's exit status, is an ordinary failure.

    The test goes on after a miss, so that its exact assertions still judge the same run."""

    def __enter__(self):
        pass

    def __exit__(self, kind, error, traceback):
        is_miss = kind is AssertionError and not traceback.tb_next
        if is_miss:
            misses.append(error)
        return is_miss


@pytest.hookimpl(trylast=True)
def pytest_runtest_call():
    """This comes after the test's function, unless that has failed."""
    if misses:
        raise Miss(misses[0]) from misses[0]


pytest_runtest_teardown = pytest_runtest_call


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    report = (yield).get_result()
    report.miss = str(call.excinfo.value).split("\n")[0] if call.excinfo and call.excinfo.type is Miss else None
    if call.when != "setup":
        misses.clear()


def stolen_s():
    """For each CPU, on average."""
    return int(pathlib.Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK") / os.cpu_count()


def run_tries(item, nextitem):
    """Returns the reports of the last try, and the misses of those before it."""
    earlier = []
    tries_left = 2
    while True:
        began_s, old_stolen_s = time.monotonic(), stolen_s()
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        length_s = time.monotonic() - began_s
        share = (stolen_s() - old_stolen_s) / length_s
        failures = [report for report in reports if report.failed]
        if not failures or not all(report.miss for report in failures):
            return reports, earlier
        if share > MAX_STOLEN_SHARE and sum(spoiled_s) < MAX_SPOILED_S:
            spoiled_s.append(length_s)
        else:
            tries_left -= 1
        if not tries_left:
            return reports, earlier
        earlier.append(f"{failures[0].miss} ({share:.0%} stolen)")


def pytest_runtest_protocol(item, nextitem):
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    reports, earlier = run_tries(item, nextitem)
    if earlier:
        reports[0].earlier_miss = "; ".join(earlier)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def pytest_terminal_summary(terminalreporter):
    for reports in terminalreporter.stats.values():
        for report in reports:
            if hasattr(report, "earlier_miss"):
                terminalreporter.line(f"RERUN {report.nodeid} - {report.earlier_miss}")
