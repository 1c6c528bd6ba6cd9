"""The memory reports and the Memory tab, on recordings whose numbers are known."""

import csv
import io
import math
import random
import re

import pytest

import snapshot_format as fmt
from harness import SOURCE, Snapshot, run

MS = 10**6
KIB = 1024
CACHE = ["main", "load_cache@app.c:7", "xmalloc"]
LEAK = ["main", "serve", "remember@app.c:21", "xmalloc@app.c:3"]
SCRATCH = ["main", "serve", "parse"]


def write_service(path, plain=()):
    """Six seconds: a cache of 20 MiB, a leak of 10 KiB/s, scratch blocks, and a spike within tick 30."""
    writer = fmt.HeapWriter()
    writer.malloc(CACHE, 64 * KIB, 320)
    writer.malloc(["main", "libc.so.6!puts", "libc.so.6!_IO_file_doallocate"], 4096)
    writer.add(["main", "map_index"], 8192, metric=fmt.MAPPED_BYTES)
    writer.add(["main", "map_index"], 1, metric=fmt.MAPPED_COUNT)
    writer.add(["main", "open_log"], 2, metric=fmt.OPEN_FDS)
    for metric, kib in (fmt.RSS_ANONYMOUS, 30 * KIB), (fmt.RSS_FILES, 2 * KIB), (fmt.RSS_SHARED, 64):
        writer.add_plain(metric, kib * KIB)
    for tick in range(60):
        writer.malloc(LEAK, KIB, tid=10 + tick % 2)
        writer.free(writer.malloc(SCRATCH, 24, 50))
        writer.add(SCRATCH, 50, metric=fmt.SHORT_LIVED)
        if tick == 30:
            writer.free(writer.malloc(["main", "spike"], 8 * KIB * KIB))
            for metric, value in plain:
                writer.add_plain(metric, value)
        writer.tick()
    return writer.save(path)


LIVE = 20 * KIB * KIB + 4096 + 60 * KIB
AT_PEAK = {"xmalloc": 20 * KIB * KIB + 31 * KIB, "spike": 8 * KIB * KIB, "_IO_file_doallocate": 4096}


@pytest.fixture
def service(dprof, folder):
    return Snapshot(dprof, write_service(folder / "service"))


def selves(snapshot, metric, *options):
    return {row["function"]: row["self"] for row in snapshot.rows("functions", "--metric", metric, *options)
            if row["self"]}


def test_every_view_adds_up_for_every_metric(service):
    for metric, total in {"live-bytes": LIVE, "growth-bytes": LIVE, "peak-bytes": sum(AT_PEAK.values()),
                          "alloc-bytes": LIVE + 8 * KIB * KIB + 72000, "alloc-count": 3382, "live-count": 381,
                          "short-lived": 3000, "mapped-bytes": 8192, "open-fds": 2}.items():
        assert sum(service.stacks("--metric", metric).values()) == total
        for view in "functions", "modules", "tree", "callers", "lines", "addresses", "threads":
            report = service.report(view, "--metric", metric)
            assert report["total"] == total == sum(row.get("self", row.get("total")) for row in report["rows"])
            assert report["exact"]
            assert all(row.get("total", row.get("self")) for row in report["rows"])


def test_the_peak_is_that_of_the_range(service):
    assert selves(service, "peak-bytes") == selves(service, "peak-bytes", "--from", "3") == AT_PEAK
    assert selves(service, "peak-bytes", "--from", "4", "--to", "5") == {
        "xmalloc": 20 * KIB * KIB + 50 * KIB, "parse": 1200, "_IO_file_doallocate": 4096}
    steps = [row["value"] for row in service.rows("history", "--metric", "peak-bytes", "--limit", 7)]
    assert steps[3] == sum(AT_PEAK.values())
    assert steps[5] == LIVE + 1200
    assert [row["value"] for row in service.rows("history", "--metric", "live-bytes", "--filter", "remember",
                                                 "--from", "5.8")] == [59 * KIB, 60 * KIB]


