"""A ptrace stop leaves no trace: calls move all their data, waits end on time, and programs keep their
privileges. DPROF_SOAK_S=600 gives the long form of the test that kills and stops dprof."""

import os
import pathlib
import random
import shutil
import signal
import time

import pytest

from attaching import assert_unharmed, attach, detach, is_traced, start_patient, status_of
from harness import (AS_NOBODY, PATIENCE_S, Processes, children_of, run, state_of, suspend, tracer_of, wait_for,
                     with_settings)
from reruns import statistical
from sites import both_word_sizes, own_errors
from suites import extra

pytestmark = pytest.mark.usefixtures("needs_attach")

SOAK_S = float(os.environ.get("DPROF_SOAK_S", 5))
PTRACE = ["--backend", "ptrace", "-F", 999]
KINDS = ["pipe", "recv", *map(extra, ["terminal", "writev", "send", "urgent", "sendmsg", "sendmmsg", "sendfile", "splice",
                                      "recvmsg", "control", "mark", "zerocopy", "recvmmsg", "copy", "getrandom", "devices"])]
both_back_ends = pytest.mark.parametrize("backend", ["perf", "ptrace"])


def rounds_of(target):
    """Ends a workload that checks its own calls."""
    output, errors = target.communicate("", timeout=PATIENCE_S)
    assert (target.returncode, own_errors(errors)) == (0, [])
    return int(output)


def wait_for_samples(snapshot, target, count):
    wait_for(lambda: target.poll() is not None or snapshot.info()["samples"] >= count)


@both_word_sizes
@pytest.mark.parametrize("kind", KINDS)
def test_sampling_shortens_no_transfer(record, build, processes, bits, kind):
    target = start_patient(processes, build("large_calls", bits), kind)
    snapshot = record.start(*PTRACE, "-p", target.pid)
    wait_for_samples(snapshot, target, 150)
    assert rounds_of(target) > 1


@pytest.mark.parametrize("way", ["record", "run"])
@both_back_ends
def test_every_transfer_is_whole_under_the_hooks(dprof, record, build, processes, user, backend, way):
    command, options = [build("large_calls"), "all"], ["--backend", backend, "-F", 499]
    if way == "run":
        target = start_patient(processes, *user, dprof, "run", *command)
        snapshot = attach(record, target.pid, *options, prefix=user)
    else:
        snapshot = record.start(*options, "--", *command, prefix=user)
        target = snapshot.process
        assert target.stdout.readline() == "ready\n"
    wait_for_samples(snapshot, target, 200)
    assert rounds_of(target) > 1


@pytest.mark.extra
@both_back_ends
@pytest.mark.parametrize("kind", ["pipe", "getrandom"])
def test_attaching_shortens_no_transfer(record, build, processes, user, backend, kind):
    for _ in range(8):
        target = start_patient(processes, *user, build("large_calls"), kind)
        detach(attach(record, target.pid, "--backend", backend, prefix=user))
        assert rounds_of(target) > 0


@both_word_sizes
@pytest.mark.parametrize("mode", ["natural", "errors", "handler", "ignored", "descriptors"])
def test_calls_that_end_early_by_themselves_still_do(record, build, processes, bits, mode):
    target = start_patient(processes, build("short_calls", bits), mode)
    wait_for_samples(record.start(*PTRACE, "-p", target.pid), target, 200)
    assert rounds_of(target) > 10


@pytest.mark.extra
@both_word_sizes
def test_no_sleep_goes_on_by_a_call_that_a_filter_forbids(record, build, processes, bits):
    target = start_patient(processes, build("short_calls", bits), "filtered")
    record("--backend", "ptrace", "-F", 1999, "-d", 2, "-p", target.pid)
    assert rounds_of(target) > 10


@pytest.mark.extra
@pytest.mark.parametrize("preloads", [False, True], ids=["linked", "preloaded"])
def test_a_leak_check_is_not_kept_from_tracing_its_process(record, build, preloads):
    runtime = run("gcc", "-print-file-name=libasan.so").stdout.strip()
    command = f"LD_PRELOAD={runtime} {build('inlined')}" if preloads else build("inlined", "-fsanitize=address")
    snapshot = record("--backend", "ptrace", "-F", 1999, "--", "sh", "-c", command)
    assert "their leak check" in snapshot.done.stderr
    with statistical():
        assert snapshot.share("[unsampled]") > 50


