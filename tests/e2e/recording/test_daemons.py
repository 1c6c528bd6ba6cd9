"""Commands that leave processes behind, and commands that become another program."""

import contextlib
import os
import shutil
import signal

import pytest

from harness import PATIENCE_S, free_port, is_listening, nginx_command, run, state_of, wait_for
from reruns import statistical

BACKENDS = pytest.mark.parametrize("backend", ["perf", "ptrace"])
LOADER = "/lib64/ld-linux-x86-64.so.2"


def read_ids(path):
    return [int(word) for word in wait_for(lambda: path.exists() and path.read_text()).split()]


@pytest.fixture
def pid_file(folder):
    """The daemon that writes it is ended after the test."""
    path = folder / "server.pid"
    yield path
    with contextlib.suppress(FileNotFoundError, ProcessLookupError, IndexError):
        pid = int(path.read_text().split()[0])
        os.kill(pid, signal.SIGTERM)
        wait_for(lambda: state_of(pid) in (None, "Z"))


@pytest.mark.parametrize("limit", [[], ["-d", 50]], ids=["unlimited", "limited"])
@BACKENDS
def test_a_daemon_is_followed_to_its_end(record, build, user, backend, limit):
    snapshot = record("--backend", backend, *limit, "-c", "cpu,heap", "--", build("daemon"), 400, prefix=user, status=7)
    assert snapshot.info()["ended_by"] == "exit"
    with statistical():
        assert snapshot.share("main", "serve") > 70.0
    assert ("serve", 1_000_000) in {(row["site"], row["bytes"]) for row in snapshot.rows("outstanding")}
    assert "left running" not in snapshot.done.stderr


@BACKENDS
def test_an_idle_daemon_is_named_and_left_as_it_would_be(record, build, folder, pid_file, needs_perf, backend):
    run(build("daemon"), 0, folder / "bare.pid", status=7)
    bare, bare_parent = read_ids(folder / "bare.pid")
    os.kill(bare, signal.SIGTERM)
    snapshot = record("--backend", backend, "--", build("daemon"), 0, pid_file, status=7)
    pid, parent = read_ids(pid_file)
    assert parent == bare_parent
    assert state_of(pid) == "S"
    assert f"left running, and not recorded from here on: daemon ({pid}); give -d" in snapshot.done.stderr
    assert snapshot.info()["ended_by"] == "stopped"


def test_a_busy_daemon_does_not_hold_up_a_script(record, pid_file):
    script = f"(while sleep 0.05; do head -c 20M /dev/zero; done >/dev/null 2>&1 & echo $! >{pid_file})"
    snapshot = record("--", "sh", "-c", script)
    assert f"sh ({read_ids(pid_file)[0]})" in snapshot.done.stderr.split("left running")[1]


@pytest.mark.parametrize("flags, collect", [([], "cpu"), (["-static"], "cpu,heap")], ids=["unhooked", "static"])
def test_ptrace_follows_a_daemon_without_hooks(record, build, user, flags, collect):
    snapshot = record("--backend", "ptrace", "-c", collect, "--", build("daemon", *flags), 400, prefix=user, status=7)
    with statistical():
        assert snapshot.share("main", "serve") > 70.0


@pytest.mark.extra
@pytest.mark.parametrize("script", ["{0} 400; :", "env -i {0} 400 &", "(exec {0} 400) & wait; sleep 0.1"])
def test_ptrace_follows_the_daemon_of_a_script(record, build, script):
    snapshot = record("--backend", "ptrace", "--", "sh", "-c", script.format(build("daemon")))
    with statistical():
        assert snapshot.share("main", "serve") > 60.0


def test_ptrace_names_a_daemon_that_it_cannot_place(record, build, pid_file):
    """It is followed instead if a round happens to see its parents."""
    snapshot = record("--backend", "ptrace", "-c", "cpu", "--", "sh", "-c", f"{build('daemon')} 0 {pid_file}; :")
    name, told = f"daemon ({read_ids(pid_file)[0]})", snapshot.done.stderr
    assert (f"{name} is not recorded" in told) != (f"from here on: {name}" in told)


def test_ptrace_leaves_no_mark_on_a_command(record):
    command = ["cat", "/proc/self/limits", "/proc/self/personality"]
    assert record("--backend", "ptrace", "--", *command).done.stdout == run(*command).stdout


