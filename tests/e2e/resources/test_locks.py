"""Locks: exact counts, planted waits and holds, blame and deadlocks."""

import re

import pytest

from reruns import statistical
from sites import both_word_sizes, by_site, only_sites
from suites import extra

# The last call of a function then becomes a jump, as it does in distributions' programs.
TAIL_CALLS = "-foptimize-sibling-calls"


def hooked(snapshot, view="locks", *options):
    """Now and then, a thread is also seen at a barrier, or at one of libc's own locks."""
    return [row for row in snapshot.rows(view, *options) if row["seen_by"] == "hooks"]


def locks(snapshot, view="locks"):
    return {row["name"]: row for row in hooked(snapshot, view)}


def stated(snapshot):
    lines = map(str.split, snapshot.done.stdout.splitlines())
    return {name: [int(number) for number in numbers] for name, *numbers in lines}


def findings(snapshot, topic):
    return [row["finding"] for row in snapshot.rows("summary") if row["topic"] == topic]


@both_word_sizes
def test_counts_are_exact_for_every_kind(record, build, bits):
    snapshot = record("--", build("lock_counts", bits), "kinds")
    rows = locks(snapshot)
    assert {name: [row["acquired"], row["released"], row["failed_tries"]] for name, row in rows.items()} == stated(snapshot)
    assert [rows[name]["kind"] for name in ("modern", "shared", "spinning", "counted")] == ["mutex", "rwlock", "spin", "semaphore"]
    assert (rows["plain"]["threads"], rows["plain"]["owner_tid"]) == (4, None)
    with statistical():
        assert snapshot.report("functions", "--metric", "lock-blame")["total"] == pytest.approx(
            snapshot.report("locks")["total"], rel=0.02)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_standard_locks_of_cxx(record, build, level):
    rows = locks(record("--", build("lock_guards", level, compiler="g++")))
    assert {name.removesuffix("()"): (row["acquired"], row["threads"]) for name, row in rows.items()} == dict.fromkeys(
        ["shop::prices", "shop::orders", "first taken in shop::Basket::add"], (1000, 2))


@both_word_sizes
def test_a_wait_ends_when_a_handler_jumps_out_of_it(record, build, bits):
    snapshot = record("--", build("lock_waits", bits), "jump")
    assert snapshot.report("locks")["total"] > 0
    with statistical():
        assert snapshot.report("locks")["total"] <= stated(snapshot)["waited"][0] * 1.01


def test_a_stripped_lock_goes_by_where_it_was_used(record, build):
    rows = hooked(record("--", build("lock_waits", "-s"), "queue"))
    assert len(rows) == 2
    assert all(row["name"].startswith("static, used in lock_waits+0x") for row in rows)


@both_word_sizes
def test_a_reused_address_is_a_new_lock(record, build, bits):
    snapshot = record("--", build("lock_counts", bits), "reuse")
    rows = hooked(snapshot)
    assert sorted((row["name"], row["acquired"]) for row in rows) == [
        ("first taken in site_bare", 1), ("first taken in site_bare", 2), ("made in site_early", 3), ("made in site_late", 5)]
    assert len({row["address"] for row in rows}) == 1
    assert all(row["file"].endswith("lock_counts.c") for row in rows)
    assert all(row["line"] for row in rows)
    assert sorted((row["locks"], row["acquired"]) for row in hooked(snapshot, "lock-sites")) == [(1, 3), (1, 5), (2, 3)]


@both_word_sizes
def test_a_lock_on_the_stack_ends_with_its_frame(record, build, bits):
    rows = locks(record("--", build("lock_counts", bits), "frames"))
    assert set(rows) == {"first taken in site_one_frame", "first taken in site_another_frame"}
    assert len({row["address"] for row in rows.values()}) == 1


