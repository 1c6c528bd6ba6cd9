"""Recording for a long time: --keep, --when and --rotate."""

import os
import signal
import time

import pytest

from harness import PATIENCE_S, Snapshot, expect_exit, run, wait_for
from reruns import statistical
from suites import extra


def end_s(snapshot):
    info = snapshot.info()
    return (info["start_ns"] + info["duration_ns"]) / 1e9


class Flight:
    def __init__(self, dprof, folder, processes, *arguments):
        self.dprof, self.folder = dprof, folder
        self.process = processes.start(dprof, "record", "-o", folder, *arguments)

    def ask(self, mood):
        self.process.stdin.write(f"{mood}\n")
        self.process.stdin.flush()
        return self.process.stdout.readline()

    def files(self):
        return [Snapshot(self.dprof, path) for path in sorted(self.folder.glob("*.dprof"), key=lambda path: path.stat().st_mtime_ns)]

    def file(self, number):
        return wait_for(lambda: self.files()[number:], self.end_and_read_errors)[0]

    def end_and_read_errors(self):
        self.process.terminate()
        return self.process.communicate(timeout=PATIENCE_S)[1]

    def dump(self):
        count = len(self.files())
        os.kill(self.process.pid, signal.SIGUSR1)
        return self.file(count)

    def dump_after(self, seconds):
        """Returns a file that ends at least so long after the start."""
        while (early_s := seconds - end_s(snapshot := self.dump())) > 0:
            snapshot.path.unlink()
            time.sleep(early_s)
        return snapshot


@pytest.fixture
def fly(dprof, folder, processes):
    def start(*arguments):
        flight = Flight(dprof, folder, processes, *arguments)
        while "--keep" in arguments and "kill -USR1" not in (line := flight.process.stderr.readline()):
            assert line
        return flight

    return start


@pytest.mark.timed
@pytest.mark.parametrize("mood, condition, metric, function", [
    ("spike", "cpu>70%", "cpu", "spike"), extra("swell", "growth > 30M/s", "growth-bytes", "swell"),
    extra("swell", "heap>50M", "live-bytes", "swell"), extra("stall", "lock-wait>50% for 300ms", "lock-wait", "stall")])
def test_a_trigger_writes_the_seconds_before_it(fly, build, mood, condition, metric, function):
    flight = fly("--keep", "3s", "--when", condition, "--", build("moods"))
    flight.dump_after(3).path.unlink()
    assert not flight.files()
    flight.ask(mood)
    snapshot = flight.file(0)
    info = snapshot.info()
    assert (info["trigger"], info["ended_by"], info["complete"]) == (condition, "trigger", True)
    assert info["start_ns"] > 0
    with statistical():
        assert info["duration_ns"] == pytest.approx(3e9, abs=0.15e9)
        assert snapshot.share(function, options=["--metric", metric]) > 90
        assert snapshot.share("calm", options=["--metric", "wall", "--to", f"{info['start_ns'] // 10**6 + 1000}ms"]) > 99
    assert len(flight.files()) == 1


@pytest.mark.timed
def test_a_spike_triggers_though_its_samples_were_lost(fly, build, needs_perf):
    flight = fly("--keep", "5s", "--when", "cpu>50%", "--", build("moods"))
    flight.dump_after(1).path.unlink()
    flight.process.send_signal(signal.SIGSTOP)
    flight.ask("spike")
    flight.process.send_signal(signal.SIGCONT)
    info = flight.file(0).info()
    assert info["trigger"] == "cpu>50%"
    assert info["lost"] > info["samples"]


def test_what_is_held_outlasts_what_is_forgotten(fly, build):
    flight = fly("--keep", "1s", "--", build("moods"))
    flight.ask("swell")
    snapshot = flight.dump_after(end_s(flight.dump()) + 1.5)
    assert snapshot.report("functions", "--metric", "alloc-bytes")["total"] == 0
    assert snapshot.report("functions", "--metric", "live-bytes", "--filter", "swell")["total"] == 100 << 20
    assert snapshot.info()["trigger"] == "SIGUSR1"
    assert flight.process.poll() is None


def test_a_crash_is_written(fly, build):
    flight = fly("--keep", "1m", "--", "sh", "-c", 'ulimit -c 0; exec "$0"', build("moods"))
    flight.ask("spike")
    flight.ask("crash")
    assert flight.process.wait() == 128 + signal.SIGABRT
    (snapshot,) = flight.files()
    with statistical():
        assert snapshot.share("spike") > 90
    assert snapshot.info()["signal"] == "6 (Aborted)"


