"""Statistics, verdicts, and the targets that the benchmarks share."""

import dataclasses
import math
import pathlib
import statistics
import subprocess
import sys
import time

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "tests/e2e"))
from harness import BUILD, SOURCE  # noqa: E402

DPROF = BUILD / "dprof"
STUDENT_95 = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 6: 2.45, 8: 2.31, 14: 2.14, 29: 2.05, 89: 1.99}


@dataclasses.dataclass
class Estimate:
    """A mean with its 95% confidence interval."""

    mean: float
    low: float
    high: float

    def __format__(self, spec):
        if self.low == self.high:
            return f"{self.mean:{spec}}"
        return f"{self.mean:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"


def estimate(values):
    mean, margin = statistics.mean(values), 0
    if len(values) > 1:
        factor = STUDENT_95[max(n for n in STUDENT_95 if n < len(values))]
        margin = factor * statistics.stdev(values) / math.sqrt(len(values))
    return Estimate(mean, mean - margin, mean + margin)


def ratio(numerators, denominators):
    """Of paired measurements, as a geometric mean."""
    logs = estimate([math.log(a / b) for a, b in zip(numerators, denominators)])
    return Estimate(*map(math.exp, dataclasses.astuple(logs)))


def median_of(values):
    """With the 95% confidence interval that the order statistics give."""
    values, reach = sorted(values), round(0.98 * len(values) ** 0.5)
    middle = len(values) // 2
    return Estimate(statistics.median(values), values[middle - reach], values[middle + reach])


def at_most(value, limit):
    return "met" if value.high <= limit else "MISSED" if value.low > limit else "inconclusive"


def at_least(value, limit):
    return "met" if value.low >= limit else "MISSED" if value.high < limit else "inconclusive"


def show(what, ours, theirs, result, goal, verdict):
    print(f"| {what} | {ours} | {theirs} | {result} | {goal} | {verdict} |", flush=True)


def start_sqlite(processes):
    script = SOURCE / "tests/workloads/queries.sql"
    return processes.start("sqlite3", ":memory:", *[f".read {script}", "drop table t"] * 200,
                           stdout=subprocess.DEVNULL)


def start_redis(processes):
    server, port = processes.start_redis()
    processes.load_redis(port, "-l", "-r", 100000, "-P", 16, "-t", "set")
    return server


def start_python(processes):
    script = SOURCE / "tests/workloads/nested.py"
    return processes.start("/usr/bin/python3", "-c",
                           f"import runpy\nfor _ in range(100): runpy.run_path('{script}')")


TARGETS = {"sqlite3": start_sqlite, "redis-server": start_redis, "python3": start_python}


def running(name, processes):
    target = TARGETS[name](processes)
    time.sleep(0.5)
    assert target.poll() is None, name
    return target