@pytest.mark.parametrize("options", [[], ["--from", "4"]], ids=["all", "carried"])
def test_outstanding_joins_threads_and_knows_ages(service, options):
    assert [(row["kind"], row["count"], row["bytes"], row["function"], row["site"], row["oldest_ns"] // MS,
             row["mean_age_ns"] // MS) for row in service.rows("outstanding", *options)] == [
        ("heap", 320, 20 * KIB * KIB, "xmalloc", "load_cache", 6000, 6000),
        ("heap", 60, 60 * KIB, "xmalloc", "remember", 6000, 3050),
        ("mapping", 1, 8192, "map_index", "map_index", 6000, 6000),
        ("runtime", 1, 4096, "_IO_file_doallocate", "_IO_file_doallocate", 6000, 6000),
        ("fd", 2, 0, "open_log", "open_log", 6000, 6000)]


def test_outstanding_kinds_and_stacks(dprof, folder):
    writer = fmt.HeapWriter()
    writer.malloc(["ld-linux-x86-64.so.2!call_init", "libstdc++.so.6!pool"], 72704)
    writer.malloc(["ld-linux-x86-64.so.2!call_init", "libmine.so!set_up"], 500)
    writer.malloc(["main", "libc.so.6!pthread_create", "ld-linux-x86-64.so.2!calloc"], 272)
    writer.malloc(["main", "libstdc++.so.6!std::string::_M_mutate"], 100)
    writer.add(["=main", 'a;"b'], 30, metric=fmt.LEFT_BYTES)
    writer.add(["=main", 'a;"b'], 3, metric=fmt.LEFT_COUNT)
    writer.add(["main", "spawn"], 1, metric=fmt.UNJOINED_THREADS)
    writer.tick()
    snapshot = Snapshot(dprof, writer.save(folder / "kinds"))
    rows = snapshot.rows("outstanding")
    assert [(row["kind"], row["exited"]) for row in rows] == [
        ("runtime", False), ("heap", False), ("runtime", False), ("heap", False), ("heap", True), ("thread", False)]
    assert (rows[4]["stack"], rows[4]["count"], rows[4]["oldest_ns"]) == (["=main", 'a;"b'], 3, None)
    table = list(csv.DictReader(io.StringIO(snapshot.output("report", "--view", "outstanding", "--format", "csv"))))
    assert [row["stack"] for row in table[4:]] == ["'=main;a:\"b", "main;spawn"]


def test_the_stored_memory_reads_as_it_always_did(dprof):
    """A small made-up recording with every memory metric, which seeds the fuzzer too."""
    snapshot = Snapshot(dprof, SOURCE / "tests/data/version-1-memory.dprof")
    assert [(row["kind"], row["site"], row["count"], row["bytes"]) for row in snapshot.rows("outstanding")] == [
        ("mapping", "main", 1, 4096), ("heap", "keep", 9, 900), ("heap", "main", 3, 30), ("runtime", "calloc", 1, 5),
        ("fd", "main", 2, 0), ("thread", "main", 1, 0)]
    assert [snapshot.report("functions", "--metric", "peak-bytes", "--from", start)["total"]
            for start in (0, 1)] == [4105, 955]
    assert [row["value"] for row in snapshot.rows("history", "--metric", "live-bytes", "--filter", "keep", "--limit", 25)] == [
        *range(200, 1000, 100)]


def test_the_stored_resident_memory_and_scan_read_as_they_always_did(dprof):
    """Made up too: 1 MiB of pages and a block of 1,000 bytes in each of 40 ticks, and a scan in the 30th."""
    snapshot = Snapshot(dprof, SOURCE / "tests/data/version-2-memory.dprof")
    assert [snapshot.report("modules", "--metric", metric)["total"] for metric in ("rss", "pss", "page-faults", "unreachable-bytes")] == [
        48 * KIB * KIB, 48 * KIB * KIB, 40 * 256, 30000]
    assert [(row["function"], row["kind"], row["unreachable_bytes"]) for row in snapshot.rows("leaks")] == [
        ("fill", "touched", None), ("lose", "heap", 30000), ("[unexplained]", "unexplained", None)]
    assert "uses 48.0 MiB of its limit of 200 MiB" in snapshot.output("report", "--view", "summary")


def test_sizes_and_rss(service):
    assert [(row["min_bytes"], row["max_bytes"], row["count"]) for row in service.rows("sizes")] == [
        (16, 31, 3000), (KIB, 2 * KIB - 1, 60), (4096, 8191, 1), (65536, 131071, 320), (2**23, 2**24 - 1, 1)]
    assert [row["count"] for row in service.rows("sizes", "--filter", "remember", "--to", "1")] == [10]
    assert {row["part"]: row["bytes"] for row in service.rows("rss")} == {
        "rss": (32 * KIB + 64) * KIB, "heap": LIVE, "overhead": 381 * 16, "other": 30 * KIB * KIB - LIVE - 381 * 16,
        "freed": sum(AT_PEAK.values()) - LIVE, "mapped": 8192, "files": 2 * KIB * KIB, "shared": 64 * KIB}


def test_rss_meets_the_heap_of_before_the_exit(dprof, folder):
    writer = fmt.HeapWriter(ended_by="exit")
    blocks = writer.malloc(CACHE, 9000)
    writer.add_plain(fmt.RSS_ANONYMOUS, 4096)
    writer.tick()
    writer.free(blocks)
    writer.tick()
    assert {row["part"]: row["bytes"] for row in Snapshot(dprof, writer.save(folder / "exit")).rows("rss")} == {
        "rss": 4096, "heap": 9000, "untouched": -4904}


@pytest.mark.parametrize("rest_s", [0, 2, 4, 60])
def test_the_time_left_goes_by_the_growth_since_it_began(dprof, folder, rest_s):
    writer = fmt.HeapWriter()
    writer.add_plain(fmt.MEMORY_LIMIT, 200 * KIB * KIB)
    for tick in range(10 * rest_s + 61):
        writer.add_plain(fmt.MEMORY_CHARGED, (40 + 10 * max(tick // 10 - rest_s, 0)) * KIB * KIB)
        writer.tick()
    assert "uses 100 MiB of its limit of 200 MiB, and at this rate reaches it in about 10 s" in Snapshot(
        dprof, writer.save(folder / "limited")).output("report", "--view", "summary")


def test_a_scan_says_nothing_of_newer_blocks(dprof, folder):
    writer = fmt.HeapWriter()
    for tick in range(60):
        writer.malloc(["main", "lost"], 3000)
        writer.malloc(["main", "referenced"], 2000)
        if tick == 9:
            writer.add(["main", "lost"], 30000, metric=fmt.UNREACHABLE_BYTES)
            writer.add_plain(fmt.SCANS, 1)
        if tick > 9:
            writer.malloc(["main", "newer"], 1000)
        writer.tick()
    snapshot = Snapshot(dprof, writer.save(folder / "scanned"))
    for view in "leaks", "outstanding":
        assert [(row["function"], row["unreachable_bytes"]) for row in snapshot.rows(view)] == [
            ("lost", 30000), ("referenced", 0), ("newer", None)]
    assert "newer than the scan" in snapshot.output("report", "--view", "leaks")


def test_the_leak_is_found_and_the_cache_is_not(service):
    for options in [], ["--to", "2"]:
        [row] = service.rows("leaks", *options)
        assert (row["function"], row["via"], row["kind"], row["rate"], row["line"]) == (
            "remember", "xmalloc", "heap", 10 * KIB, 21)
        assert row["stack"] == ["main", "serve", "remember", "xmalloc"]
    assert (row["bytes"], row["count"]) == (20 * KIB, 20)
    findings = " ".join(row["finding"] for row in service.rows("summary"))
    for fact in ["suspect is remember, via xmalloc: its heap grew by 10.0 KiB/s", "peak was 28.0 MiB",
                 "88.7% of the allocations were freed within 1 ms; parse made 100.0%", "RSS is 32.1 MiB"]:
        assert fact in findings


@pytest.mark.parametrize("watched", [range(30, 200), range(170, 200), range(50, 130)])
@pytest.mark.parametrize("is_paused", [False, True])
def test_a_leak_is_measured_while_the_hooks_collect(dprof, folder, watched, is_paused):
    writer = fmt.HeapWriter()
    for tick in range(200):
        if tick in watched:
            writer.malloc(["main", "keep"], 100)
        if (tick in watched) != is_paused:
            writer.add_plain(fmt.PAUSED_TIME if is_paused else fmt.HOOKED_TIME, 100 * MS)
        writer.tick()
    [row] = Snapshot(dprof, writer.save(folder / "late")).rows("leaks")
    assert (row["rate"], row["duration_ns"]) == (1000, len(watched) * 100 * MS)


def test_every_kind_of_growth_that_matters_is_ranked(dprof, folder):
    noise = random.Random(1)
    innocent = {
        "fills_then_stops": lambda tick: 9000 * min(tick, 160),
        "fills_ever_slower": lambda tick: int(10**6 * (1 - math.exp(-tick / 40))),
        "one_small_jump": lambda tick: 10**5 * (tick > 100),
        "a_trickle": lambda tick: 24 * tick // 10,
        "one_spike": lambda tick: 10**7 * (100 < tick < 110),
        "noisy_queue": lambda tick: 50000 + noise.randrange(50000),
        **{f"sawtooth_{period}": lambda tick, period=period: 1000 * (tick % period) for period in (7, 25, 40, 70, 110)},
    }
    guilty = {  # by rank
        "one_late_jump": lambda tick: 10**7 * (tick > 190),
        "doubles": lambda tick: 2**13 * 2**tick.bit_length(),
        "begins_late": lambda tick: 4000 * max(tick - 149, 0),
        "under_a_sawtooth": lambda tick: 500 * tick + 3000 * (tick % 10),
        "beside_its_cache": lambda tick: 2 * 10**7 + 100 * tick,
        "now_and_then": lambda tick: 2048 * (tick // 30),
    }
    writer = fmt.HeapWriter()
    held = dict.fromkeys([*innocent, *guilty], 0)
    for tick in range(200):
        for name, level_at in {**innocent, **guilty}.items():
            level = level_at(tick)
            writer.add(["main", name], level - held[name], metric=fmt.GROWTH_BYTES)
            held[name] = level
        writer.tick()
    rows = Snapshot(dprof, writer.save(folder / "shapes")).rows("leaks")
    assert [row["function"] for row in rows] == list(guilty)
    assert [row["shape"] for row in rows] == ["once", "steps", *["steady"] * 4]
    assert (rows[2]["rate"], rows[4]["rate"]) == (40000, 1000)


def test_suspects_of_every_kind_go_by_the_caller_above_wrappers(dprof, folder):
    push = "void std::vector<int, std::allocator<int> >::_M_realloc_insert<int>(int&&)"
    keep = "keep(std::vector<int, std::allocator<int> >&)"
    writer = fmt.HeapWriter()
    writer.malloc(["main", "set_up", "grab"], 8)
    for stack in ["first", "obtain"], ["second", "obtain"], ["first", "called_twice"]:
        writer.free(writer.malloc(["main", *stack, "xmalloc"], 8))
    for tick in range(30):
        writer.malloc(["main", "by_both", "obtain", "xmalloc"], 600)
        writer.malloc(["main", "called_twice", "xmalloc"], 500)
        writer.malloc(["main", "by_shape", "grab"], 400)
        writer.malloc(["main", keep, push], 300)
        writer.malloc(["main", "by_library", "libc.so.6!fopen"], 200)
        writer.malloc(["libc.so.6!start_thread", "allocating_thread"], 100)
        writer.add(["main", "opens", "libc.so.6!fopen"], 1, metric=fmt.OPEN_FDS)
        writer.add(["main", "spawns"], tick % 2, metric=fmt.UNJOINED_THREADS)
        writer.add(["main", "maps"], 4096, metric=fmt.MAPPED_BYTES)
        writer.tick()
    assert [(row["function"], row["kind"], row["rate"])
            for row in Snapshot(dprof, writer.save(folder / "wrappers")).rows("leaks")] == [
        ("opens", "fd", 10), ("spawns", "thread", 5), ("maps", "mapping", 40960), ("by_both", "heap", 6000),
        ("called_twice", "heap", 5000), ("by_shape", "heap", 4000),
        (keep, "heap", 3000), ("by_library", "heap", 2000), ("allocating_thread", "heap", 1000)]


@pytest.mark.parametrize("flaw, key", [(fmt.ESTIMATED, "estimated"), (fmt.DROPPED, "dropped")])
def test_estimates_are_marked(dprof, folder, flaw, key):
    snapshot = Snapshot(dprof, write_service(folder / "rough", [(flaw, 77)]))

    def is_exact(metric, *options):
        return snapshot.report("functions", "--metric", metric, *options)["exact"]

    assert snapshot.info()[key] == 77
    assert is_exact("live-bytes", "--to", "3")
    assert is_exact("alloc-bytes", "--from", "4")
    assert not any(is_exact(metric, "--from", "4") for metric in ("live-bytes", "peak-bytes"))
    assert not is_exact("alloc-bytes")
    assert is_exact("open-fds") == (flaw == fmt.ESTIMATED)
    assert re.search(r", estimated\n.*~20.0 MiB", snapshot.output("report", "--view", "outstanding"), re.S)
    assert any("77" in row["finding"] for row in snapshot.rows("summary") if row["topic"] == "quality")


def write_unseen(path):
    writer = fmt.Writer(name="static", collect="cpu,wall,heap",
                        heap_unseen="the program is statically linked, so no library can be loaded into it \x1b[2J")
    writer.add(["main"], MS)
    writer.tick()
    return writer.save(path)


def test_an_unseen_heap_is_no_zero(dprof, folder):
    for options in ["--metric", "live-bytes"], ["--metric", "open-fds"], ["--view", "leaks"], ["--view", "sizes"]:
        assert "statically linked" in run(dprof, "report", write_unseen(folder / "unseen"), *options, status=1).stderr
    writer = fmt.HeapWriter()
    writer.tick()
    for metric in "peak-bytes", "short-lived", "mapped-bytes":
        report = Snapshot(dprof, writer.save(folder / "empty")).report("functions", "--metric", metric)
        assert (report["total"], report["rows"], report["exact"]) == (0, [], True)


def pattern(text):
    return re.compile(text, re.S)


def test_the_memory_tab(screen_dprof, terminal, folder):
    screen = terminal([screen_dprof, "replay", write_service(folder / "service")])
    screen.until(pattern(r"Heap +20.1 MiB .*3 Memory"))
    for keys, expected in [
            ("3", r"\[3 Memory\].*Live heap 20.1 MiB.*20.1 MiB [^\n]* xmalloc"),
            ("Tab", r"\[Leaks\].*10.0 KiB/s [^\n]* heap +remember"),
            ("Enter", r"Leaks › remember.*xmalloc +app.c:3.*remember +app.c:21.*serve.*main"),
            ("BSpace Tab", r"\[Outstanding\].*20.0 MiB +320 +6.00 s [^\n]*load_cache.*runtime.*fd +open_log"),
            ("m m", r"Peak heap 28.0 MiB.*\[Functions\].*8.00 MiB [^\n]* spike"),
            ("BTab BTab BTab", r"\[RSS\].*32.1 MiB [^\n]* rss .*20.1 MiB [^\n]* heap .* overhead "),
            ("BTab", r"\[Sizes\].*3,000 █+.* 88.7% +16-31 B.*64-128 KiB"),
            ("BTab", r"\[History\].*max 28.0 MiB"),
            ("0", r"Memory +The top leak suspect is remember"),
            ("1", r"\[1 CPU\]"),
            ("F10", "exit status 0")]:
        screen.press(*keys.split())
        screen.until(pattern(expected))


def test_the_screen_marks_estimates_and_draws_gains_of_a_shrinking_heap(screen_dprof, terminal, folder):
    writer = fmt.HeapWriter()
    blocks = writer.malloc(CACHE, 9 * KIB)
    writer.tick()
    writer.add_plain(fmt.DROPPED, 5)
    writer.free(blocks)
    writer.malloc(SCRATCH, KIB)
    writer.tick()
    screen = terminal([screen_dprof, "replay", writer.save(folder / "shrinks"), "--from", "0.1", "--view", "flame",
                       "--metric", "growth-bytes"])
    screen.until(pattern(r"Heap ~1.00 KiB.*5 hook events dropped.*gains 1.00 KiB, estimated.*▏parse"))
    screen.press("BTab", "BTab")
    screen.until(pattern(r"\[Tree\].*~1.00 KiB [^\n]*serve.*~-9.00 KiB [^\n]*xmalloc"))


def test_the_key_says_how_to_collect_memory(screen_dprof, terminal):
    screen = terminal([screen_dprof, "replay", SOURCE / "tests/data/version-1.dprof"])
    screen.until("[1 CPU]")
    screen.press("3")
    screen.until("The heap was not collected; use `-c heap`, or the key a in `dprof top`.")


def test_the_tab_says_why_the_heap_is_unseen(screen_dprof, terminal, folder):
    screen = terminal([screen_dprof, "replay", write_unseen(folder / "unseen")])
    screen.until("3 Memory")
    screen.press("3")
    for title in "Functions", "Leaks", "Outstanding":
        text = " ".join(screen.until(f"[{title}]" if title != "Functions" else "[3 Memory]").split())
        assert "can't be seen: the program is statically linked, so no library can be loaded into it \\x1b" in text
        assert "0 B" not in text
        screen.press("Tab")
