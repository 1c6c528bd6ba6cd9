"""Hooks in a process that was running already: what they find, and when they are refused."""

import re
import shutil
import signal

import pytest

from attaching import (assert_unharmed, attach, detach, has_library, linkage, pools, record_late, start_patient,
                       status_of)
from harness import AS_NOBODY, PATIENCE_S, children_of, clock, run, state_of, suspend, wait_for
from sites import LIBRARY, SYSTEM_LIBRARIES, both_word_sizes, by_site, only_sites, outstanding, stated, total
from suites import extra

pytestmark = pytest.mark.usefixtures("needs_attach")


def refusal(record, pid, seconds=0.3, prefix=()):
    """Returns the reason. CPU and wall time must be there all the same."""
    snapshot = record("-c", "all", "-d", seconds, "-p", pid, prefix=prefix)
    info = snapshot.info()
    assert total(snapshot, "wall") > 0
    assert "live-bytes" not in info["metrics"]
    assert not info["attached_ns"]
    assert info["heap_unseen"] in snapshot.done.stderr
    return info["heap_unseen"]


def first_child(pid):
    return children_of(pid)[0]


@both_word_sizes
@pytest.mark.parametrize("flags", [(), *map(extra, [("-no-pie", "-fno-pie"), ("-fno-plt", "-Wl,-z,now")])],
                         ids=["lazy", "fixed", "bound"])
def test_leaks_are_those_of_a_launch(record, build, bits, flags):
    snapshot = record_late(record, build("leaks", bits, *flags, compiler="g++"))
    assert outstanding(snapshot) == stated(snapshot.done.stdout)
    assert snapshot.report("outstanding")["exact"]


@both_word_sizes
@pytest.mark.parametrize("program, mode, view", [("transfers", "forms", "io"), ("transfers", "streams", "io"),
                                                 ("lock_counts", "kinds", "locks")])
def test_io_and_locks_are_counted_as_in_a_launch(record, build, folder, bits, program, mode, view):
    keys = ["reads", "read_bytes", "writes", "write_bytes", "syncs"] if view == "io" else ["acquired", "released", "kind"]

    def counts(snapshot, place):
        return {row["name"].removeprefix(f"{place}/"): [row[key] for key in keys] for row in snapshot.rows(view)
                if view == "locks" or row["name"].startswith(f"{place}/")}

    for name in "launched", "late":
        (folder / name).mkdir()
    launched = record("--", build(program, bits), mode, cwd=folder / "launched")
    late = record_late(record, build(program, bits), mode, cwd=folder / "late")
    assert counts(late, folder / "late") == counts(launched, folder / "launched") != {}


@pytest.mark.extra
@pytest.mark.timed
def test_the_holder_of_a_lock_across_fsync_is_named(record, build, disk_folder):
    snapshot = record_late(record, build("lock_waits"), "sync", cwd=disk_folder)
    findings = " ".join(row["finding"] for row in snapshot.rows("summary"))
    assert re.search(rf"mutex first_lock; site_commit caused .* was syncing {disk_folder}/journal", findings)
    assert "before then are unknown" in findings


def test_open_descriptors_get_names_and_earlier_traffic_is_left_out(record, processes, folder):
    script = """if True:
        import os, socket, time
        log, (near, far) = os.open("log", os.O_WRONLY | os.O_CREAT), socket.socketpair()
        os.write(log, bytes(20_000_000)), print("ready", flush=True), input(), time.sleep(0.3)
        os.write(log, b"abc"), near.send(b"12345"), far.recv(5), time.sleep(0.3)"""
    rows = {row["name"]: row for row in record_late(record, "/usr/bin/python3", "-c", script, cwd=folder).rows("io")}
    assert rows[f"{folder}/log"]["write_bytes"] == 3
    assert not rows.get("[unattributed]", {}).get("write_bytes")
    assert sum(row["read_bytes"] for row in rows.values() if row["kind"] == "unix") == 5


@both_word_sizes
def test_a_library_that_is_loaded_later_opens_another_through_its_runpath(record, build, folder, bits):
    outer = build("leaky_plugin", bits, *LIBRARY, "-DLEAKER=site_outer", '-DINNER="inner.so"',
                  "-Wl,--enable-new-dtags,-rpath,$ORIGIN")
    shutil.copy(build("leaky_plugin", bits, *LIBRARY), folder / "inner.so")
    snapshot = record_late(record, build("cramped", bits), "libraries", shutil.copy(outer, folder))
    assert outstanding(snapshot) == stated(snapshot.done.stdout)
    assert set(outstanding(snapshot)) == {"site_outer", "site_plugin"}


