"""Who ended a wait, and what that thread was waiting for."""

import re
import sys

import pytest

from harness import run
from reruns import statistical

pytestmark = pytest.mark.timed

BLAME = ["--metric", "wait-blame"]
CHAIN_NS = 40 * 20e6


def blamed(snapshot, *options):
    return {row["function"]: row["total"] for row in snapshot.rows("functions", "--limit", 0, *options)}


def test_a_chain_through_a_socket_a_pipe_and_another_process(record, build, needs_root):
    snapshot = record("-c", "wall", "--", build("blockers"), "chain")
    found = blamed(snapshot, *BLAME)
    with statistical():
        assert [found["send_reply"], found["send_result"]] == pytest.approx([CHAIN_NS] * 2, rel=0.15)
    text = " ".join(row["finding"] for row in snapshot.rows("summary"))
    assert re.search(r"on tcp \S+ -> \S+ in read called from await_reply\. For \S+ of that they waited for send_reply in the thread middle \(\d+\), "
                     r"and for \S+ of that time it was waiting for I/O on pipe:\S+ in read called from await_result; "
                     r"that waits for send_result, which is mostly sleeping, in usleep called from think\.", text)
    rows = snapshot.rows("wakers", "--filter", "await_reply")
    heaviest = {row["section"]: row["text"] for row in reversed(rows) if row["depth"] == 1}
    assert [heaviest[section].split(" < ")[0].split()[-1] for section in ("waiters", "wakers", "behind", "wakers2", "behind2")] == [
        "await_reply", "send_reply", "await_result", "send_result", "think"]


def test_a_waker_gets_none_of_the_waits_behind_another(record, build, needs_root):
    """The server works for most replies, and naps for the others. The former cause more of the waiting."""
    snapshot = record("-c", "wall", "--", build("own_clock"), "socket-and-nap", 2000, 3000)
    text = " ".join(row["finding"] for row in snapshot.rows("summary"))
    rows = snapshot.rows("wakers", "--filter", "ask_over_socket")
    with statistical():
        assert "nap_a_while" in " ".join(row["text"] for row in rows if row["section"] == "behind")
        assert re.search(r"they waited for reply_after_work in the thread \S+ \(\d+\)\.", text)


def test_a_waker_that_waited_very_many_times(record, needs_root):
    snapshot = record("-c", "wall", "--", "sh", "-c", "perl -e 'select undef, undef, undef, 0.002 for 1..500; print 1' | cat")
    text = " ".join(row["finding"] for row in snapshot.rows("summary"))
    with statistical():
        assert 85 < float(re.search(r"for ~([\d.]+)% of that time it was sleeping", text)[1]) <= 100


@pytest.mark.parametrize("collected, waiters", [("wall", 10), ("all", 8)])
def test_the_holder_of_any_lock_is_blamed_once(record, build, folder, needs_root, collected, waiters):
    """Waiters that only hand a lock on are not to blame. The hooks know no holder in another process."""
    snapshot = record("-c", collected, "--", build("blockers"), "kinds", cwd=folder)
    report = snapshot.report("functions", "--metric", "lock-blame")
    with statistical():
        assert blamed(snapshot, "--metric", "lock-blame")["release_all"] > 0.85 * waiters * 600e6
        assert report["total"] < 1.05 * snapshot.report("locks")["total"]


def test_a_condition_is_blamed_on_its_signal(record, build, needs_root):
    snapshot = record("-c", "wall", "--", build("blockers"), "retake")
    found = blamed(snapshot, *BLAME)
    with statistical():
        assert [found["pthread_cond_signal"], found["keep_mutex_after_signal"]] == pytest.approx([300e6, 900e6], rel=0.1)
    assert "pthread_cond_signal" not in blamed(snapshot, *BLAME, "--hide-idle")


def test_the_end_of_a_process_is_nobodys_fault(record, build, needs_root):
    assert record("-c", "wall", "--", build("blockers"), "pool", 500).report("functions", *BLAME)["total"] < 20e6


def test_a_thread_that_ends_keeps_its_blame(record, build, needs_root):
    with statistical():
        assert blamed(record("-c", "wall", "--", build("blockers"), "last"), *BLAME)["send_result"] == pytest.approx(600e6, rel=0.1)


@pytest.mark.extra
def test_threads_that_switch_very_often_still_have_wakers(record, build, needs_root):
    snapshot = record("-c", "wall", "--", build("own_clock"), "ping-pong", 4000, 0)
    waited = snapshot.report("waits", "--filter", "await_turn", "--state", "sleeping,runnable")["total"]
    with statistical():
        assert blamed(snapshot, *BLAME)["pass_turn"] == pytest.approx(waited, rel=0.2)
    assert "a rare wait can lack its waker" in snapshot.output("report", *BLAME, "--to", "3s")


@pytest.mark.extra
@pytest.mark.parametrize("nap_s", [0.002, 0.0004, 0.0002])
def test_blame_adds_up_when_wake_ups_are_sampled_or_watched_in_windows(record, needs_root, nap_s):
    writer = f"$end = time + 4; while (time < $end) {{ select undef, undef, undef, {nap_s}; syswrite STDOUT, 1 }}"
    snapshot = record("-c", "wall", "--", "sh", "-c", f"perl -e '{writer}' | cat >/dev/null")
    with statistical():
        assert snapshot.report("functions", *BLAME)["total"] == pytest.approx(
            snapshot.report("waits", "--state", "io-wait")["total"], rel=0.1)