@pytest.mark.extra
@pytest.mark.parametrize("arguments", [[], ["in turn"]], ids=["at once", "in turn"])
def test_a_million_locks_stay_in_bounded_memory(record, build, arguments):
    snapshot = record("--exact", "--", build("lock_counts"), "million", *arguments, prefix=["time", "-f", "%M"])
    rows = hooked(snapshot)
    assert sum(row["acquired"] for row in rows) == 1000000
    assert len(rows) < 1010
    assert int(snapshot.done.stderr.split()[-1]) < 150 * 1024
    assert snapshot.path.stat().st_size < 1 << 20
    assert locks(snapshot, "lock-sites")["made in site_late"]["locks"] == 1001


@pytest.mark.extra
def test_a_crowd_of_brief_threads_shares_a_row_until_one_lasts(record, build):
    snapshot = record("--exact", "--", build("lock_counts"), "crowd")
    report = snapshot.report("threads", "--metric", "alloc-count", "--filter", "visit")
    most = {row["name"]: row["total"] for row in reversed(report["rows"])}
    assert report["total"] == 4400
    assert most["[other]"] > 500
    assert most["lock_counts"] > 300
    assert any("threads start too often" in notice for notice in report["notices"])
    assert locks(snapshot)["plain"]["threads"] == 4001
    (later,) = hooked(snapshot, "locks", "--from", f"{snapshot.info()['duration_ns'] // 10**6 - 3500}ms")
    assert later["threads"] == 1


@pytest.mark.extra
@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_a_thread_that_only_the_hooks_saw_is_known_to_have_exited(record, build, needs_perf, backend):
    rows = record("--exact", "--backend", backend, "--", build("lock_counts"), "crowd").rows("threads", "--metric", "alloc-count")
    assert len(rows) > 1500
    assert {row["state"] for row in rows if row["tid"]} == {"exited"}


def test_an_exec_is_no_exit(record):
    snapshot = record("--backend", "ptrace", "-d", 1, "--", "sh", "-c", "sh -c 'exec sleep 2'; :")
    assert {row["name"]: row["live"] for row in snapshot.rows("threads", "--metric", "alloc-count")}["sleep"] is True


def test_exact_waits_for_room_for_a_first_lock(record, build):
    report = record("--exact", "--buffer", "1M", "--", build("lock_counts"), "flood").report("locks")
    assert (report["dropped"], sum(row["acquired"] for row in report["rows"])) == (0, 20)


@both_word_sizes
@pytest.mark.parametrize("flags", [(), ("-fexceptions",)], ids=["jumps", "unwinds"])
def test_cancelled_waits_end_and_release(record, build, bits, flags):
    snapshot = record("--", build("lock_counts", bits, *flags), "cancel")
    rows = locks(snapshot)
    assert snapshot.done.stdout == "cleaned\n" * 2
    assert [(rows[name]["acquired"], rows[name]["released"]) for name in ("plain", "recursive")] == [(2, 2), (1, 1)]
    assert rows["counted"]["contended"] == 1
    with statistical():
        assert rows["counted"]["wait_ns"] < 0.6e9


def test_a_condition_wait_is_neither_waiting_nor_holding(record, build):
    (row,) = hooked(record("--", build("lock_waits"), "condition"))
    assert (row["acquired"], row["released"], row["contended"], row["wait_ns"]) == (2, 2, 0, 0)
    with statistical():
        assert row["hold_ns"] < 0.1e9


@pytest.mark.timed
@pytest.mark.parametrize("flags", [("-m64",), *map(extra, [("-m32",), (TAIL_CALLS,), (TAIL_CALLS, "-fno-omit-frame-pointer")])],
                         ids=" ".join)
