"""Exports keep the rules by which Parca and Pyroscope take a profile, and so does the recipe."""

import collections
import gzip
import os
import random
import re
import time

import pytest

import snapshot_format as fmt
from harness import SOURCE, Snapshot, run

SAMPLE, MAPPING, LOCATION, FUNCTION, STRING = 2, 3, 4, 5, 6


def fields(data):
    """From each field's number in a protocol buffer to its values."""
    stream, found = fmt.Fields(data), collections.defaultdict(list)
    while stream.has_more():
        tag = stream.number()
        found[tag >> 3].append(stream.counted() if tag & 7 else stream.number())
    return found


class Profile:
    """Checks Parca's rules as it reads: like Parca, it takes an id for a position."""

    def __init__(self, packed):
        self.data = gzip.decompress(packed)
        whole = fields(self.data)
        strings = [text.decode() for text in whole[STRING]]
        mappings, locations, functions = tables = [list(map(fields, whole[table])) for table in (MAPPING, LOCATION, FUNCTION)]
        assert strings[0] == ""
        for table in tables:
            assert [entry[1][0] for entry in table] == list(range(1, len(table) + 1))
        assert all(location[2][0] <= len(mappings) for location in locations)
        names = {place[1][0]: [strings[functions[fields(line)[1][0] - 1][2][0]] for line in place[4]] for place in locations}
        self.samples = []
        for sample in map(fields, whole[SAMPLE]):
            ids, stack = fmt.Fields(sample[1][0]), []
            while ids.has_more():
                stack += names[ids.number()]
            labels = {strings[label[1][0]]: strings[label[2][0]] for label in map(fields, sample[3]) if label[2]}
            self.samples.append((stack, sample[2][0], labels))

    def selves(self):
        sums = collections.Counter()
        for stack, value, _ in self.samples:
            sums[stack[0]] += value
        return sums

    def assert_fits_pyroscope(self):
        assert len(self.data) <= 4 << 20
        assert len(self.samples) <= 16000
        assert max(len(stack) for stack, _, _ in self.samples) <= 1000
        assert all(0 < value < 2**63 for _, value, _ in self.samples)
        return self


def export(snapshot, format, *options):
    done = run(snapshot.dprof, "export", snapshot.path, "--format", format, *options, text=False)
    return Profile(done.stdout), done.stderr.decode()


def selves(snapshot, *options):
    return {row["function"]: row["self"] for row in snapshot.rows("functions", *options) if row["self"]}


@pytest.mark.parametrize("format", ["pprof", "pyroscope"])
@pytest.mark.parametrize("name, options", [("version-1", []), ("version-1-waits", ["--metric", "wall", "--state", "sleeping"]),
                                           ("version-1-memory", ["--metric", "live-bytes"])])
def test_ids_run_from_one(dprof, format, name, options):
    snapshot = Snapshot(dprof, SOURCE / f"tests/data/{name}.dprof")
    profile, _ = export(snapshot, format, *options)
    assert sum(profile.selves().values()) == snapshot.report("functions", *options)["total"] > 0


@pytest.mark.parametrize("count, depth, padding", [(16000, 3, 0), (20000, 3, 0), (900, 3, 4000), (2, 1500, 0)],
                         ids=["at the limit", "samples", "bytes", "depth"])
def test_functions_keep_their_own_time_in_pyroscope(dprof, folder, count, depth, padding):
    chance = random.Random(1)
    (folder / "in").write_text("".join(
        f"{'walk;' * depth}in{i}{'x' * padding};via{i}{'x' * padding};leaf{i % 300} {chance.randint(1, 99)}\n" for i in range(count)))
    snapshot = Snapshot(dprof, folder / "in")
    profile, remarks = export(snapshot, "pyroscope")
    assert profile.assert_fits_pyroscope().selves() == selves(snapshot)
    assert ("in place of some callers" in remarks) == any("[other]" in stack for stack, _, _ in profile.samples) == (count != 16000)


def test_the_total_outlasts_any_number_of_functions(dprof, folder):
    (folder / "in").write_text("".join(f"main;f{i} {i}\n" for i in range(1, 20001)))
    own = export(Snapshot(dprof, folder / "in"), "pyroscope")[0].assert_fits_pyroscope().selves()
    assert sum(own.values()) == 20000 * 20001 // 2
    assert own["f20000"] == 20000


def recording(dprof, path, age_s):
    writer = fmt.Writer(name="app", started_ns=str(time.time_ns() - age_s * 10**9))
    for tid in range(10, 20):
        writer.add(["main", "read"], 10**6, thread="worker", tid=tid, state="io-wait", on=f"socket {tid}")
        writer.add(["main", "parse"], 10**6, thread="worker", tid=tid)
    writer.tick()
    return Snapshot(dprof, writer.save(path))


def test_labels_make_few_series(dprof, folder):
    profile, remarks = export(recording(dprof, folder / "in", 60), "pyroscope", "--metric", "wall", "--label", "zone=a")
    assert not remarks
    assert sorted(profile.samples) == [
        (["parse", "main"], 10**7, {"thread": "worker", "state": "running", "zone": "a"}),
        (["read", "main"], 10**7, {"thread": "worker", "state": "io-wait", "zone": "a"})]


@pytest.mark.parametrize("label", ["my-host=a", "1st=a", "long=" + "x" * 2049], ids=lambda label: label[:9])
def test_labels_that_pyroscope_refuses(dprof, label):
    assert "Pyroscope refuses" in run(dprof, "export", "-", "--format", "pyroscope", "--label", label, status=2).stderr


def test_an_old_recording_is_pointed_out(dprof, folder):
    assert "over an hour ago" in export(recording(dprof, folder / "in", 3700), "pyroscope")[1]


@pytest.mark.parametrize("uploader, label_option, sent_count", [("profilecli", "--extra-labels", 1), ("parca-push", "--labels", 2)])
def test_the_recipe(dprof, folder, uploader, label_option, sent_count):
    """The uploader here keeps what it is given."""
    (folder / uploader).write_text('#!/bin/sh\nfor last; do :; done\ncp "$last" sent.$$.gz && echo "$@" >>calls\n')
    (folder / uploader).chmod(0o755)
    (folder / "profiles").mkdir()
    for name, age_s in ("new", 120), ("old", 7200):
        os.utime(recording(dprof, folder / f"profiles/{name}.dprof", age_s).path, (time.time() - age_s + 60,) * 2)
    recipe, = (block for block in re.findall(r"```sh\n(.*?)```", (SOURCE / "docs/guide/rare-events.md").read_text(), re.S) if uploader in block)
    run("sh", "-c", recipe.replace("/var/tmp/profiles", "profiles"), cwd=folder,
        env={"PATH": f"{folder}:{dprof.parent}:{os.environ['PATH']}"})
    calls = (folder / "calls").read_text().splitlines()
    assert len(calls) == sent_count == 2 - len(list(folder.glob("profiles/*")))
    assert all(f"{label_option} host={os.uname().nodename}" in call for call in calls)
    assert [sum(Profile(path.read_bytes()).selves().values()) for path in folder.glob("sent.*")] == [10**7] * sent_count
