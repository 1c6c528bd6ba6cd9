"""Joining snapshots."""

import collections
import random
import shutil

import snapshot_format as fmt
from harness import SOURCE, Snapshot, run


def merge(dprof, folder, paths):
    run(dprof, "merge", *paths, "-o", folder / "merged.dprof")
    return Snapshot(dprof, folder / "merged.dprof")


def test_a_hundred_add_up_exactly(dprof, folder):
    """All have the same process and thread ids, and other functions at the same addresses."""
    chance, paths, stacks, by_host = random.Random(1), [], collections.Counter(), collections.Counter()
    for index in range(100):
        host = f"web{index % 7}"
        writer = fmt.Writer(name="shop", pids="10", host=host, started_ns=str(10**18 + chance.randrange(20 * 10**9)))
        for _ in range(chance.randrange(1, 20)):
            stack, value = ("main", *chance.choices("abcde", k=chance.randrange(4))), chance.randrange(1, 10**8)
            writer.add(stack, value)
            writer.tick()
            stacks[stack] += value
            by_host[host] += value
        paths.append(writer.save(folder / f"part{index}.dprof"))
    merged = merge(dprof, folder, paths)
    assert merged.stacks() == stacks
    assert sum(row["value"] for row in merged.rows("history")) == stacks.total()
    assert len(merged.rows("threads")) == len(merged.info()["sources"]) == 100
    assert merged.report("functions", "--source", "web3")["total"] == by_host["web3"]
    assert merged.stacks("--source", "part1") == Snapshot(dprof, paths[1]).stacks()


def test_every_metric_of_real_recordings_adds_up(dprof, folder, record, build):
    parts = [record("--", build("leaks", compiler="g++")), record("--", build("lock_waits"), "planted"),
             Snapshot(dprof, SOURCE / "tests/data/version-1-io-locks.dprof")]
    parts.append(Snapshot(dprof, shutil.copy(parts[-1].path, folder / "copy.dprof")))
    merged = merge(dprof, folder, [part.path for part in parts])
    assert {"cpu", "live-bytes", "io-bytes", "lock-wait"} < set(merged.info()["metrics"])
    for metric in set(merged.info()["metrics"]) - {"peak-bytes", "wall", "syscall-time"}:
        totals = [part.report("functions", "--metric", metric)["total"] for part in parts if metric in part.info()["metrics"]]
        assert merged.report("functions", "--metric", metric)["total"] == sum(totals), metric
    assert "different -c" in "".join(merged.info()["notices"])
    assert len(merged.rows("locks")) == sum(len(part.rows("locks")) for part in parts)
    assert merged.stacks("--source", "copy", "--metric", "lock-wait") == parts[-1].stacks("--metric", "lock-wait")
    # Version 1 has no such metric, and yet its kernel stacks add to it.
    merged.path.unlink()
    assert (merge(dprof, folder, [part.path for part in parts[:2]]).report("syscalls")["total"]
            == sum(part.report("syscalls")["total"] for part in parts[:2]))


def test_a_merged_file_merges_again_even_onto_itself(dprof, folder):
    paths = []
    for name in "abc":
        writer = fmt.Writer(host=name)
        writer.add([name], 5)
        writer.tick()
        paths.append(writer.save(folder / f"{name}.dprof"))
    merged = merge(dprof, folder, [merge(dprof, folder, paths[:2]).path, paths[2]])
    assert sorted(merged.info()["sources"]) == ["a/a", "b/b", "c/c"]
    assert merged.report()["total"] == 15
    assert "no source 'z'" in run(dprof, "report", merged.path, "--source", "z", status=1).stderr


def test_refusals(dprof, folder):
    good = SOURCE / "tests/data/version-1-io-locks.dprof"
    assert "with -o" in run(dprof, "merge", good, status=2).stderr
    assert "none" in run(dprof, "merge", good, folder / "none", "-o", folder / "out", status=1).stderr
    assert not (folder / "out").exists()