@pytest.mark.extra
def test_a_stop_sends_no_childs_signal_to_another_thread(record, build, processes):
    target = start_patient(processes, build("short_calls"), "children")
    assert "SIGCHLD" in record("--backend", "ptrace", "-F", 1999, "-d", 2, "-p", target.pid).done.stderr
    assert rounds_of(target) > 10


@pytest.mark.extra
@pytest.mark.parametrize("mode", ["clone", "exec"])
def test_a_thread_that_is_traced_unasked_goes_on(record, build, mode):
    snapshot = record("--backend", "ptrace", "-F", 1999, "--", build("strangers"), mode, 4)
    assert int(snapshot.done.stdout) > 10


PRINTER = "for i in range(150): print(str(sum(range(i, 50000))) * 40000)"
WRITER = "for my $i (1..150) { my $sum; $sum += $_ for $i..50000; syswrite(STDOUT, $sum x 40000) }"


@pytest.mark.parametrize("command", [
    extra(["env", "PYTHONUNBUFFERED=1", "/usr/bin/python3", "-c", PRINTER]), extra(["perl", "-e", WRITER]),
    ["dd", "if=/dev/zero", "bs=1M", "count=300", "conv=swab", "status=none"]], ids=["python", "perl", "dd"])
def test_programs_that_ignore_short_counts_lose_nothing(record, user, command):
    script = ["sh", "-c", '"$@" | cksum', "sh", *command]
    alone = run(*script).stdout
    assert int(alone.split()[1]) > 50_000_000
    assert record(*PTRACE, "--", *script, prefix=user).done.stdout == alone


def stand_still(pids):
    """The threads that are in a stop, and stay in it."""
    def stopped():
        return {(tid, status_of(f"{pid}/task/{tid}", "voluntary_ctxt_switches"))
                for pid in pids for tid in os.listdir(f"/proc/{pid}/task") if state_of(tid) in "tT"}

    before = stopped()
    time.sleep(0.5 if before else 0)
    return before & stopped()


@pytest.mark.parametrize("second_bits", ["-m64", extra("-m32")])
def test_dprof_is_killed_and_stopped_at_random(record, build, processes, user, second_bits):
    chance, end_s = random.Random(1), time.monotonic() + SOAK_S
    targets = [start_patient(processes, *user, build("large_calls", bits), "all") for bits in ("-m64", second_bits)]
    pids, tracers = [target.pid for target in targets], []
    while time.monotonic() < end_s and all(target.poll() is None for target in targets):
        with Processes() as own:
            path = record.new_snapshot().path
            dprof = own.start(*user, record.dprof, "record", "--backend", "ptrace", "-F", 499, "-o", path,
                              "-c", chance.choice(["cpu,wall", "all"]), "-p", ",".join(map(str, pids)))
            tracers.append(tracer_of(dprof.pid))
            for _ in range(chance.randrange(4)):
                time.sleep(chance.uniform(0, 0.1))
                os.killpg(dprof.pid, signal.SIGSTOP)
                time.sleep(chance.uniform(0, 0.02))
                assert not stand_still(pids)
                os.killpg(dprof.pid, signal.SIGCONT)
            time.sleep(chance.uniform(0, 0.1))
            assert dprof.poll() is None, dprof.stderr.read()
        path.unlink(missing_ok=True)
    rounds = [rounds_of(target) for target in targets]
    print(f"dprof was killed {len(tracers)} times during {rounds} rounds")
    assert min(rounds) > 0
    assert len(tracers) > 1
    wait_for(lambda: all(state_of(tracer) in (None, "Z") for tracer in tracers[-5:]))


def start_followed_write(record, processes):
    """Returns a writer that is blocked in the rest of its one call, and its dprof."""
    script = "import fcntl, os; fcntl.fcntl(1, 1031, 4096); os.write(1, b'ready\\n'); assert os.write(1, bytes(2**28)) == 2**28"
    target = processes.start("/usr/bin/python3", "-c", script, text=False, bufsize=0)
    assert target.stdout.read(6) == b"ready\n"
    snapshot, count = record.start(*PTRACE, "-p", target.pid), 0
    while not (is_traced(target.pid) and wait_for(lambda: state_of(target.pid) == "S") and is_traced(target.pid)):
        count += sum(len(target.stdout.read(4096)) for _ in range(100))
    return target, snapshot, count