@pytest.mark.parametrize("collect", ["cpu", "cpu,heap"])
def test_a_stranger_that_detaches_is_not_followed(record, build, processes, collect):
    snapshot = record.start("--backend", "ptrace", "-c", collect, "--", "cat")
    run(build("daemon"), 100, status=7)
    snapshot.wait_until_longer_than(0.5)
    snapshot.process.stdin.close()
    assert snapshot.process.wait(PATIENCE_S) == 0
    names = {row["name"] for row in snapshot.rows("threads")}
    assert "cat" in names
    assert "daemon" not in names


@pytest.mark.extra
@BACKENDS
def test_redis_detaches(record, folder, pid_file, needs_perf, backend):
    port = free_port()
    snapshot = record.start("--backend", backend, "-d", 50, "-c", "cpu,io", "--", "redis-server", "--bind", "127.0.0.1",
                            "--port", port, "--save", "", "--daemonize", "yes", "--pidfile", pid_file, "--dir", folder)
    wait_for(lambda: is_listening(port))
    run("redis-benchmark", "-h", "127.0.0.1", "-p", port, "-q", "-n", 100000, "-t", "set")
    os.kill(read_ids(pid_file)[0], signal.SIGTERM)
    assert snapshot.process.wait(PATIENCE_S) == 0
    assert snapshot.info()["ended_by"] == "exit"
    assert snapshot.share("aeMain", options=["--metric", "io-time"]) > 0
    with statistical():
        assert snapshot.share("aeMain") > 0


@pytest.mark.extra
@BACKENDS
def test_nginx_detaches(record, folder, pid_file, needs_perf, backend):
    port = free_port()
    command = nginx_command(folder, port)
    settings = folder / "nginx.conf"
    settings.write_text(settings.read_text().replace("daemon off;", "error_log /dev/null;"))
    snapshot = record.start("--backend", backend, "-d", 1, "--", *command)
    assert snapshot.process.wait(PATIENCE_S) == 0
    assert len({row["pid"] for row in snapshot.rows("threads") if row["name"] == "nginx"}) >= 3
    assert f"nginx ({read_ids(pid_file)[0]})" in snapshot.info()["notices"][-1]
    assert is_listening(port)


@pytest.mark.parametrize("ends", [True, False])
def test_the_screen_follows_a_daemon(dprof, build, terminal, pid_file, ends):
    screen = terminal([dprof, "top", "--view", "functions", "--", build("daemon"), 300, pid_file])
    pid = read_ids(pid_file)[0]
    assert "EXITED" not in screen.until("serve")
    screen.type("q")
    screen.until("leave")
    screen.type("e" if ends else "l")
    text = screen.until("exit status 0")
    if ends:
        wait_for(lambda: state_of(pid) in (None, "Z"))
        assert "left running" not in text
    else:
        assert f"daemon ({pid})" in text.split("left running")[1]
        assert state_of(pid) in "RS"


def title(snapshot):
    return snapshot.output("report").split()[0]


@pytest.mark.extra
@pytest.mark.parametrize("wrapper", [
    ["taskset", "-c", min(os.sched_getaffinity(0))], ["env", "A=1", "nice", "setpriv"], [LOADER],
    ["nice", LOADER, "--library-path", "/lib"], ["sh", "-c", 'exec "$@"', "sh"],
], ids=["taskset", "chain", "loader", "wrapped loader", "shell"])
@pytest.mark.parametrize("length_ms", [0, 100])
@BACKENDS
def test_the_title_follows_an_exec(record, build, folder, needs_perf, backend, length_ms, wrapper):
    program = shutil.copy(build("split"), folder / "longer-than-a-thread-name")
    assert title(record("--backend", backend, "--", *wrapper, program, length_ms)) == program.name


@pytest.mark.parametrize("text, expected", [
    ("#!/bin/sh\nexec sleep 0.1", "sleep"),
    ("#!/bin/sh\nexec /bin/true", "true"),
    ("#!/bin/sh\nsleep 0.1; :", "script"),
    ("#!/usr/bin/env sh\nsleep 0.1; :", "script"),
    ("#!/usr/bin/env sh\n:", "script"),
    ("#!/usr/bin/env sh\nsleep 0.1; exec sleep 0.1", "sleep"),
    ("#!/bin/sh\nprintf renamed >/proc/self/comm; sleep 0.1; :", "script"),
])
@BACKENDS
def test_the_title_of_a_script(record, folder, needs_perf, backend, text, expected):
    script = folder / "script"
    script.write_text(text + "\n")
    script.chmod(0o755)
    assert title(record("--backend", backend, "--", script)) == expected
