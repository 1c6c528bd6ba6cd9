"""Reading snapshots: views, formats, filters, and files that are damaged or foreign."""

import csv
import io
import json
import random
import shutil

import pytest

import snapshot_format as fmt
from harness import SOURCE, Snapshot, run
from reruns import statistical

KEYS = {
    "functions": "function module self total",
    "lines": "file line function self",
    "addresses": "address function module file line self",
    "modules": "module self total",
    "threads": "pid tid name total",
    "tree": "depth function module self total",
    "callers": "depth function module self total",
    "history": "start_ns end_ns value",
}
UNDER_A_CAP = ["prlimit", f"--as={400 << 20}"]


@pytest.fixture
def stored(dprof):
    """`split 1000`, as format version 1 wrote it."""
    return Snapshot(dprof, SOURCE / "tests/data/version-1.dprof")


def write(dprof, folder, data):
    (folder / "made").write_bytes(data)
    return Snapshot(dprof, folder / "made")


def test_the_stored_version_1_file_reads_as_it_always_did(stored):
    assert stored.output("export", "--format", "folded") == stored.path.with_suffix(".folded").read_text()
    assert fmt.Reader(stored.path.read_bytes()).stacks() == stored.stacks()
    info = stored.info()
    assert (info["format_version"], info["command"], info["backend"]) == (1, "./split 1000", "perf")
    assert (info["lost"], info["truncated"], info["complete"]) == (0, 0, True)
    assert info["samples"] == sum(stored.stacks().values()) // (10**9 // 499)
    assert info["duration_ns"] > 5e8


def test_the_stored_waits_read_as_they_always_did(dprof):
    """`waits zoo`, with a mark and a pause, as format version 1 wrote it."""
    snapshot = Snapshot(dprof, SOURCE / "tests/data/version-1-waits.dprof")
    expected = list(csv.DictReader(snapshot.path.with_suffix(".csv").read_text().splitlines()))
    text = snapshot.output("report", "--view", "threads", "--metric", "wall", "--format", "csv")
    assert [{key: row[key] for key in expected[0]} for row in csv.DictReader(text.splitlines())] == expected
    states = {row["name"]: (row["state"], row["waits_on"]) for row in snapshot.rows("threads", "--to", "400ms")}
    assert (states["fifo"], states["rwlock"]) == (("io-wait", "/opt/zoo/fifo"), ("lock-wait", "futex"))
    info = snapshot.info()
    assert (info["marks_ns"], round(info["paused_ns"], -6)) == ([653 * 10**6], 406 * 10**6)


@pytest.mark.parametrize("view", KEYS)
def test_view_keys_and_sums(stored, view):
    report = stored.report(view)
    rows = report["rows"]
    assert (report["view"], report["metric"], report["unit"], report["exact"]) == (view, "cpu", "ns", False)
    assert all(set(KEYS[view].split()) <= set(row) for row in rows)
    amount = {"threads": "total", "history": "value"}.get(view, "self")
    assert sum(row[amount] for row in rows) == report["total"] > 0
    assert all(row.get("self", 0) <= row.get("total", report["total"]) <= report["total"] for row in rows)
    table = list(csv.DictReader(io.StringIO(stored.output("report", "--view", view, "--format", "csv"))))
    assert table == [{key: "" if value is None else value if isinstance(value, str) else json.dumps(value)
                      for key, value in row.items()} for row in rows]


@pytest.mark.parametrize("view", ["tree", "callers"])
def test_trees_hold_exactly_the_stacks(stored, view):
    expected, found, path = {}, {}, []
    for stack, weight in stored.stacks().items():
        stack = stack if view == "tree" else stack[::-1]
        for length in range(1, len(stack) + 1):
            expected[stack[:length]] = expected.get(stack[:length], 0) + weight
    for row in stored.rows(view):
        path[row["depth"]:] = [row["function"]]
        found[tuple(path)] = row["total"]
    assert found == expected != {}


def test_filtering(dprof, stored):
    total = stored.report()["total"]
    threads = {row["name"]: row for row in stored.rows("threads")}
    for selector in "t30", threads["t30"]["tid"]:
        assert stored.report("functions", "--thread", selector)["total"] == threads["t30"]["total"]
    assert stored.stacks("--filter", "^(ten|sixty)$") == {
        stack: weight for stack, weight in stored.stacks().items() if {"ten", "sixty"} & set(stack)} != {}
    assert sum(stored.report("functions", option, "300ms")["total"] for option in ("--to", "--from")) == total
    assert len(stored.rows("functions", "--limit", 2)) == 2
    assert [row["depth"] for row in stored.rows("tree", "--limit", 4)] == [0, 1, 2, 3]
    for options, expected in [(["--thread", "t99"], "no thread has the name or id 't99'"),
                              (["--from", "1h"], "the recording is"),
                              (["--metric", "live-bytes"], "has no live-bytes data")]:
        assert expected in run(dprof, "report", stored.path, *options, status=1).stderr


