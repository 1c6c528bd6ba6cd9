"""Each refusal gives one message, with its true reason and a remedy."""

import errno
import os
import pathlib
import re

import pytest

from attaching import assert_unharmed, start_patient
from harness import AS_NOBODY, BUILD, IS_ROOT, SOURCE, run, state_of, wait_for, with_settings
from reruns import statistical
from suites import extra


def refusal(*command, status=1):
    done = run(*command, status=status)
    assert done.stdout == "", done
    assert done.stderr.count("\n") == 1, done
    assert done.stderr.startswith("dprof: ")
    return done.stderr


def test_wrong_pid(dprof):
    unused = int(pathlib.Path("/proc/sys/kernel/pid_max").read_text())
    assert f"there is no process {unused}; find the right PID" in refusal(dprof, "top", "-p", unused)


def test_thread_id_in_place_of_a_pid(dprof, steady):
    tid = next(tid for tid in os.listdir(f"/proc/{steady.pid}/task") if int(tid) != steady.pid)
    assert f"use `-p {steady.pid}`" in refusal(dprof, "top", "-p", tid)


def test_zombie(dprof, processes):
    zombie = processes.start("true")
    wait_for(lambda: state_of(zombie.pid) == "Z")
    assert f"is a zombie until process {os.getpid()} reaps it" in refusal(dprof, "top", "-p", zombie.pid)


@pytest.mark.parametrize("command", ["top", "record"])
def test_command_that_cannot_start(dprof, folder, command):
    kept = folder / "kept.dprof"
    kept.write_text("precious")
    start = [dprof, command, "-o", kept, "--"]
    assert "no-such-command: command not found" in refusal(*start, "no-such-command", status=127)
    assert "Permission denied" in refusal(*start, kept, status=126)
    assert os.listdir(folder) == ["kept.dprof"]
    assert kept.read_text() == "precious"


def test_missing_command_with_a_closed_folder_on_the_path(dprof, folder, ordinary):
    (folder / "closed").mkdir(mode=0)
    path = f"PATH={folder}/closed:/usr/bin"
    assert "not found" in refusal(*ordinary, "env", path, dprof, "top", "--", "no-such-command", status=127)
    (folder / "closed").rmdir()


def test_command_does_not_start_if_the_file_cannot_be_written(dprof, folder):
    message = refusal(dprof, "record", "-o", folder / "none/x", "--", "touch", folder / "ran")
    assert "No such file or directory; choose another place" in message
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("backend", ["auto", "perf", "ptrace"])
def test_another_users_process(dprof, steady, needs_root, backend):
    message = refusal(*AS_NOBODY, dprof, "top", "--backend", backend, "-p", steady.pid)
    assert message.count("belongs to user root; run dprof as that user, or with sudo") == 1


@pytest.mark.timed
@pytest.mark.parametrize("error, reason", [
    (errno.EACCES, "a seccomp filter refuses perf events"),
    extra(errno.EPERM, "a seccomp filter refuses perf events"),
    extra(errno.ENOENT, "no cpu-clock perf event"),
    extra(errno.ENOSYS, "perf events are missing"),
])
def test_perf_is_refused(dprof, record, build, user, processes, error, reason):
    target = processes.start_ready(*user, build("steady"))
    denied = [*user, build("deny"), error, 0]
    snapshot = record("-p", target.pid, "-d", "500ms", prefix=denied)
    assert snapshot.info()["backend"] == "ptrace"
    with statistical():
        assert snapshot.share("major") > 20
    assert "sampling with ptrace, because " in snapshot.done.stderr
    assert reason in snapshot.done.stderr
    assert reason in refusal(*denied, dprof, "top", "--backend", "perf", "-p", target.pid)

    both = refusal(*user, build("deny"), error, errno.EPERM, dprof, "top", "-p", target.pid)
    assert reason in both
    assert "refuses ptrace" in both
    assert user or not IS_ROOT or "sudo" not in both


def test_stock_ubuntu_settings(dprof, build, processes, folder, needs_root):
    target = processes.start_ready(*AS_NOBODY, build("steady"))
    stock = with_settings(folder, perf_event_paranoid=4, yama__ptrace_scope=1)
    denied = [build("deny"), errno.EACCES, errno.EPERM, dprof, "top", "-p", target.pid]
    message = refusal(*stock, *AS_NOBODY, *denied)
    assert "kernel.perf_event_paranoid is 4" in message
    assert "sudo" in message
    assert "kernel.yama.ptrace_scope is 1" in message
    assert "dprof top -- COMMAND" in message
    assert "sudo" not in refusal(*stock, *denied)


