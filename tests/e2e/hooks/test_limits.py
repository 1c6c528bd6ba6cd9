"""The hooks take at most 2% of a limit on memory, or stay out and say why."""

import pytest

from attaching import attach, detach, has_library, regions, status_of
from harness import PATIENCE_S, run
from sites import both_word_sizes, only_sites, outstanding
from suites import extra
from ways import every_way, notices_of, outcome_of, run_hooked

MIB = 2**20
LOCKING = ["prlimit", f"--memlock={8 * MIB}"]
ONE_LEAK = {"site_limited": (1, 1234)}


def last_number(output):
    return int([line for line in output.splitlines() if line.isdigit()][-1])


@every_way
def test_mlockall_locks_what_it_does_alone(record, build, needs_attach, user, way):
    command = [build("limited", "-m64"), "lock"]
    outcome, snapshot = run_hooked(record, way, [*LOCKING, *user], *command)
    assert (outcome.status, outcome.errors) == (0, [])
    assert abs(last_number(outcome.output) - last_number(run(*LOCKING, *user, *command).stdout)) <= 8 * 1024 // 50
    assert not snapshot or only_sites(outstanding(snapshot)) == ONE_LEAK


def start_locked(processes, *command):
    target = processes.start(*LOCKING, *command, "lock")
    assert target.stdout.readline().strip().isdigit()
    return target


def finish(target):
    assert (target.communicate("", timeout=PATIENCE_S)[1], target.returncode) == ("", 0)


@both_word_sizes
@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_a_process_that_has_locked_its_memory_is_refused_and_keeps_nothing(record, build, processes, ordinary, bits, backend):
    target = start_locked(processes, *ordinary, build("limited", bits))
    snapshot = record("--backend", backend, "-c", "all", "-d", "300ms", "-p", target.pid, prefix=ordinary)
    assert "ulimit -l" in snapshot.info()["heap_unseen"]
    assert not snapshot.info()["attach_pause_ns"]
    assert not any("dprof-" in region.path.rpartition("/")[2] for region in regions(target.pid))
    finish(target)


@pytest.mark.extra
def test_locked_memory_is_noticed_in_the_middle_of_an_munmap(dprof, build, processes, ordinary):
    """The kernel's totals then disagree, in about one reading of twenty."""
    target = start_locked(processes, *ordinary, build("limited", "-m64"))
    for _ in range(150):
        assert "locks all its memory" in " ".join(run(*ordinary, dprof, "doctor", "-p", target.pid, status=None).stdout.split())
    finish(target)


@both_word_sizes
def test_sleeping_hooks_wake_in_a_process_that_has_locked_its_memory(dprof, record, build, processes, user, bits):
    target = start_locked(processes, *user, dprof, "run", build("limited", bits))
    for _ in range(3):
        detach(attach(record, target.pid, prefix=user))
    snapshot = attach(record, target.pid, prefix=user)
    finish(target)
    assert snapshot.process.wait(PATIENCE_S) == 0
    assert only_sites(outstanding(snapshot)) == ONE_LEAK


def test_the_hooks_are_not_locked_where_no_limit_applies(record, build, processes, needs_root):
    target = start_locked(processes, build("limited", "-m64"))
    before_kib = status_of(target.pid, "VmRSS")
    attach(record, target.pid)
    assert status_of(target.pid, "VmRSS") < before_kib + 2048
    finish(target)


@pytest.mark.parametrize("way", ["record-perf", "record-ptrace", "run"])
@pytest.mark.parametrize("limit", ["as", "data"])
def test_under_a_small_limit_the_hooks_stay_out(record, build, user, way, limit):
    limits, command = ["prlimit", f"--{limit}={100 * MIB}"], [build("limited", "-m64"), "fill"]
    outcome, snapshot = run_hooked(record, way, user, *command, limits=limits)
    assert outcome == outcome_of(run(*limits, *command))
    assert not snapshot or "ulimit -v" in notices_of(snapshot)


@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_an_attach_under_a_small_limit_is_refused_and_keeps_nothing(record, build, processes, user, backend):
    command = ["prlimit", f"--as={100 * MIB}", build("limited", "-m64"), "fill"]
    target = processes.start(*user, "env", "WAIT_FOR_HOOKS=1", *command)
    assert target.stdout.readline() == "ready\n"
    before = regions(target.pid)
    snapshot = record("--backend", backend, "-c", "all", "-d", "300ms", "-p", target.pid, prefix=user)
    assert "ulimit -v" in snapshot.info()["heap_unseen"]
    assert regions(target.pid) == before
    assert not has_library(target.pid)
    assert target.communicate("\n", timeout=PATIENCE_S)[0] == run(*command).stdout


@every_way
@pytest.mark.parametrize("limit_mib", [400, extra(2000)])
def test_under_a_larger_limit_they_take_a_fiftieth_at_most(record, build, needs_attach, user, way, limit_mib):
    limits, command = ["prlimit", f"--as={limit_mib * MIB}"], [build("limited", "-m64"), "fill"]
    outcome, snapshot = run_hooked(record, way, user, *command, limits=limits)
    assert outcome.status == 0
    assert last_number(run(*limits, *command).stdout) - last_number(outcome.output) <= limit_mib // 50
    assert not snapshot or only_sites(outstanding(snapshot)) == ONE_LEAK
    assert not snapshot or ("are dropped" in notices_of(snapshot)) == bool(snapshot.info()["dropped"])


@both_word_sizes
@every_way
def test_a_program_that_limits_itself_gets_the_memory_back(record, build, needs_attach, bits, way):
    command = [build("limited", bits), "fill", 100]
    outcome, snapshot = run_hooked(record, way, [], *command)
    assert outcome.status == 0
    assert last_number(run(*command).stdout) - last_number(outcome.output) <= 2
    assert not snapshot or "ulimit -v" in notices_of(snapshot)


def test_the_hooks_start_small(dprof, record, build):
    command = [build("limited", "-m64"), "size"]
    alone_kib = int(run(*command).stdout)
    assert int(run(dprof, "run", *command).stdout) - alone_kib < 512
    assert int(record("--", *command).done.stdout) - alone_kib < 8 * 1024


@both_word_sizes
@every_way
def test_a_program_that_unmaps_what_it_finds_spares_the_hooks(record, build, needs_attach, bits, way):
    outcome, snapshot = run_hooked(record, way, [], build("limited", bits, "-Wl,-z,now"), "unmap")
    assert outcome == (0, "site_limited 1 1234\n", [])
    assert not snapshot or only_sites(outstanding(snapshot)) == ONE_LEAK