@pytest.mark.timed
def test_each_half_of_a_run(record, build):
    snapshot = record("--", build("phases"), 2)
    with statistical():
        assert snapshot.share("first_half", options=["--to", "0.9"]) > 90
    assert snapshot.share("second_half", options=["--to", "0.9"]) == 0
    assert snapshot.share("first_half", options=["--from", "1.2"]) == 0


def test_binaries_are_gone(dprof, record, build, folder):
    program = shutil.copy(build("inlined"), folder)
    snapshot = record("--", program)
    before = snapshot.rows("addresses")
    (folder / "inlined").unlink()
    assert snapshot.rows("addresses") == before
    assert before[0]["function"] == "innermost"
    assert before[0]["line"]
    trace = run("strace", "-e", "trace=%file", dprof, "report", snapshot.path).stderr
    assert str(snapshot.path) in trace
    assert "/usr/lib/debug" not in trace
    assert program not in trace


def test_cut_or_flipped_files_open_up_to_the_damage(dprof, stored, folder):
    """The unit tests try every byte; this checks what the user is told."""
    data, chance = stored.path.read_bytes(), random.Random(3)
    history = stored.rows("history")
    position = len(data) - chance.randrange(5, 30)
    flipped = data[:position] + bytes([data[position] ^ 4]) + data[position + 1:]
    for damaged in data[:position], flipped:
        snapshot = write(dprof, folder, damaged)
        done = run(dprof, "report", snapshot.path)
        assert "damaged or cut short at byte" in done.stderr
        assert "before that are intact" in done.stderr
        rows = snapshot.rows("history")
        assert rows
        assert rows == history[:len(rows)]
        assert not snapshot.info()["complete"]


def deep_stack(depth):
    return (fmt.record(fmt.KEYFRAME) + fmt.record(fmt.STACKS, fmt.numbers(2, 0, 0, *[1, 0] * depth)))


def endless_strings():
    blocks = [fmt.record(fmt.STRINGS, fmt.counted(*(b"%8000d" % (100 * i + j) for j in range(100))))
              for i in range(1000)]
    return fmt.snapshot(fmt.record(fmt.KEYFRAME), *blocks)


START = fmt.record(fmt.KEYFRAME)
CELLS = fmt.record(fmt.CELLS, fmt.numbers(1, 0) + bytes(1000000))


@pytest.mark.parametrize("make, expected", [
    (lambda: b"", "it is empty"),
    (lambda: b"PERFILE2" + bytes(100), "a perf.data file"),
    (lambda: b"\x7fELF" + bytes(100), "this is a program"),
    (lambda: b"Dear reader,\n", "not a dprof snapshot"),
    (lambda: fmt.HEADER[:9], "inside its header"),
    (lambda: fmt.snapshot(), "holds no data"),
    (lambda: fmt.snapshot(fmt.one_function(), version=3), "format version 3"),
    (lambda: fmt.snapshot(bytes(200 << 20)), "over the limit of 4 MiB"),
    (lambda: fmt.snapshot(START + fmt.record(99, bytes(2 << 20))), "over the limit of 1 MiB"),
    (lambda: fmt.snapshot(START + fmt.numbers(fmt.STRINGS, 1 << 60)), "longer than its block"),
    (lambda: fmt.snapshot(fmt.one_function(b"x" * 9000)), "over the limit of 8192"),
    (lambda: fmt.snapshot(deep_stack(5000)), "deeper than the limit of 4096"),
    (lambda: fmt.snapshot(START + fmt.record(fmt.FRAMES, fmt.numbers(2, 5, 0))), "module 5, which is not defined"),
    (lambda: fmt.snapshot(START, *[CELLS] * 50), "over the limit of 2097152 cells"),
    (endless_strings, "over the limit of 96 MiB"),
])
def test_refusals(dprof, folder, make, expected):
    snapshot = write(dprof, folder, make())
    done = run(*UNDER_A_CAP, dprof, "report", snapshot.path, status=1, timeout=10)
    assert expected in done.stderr
    assert str(snapshot.path) in done.stderr
    assert done.stderr.count("\n") == 1
    assert not done.stdout


def test_unreadable_inputs(dprof, folder):
    assert "Is a directory" in run(dprof, "info", folder, status=1).stderr
    assert "No such file" in run(dprof, "replay", folder / "none", status=1).stderr
    assert "not a dprof snapshot" in run(dprof, "info", "/dev/zero", status=1, timeout=10).stderr


def test_later_additions_are_skipped(dprof, folder):
    later = [fmt.record(77, b"a new kind of record"),
             fmt.record(fmt.SERIES, fmt.numbers(6, 999, 1, 1, 0, 5, 5)),
             fmt.record(fmt.CELLS, fmt.numbers(1, 0, 1, 2, 1, 8)),
             fmt.record(fmt.TICK, fmt.numbers(10**8, 10**8, 12345)), fmt.record(fmt.END, b"more")]
    snapshot = write(dprof, folder, fmt.snapshot(fmt.one_function(), b"".join(later)))
    assert snapshot.stacks() == {("work",): 10**6 + 1}
    assert snapshot.info()["complete"]