@pytest.mark.extra
def test_demo_works_where_perf_is_refused(build):
    done = run(build("deny"), errno.EACCES, 0, SOURCE / "scripts/demo",
               env={**os.environ, "DPROF_BUILD": str(BUILD)}, timeout=600)
    assert "ptrace 99 Hz" in done.stdout
    assert "find_nearest_colour" in done.stdout


@pytest.mark.extra
@pytest.mark.timed
def test_target_is_already_traced(dprof, record, build, processes, needs_attach, needs_perf):
    tracer = processes.start_ready("strace", "-f", "-o", "/dev/null", "-e", "trace=none",
                                   "sh", "-c", f"echo ready; echo $$; exec {build('steady')}")
    pid = int(tracer.stdout.readline())
    message = refusal(dprof, "top", "--backend", "ptrace", "-p", pid)
    assert f"already traced by {tracer.pid} (strace)" in message
    with statistical():
        assert record("-p", pid, "-d", 1).share("major") > 20


@pytest.mark.parametrize("arguments, expected", [
    (["top"], "name a target"),
    (["top", "4711"], "write `-p 4711`"),
    (["top", "-p", "12x"], "--pid can't be '12x'"),
    (["top", "-p"], "-p needs a value"),
    (["top", "-p", "1", "--", "true"], "either -p or a command"),
    (["top", "-F", "0", "--", "true"], "from 1 to 20000"),
    (["top", "-d", "soon", "--", "true"], "a time such as 30"),
    (["top", "-c", "disk", "--", "true"], "a list of cpu, wall"),
    (["top", "--buffer", "2G", "--", "true"], "from 1M to 1G"),
    (["record", "-c", "cpu", "--keep", "1s", "--when", "heap>1M", "--", "true"], "--when: live-bytes needs `-c heap`"),
    (["top", "-c", "cpu", "--metric", "wall", "--", "true"], "needs `-c cpu,wall`"),
    (["top", "--paused", "--", "true"], "needs a terminal"),
    (["top", "--paused=yes", "--", "true"], "--paused takes no value"),
    (["report", "a", "--state", "asleep"], "io-wait, lock-wait or stopped"),
    (["report", "a", "--view", "waits", "--metric", "cpu"], "--metric wall alone"),
    (["doctor", "12"], "write `-p 12`"),
    (["top", "--frobnicate"], "there is no option --frobnicate"),
    (["top", "-o", "-", "--", "true"], "dprof record -o -"),
    (["record", "--view", "tree", "--", "true"], "has no option --view"),
    (["report"], "name a snapshot"),
    (["report", "a", "b"], "'b' is a second"),
    (["report", "a", "--view", "pie"], "one of functions, "),
    (["report", "a", "--format", "xml"], "one of text, csv, json"),
    (["report", "a", "--filter", "("], "regular expression"),
    (["report", "a", "--from", "2", "--to", "1"], "--to must be later"),
    (["report", "a", "--max-memory", "256"], "a size with its unit"),
    (["report", "a", "--symbols", "/no/such/folder"], "No such file or directory"),
    (["\x1b[2Jtpo"], "there is no command '\\x1b[2Jtpo'"),
])
def test_usage_errors(dprof, arguments, expected):
    assert expected in refusal(dprof, *arguments, status=2)


def test_a_kernel_without_the_newer_calls(record, build, processes, folder, needs_perf, needs_attach):
    """The first perf event asks for a count of lost samples, which such a kernel doesn't know."""
    target = start_patient(processes, build("patient"), "malloc")
    snapshot = record("-c", "all", "-d", "1s", "-p", target.pid, prefix=[
        "strace", "-fqo", folder / "log", "-e", "inject=openat2,fsopen,clone3,close_range,pidfd_open,sched_setattr:error=ENOSYS",
        "-e", "inject=perf_event_open:error=EINVAL:when=1"])
    assert set(re.findall(r"= -1 (\w+) .*\(INJECTED\)", (folder / "log").read_text())) == {"ENOSYS", "EINVAL"}
    assert snapshot.info()["backend"] == "perf"
    with statistical():
        assert snapshot.share("site_allocate") > 90
        assert snapshot.share("site_allocate", options=["--metric", "alloc-count"]) > 90
    assert_unharmed(target)
