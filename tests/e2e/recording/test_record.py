"""Recording: the command's status and streams, signals, and files that are hard to lose."""

import os
import re
import signal
import time

import pytest

import snapshot_format
from harness import PATIENCE_S, Snapshot, expect_exit, run, state_of, wait_for
from reruns import statistical
from suites import extra


@pytest.mark.parametrize("backend", ["auto", "ptrace"])
@pytest.mark.parametrize("script, status", [("exit 0", 0), ("exit 42", 42), ("kill -SEGV $$", 139)])
def test_exit_status_is_the_commands(record, backend, script, status):
    assert record("--backend", backend, "--", "sh", "-c", script, status=status).info()["complete"]


def test_command_keeps_its_streams_signals_and_limits(record):
    # A shell changes its signal mask when it starts a program, so builtins read that first.
    script = ("while read line; do case $line in Sig[BI]*) echo $line; esac; done < /proc/$$/status; "
              "cat; ulimit -n; ls /proc/$$/fd")
    limited = ["prlimit", "--nofile=100:"]
    alone = run(*limited, "sh", "-c", script, input="hello\n").stdout
    assert re.match(r"SigBlk: \w+\nSigIgn: \w+\nhello\n100\n0\n", alone)
    assert record("--", "sh", "-c", script, prefix=limited, input="hello\n").done.stdout == alone


def test_default_name_mode_and_summary(dprof, folder):
    done = run(dprof, "record", "--", "sleep", "0.2", cwd=folder)
    (name,) = os.listdir(folder)
    assert re.fullmatch(r"sleep-\d+-\d{8}-\d{6}\.dprof", name)
    assert (folder / name).stat().st_mode & 0o777 == 0o600
    assert f"dprof: open it with: dprof replay {name}\n" in done.stderr
    run("zstd", "-t", folder / name)


def test_existing_files_are_kept(dprof, folder):
    for text in "first", "second":
        (folder / "out").write_text(text)
        done = run(dprof, "record", "-o", "out", "--", "true", cwd=folder)
    assert "the earlier out is kept as out.old.2" in done.stderr
    assert [(folder / name).read_text() for name in ("out.old", "out.old.2")] == ["first", "second"]


@pytest.mark.timed
def test_duration_finishes_the_file_and_waits_for_the_command(record):
    snapshot = record.start("-d", "300ms", "--", "sh", "-c", "read line; exit 7")
    wait_for(lambda: snapshot.info()["complete"])
    assert snapshot.process.poll() is None
    with statistical():
        assert snapshot.info()["duration_ns"] == pytest.approx(3e8, abs=1e8)
    expect_exit(snapshot.process, "\n", status=7)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda n: n.name)
def test_signals_finish_the_file(record, steady, number):
    snapshot = record.start("-p", steady.pid)
    snapshot.wait_until_longer_than(0)
    snapshot.process.send_signal(number)
    assert snapshot.process.wait(PATIENCE_S) == 0
    assert snapshot.info()["complete"]
    with statistical():
        assert snapshot.share("major") > 0
    assert steady.poll() is None


def test_timeout_ends_a_recording_with_its_symbols(dprof, steady, folder):
    run("timeout", "0.3", dprof, "record", "-o", folder / "out", "-p", steady.pid, status=124)
    info = Snapshot(dprof, folder / "out").info()
    assert info["complete"]
    assert not any("still being read" in notice for notice in info["notices"])


def test_a_signal_for_dprof_reaches_the_command(record):
    snapshot = record.start("--", "sleep", 60)
    snapshot.process.terminate()
    assert snapshot.process.wait(PATIENCE_S) == 128 + signal.SIGTERM
    assert snapshot.info()["complete"]


@pytest.mark.timed
@pytest.mark.parametrize("delay_s", [1.3, extra(1.7), extra(2.55)])
def test_kill_loses_at_most_a_second(record, steady, delay_s):
    snapshot = record.start("-p", steady.pid)
    time.sleep(delay_s)
    snapshot.process.kill()
    snapshot.process.wait()
    info = snapshot.info()
    assert not info["complete"]
    assert "incomplete" in info["notices"][-1]
    with statistical():
        assert info["duration_ns"] >= (delay_s - 1) * 1e9
        assert snapshot.share("work", "major") > 30
    assert steady.poll() is None


