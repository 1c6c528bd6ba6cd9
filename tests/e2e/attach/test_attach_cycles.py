"""Attaches again and again, and kills dprof at random moments. DPROF_CYCLES=200 gives the long form."""

import collections
import concurrent.futures
import contextlib
import http.client
import os
import random
import signal
import socket
import threading
import time

import pytest

from attaching import assert_unharmed, attach, detach, is_traced, linkage, pools, regions, start_patient, status_of
from harness import PATIENCE_S, children_of, free_port, is_listening, nginx_command, tracer_of, wait_for
from suites import extra

CYCLES = int(os.environ.get("DPROF_CYCLES", 4))
POOL_BYTES = 64 << 20
# The hooks map up to 288 KiB for each of a program's heaps at its first block, which the first cycles can miss.
FIRST_USE_KIB = 2 * 1024
NEVER_ALLOCATING = ("vectors", "epoll", "sleep")
Footprint = collections.namedtuple("Footprint", "fds mapped_kib resident_kib")
SCRIPT = """if True:
    import json, os, signal, threading, zlib
    over, sums, out = threading.Event(), set(), os.open(os.devnull, os.O_WRONLY)
    def work():
        while not over.is_set():
            sums.add(zlib.crc32(json.dumps([{"key": str(i) * 200} for i in range(500)]).encode())), os.write(out, b"x")
    signal.signal(signal.SIGUSR1, lambda *_: over.set())
    other = threading.Thread(target=work)
    other.start(), print("ready", flush=True), work(), other.join()
    print("unharmed" if len(sums) == 1 else sums)"""


@contextlib.contextmanager
def asking(ask):
    """Makes requests until the block ends. One that fails fails the test."""
    over = threading.Event()

    def keep_asking():
        count = 0
        while not over.is_set():
            ask(count := count + 1)
        return count

    with concurrent.futures.ThreadPoolExecutor() as executor:
        future = executor.submit(keep_asking)
        try:
            yield
        finally:
            over.set()
        assert future.result() > CYCLES


def serve_redis(processes):
    server, port = processes.start_redis()
    with socket.create_connection(("127.0.0.1", port), timeout=10) as client, client.makefile("rb") as replies:
        def ask(count):
            client.sendall(b"INCR count\r\nRPUSH list %s\r\nDEL list\r\n" % (b"x" * (1 + count % 900)))
            assert [replies.readline() for _ in range(3)] == [b":%d\r\n" % count, b":1\r\n", b":1\r\n"]

        with asking(ask):
            yield server.pid


def serve_nginx(processes, folder):
    port = free_port()
    master = processes.start(*nginx_command(folder, port, "keepalive_requests 1000000000;", workers=1))
    wait_for(lambda: is_listening(port))
    [worker], page = wait_for(lambda: children_of(master.pid)), (folder / "page").read_bytes()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as client:
        def ask(_):
            client.request("GET", "/page")
            assert client.getresponse().read() == page

        ask(0)
        with asking(ask):
            yield worker
    assert children_of(master.pid) == [worker]


@pytest.fixture
def pid(program, build, processes, folder, needs_attach):
    kind, _, bits = program.partition("-")
    if kind in ("redis", "nginx"):
        yield from serve_redis(processes) if kind == "redis" else serve_nginx(processes, folder)
        return
    command = ["/usr/bin/python3", "-c", SCRIPT] if kind == "python" else [build("patient", f"-m{bits or 64}"), kind]
    target = start_patient(processes, *command)
    yield target.pid
    assert_unharmed(target)


def mapped_kib(pid, places):
    """Leaves out the pools' places, which grow with dprof's backlog up to a pool's size."""
    def overlap(region, place):
        return max(0, min(region.end, place + POOL_BYTES) - max(region.start, place))

    return sum(region.end - region.start - sum(overlap(region, place) for place in places)
               for region in regions(pid)) // 1024


def footprint(pid, places):
    """Each is the least of a few looks, since the programs' own use goes up and down."""
    looks = [(len(os.listdir(f"/proc/{pid}/fd")), mapped_kib(pid, places),
              status_of(pid, "RssAnon") + status_of(pid, "RssShmem"), time.sleep(0.002))[:3] for _ in range(20)]
    return Footprint(*map(min, zip(*looks)))


def cycle(record, pid, length_s):
    """Returns how long attaching took, and where the pools were."""
    start = time.monotonic()
    snapshot = attach(record, pid)
    took_s = time.monotonic() - start
    places = {region.start for region in regions(pid) if "dprof-pool" in region.path}
    time.sleep(length_s)
    detach(snapshot)
    snapshot.path.unlink()
    return took_s, places


