"""What a comparison, a merge, an export or an old kernel can't give is said where it applies."""

import json

import pytest

import snapshot_format as fmt
from harness import run


def built(path, build_id):
    writer = fmt.Writer(name="app")
    define = writer.define
    writer.define = lambda table, *fields: define(table, *(
        (fields[0], writer.string(build_id), 0, 0) if table == fmt.MODULES else fields))
    writer.add(["main", "parse@parse.c:7"], 10**6)
    writer.tick()
    return writer.save(path)


def test_lines_of_another_build(dprof, folder, terminal):
    old, new = built(folder / "old", "aa"), built(folder / "new", "bb")
    assert "app is another build" in run(dprof, "diff", old, new, "--view", "lines").stderr
    assert not run(dprof, "diff", old, new).stderr
    assert not run(dprof, "diff", old, old, "--view", "lines").stderr
    assert "may have moved" in terminal([dprof, "diff", old, new]).until("DELTA")


def test_the_weight_of_a_sample(dprof):
    assert "a sample weighs up to 20" in run(dprof, "diff", "-", input="main;a 10 20\n").stderr
    assert not run(dprof, "diff", "-", input="main;a 10 20\nmain;b 1 1\n").stderr


def test_rates_and_peaks_of_a_merge(dprof, folder):
    for host in "one", "two":
        writer = fmt.HeapWriter(host=host)
        writer.malloc(["main"], 100)
        writer.tick()
        writer.save(folder / host)
    run(dprof, "merge", folder / "one", folder / "two", "-o", folder / "both")
    report = [dprof, "report", folder / "both", "--metric"]
    assert "upper bound" in run(*report, "peak-bytes").stderr
    assert "whole merged range" in run(*report, "alloc-bytes", "--source", "one").stderr
    assert not run(*report, "alloc-bytes").stderr


def test_what_speedscope_lacks(dprof, folder):
    writer = fmt.Writer(name="app")
    for tid in range(10, 111):
        writer.add(["main"], 10**6, tid=tid)
    writer.tick()
    profiles = json.loads(run(dprof, "export", writer.save(folder / "in"), "--format", "speedscope").stdout)["profiles"]
    assert "not in order of time" in profiles[0]["name"]
    assert "lighter threads" in profiles[100]["name"]


def test_an_old_kernel(dprof):
    assert "before Linux 5.19, io_uring" in run("setarch", "--uname-2.6", dprof, "doctor", status=None).stdout


@pytest.mark.extra
def test_the_summary_sees_functions_in_folded_stacks(dprof, folder):
    """Three quarters of the time are in one function, under stacks that are each too light to keep."""
    writer = fmt.Writer(name="app")
    for i in range(2000):
        writer.add([f"a{i % 50}", f"b{i // 50}", *["walk"] * 60, "hash" if i % 4 else "parse"], 10**6)
    writer.tick()
    done = run(dprof, "report", writer.save(folder / "in"), "--view", "summary", "--max-memory", "16M")
    assert "folded into [other]" in done.stderr
    assert "hash (app) takes 75.0%" in done.stdout


@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_the_limits_of_a_method_are_stated_where_it_was_used(record, build, needs_perf, backend):
    snapshot = record("--backend", backend, "--", build("split"), 100)
    assert any("ptrace is coarser" in row["finding"] for row in snapshot.rows("summary")) == (backend == "ptrace")