@pytest.mark.extra
def test_disk_fills(dprof, folder, needs_root):
    """The file system is a private one with room for the first second, but not for the compiler's names."""
    (folder / "disk").mkdir()
    command = "sleep 1; g++ -fsyntax-only -include regex -x c++ /dev/null; sleep 1; echo ran on"
    script = f"""
        mount -t tmpfs -o size=32k none {folder}/disk
        {dprof} record -o {folder}/disk/out -- sh -c '{command}'
        echo "status $?"; cp {folder}/disk/out {folder}/out
    """
    done = run("unshare", "--mount", "sh", "-c", script)
    assert "No space left on device" in done.stderr
    assert "status 1" in done.stdout
    assert "ran on" in done.stdout
    info = Snapshot(dprof, folder / "out").info()
    assert info["duration_ns"] > 0
    assert not info["complete"]
    assert "cut short" in info["notices"][-1]


def test_a_file_that_is_being_written_is_left_alone(dprof, record, steady):
    snapshot = record.start("-p", steady.pid)
    assert "still being written" in run(dprof, "record", "-o", snapshot.path, "--", "true", status=1).stderr
    assert os.listdir(snapshot.path.parent) == [snapshot.path.name]


def test_waiting_for_the_reader_of_a_fifo_can_be_ended(dprof, processes, folder):
    os.mkfifo(folder / "fifo")
    recorder = processes.start(dprof, "record", "-o", folder / "fifo", "--", "true")
    wait_for(lambda: state_of(recorder.pid) == "S")
    recorder.terminate()
    assert recorder.wait(PATIENCE_S) == -signal.SIGTERM


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_pipe_carries_only_the_snapshot(dprof, name):
    done = run(dprof, "record", "-o", name, "--", "echo", "chatter", text=False)
    assert b"chatter\n" in done.stderr
    assert b"complete          yes" in run(dprof, "info", "-", input=done.stdout, text=False).stdout


@pytest.mark.extra
@pytest.mark.timed
def test_stalled_pipe_loses_no_samples(dprof, processes, steady, folder):
    """The pipe is full from the start, and is read only after the recording is over."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    filled = os.write(writer, bytes(1 << 20))
    os.set_blocking(writer, True)
    recorder = processes.start(dprof, "record", "-o", "-", "-d", 2, "-p", steady.pid, stdout=writer)
    os.close(writer)
    time.sleep(3)
    assert recorder.poll() is None
    assert state_of(steady.pid) == "S"
    with os.fdopen(reader, "rb") as pipe:
        (folder / "out").write_bytes(pipe.read()[filled:])
    snapshot = Snapshot(dprof, folder / "out")
    info = snapshot.info()
    assert info["complete"]
    assert info["lost"] == 0
    with statistical():
        assert snapshot.report("threads", "--thread", "worker")["total"] > 0.8e9


def test_recording_ends_when_its_reader_goes(dprof, processes, steady):
    recorder = processes.start(dprof, "record", "-o", "-", "-p", steady.pid, text=False)
    recorder.stdout.read(20)
    recorder.stdout.close()
    assert recorder.wait(PATIENCE_S) == 0
    assert b"closed the pipe" in recorder.stderr.read()
    assert steady.poll() is None


def test_no_environment_or_stack_memory_is_stored(record, build):
    secret = "correct-horse-battery-staple"
    snapshot = record("--", build("inlined"), env={**os.environ, "PASSWORD": secret})
    content = run("zstd", "-dc", snapshot.path, text=False).stdout
    assert b"hidden_work" in content
    assert secret.encode() not in content


def test_a_reader_from_the_specification_agrees(record, build):
    snapshot = record("--", build("split"), 800)
    assert snapshot_format.Reader(snapshot.path.read_bytes()).stacks() == snapshot.stacks() != {}


@pytest.mark.parametrize("view", ["functions", "history", *map(extra, ["threads", "modules", "tree", "callers", "lines",
                                                                       "addresses"])])
def test_live_and_replayed_numbers_are_identical(dprof, build, folder, view):
    options = ["--view", view, "--limit", 0]
    live = run(dprof, "top", *options, "-o", folder / "out", "--", build("split"), 400).stdout
    assert live.count("\n") > 5
    assert run(dprof, "replay", folder / "out", *options).stdout == live
    with open(folder / "out", "rb") as file:
        assert run(dprof, "report", "-", *options, stdin=file).stdout == live