def test_planted_waits_and_holds(record, build, flags):
    """Wall time would add the barrier that paces the threads."""
    snapshot = record("-c", "cpu,heap,io,locks", "--", build("lock_waits", *flags), "planted")
    (waited,), (long,), (short,) = stated(snapshot).values()
    (row,) = hooked(snapshot)
    assert (row["name"], row["acquired"], row["contended"], row["holds_estimated"]) == ("first_lock", 40, 20, False)
    with statistical():
        assert [row["wait_ns"], row["hold_ns"]] == pytest.approx([waited, long + short], rel=0.1)
        assert row["min_wait_ns"] < 12e6 < 28e6 < row["max_wait_ns"]
        assert row["max_hold_ns"] > 30e6
        assert by_site(snapshot, "lock-wait") == pytest.approx({"site_waiter": waited}, rel=0.1)
    assert list(by_site(snapshot, "lock-wait")) == ["site_waiter"]
    assert [thread["name"] for thread in snapshot.rows("threads", "--metric", "lock-wait")] == ["waiter"]
    for metric in "lock-blame", "lock-hold":
        sites = {name: time for name, time in by_site(snapshot, metric).items() if name != "site_waiter"}
        assert sites.keys() == {"site_long_hold", "site_short_hold"}
        with statistical():
            assert sites == pytest.approx({"site_long_hold": long, "site_short_hold": short}, rel=0.1)
        assert {stack[-2] for stack in snapshot.stacks("--metric", metric, "--filter", "_hold")} == {"run_planted"}


@pytest.mark.extra
@pytest.mark.timed
def test_a_reader_is_blamed_for_a_writers_wait(record, build):
    snapshot = record("--", build("lock_waits"), "planted", "shared")
    blamed = only_sites(by_site(snapshot, "lock-blame"))
    assert list(blamed) == ["site_reader"]
    with statistical():
        assert blamed["site_reader"] == pytest.approx(stated(snapshot)["site_waiter"][0], rel=0.1)


@pytest.mark.timed
def test_the_summary_explains_a_mutex_held_across_fsync(record, build, disk_folder):
    snapshot = record("--", build("lock_waits", TAIL_CALLS), "sync", cwd=disk_folder)
    (waited,), (lived,) = stated(snapshot).values()
    sentence, stacks = findings(snapshot, "locks")
    found = re.fullmatch(r"(\d) threads spent ([\d.]+)% of their time, .*, waiting for the mutex first_lock; site_commit caused "
                         rf".*, the holder was syncing {disk_folder}/journal\.", sentence)
    assert found, sentence
    assert found[1] == "2"
    with statistical():
        assert float(found[2]) == pytest.approx(100 * waited / lived, rel=0.1)
    assert "waiter is site_append < append_until_over, and the holder site_commit < run_sync" in stacks
    tops = {}
    for row in snapshot.rows("blame", "--object", "first_lock"):
        if row["stack"]:
            tops.setdefault(row["section"], row)
    assert [tops[section]["stack"][-1] for section in ("waiters", "holders", "io")] == ["site_append", "site_commit", "site_commit"]
    assert tops["io"]["text"].startswith(f"sync {disk_folder}/journal")


@both_word_sizes
def test_a_deadlock_is_a_cycle_with_stacks(record, build, bits):
    snapshot = record("--", build("lock_waits", bits), "deadlock", 2)
    links = [row for row in snapshot.rows("deadlocks", "--to", "1.9s") if row["depth"]]
    forwards, backwards = (row["tid"] for row in links)
    assert [(row["text"], row["stack"][-1]) for row in links] == [
        (f"forwards {forwards} waits for second_lock, held by backwards {backwards}", "site_forwards"),
        (f"backwards {backwards} waits for first_lock, held by forwards {forwards}", "site_backwards")]
    assert {row["name"]: row["owner_tid"] for row in hooked(snapshot, "locks", "--to", "1.9s")} == {
        "first_lock": forwards, "second_lock": backwards}
    assert "waits in site_forwards for second_lock" in findings(snapshot, "deadlock")[0]


