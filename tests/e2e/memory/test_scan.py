"""What a scan finds unreachable, against the workloads' own answers and valgrind's."""

import os
import re

import pytest

import attaching
from harness import BUILD, expect_exit, free_port, is_listening, run, wait_for
from reruns import statistical
from sites import SYSTEM_LIBRARIES, by_site, sizes, stated, total
from suites import extra

ALLOCATORS = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"]
# At its usual low addresses, valgrind takes an ordinary number for a pointer now and then.
VALGRIND = ["valgrind", "--leak-check=summary", "--undef-value-errors=no", "--aspace-minaddr=0x200000000"]
JEMALLOC_CACHE_SLOTS = 200


def lost_by_site(snapshot):
    return by_site(snapshot, "unreachable-bytes")


def lost_bytes(snapshot):
    return total(snapshot, "unreachable-bytes")


def valgrind_lost_bytes(errors):
    assert "HEAP SUMMARY" in errors
    return sum(int(amount.replace(",", "")) for amount in re.findall(r"(?:definitely|indirectly) lost: ([\d,]+)", errors))


def assert_as_stated(found, output):
    """An old pointer in a register or on a stack can keep a block or two."""
    expected = {site: size for site, size in sizes(stated(output)).items() if size}
    assert found.keys() == expected.keys()
    assert [site for site in found if not 0.98 * expected[site] <= found[site] <= expected[site]] == []


def read_until_done(process):
    return "".join(iter(process.stdout.readline, "done\n"))


def scan_while_running(record, *command, options=("--exact",)):
    """The command runs until its input ends."""
    snapshot = record.start("--scan", "-d", 1.5, *options, "--", *command)
    snapshot.stated = read_until_done(snapshot.process)
    wait_for(lambda: (info := snapshot.info())["scan"] or info["scan_missed"])
    expect_exit(snapshot.process)
    return snapshot


def test_every_kind_of_lost_block_is_found_at_the_exit(record, build, user):
    snapshot = record("--scan", "--exact", "--", build("lost"), "known", prefix=user)
    assert_as_stated(lost_by_site(snapshot), snapshot.done.stdout)
    assert re.search(r"a scan paused lost for [\d.]+ [µum]s, and found 3.52 MiB of 4.6\d MiB unreachable", snapshot.done.stderr)
    assert snapshot.info()["scan_pause_ns"] > 0
    assert not snapshot.info()["scan_missed"]


def test_scattered_memory_gives_the_same_answer(record, build):
    snapshot = record("--scan", "--exact", "--", build("lost"), "scattered")
    assert_as_stated(lost_by_site(snapshot), snapshot.done.stdout)


def test_no_kind_of_reference_is_overlooked(record, build):
    snapshot = scan_while_running(record, build("lost"), "hidden")
    assert len(stated(snapshot.stated)) == 10
    assert_as_stated(lost_by_site(snapshot), snapshot.stated)


@pytest.mark.parametrize("options", [[], ["--backend", "ptrace"]], ids=["perf", "ptrace"])
def test_the_total_is_right_with_sampled_blocks(record, build, options):
    snapshot = record("--scan", *options, "--", build("lost"), "known")
    assert lost_bytes(snapshot) == pytest.approx(sum(sizes(stated(snapshot.done.stdout)).values()), rel=0.01)
    assert "site_list" not in lost_by_site(snapshot)


@pytest.mark.parametrize("flags", [[], ["-static-pie"]], ids=["dynamic", "static"])
def test_blocks_from_before_an_attach_are_found(record, build, processes, needs_attach, flags):
    target = processes.start(build("lost", *flags), "known")
    expected = sum(sizes(stated(read_until_done(target))).values())
    snapshot = record("--scan", "-d", 0.3, "-p", target.pid)
    assert lost_by_site(snapshot) == {"[unrecorded]": pytest.approx(expected, rel=0.01)}
    expect_exit(target)


def test_blocks_from_after_an_attach_have_their_sites(record, build, needs_attach):
    snapshot = attaching.record_late(record, build("lost"), "known", options=["--scan", "--exact"])
    assert_as_stated(lost_by_site(snapshot), snapshot.done.stdout)


@pytest.mark.extra
def test_a_newer_glibc_is_read(record, build):
    libraries = BUILD / "newer/x86_64-conda-linux-gnu/sysroot/lib64"
    if not libraries.exists():
        pytest.skip("scripts/test --all installs the newer libraries, with micromamba")
    snapshot = record("--scan", "--exact", "--", libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, build("lost"), "known")
    assert_as_stated(lost_by_site(snapshot), snapshot.done.stdout)