def test_the_tracer_outlives_dprof_only_to_finish_a_call(record, processes):
    target, snapshot, count = start_followed_write(record, processes)
    tracer = tracer_of(snapshot.process.pid)
    assert "dprof" not in pathlib.Path(f"/proc/{tracer}/cmdline").read_text()
    detach(snapshot)
    assert status_of(target.pid, "TracerPid") == tracer
    assert count + len(target.stdout.readall()) == 2**28
    assert target.wait(PATIENCE_S) == 0
    wait_for(lambda: state_of(tracer) in (None, "Z"))


def test_job_control_and_signals_reach_a_thread_that_is_followed(record, processes):
    target, _, _ = start_followed_write(record, processes)
    suspend(target)
    target, _, _ = start_followed_write(record, processes)
    target.terminate()
    assert target.wait(PATIENCE_S) == -signal.SIGTERM


def test_a_tracer_that_is_killed_is_reported(record, build, processes):
    target = start_patient(processes, build("patient"), "malloc")
    snapshot = record.start(*PTRACE, "-p", target.pid)
    os.kill(tracer_of(snapshot.process.pid), signal.SIGKILL)
    wait_for(lambda: "ptrace-helper was killed" in " ".join(snapshot.info()["notices"]))
    detach(snapshot)
    assert_unharmed(target)


WAITS = ["epoll", "own-epoll", "fine-epoll", "signal", "receive", "accept", "terminal", "poll", "select", "sleep"]


def has_hooks(target):
    return target.poll() is None and "libdprof-hooks" in pathlib.Path(f"/proc/{target.pid}/maps").read_text()


def attach_amid_waits(record, commands, options, prefix):
    """Attaches in the middle of each command's wait. Returns what each prints, and whether it got the hooks."""
    targets = [start_patient(record.processes, *prefix, *command) for command in commands]
    time.sleep(0.7)
    snapshot = record.start(*options, "-c", "all", "-p", ",".join(str(target.pid) for target in targets), prefix=prefix)
    time.sleep(0.5)
    wait_for(lambda: all(has_hooks(target) or target.poll() is not None for target in targets[:len(WAITS)]))
    detach(snapshot)
    have_hooks = [has_hooks(target) for target in targets]
    return [rounds_of(target) for target in targets], have_hooks


@pytest.mark.timed
@both_word_sizes
@pytest.mark.parametrize("backend", ["perf", extra("ptrace")])
def test_attaching_and_detaching_move_no_deadline(record, build, user, bits, backend):
    """The kernel's own timers for sockets and terminals may be late by an eighth. While much time is stolen, an old
    wait gets no hooks."""
    kinds = [*WAITS, "write", "wait-all"]
    lengths_ms, have_hooks = attach_amid_waits(record, [[build("one_wait", bits), kind, 2500] for kind in kinds],
                                             ["--backend", backend], user)
    with statistical():
        assert dict(zip(WAITS, have_hooks)) == dict.fromkeys(WAITS, True)
    assert 2490 <= min(lengths_ms) <= max(lengths_ms) < 2500 + 700, "a wait was cut short, or started over"
    # Any other try has missed already.
    if all(have_hooks[:len(WAITS)]):
        assert {kind: length for kind, length in zip(kinds, lengths_ms) if not 2490 <= length < 2600} == {}


@pytest.mark.extra
@pytest.mark.timed
def test_asyncio_sleeps_no_longer(record):
    script = """if True:
        import asyncio, time
        async def main():
            print("ready", flush=True)
            start = time.monotonic()
            await asyncio.sleep(2)
            print(int(1000 * (time.monotonic() - start)))
        asyncio.run(main())"""
    (length_ms,), have_hooks = attach_amid_waits(record, [["/usr/bin/python3", "-c", script]], [], [])
    with statistical():
        assert have_hooks == [True]
    assert 2000 <= length_ms < 2100


@pytest.fixture
def much_stolen(folder, needs_root):
    """The prefix that shows a command such a machine."""
    (folder / "stat").write_text("cpu  100 0 100 400 0 0 0 400 0 0\n")
    return ["unshare", "--mount", "sh", "-c", f'mount --bind {folder}/stat /proc/stat && exec "$@"', "sh"]