@pytest.mark.parametrize("name", ["=1+1", "@cmd", 'a;b,"c"', "\x1b[31mred\nline\x9b", "函数\u202e", "bad\udcff"])
def test_names_stay_text(dprof, folder, name):
    raw = name.encode(errors="surrogateescape")
    snapshot = write(dprof, folder, fmt.snapshot(fmt.one_function(raw) + fmt.record(fmt.NOTICE, fmt.counted(raw))))
    for arguments in (["report"], ["report", "--view", "threads"], ["report", "--format", "csv"],
                      ["report", "--format", "json"], ["info"], ["export", "--format", "folded"]):
        done = run(dprof, *arguments, snapshot.path, text=False)
        assert done.stdout
        assert (done.stdout + done.stderr).decode().replace("\n", "").isprintable()
    assert snapshot.rows()[0]["function"] == name.replace("\udcff", "\\xff")
    (stack,) = snapshot.stacks()
    assert len(stack) == 1
    _, row = csv.reader(io.StringIO(snapshot.output("report", "--format", "csv")))
    assert len(row) == 4
    assert row[0][0] not in "=+-@"


def test_export_to_a_file(stored, folder):
    stored.output("export", "--format", "folded", "-o", folder / "out.folded")
    assert (folder / "out.folded").read_text() == stored.output("export") != ""


def test_full_disk_on_standard_output(dprof, stored):
    done = run("sh", "-c", f"{dprof} report {stored.path} > /dev/full", status=1)
    assert "No space left on device" in done.stderr


@pytest.mark.extra
def test_long_recording_stays_under_the_cap(dprof, folder):
    """Three hours of ticks, each with 100 cells, would take 170 MiB whole."""
    threads = fmt.record(fmt.THREADS, fmt.numbers(3, *(n for i in range(99) for n in (10, 11 + i, 0))))
    series = fmt.record(fmt.SERIES, fmt.numbers(4, *(n for i in range(99) for n in (fmt.CPU, 2 + i, 1, 0))))
    cells = fmt.record(fmt.CELLS, fmt.numbers(10**6, 0, *[1, 2] * 100))
    blocks = [b"".join(cells + fmt.record(fmt.TICK, fmt.numbers((1 + 600 * minute + i) * 10**8, 10**8))
                       for i in range(600)) for minute in range(180)]
    snapshot = write(dprof, folder, fmt.snapshot(fmt.one_function() + threads + series, *blocks, fmt.record(fmt.END)))

    done = run("time", "-f", "%M", dprof, "report", snapshot.path, "--view", "history",
               "--format", "json", "--max-memory", "32M")
    report = json.loads(done.stdout)
    assert int(done.stderr.split()[-1]) < 32 * 1024
    assert report["total"] == sum(row["value"] for row in report["rows"]) == 10**6 + 108000 * 10**8
    assert "merged into longer steps" in done.stderr
    assert report["rows"][-1]["end_ns"] - report["rows"][-1]["start_ns"] == 10**8
    assert len(snapshot.rows("history", "--max-memory", "32M", "--from", "1m", "--to", "2m")) == 600


@pytest.mark.extra
def test_a_tree_far_larger_than_its_profile_stays_under_the_cap(dprof, folder):
    """3,000 functions under one chain of 250 callers make 750,000 rows from the bottom up."""
    count = 3000
    records = [
        fmt.record(fmt.FRAMES, fmt.numbers(2, *(n for i in range(count) for n in (1, i)))),
        fmt.record(fmt.STACKS, fmt.numbers(2, *[1, 1] * 249, *(n for i in range(count) for n in (1 + i, 2 + i)))),
        fmt.record(fmt.SERIES, fmt.numbers(4, *(n for i in range(count) for n in (fmt.CPU, 1, 251 + i, 0)))),
        fmt.record(fmt.CELLS, fmt.numbers(1000, 0, 2, 2, *[1, 2] * (count - 1))),
        fmt.record(fmt.TICK, fmt.numbers(10**8, 10**8)), fmt.record(fmt.END)]
    snapshot = write(dprof, folder, fmt.snapshot(fmt.one_function() + b"".join(records)))
    for limit, expected in (25, 25), (0, 1 + 251 * count):
        done = run("time", "-f", "%M", dprof, "report", snapshot.path, "--view", "callers",
                   "--format", "json", "--limit", limit, "--max-memory", "16M")
        assert len(json.loads(done.stdout)["rows"]) == expected
        assert int(done.stderr.split()[-1]) < 16 * 1024


@pytest.mark.parametrize("view", ["tree", "callers"])
def test_a_limit_keeps_the_heaviest_rows_in_order(stored, view):
    rows = stored.rows(view)
    assert len(rows) > 10
    for limit in range(1, 20, 3):
        heaviest = sorted(range(len(rows)), key=lambda i: -rows[i]["total"])[:limit]
        assert stored.rows(view, "--limit", limit) == [rows[i] for i in sorted(heaviest)]