@pytest.mark.extra
@pytest.mark.parametrize("library", ALLOCATORS)
def test_another_allocator_needs_every_block_recorded(record, build, library):
    program = build("lost", "-Wl,--no-as-needed", SYSTEM_LIBRARIES / library)
    assert "a scan needs the hooks with --exact" in record("--scan", "--", program, "hidden").info()["scan_missed"]
    snapshot = scan_while_running(record, program, "hidden")
    # tcmalloc replaces an object of its own at start-up, and drops the first.
    lost = {site: size for site, size in lost_by_site(snapshot).items() if "MallocExtension::Register" not in site}
    assert list(lost) == ["site_plain"]
    # jemalloc's cache still has the addresses of the blocks that it handed out last.
    least_count = 1000 - JEMALLOC_CACHE_SLOTS if "jemalloc" in library else 950
    assert 104 * least_count <= lost["site_plain"] <= 104 * 1000


def test_a_program_that_is_busy_allocating_loses_nothing(record, build, processes, needs_attach):
    target = processes.start(build("lost"), "busy")
    read_until_done(target)
    assert [lost_bytes(record("--scan", "-d", 0.1, "-p", target.pid)) for _ in range(10)] == [0] * 10
    expect_exit(target)


@pytest.mark.parametrize("options", [[], ["--exact"]])
def test_cycles_are_lost_and_a_cache_is_not(record, build, options):
    snapshot = record("--scan", "-d", 3, *options, "--", build("containers", compiler="g++"))
    rows = {row["function"].split("(")[0]: row for row in snapshot.rows("leaks") if row["kind"] == "heap"}
    assert list(rows) == ["add_readings", "extend_journal", "remember", "pair_up", "drop_buffer"]
    assert [rows[name]["unreachable_bytes"] for name in ("add_readings", "extend_journal", "remember")] == [0, 0, 0]
    with statistical():
        assert [rows[name]["unreachable_bytes"] / rows[name]["bytes"] for name in ("pair_up", "drop_buffer")] == [
            pytest.approx(1, abs=0.05)] * 2
    assert any("pair_up() lost" in row["finding"] for row in snapshot.rows("summary"))


@pytest.mark.extra
@pytest.mark.parametrize("name, compiler, arguments", [("lost", "gcc", ["known"]), ("containers", "g++", [])])
def test_known_leaks_agree_with_valgrind(record, build, name, compiler, arguments):
    command = [build(name, compiler=compiler), *arguments]
    expected = valgrind_lost_bytes(run(*VALGRIND, *command).stderr)
    assert expected > 900_000
    assert lost_bytes(record("--scan", "--", *command)) == pytest.approx(expected, rel=0.05)


@pytest.mark.extra
@pytest.mark.parametrize("command", [
    ["/usr/bin/python3", "-c", "import json, decimal; print(len(json.dumps([str(decimal.Decimal(i)) for i in range(9999)])))"],
    ["sqlite3", ":memory:", "create table t as select value, hex(randomblob(40)) from generate_series(1, 9999)"]],
    ids=["python3", "sqlite3"])
def test_real_programs_lose_no_more_than_valgrind_finds(record, command):
    assert lost_bytes(record("--scan", "--", *command)) <= valgrind_lost_bytes(run(*VALGRIND, *command).stderr)


@pytest.mark.extra
def test_redis_under_load_loses_nothing(record):
    port = free_port()
    snapshot = record.start("--scan", "--exact", "-d", 3, "--", "redis-server", "--bind", "127.0.0.1", "--port", port,
                            "--save", "", "--logfile", os.devnull)
    wait_for(lambda: is_listening(port))
    record.processes.load_redis(port, "-r", 10000, "-t", "set")
    wait_for(lambda: snapshot.info()["scan"])
    assert lost_bytes(snapshot) == 0
    assert total(snapshot, "live-bytes") > 1_000_000


@pytest.mark.parametrize("flags, reason", [(["-fsanitize=address"], "built with a sanitizer"), extra(["-m32"], "a 32-bit program")])
def test_a_program_that_cannot_be_scanned_is_named(record, build, processes, needs_attach, flags, reason):
    target = attaching.start_patient(processes, build("patient", *flags), "sleep")
    snapshot = record("--scan", "-d", 0.3, "-p", target.pid)
    assert reason in snapshot.info()["scan_missed"]
    assert reason in run(record.dprof, "report", snapshot.path, "--metric", "unreachable-bytes", status=1).stderr


def test_a_scan_says_that_it_cannot_see_into_asynchronous_requests(record, build):
    assert "asynchronous requests" in record("--scan", "--", build("lost"), "requests").info()["scan_missed"]


def test_without_a_scan_nothing_is_called_referenced(record, build):
    snapshot = record("--", build("lost"), "known")
    assert "There has been no scan" in run(record.dprof, "report", snapshot.path, "--metric", "unreachable-bytes", status=1).stderr
    assert {row["unreachable_bytes"] for row in snapshot.rows("outstanding")} == {None}


def test_the_key_scans_a_live_target(dprof, build, terminal):
    screen = terminal([dprof, "top", "--view", "leaks", "--", build("leaky"), 150, 1])
    screen.until("leak_mib")
    assert "LOST" not in screen.text()
    screen.press("R")
    screen.until(re.compile(r"LOST.*\n[^\n]* [KM]iB [^\n]* heap +leak_mib.*a scan paused leaky for", re.S))