def test_an_old_wait_is_left_alone_where_much_time_is_stolen(record, build, processes, much_stolen):
    """Its age is uncertain there. That doesn't matter if it is small beside the timeout."""
    targets = [start_patient(processes, build("one_wait"), "epoll", length_ms) for length_ms in (8000, 600_000)]
    time.sleep(0.7)
    record("-c", "all", "-d", "1s", "-p", ",".join(str(target.pid) for target in targets), prefix=much_stolen)
    assert [has_hooks(target) for target in targets] == [False, True]
    assert targets[0].poll() is None


@pytest.mark.timed
def test_a_timeout_that_has_just_run_out_does_not_start_over(record, build, processes, much_stolen):
    """Such a thread looks as if it runs, and is still in its call until it gets a CPU."""
    core = ["taskset", "-c", max(os.sched_getaffinity(0))]
    targets = [start_patient(processes, *core, "chrt", "--idle", 0, build("one_wait"), "receive", 2000) for _ in range(4)]
    for _ in range(2):
        processes.start(*core, "timeout", 2.5, "sh", "-c", "while :; do :; done")
    time.sleep(0.7)
    snapshot = record.start("-c", "all", "-p", ",".join(str(target.pid) for target in targets), prefix=much_stolen)
    lengths_ms = [rounds_of(target) for target in targets]
    assert snapshot.process.wait(PATIENCE_S) == 0
    assert 2000 <= min(lengths_ms) <= max(lengths_ms) < 2 * 2000


def test_a_long_epoll_wait_needs_no_tracer_afterwards(record, build, processes):
    target = start_patient(processes, build("one_wait"), "epoll", 600_000)
    for _ in range(2):
        detach(attach(record, target.pid))
        assert not is_traced(target.pid)
        assert target.poll() is None


def test_a_thread_that_is_still_followed_is_named_as_the_obstacle(record, build, processes):
    target = start_patient(processes, build("one_wait"), "receive", 600_000)
    detach(attach(record, target.pid, is_released=False))
    reason = record("-c", "all", "-d", "300ms", "-p", target.pid).info()["heap_unseen"]
    assert f"traced by ptrace-helper ({status_of(target.pid, 'TracerPid')}) of another dprof" in reason


@pytest.mark.extra
@both_word_sizes
@pytest.mark.parametrize("mode", [0o4755, 0o4111], ids=["readable", "unreadable"])
def test_a_setuid_program_keeps_its_privileges(record, build, disk_folder, needs_root, bits, mode):
    program = build("setuid_exec", bits)
    copy = shutil.copy(program, disk_folder / "privileged")
    os.chown(copy, 65533, 65533)
    copy.chmod(mode)
    output = record("--backend", "ptrace", "-F", 1999, "--", program, copy, 2, prefix=AS_NOBODY).done.stdout
    count, lacking = map(int, output.split())
    assert count > 10
    assert lacking == 0


@pytest.fixture
def under_yama(folder, needs_root):
    return [*with_settings(folder, perf_event_paranoid=2, yama__ptrace_scope=1), *AS_NOBODY]


@pytest.mark.parametrize("ending, status", [("exit 7", 7), ("kill -USR1 $$", 128 + signal.SIGUSR1)])
def test_under_yama_the_tracer_is_the_commands_parent(record, build, under_yama, ending, status):
    snapshot = record(*PTRACE, "--", "sh", "-c", f"cat /proc/$PPID/comm; {build('inlined')}; {ending}",
                      prefix=under_yama, status=status)
    assert snapshot.done.stdout.startswith("ptrace-helper\n")
    with statistical():
        assert snapshot.share("main", "hidden_work") > 0
    assert ("ended by signal" in snapshot.done.stderr) == (status > 128)


def test_under_yama_a_command_fails_or_outlives_dprof_as_usual(dprof, record, under_yama):
    assert "not found" in run(*under_yama, dprof, "top", "--", "no-such-command", status=127).stderr
    snapshot = record.start(*PTRACE, "--", "sh", "-c", "read line; echo $line", prefix=under_yama)
    tracer = tracer_of(snapshot.process.pid)
    assert [os.getpgid(child) for child in children_of(tracer)] == [snapshot.process.pid]
    snapshot.process.kill()
    wait_for(lambda: state_of(tracer) in (None, "Z"))
    assert snapshot.process.communicate("ran on\n", timeout=PATIENCE_S)[0] == "ran on\n"