@pytest.mark.extra
@pytest.mark.parametrize("receive, least", [("near.recv(1)", 0.9), ("select.select([near], [], []) and near.recv(1)", 0.2)])
def test_blame_for_a_socket_stays_within_its_waiting(record, needs_root, receive, least):
    """A few long waits are most of the time. A select can end in many ways, so its blame rests on a dozen samples of
    those."""
    script = f"""import os, random, select, socket, time
near, far = socket.socketpair()
if os.fork():
    far.close()
    while {receive}: pass
    os._exit(0)
random.seed(1)
for _ in range(4000):
    time.sleep(0.03 if random.random() < 0.02 else 0.0003)
    far.send(b"1")"""
    snapshot = record("-c", "wall", "--", sys.executable, "-c", script)
    share = snapshot.report("functions", *BLAME)["total"] / snapshot.info()["duration_ns"]
    with statistical():
        assert least < share < 1.02


def test_blame_follows_the_length_of_waits_and_not_their_number(record, build, needs_root):
    """The server's reads wake the client too, for nothing."""
    snapshot = record("-c", "wall", "--", build("own_clock"), "socket", 3000, 3000)
    with statistical():
        assert blamed(snapshot, *BLAME)["reply_after_work"] == pytest.approx(int(snapshot.done.stdout.split()[1]), rel=0.07)


def test_an_ordinary_user_is_told_that_wakers_take_root(dprof, record, build, ordinary):
    snapshot = record("-c", "wall", "--", build("blockers"), "retake", prefix=ordinary)
    assert "since wakers can't be seen: that takes root" in run(dprof, "report", snapshot.path, *BLAME, status=1).stderr
    assert "The code that holds locks can't be seen: that takes root." in snapshot.report("locks")["unseen"]


def test_enter_on_a_wait_follows_the_chain(dprof, record, build, terminal, needs_root):
    snapshot = record("-c", "wall", "--", build("blockers"), "chain")
    screen = terminal([dprof, "replay", snapshot.path, "--view", "waits", "--filter", "await_reply"])
    screen.until("Enter wakers")
    screen.press("Enter")
    assert re.search(r"Ended by.*send_reply.*meanwhile.*await_result.*was ended by.*send_result.*think",
                     screen.until("Ended by"), re.S)
    screen.press("Escape")
    screen.until("[Waits]")


@pytest.mark.extra
def test_rare_wake_ups_count_beside_frequent_ones(record, needs_root):
    """The middle process wakes its source some 20 times as often as its sink."""
    middle = "for (1..60) { for (1..20) { sysread STDIN, $_, 65536; select undef, undef, undef, 0.002 } syswrite STDOUT, 1 }"
    snapshot = record("-c", "wall", "--", "sh", "-c", f"yes | perl -e '{middle}' | cat >/dev/null")
    rows = {row["section"]: row["time_ns"] for row in snapshot.rows("wakers", "--thread", "cat") if row["depth"] == 0}
    assert rows["wakers"] <= 1.01 * rows["waiters"]
    with statistical():
        assert rows["wakers"] > 0.9 * rows["waiters"]


@pytest.mark.extra
@pytest.mark.parametrize("brief_count", [100, 400])
def test_a_long_wait_among_very_many_wake_ups_has_its_own_waker(record, needs_root, brief_count):
    """Only the pipe is read by lines, and written through a buffer. The first second has no budget for wake-ups."""
    script = """use Socket; socketpair A, B, AF_UNIX, SOCK_STREAM, 0; pipe R, W; select W; $| = 1;
        if (!fork) { close A; while (sysread B, $_, 1) { if ($_) { select undef, undef, undef, 0.03; print "\\n" } else { syswrite B, 0 } } exit }
        for ($end = time + 6; time < $end; ) { syswrite(A, 0), sysread A, $byte, 1 for 1 .. $ARGV[0]; syswrite A, 1; <R> }
        close A; wait"""
    rows = record("-c", "wall", "--", "perl", "-e", script, brief_count).rows("wakers", "--filter", "Perl_do_readline")
    waited = next(row["time_ns"] for row in rows if row["section"] == "waiters")
    wakers = [row for row in rows if row["section"] == "wakers" and row["depth"] == 1]
    with statistical():
        assert sum(row["time_ns"] for row in wakers if "PerlIO" in row["text"]) > 0.5 * waited
        assert sum(row["time_ns"] for row in wakers if "PerlIO" not in row["text"]) < 0.05 * waited


@pytest.mark.extra
def test_blame_for_a_file_lock_passes_along_its_queue(record, folder, needs_root):
    worker = "open F, '>>lock'; for (1..25) { flock F, 2; select undef, undef, undef, 0.02; flock F, 8; select undef, undef, undef, 0.001 }"
    snapshot = record("-c", "wall", "--", "perl", "-e", f"for (1..3) {{ next if fork; {worker} exit }} 1 while wait > 0", cwd=folder)
    text = " ".join(row["finding"] for row in snapshot.rows("summary"))
    with statistical():
        assert float(re.search(r"for ~([\d.]+)% of that time the holder was sleeping", text)[1]) > 85