@pytest.mark.extra
def test_old_threads_and_stacks_are_forgotten(fly, build):
    flight = fly("--keep", "1s", "--", build("novelty"))
    early, late = (flight.dump_after(seconds) for seconds in (1.5, 4))
    early_names, late_names = ({row["name"] for row in snapshot.rows("threads", "--metric", "io-count")} for snapshot in (early, late))
    assert early_names
    assert late_names
    assert early_names & late_names <= {"novelty", "[brief threads]"}
    assert late.path.stat().st_size < 2 * early.path.stat().st_size


def test_rotated_files_stand_alone_and_lose_nothing(dprof, fly, build, folder):
    flight = fly("--rotate", "1s", "--", build("moods"))
    for mood in "swell", "spike", "swell":
        flight.ask(mood)
    expect_exit(flight.process)
    parts = flight.files()
    infos = [part.info() for part in parts]
    assert len(parts) >= 4
    assert all(info["complete"] for info in infos)
    assert [info["start_ns"] + info["duration_ns"] for info in infos[:-1]] == [info["start_ns"] for info in infos[1:]]
    filtering = ["--filter", "swell", "--metric"]
    assert sum(part.report("functions", *filtering, "alloc-count")["total"] for part in parts) == 200
    assert parts[-1].report("functions", *filtering, "live-count")["total"] == 200
    run(dprof, "merge", *(part.path for part in reversed(parts)), "-o", folder / "whole")
    whole = Snapshot(dprof, folder / "whole")
    assert whole.report("functions", *filtering, "live-count")["total"] == 200
    assert whole.report()["total"] == sum(part.report()["total"] for part in parts)
    assert len(whole.info()["sources"]) == 1
    for steps in [[parts[0], parts[-1]]], [parts[:2], [whole, *parts[2:]]]:
        for step in steps:
            run(dprof, "merge", *(part.path for part in step), "-o", whole.path)
        assert whole.report("functions", *filtering, "live-count")["total"] == 200
        assert len(whole.info()["sources"]) == 1
        assert whole.report("functions", *filtering, "peak-bytes")["total"] == 200 << 20


@pytest.mark.extra
def test_files_that_overlap_merge_without_counting_twice(dprof, fly, build, folder):
    flight = fly("--keep", "1m", "--", build("moods"))
    for _ in range(2):
        flight.ask("swell")
        flight.dump()
    expect_exit(flight.process)
    paths = [part.path for part in flight.files()]
    assert "counts once" in run(dprof, "merge", *paths, paths[0], "-o", folder / "whole").stderr
    for metric in "alloc-count", "live-count":
        assert Snapshot(dprof, folder / "whole").report("functions", "--filter", "swell", "--metric", metric)["total"] == 200


@pytest.mark.extra
def test_only_its_own_oldest_files_are_removed(fly, folder, steady):
    (folder / "steady-1-other.dprof").write_text("someone else's")
    flight = fly("--rotate", "1s", "--max-files", 2, "-d", "4s", "-p", steady.pid)
    assert flight.process.wait() == 0
    other, *parts = flight.files()
    assert other.path.read_text() == "someone else's"
    assert len(list(folder.iterdir())) == 3
    assert [round(part.info()["start_ns"] / 1e9) for part in parts] == [2, 3]


@pytest.mark.parametrize("options, status, expected", [
    (["--when", "cpu>90%"], 2, "needs --keep"), (["--keep", "1m", "--rotate", "1m"], 2, "not both"),
    (["--keep", "1m", "--when", "cpu"], 2, "a condition in quotes"), (["--keep", "1m", "--when", "cpu>90"], 2, "cpu>90%"),
    (["--keep", "1m", "--when", "heap>1G/s"], 2, "an amount"), (["--keep", "1m", "-c", "cpu", "--when", "heap>1G"], 2, "heap"),
    (["--keep", "10ms"], 2, "at least 1s"), (["--rotate", "1m", "-o", "-"], 2, "several files"),
    (["--keep", "1m", "-o", "/none/at/all"], 1, "can't write in /none/at")])
def test_refusals(dprof, folder, options, status, expected):
    assert expected in run(dprof, "record", *options, "--", "touch", "ran", status=status, cwd=folder).stderr
    assert not list(folder.iterdir())