def test_a_deadlock_is_found_past_the_limit_on_locks(record, build):
    links = [row for row in record("--", build("lock_waits"), "crowded", 1).rows("deadlocks") if row["depth"]]
    assert [row["stack"][-1] for row in links] == ["site_forwards", "site_backwards"]


def test_a_wait_that_another_thread_ends_was_no_deadlock(record, build):
    snapshot = record("--", build("lock_waits"), "handover")
    with statistical():
        assert locks(snapshot)["first_lock"]["wait_ns"] > 0.5e9
    assert not snapshot.rows("deadlocks")


def test_a_quick_reader_is_not_blamed_for_a_slow_one(record, build):
    snapshot = record("--", build("lock_waits"), "readers")
    with statistical():
        assert snapshot.share("site_quick_reader", options=["--metric", "lock-blame"]) < 10.0
        assert snapshot.share("run_readers", options=["--metric", "lock-blame"]) > 90.0


@pytest.mark.extra
@pytest.mark.timed
@pytest.mark.parametrize("arguments", [[], ["threaded"]], ids=["alone", "threaded"])
def test_rare_long_holds_of_a_busy_lock_are_found(record, build, arguments):
    snapshot = record("--", build("lock_waits"), "mixed", *arguments)
    with statistical():
        assert locks(snapshot)["first_lock"]["hold_ns"] == pytest.approx(stated(snapshot)["held"][0], rel=0.2)


@pytest.mark.extra
def test_a_semaphore_is_summarised_only_if_it_guards_something(record, disk_folder):
    script = """if True:
        import os, threading, time
        lock, done, fd = threading.Lock(), threading.Event(), os.open("log", os.O_WRONLY | os.O_CREAT)
        def work():
            for _ in range(20):
                with lock:
                    os.fsync(fd), time.sleep(0.01)
        threading.Thread(target=done.wait).start()
        workers = [threading.Thread(target=work) for _ in range(3)]
        [each.start() for each in workers], [each.join() for each in workers], time.sleep(1), done.set()"""
    sentence = findings(record("--", "/usr/bin/python3", "-c", script, cwd=disk_folder), "locks")[0]
    assert re.match(r"[23] threads spent .* semaphore made in", sentence), sentence


@pytest.mark.extra
def test_signals_are_no_contention(record):
    """One was once held as a lock is, and the timer waits for another until that times out."""
    script = """if True:
        import threading, time
        lock = threading.Lock()
        with lock:
            time.sleep(0.02)
        lock.acquire()
        threading.Timer(1, lock.release).start()
        lock.acquire()"""
    assert record("--", "/usr/bin/python3", "-c", script).report("locks")["total"] < 0.3e9


def test_a_long_queue_is_no_deadlock(record, build):
    snapshot = record("--", build("lock_waits"), "queue")
    with statistical():
        assert locks(snapshot)["first_lock"]["max_wait_ns"] > 0.3e9
    assert not snapshot.rows("deadlocks")


@pytest.mark.extra
@pytest.mark.timed
def test_measuring_keeps_the_rank_of_a_busy_lock_and_a_slow_one(record, build):
    snapshot = record("--", build("lock_waits"), "ranks")
    busy, slow = (locks(snapshot)[name] for name in ("first_lock", "second_lock"))
    assert busy["acquired"] == 1000000
    assert busy["holds_estimated"]
    assert not slow["holds_estimated"]
    assert "~" in next(line for line in snapshot.output("report", "--view", "locks").splitlines() if "first_lock" in line)
    with statistical():
        assert slow["wait_ns"] > 2.0 * busy["wait_ns"]
        assert slow["hold_ns"] > 2.0 * busy["hold_ns"]


def test_a_filtered_table_leaves_out_what_only_the_whole_lock_has(record, build):
    (row,) = hooked(record("--", build("lock_waits"), "planted"), "locks", "--thread", "waiter")
    assert row["wait_ns"] > 0
    assert row["threads"] == 1
    assert row["acquired"] is None
    assert row["max_hold_ns"] is None