def kill(record, pid, delay_s):
    snapshot = record.new_snapshot()
    with type(record.processes)() as processes:
        dprof = processes.start(record.dprof, "record", "-c", "all", "-o", snapshot.path, "-p", pid)
        time.sleep(delay_s)
        os.killpg(dprof.pid, signal.SIGKILL)
    assert dprof.returncode == -signal.SIGKILL
    snapshot.path.unlink(missing_ok=True)


def assert_growth_stops(record, pid, places, kill_delay_s):
    """An allowance for first uses would hide a small leak. But a leak, even of a page, adds to every pair of cycles."""
    looks, growing = [footprint(pid, places)], Footprint._fields
    while growing:
        assert len(looks) < 10, f"{growing} grew with every pair of cycles: {looks}"
        for _ in range(2):
            if kill_delay_s:
                kill(record, pid, kill_delay_s)
            cycle(record, pid, 0.03)
        looks.append(footprint(pid, places))
        growing = [field for field in growing if getattr(looks[-1], field) > getattr(looks[-2], field)]


@pytest.mark.parametrize("program", ["malloc", "epoll", *map(extra, [
    "dlopen", "vectors", "sleep", "malloc-32", "vectors-32", "epoll-32", "sleep-32", "python", "redis", "nginx"])])
@pytest.mark.parametrize("kills", [False, True], ids=["quit", "killed"])
def test_nothing_changes_or_grows(record, program, pid, kills):
    chance, untouched = random.Random(1), linkage(pid)
    if kills:
        kill(record, pid, chance.uniform(0.005, 0.025))
    times_s, first_places = zip(*(cycle(record, pid, 0.05) for _ in range(2)))
    took_s, places = min(times_s), set.union(*first_places)
    assert len(places) == 2
    first = footprint(pid, places)
    for _ in range(CYCLES):
        if kills:
            kill(record, pid, chance.uniform(0, 1.5 * took_s))
        else:
            cycle(record, pid, chance.uniform(0, 0.03))
            assert linkage(pid) == untouched
    assert cycle(record, pid, 0.05)[1] <= places
    assert linkage(pid) == untouched
    assert not pools(pid)
    assert not is_traced(pid)
    allowed_kib = 0 if program.startswith(NEVER_ALLOCATING) else FIRST_USE_KIB
    most = Footprint(first.fds, first.mapped_kib + allowed_kib, first.resident_kib + 512)
    wait_for(lambda: all(map(int.__le__, footprint(pid, places), most)),
             lambda: f"{footprint(pid, places)} is above {most}")
    assert_growth_stops(record, pid, places, 1.5 * took_s if kills else None)


@pytest.mark.extra
@pytest.mark.parametrize("mode", ["malloc", "epoll"])
def test_kills_during_the_first_loading(record, build, processes, needs_attach, mode):
    """Each kill comes soon after a thread is seen to be traced."""
    chance = random.Random(2)
    for index in range(CYCLES):
        target = start_patient(processes, build("patient", ["-m64", "-m32"][index % 2]), mode)
        dprof = processes.start(record.dprof, "record", "-c", "all", "-o", record.new_snapshot().path, "-p", target.pid)
        deadline = time.monotonic() + PATIENCE_S
        while not is_traced(target.pid) and not pools(target.pid):
            assert time.monotonic() < deadline, "dprof never began to load the hooks"
        time.sleep(chance.choice([0, chance.uniform(0, 0.002)]))
        os.killpg(dprof.pid, signal.SIGKILL)
        dprof.communicate()
        cycle(record, target.pid, 0)
        assert_unharmed(target)
        assert dprof.returncode == -signal.SIGKILL
        processes.close()
        processes.started.clear()


@pytest.mark.extra
@pytest.mark.parametrize("bits", ["-m64", "-m32"])
@pytest.mark.parametrize("mode", ["epoll", "read"])
def test_a_signal_ends_the_wait_of_a_stub_that_is_left_alone(record, build, processes, needs_attach, mode, bits):
    def is_in_stub():
        return status_of(target.pid, "SigBlk", 16)

    for _ in range(100):
        target = start_patient(processes, build("patient", bits), mode)
        dprof = processes.start(record.dprof, "record", "-c", "all", "-o", record.new_snapshot().path, "-p", target.pid)
        tracer, deadline = tracer_of(dprof.pid), time.monotonic() + 1
        while not is_in_stub() and time.monotonic() < deadline:
            pass
        os.kill(tracer, signal.SIGKILL)
        os.killpg(dprof.pid, signal.SIGKILL)
        wait_for(lambda: not is_traced(target.pid))
        was_in_stub = is_in_stub()
        assert_unharmed(target)
        if was_in_stub:
            return
    pytest.fail("the tracer never died while the stub ran")
