"""Folded stacks from other tools."""

import collections
import gzip
import json
import random
import xml.etree.ElementTree

import pytest

from harness import SOURCE, Snapshot, run

LINES = ["main;parse;std::map<int, int>::find (inlined) 30", "main;parse 10", "main;函数 5", "main;parse 2"]
STACKS = {("main", "parse", "std::map<int, int>::find (inlined)"): 30, ("main", "parse"): 12, ("main", "函数"): 5}
PLAIN = "\n".join(LINES) + "\n"


@pytest.mark.parametrize("content", [
    PLAIN.encode(), PLAIN.rstrip().encode(), PLAIN.replace("\n", "\r\n").encode(), PLAIN.replace("\n", "\r").encode(),
    PLAIN.encode("utf-8-sig"), PLAIN.encode("utf-16"), b"\xfe\xff" + PLAIN.encode("utf-16-be"),
    ("\n \n" + PLAIN.replace("\n", " \n\n")).encode(), "".join("\t".join(line.rsplit(" ", 1)) + "\n" for line in LINES).encode(),
], ids=["plain", "no last end", "crlf", "cr", "bom", "utf-16", "utf-16-be", "blanks", "tabs"])
def test_variants_read_the_same(dprof, folder, content):
    (folder / "in").write_bytes(content)
    snapshot = Snapshot(dprof, folder / "in")
    assert snapshot.stacks() == STACKS
    report = snapshot.report()
    assert (report["metric"], report["total"]) == ("weight", 47)
    assert run(dprof, "export", "-", input=content, text=False).stdout.decode() == snapshot.output("export")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("line, expected", [
    ("main;parse", "doesn't end in a number"), ("main 12x", "doesn't end in a number"), ("main 1e400", "past 2^63"),
    ("main inf", "doesn't end in a number"), ("main 0x10", "doesn't end in a number"), ("main 1,234", "separators"),
    ("main " + "9" * 19, "past 2^63"), ("a;" * 5000 + "b 1", "4096"), ("a" * (2 << 20) + " 1", "1 MiB"), ("a\0b 1", "zero byte")],
    ids=lambda value: value[:16])
def test_a_bad_line_is_named(dprof, folder, end, line, expected):
    (folder / "in").write_bytes(end.join(["main 1", "", line, "main 2"]).encode())
    done = run(dprof, "report", folder / "in", status=1)
    assert "line 3 " in done.stderr
    assert expected in done.stderr.replace(",", "")
    assert not done.stdout


def test_they_can_be_compared_and_replayed(dprof, folder, terminal):
    (folder / "old").write_text(PLAIN)
    (folder / "new").write_text(PLAIN + "main;parse 1000\n")
    done = run(dprof, "diff", folder / "old", folder / "new", "--format", "csv", "--fail-above", 10, status=3)
    assert done.stdout.splitlines()[1].startswith("parse,,12,1012,1000,false")
    screen = terminal([dprof, "replay", "new", "--view", "flame"])
    text = screen.until("parse")
    assert "Hz" not in text
    assert "samples" not in text


def test_metric_says_what_the_weights_are(dprof, folder):
    (folder / "in").write_text("main;grow 2048\n")
    assert "2.00 KiB" in run(dprof, "report", folder / "in", "--metric", "alloc-bytes").stdout
    assert "not a dprof snapshot" in run(dprof, "merge", folder / "in", "-o", folder / "out", status=1).stderr


def folded(dprof, folder, text, name="in"):
    (folder / name).write_text(text)
    return Snapshot(dprof, folder / name)


def selves(snapshot, *options):
    return {row["function"]: row["self"] for row in snapshot.rows("functions", *options) if row["self"]}


PAIRS = "main;a 10 20\nmain;gone 5 0\nmain;worker 1 0 7\n"


@pytest.mark.parametrize("separator", [" ", "\t"])
@pytest.mark.parametrize("command", ["report", "diff"])
def test_two_weights_are_a_comparison(dprof, folder, command, separator):
    text = "".join(separator.join(line.rsplit(" ", 2)) + "\n" for line in PAIRS.splitlines())
    report = json.loads(folded(dprof, folder, text).output(command, "--format", "json"))
    assert (report["old"], report["new"]) == (15, 27)
    assert {row["function"]: (row["old"], row["new"]) for row in report["rows"]} == {
        "a": (10, 20), "gone": (5, 0), "worker 1": (0, 7), "main": (0, 0)}


@pytest.mark.parametrize("command", ["replay", "diff"])
def test_two_weights_on_the_screen(dprof, folder, terminal, command):
    folded(dprof, folder, PAIRS + "".join(f"main;idle;f{i} 1 1\n" for i in range(30000)))
    text = terminal([dprof, command, "in"]).until("worker 1")
    assert "Against the first column: 30,015 -> 30,027" in text
    assert "+100%" in text


def test_two_weights_are_exported(dprof, folder):
    snapshot = folded(dprof, folder, PAIRS)
    assert sorted(snapshot.output("export").splitlines()) == PAIRS.splitlines()
    assert snapshot.output("export", "--filter", "gone") == "main;gone 5 0\n"
    picture = xml.etree.ElementTree.fromstring(snapshot.output("export", "--format", "svg"))
    fills = {box.findtext("{*}title"): box.find("{*}rect").get("fill") for box in picture.find("{*}g")}
    assert fills["74.1%, 20, was 10: a"].startswith("hsl(0,90%")
    assert fills["0.0%, 0, was 5: gone"].startswith("hsl(220,")
    done = run(dprof, "export", snapshot.path, "--format", "speedscope")
    assert json.loads(done.stdout)["profiles"][0]["endValue"] == 27
    assert "second weights alone" in done.stderr


