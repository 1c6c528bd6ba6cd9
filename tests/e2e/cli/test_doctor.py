"""What `dprof doctor` says, held to what then happens."""

import errno
import re

import pytest

from attaching import attach, detach, start_patient
from harness import AS_NOBODY, run


def verdicts(text):
    """The last verdict on each subject, with its explanation."""
    return {subject: (verdict, rest) for verdict, subject, rest in
            re.findall(r"^  (works|limited|fails) +(\S+(?: \S+)?) +(.*)", text, re.M)}


def test_the_machine(dprof, record, user):
    found = verdicts(run(*user, dprof, "doctor").stdout)
    assert [found[subject][0] for subject in ("perf events", "ptrace", "wall time")] == ["works"] * 3
    sees_kernel = "vfs_read" in run(*user, dprof, "top", "--limit", 0, "--", "dd", "if=/dev/zero", "of=/dev/null",
                                    "bs=1M", "count=3000").stdout
    assert found["kernel stacks"][0] == ("works" if sees_kernel else "limited")
    has_wakers = "wait-blame" in record("--", "true", prefix=user).info()["metrics"]
    assert found["wakers"][0] == ("works" if has_wakers else "limited")


@pytest.mark.parametrize("ptrace_error, status", [(0, 0), (errno.EPERM, 1)])
def test_under_a_seccomp_filter(dprof, build, needs_attach, ptrace_error, status):
    text = run(build("deny"), errno.EPERM, ptrace_error, dprof, "doctor", status=status).stdout
    found = verdicts(text)
    assert found["perf events"][0] == "fails"
    assert "--cap-add PERFMON" in found["perf events"][1]
    assert found["ptrace"][0] == ("fails" if status else "works")
    assert ("can't profile" in text) == bool(status)


def test_a_process(dprof, build, processes, needs_attach):
    stripped = processes.start_ready(build("steady", "-s"))
    found = verdicts(run(dprof, "doctor", "-p", stripped.pid).stdout)
    assert found["names"][0] == found["lines"][0] == "limited"
    assert "(steady" in found["names"][1]
    assert found["callers"][0] == "works"
    assert "3 threads" in found["perf events"][1]
    whole = processes.start_ready(build("steady"))
    assert "steady" not in verdicts(run(dprof, "doctor", "-p", whole.pid).stdout)["names"][1]


def test_attached_hooks_are_not_the_program_s_code(dprof, record, build, processes, needs_attach):
    """They bring a library without a file, and a page of code that belongs to no module."""
    target = start_patient(processes, build("bypass", "-m64"), "busy")
    before = verdicts(run(dprof, "doctor", "-p", target.pid).stdout)
    detach(attach(record, target.pid))
    after = verdicts(run(dprof, "doctor", "-p", target.pid).stdout)
    assert "JIT code" not in after
    assert (after["names"], after["lines"]) == (before["names"], before["lines"])


@pytest.mark.extra
def test_a_jit_without_a_map(dprof, processes, needs_attach):
    node = processes.start_ready("node", "-e", "console.log('ready'); for (;;);")
    assert "--perf-basic-prof" in verdicts(run(dprof, "doctor", "-p", node.pid).stdout)["JIT code"][1]


def test_processes_that_are_out_of_reach(dprof, steady, needs_root):
    found = verdicts(run(*AS_NOBODY, dprof, "doctor", "-p", steady.pid, status=1).stdout)
    assert found["ptrace"] == ("fails", f"process {steady.pid} belongs to user root; run dprof as that user, or with sudo")
    assert "there is no process" in run(dprof, "doctor", "-p", 2**22 + 1, status=1).stdout