@pytest.mark.extra
@pytest.mark.parametrize("name", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"])
def test_another_allocator_serves_the_same_calls(record, build, name):
    command = [build("leaks", "-m64", SYSTEM_LIBRARIES / name, compiler="g++"), "served"]
    alone, snapshot = run(*command), record_late(record, *command)
    assert re.findall(r"site_\w+: \w+", snapshot.done.stderr) == re.findall(r"site_\w+: \w+", alone.stderr)
    assert "site_malloc: another" in alone.stderr
    assert only_sites(outstanding(snapshot)) == stated(alone.stdout)


def test_an_allocator_inside_the_program_is_reported_unseen(record, build):
    arena = build("arena", "-c", "-fno-exceptions", compiler="g++")
    info = record_late(record, build("heap", arena), "peak").info()
    assert "allocator inside" in info["heap_unseen"]
    assert "io-bytes" in info["metrics"]
    assert "live-bytes" not in info["metrics"]


@both_word_sizes
@pytest.mark.parametrize("backend", ["auto", "ptrace"])
def test_an_ordinary_users_own_process(record, build, ordinary, bits, backend):
    snapshot = record_late(record, build("leaks", bits, compiler="g++"), prefix=ordinary, options=["--backend", backend])
    assert outstanding(snapshot) == stated(snapshot.done.stdout)


@both_word_sizes
@pytest.mark.parametrize("place", ["user", "mounts", "container"])
def test_root_reaches_other_users_and_namespaces(record, build, folder, needs_root, bits, place):
    """In a namespace, the folder with dprof and its libraries is hidden."""
    program = shutil.copy(build("leaks", bits, compiler="g++"), folder)
    hiding = ["sh", "-c", f'mount -t tmpfs none {record.dprof.parent} && exec "$@"', "sh"]
    prefix = {"user": [], "mounts": ["unshare", "--mount", *hiding],
              "container": ["unshare", "--mount", "--net", "--pid", "--fork", "--mount-proc", *hiding]}[place]
    snapshot = record_late(record, program, prefix=[*prefix, *AS_NOBODY], dprof_prefix=[],
                           find_pid=first_child if place == "container" else int)
    assert outstanding(snapshot) == stated(snapshot.done.stdout)


def test_another_users_process_stays_out_of_reach(dprof, build, processes, needs_root):
    target = start_patient(processes, build("patient", "-m64"), "epoll")
    assert "belongs to user root" in run(*AS_NOBODY, dprof, "top", "-c", "all", "-p", target.pid, status=1).stderr
    assert not has_library(target.pid)


def test_nothing_is_loaded_unless_it_is_asked_for(dprof, record, build, processes):
    target = start_patient(processes, build("patient", "-m64"), "malloc")
    record("-d", "200ms", "-p", target.pid)
    assert re.search("hooks .*`-c all` loads them", run(dprof, "doctor", "-p", target.pid).stdout)
    assert not has_library(target.pid)


def test_children_are_attached_and_forks_are_followed(record, processes):
    script = "import os, time\nos.fork() and print('ready', flush=True)\nos.read(0, 1), os.fork()\nwhile True: time.sleep(0.01), bytes(9999)"
    target = start_patient(processes, "/usr/bin/python3", "-c", script)
    child, untouched = first_child(target.pid), linkage(target.pid)
    snapshot = attach(record, target.pid)
    wait_for(lambda: pools(child))
    target.stdin.close()
    snapshot.wait_until_longer_than(0.5)
    detach(snapshot)
    pids = {row["pid"] for row in snapshot.rows("threads", "--metric", "alloc-count")}
    assert len(pids) == 4
    assert {linkage(pid) for pid in pids} == {untouched}
    assert not any(map(pools, pids))


@pytest.mark.parametrize("compiler, flag, reason", [
    ("gcc", "-static", "statically"), ("gcc", "-static-pie", "statically"), extra("musl-gcc", "-m64", "another libc"),
    ("gcc", "-fsanitize=address", "sanitizer")])
def test_programs_that_cannot_take_the_hooks(record, build, processes, compiler, flag, reason):
    target = processes.start_ready(build("steady", flag, compiler=compiler))
    assert re.search(f"{reason}.*dprof run", refusal(record, target.pid))
    assert not has_library(target.pid)
    assert target.poll() is None


@both_word_sizes
@pytest.mark.parametrize("mode, seconds, reason", [("filtered", 0.3, "seccomp filter"), ("handler", 2.5, "safe point")])
def test_unsafe_processes_are_refused(record, build, processes, bits, mode, seconds, reason):
    target = start_patient(processes, build("patient", bits, "-foptimize-sibling-calls"), mode)
    assert re.search(f"{reason}.*`dprof run -- COMMAND`", refusal(record, target.pid, seconds))
    assert not has_library(target.pid)
    assert_unharmed(target)


@pytest.mark.extra
def test_trying_again_is_no_advice_for_stacks_that_cannot_be_unwound(record, processes):
    target = start_patient(processes, "busybox", "sh", "-c", "echo ready; exec busybox sleep 100")
    wait_for(lambda: b"sleep\0" in open(f"/proc/{target.pid}/cmdline", "rb").read() and state_of(target.pid) == "S")
    reason = refusal(record, target.pid)
    assert "can't be unwound" in reason
    assert "`dprof run -- COMMAND`" in reason
    assert "try again" not in reason
    assert target.poll() is None
    assert not has_library(target.pid)


def test_a_process_that_ends_before_a_safe_point(record, build, processes):
    target = start_patient(processes, build("patient", "-foptimize-sibling-calls"), "handler")
    snapshot = record.start("-c", "cpu,io", "-p", target.pid)
    assert_unharmed(target)
    assert snapshot.process.wait(PATIENCE_S) == 0
    assert snapshot.info()["hooks_unseen"] == "the target ended before the hooks could be loaded"


@both_word_sizes
def test_a_handler_that_has_interrupted_no_work_of_libc_is_a_safe_point(record, build, processes, bits):
    target = start_patient(processes, build("patient", bits), "invited-handler")
    detach(attach(record, target.pid))
    assert_unharmed(target)


def test_connections_from_before_the_attach_are_under_their_listener(record, folder):
    script = """if True:
        import socket, sys, time
        pairs = []
        for family, address in [(socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_UNIX, f"{sys.argv[1]}/socket")]:
            listener = socket.create_server(address, family=family)
            for _ in range(3):
                client = socket.socket(family)
                client.connect(listener.getsockname())
                pairs.append((listener, client, listener.accept()[0]))
        print("ready", flush=True), input()
        for _, client, served in pairs:
            client.send(b"12345"), served.recv(5), served.send(b"123"), client.recv(3)
        print(pairs[0][0].getsockname()[1]), time.sleep(0.3)"""
    snapshot = record_late(record, "/usr/bin/python3", "-c", script, folder)
    places = [("tcp", f"127.0.0.1:{int(snapshot.done.stdout)}"), ("unix", f"{folder}/socket")]
    assert {row["name"]: (row["read_bytes"], row["write_bytes"]) for row in snapshot.rows("io") if row["kind"] in ("tcp", "unix")} == {
        name: amounts for kind, place in places for name, amounts in [(f"{kind} {place}", (15, 9)), (f"{kind} -> {place}", (9, 15))]}


def test_a_debugger_is_not_led_to_a_library_in_its_own_folder(record):
    script = """if True:
        import ctypes
        print("ready", flush=True), input()
        visit = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_char_p), ctypes.c_size_t, ctypes.c_void_p)
        ctypes.CDLL(None).dl_iterate_phdr(visit(lambda module, *_: print(module[1].decode()) or 0), None)"""
    names = record_late(record, "/usr/bin/python3", "-c", script).done.stdout.split()
    assert [name for name in names if "dprof" in name or name.startswith("/proc")] == ["/libdprof-hooks.so"]


def test_a_filter_is_seen_behind_a_long_list_of_groups(record, build, processes, needs_root):
    groups = ",".join(map(str, range(10**9, 10**9 + 2000)))
    target = start_patient(processes, "setpriv", f"--groups={groups}", build("patient", "-m64"), "filtered")
    assert "seccomp filter" in refusal(record, target.pid)
    assert not has_library(target.pid)
    assert_unharmed(target)


def test_a_stopped_process_stays_stopped(record, build, processes):
    target = start_patient(processes, build("patient", "-m64"), "malloc")
    suspend(target)
    assert "is stopped" in refusal(record, target.pid)
    assert state_of(target.pid) == "T"
    target.send_signal(signal.SIGCONT)
    assert_unharmed(target)


@pytest.mark.parametrize("mode", ["malloc", "read"])
def test_a_second_dprof_is_told_and_takes_over_after_a_kill(record, build, processes, mode):
    target = start_patient(processes, build("patient", "-m64"), mode)
    untouched = linkage(target.pid)
    first = attach(record, target.pid)
    assert linkage(target.pid) != untouched
    assert f"another dprof, process {first.process.pid}" in refusal(record, target.pid)
    first.process.kill()
    first.process.wait()
    if mode == "malloc":
        wait_for(lambda: linkage(target.pid) == untouched and not pools(target.pid))
    snapshot = record("-c", "heap", "-d", "500ms", "-p", target.pid)
    assert set(by_site(snapshot, "alloc-count")) - {"[unsampled]"} == ({"site_allocate"} if mode == "malloc" else set())
    assert_unharmed(target)


@both_word_sizes
@pytest.mark.parametrize("way", ["run", "preload", "filtered"])
def test_sleeping_hooks_wake_without_ptrace(dprof, record, build, processes, needs_perf, bits, way):
    """A filter that the program was started under is no obstacle."""
    library = dprof.with_name("libdprof-hooks32.so" if bits == "-m32" else "libdprof-hooks.so")
    starter = {"run": [dprof, "run", "--", "env"], "preload": ["env", f"LD_PRELOAD={library}"],
               "filtered": [build("deny"), 1, 1, dprof, "run"]}[way]
    target = start_patient(processes, *starter, build("patient", bits), "malloc")
    assert has_library(target.pid)
    assert not pools(target.pid)
    for _ in range(2):
        snapshot = record("-c", "all", "-d", "400ms", "-p", target.pid, prefix=[build("deny"), 0, 1])
        assert by_site(snapshot, "alloc-count")["site_allocate"] > 1000
        assert not snapshot.info()["attach_pause_ns"]
        wait_for(lambda: not pools(target.pid))
    assert_unharmed(target)


def test_sleeping_hooks_wake_in_a_container(dprof, record, build, processes, needs_root):
    starter = start_patient(processes, "unshare", "--net", "--pid", "--fork", "--mount-proc", dprof, "run",
                            build("patient", "-m64"), "malloc")
    snapshot = record("-c", "heap", "-d", "600ms", "-p", first_child(starter.pid))
    assert by_site(snapshot, "alloc-count")["site_allocate"] > 1000


def test_sleeping_hooks_of_an_idle_process_are_not_stirred(dprof, record, build, processes):
    target = start_patient(processes, dprof, "run", build("patient", "-m64"), "epoll")
    wait_for(lambda: state_of(target.pid) == "S")
    sleeps = status_of(target.pid, "voluntary_ctxt_switches")
    assert total(record("-c", "all", "-d", "300ms", "-p", target.pid), "alloc-count") == 0
    assert status_of(target.pid, "voluntary_ctxt_switches") == sleeps
    assert_unharmed(target)


def test_sleeping_hooks_stay_asleep_under_a_later_filter(dprof, record, build, processes):
    target = start_patient(processes, dprof, "run", build("patient", "-m64"), "filtered")
    assert re.search("seccomp filter.*`dprof top -- COMMAND`", refusal(record, target.pid))
    assert_unharmed(target)


def test_run_becomes_the_command(dprof, build, processes, folder):
    shell = processes.start(dprof, "run", "sh", "-c", "echo $$; exit 7")
    assert (shell.communicate(timeout=PATIENCE_S), shell.returncode) == ((f"{shell.pid}\n", ""), 7)
    done = run(dprof, "run", build("one_leak", "-static"))
    assert "site_only" in done.stdout
    assert "without the hooks" in done.stderr
    assert "not found" in run(dprof, "run", "no-such-command", status=127).stderr
    assert "executable" in run(dprof, "run", folder, status=126).stderr
    assert "name a command" in run(dprof, "run", status=2).stderr


def test_the_key_a_attaches_and_rates_leave_out_the_time_without_hooks(dprof, processes, terminal, folder):
    script = """if True:
        import os, time
        out, start, kept = os.open(os.devnull, os.O_WRONLY), time.monotonic(), []
        print("ready", flush=True)
        for step in range(10000):
            time.sleep(max(start + step / 100 - time.monotonic(), 0)), os.write(out, bytes(10240)), kept.append(bytes(999))"""
    target = start_patient(processes, "/usr/bin/python3", "-c", script)
    untouched = linkage(target.pid)
    screen = terminal([dprof, "top", "-p", target.pid])
    assert "a attach" in screen.until(lambda text: clock(text, "LIVE") >= 2)
    screen.press("4")
    screen.until("the key a")
    for _ in range(2):
        screen.press("a")
        screen.until(lambda text: pools(target.pid) and "New heap" in text)
        screen.press("4")
        screen.until("/dev/null")
        screen.until(re.compile(r"I/O +(9[5-9]\d|10[0-2]\d) KiB/s"))
        screen.press("a")
        screen.until("switched off")
        wait_for(lambda: linkage(target.pid) == untouched and not pools(target.pid))
    screen.press("q")
    screen.until("exit status 0")