def test_a_comparison_is_no_side_of_another(dprof, folder):
    pairs, plain = folded(dprof, folder, PAIRS).path, folded(dprof, folder, PLAIN, "plain").path
    assert "name it alone" in run(dprof, "diff", plain, pairs, status=1).stderr
    assert "name two files" in run(dprof, "diff", plain, status=2).stderr
    assert "grown" in run(dprof, "diff", "-", "--fail-above", 50, input=PAIRS, status=3).stderr


@pytest.mark.parametrize("count", [30, 3000])
def test_a_missing_second_weight_is_named(dprof, folder, count):
    snapshot = folded(dprof, folder, "".join(f"main;f{i} 1 2\n" for i in range(count)) + "main;cut 1")
    assert f"line {count + 1} has one weight" in run(dprof, "report", snapshot.path, status=1).stderr


@pytest.mark.parametrize("text, expected", [
    ("main;a 10 20\nmain;b 5\n", {"a 10": 20, "b": 5}), ("main;a 10\t20\n", {"a 10": 20}),
    ("main;worker 1 20\nmain;worker 2 30\n", {"worker 1": 20, "worker 2": 30}), ("404 3\n", {"404": 3})])
def test_a_name_can_end_in_a_number(dprof, folder, text, expected):
    assert selves(folded(dprof, folder, text)) == expected


@pytest.mark.parametrize("text, expected", [
    ("main;a 0.4\n" * 5, {"a": 2}), ("a 2.5e+06\nb 1E3\nc +2\n", {"a": 2500000, "b": 1000, "c": 2}),
    ("a 3\nb .25\nc 1.5e-4\n", {"a": 3, "b": 0.25, "c": 0.00015}), ("a 9007199254740993\n", {"a": 9007199254740993}),
    ("a 0.5\nb 0.5\nc 1e15\n", {"b": 1, "c": 10**15})])
def test_weights_are_any_numbers(dprof, folder, text, expected):
    snapshot = folded(dprof, folder, text)
    assert selves(snapshot) == expected
    assert snapshot.report()["total"] == pytest.approx(sum(expected.values()), rel=1e-15)
    assert selves(folded(dprof, folder, snapshot.output("export"), "again")) == expected


def test_fractions_are_shown_as_they_are(dprof, folder, terminal):
    snapshot = folded(dprof, folder, "main;a 0.4\nmain;b 1000.2\n")
    assert "1,000.6 in all" in snapshot.output("report")
    assert "a,,0.4,0.4" in snapshot.output("report", "--format", "csv")
    assert json.loads(snapshot.output("export", "--format", "speedscope"))["profiles"][0]["weights"] == [0.4, 1000.2]
    assert "Weight 1,000.6" in terminal([dprof, "replay", "in"]).until("1,000.2")
    whole = folded(dprof, folder, "main;a 1\n", "whole")
    assert "a,,1,0.4,-0.6," in whole.output("diff", snapshot.path, "--format", "csv")


def test_parts_of_a_byte_add_up(dprof, folder):
    assert selves(folded(dprof, folder, "main;a 0.4\n" * 5), "--metric", "alloc-bytes") == {"a": 2}


def test_functions_stay_right_when_stacks_are_folded_away(dprof, folder):
    chance, own, total, lines = random.Random(1), collections.Counter(), collections.Counter(), []
    for _ in range(20000):
        stack, weight = ["main", *(f"f{i}" for i in chance.choices(range(2000), k=12))], chance.randint(1, 99)
        own[stack[-1]] += weight
        total.update(dict.fromkeys(stack, weight))
        lines.append(f"{';'.join(stack)} {weight}\n")
    report = folded(dprof, folder, "".join(lines)).report("functions", "--max-memory", "16M")
    assert "folded into [other]" in report["notices"][0]
    assert {row["function"]: (row["self"], row["total"]) for row in report["rows"]} == {
        name: (own[name], total[name]) for name in total}


def test_too_many_functions_are_owned_up_to(dprof, folder):
    report = folded(dprof, folder, "".join(f"main;f{i} 2\n" for i in range(60000))).report("functions", "--max-memory", "16M")
    assert "too many functions" in report["notices"][1]
    assert sum(row["self"] for row in report["rows"]) == report["total"] == 120000


PERF_SCRIPT = b"app  4711 [001]  5123.456789:     250000 cpu-clock:pppH: \n\t    55d0a1b2 main+0x16 (/usr/bin/app)\n\n"


@pytest.mark.parametrize("command", ["report", "info"])
@pytest.mark.parametrize("make, expected", [
    (lambda export: export("pprof"), "pprof profile"), (lambda export: gzip.decompress(export("pprof")), "is a pprof profile"),
    (lambda export: export("speedscope"), "speedscope file"), (lambda export: export("svg"), "SVG picture"),
    (lambda export: b'{"shared":{"frames":[{"name":"main"}]}}', "speedscope file"),
    (lambda export: b"# captured on: today\n" + PERF_SCRIPT, "output of `perf script`"),
    (lambda export: b"PERFILE2" + bytes(100), "perf.data")])
def test_other_formats_are_named(dprof, folder, command, make, expected):
    (folder / "in").write_bytes(make(lambda format: run(
        dprof, "export", SOURCE / "tests/data/version-1.dprof", "--format", format, text=False).stdout))
    assert expected in run(dprof, command, folder / "in", status=1).stderr
