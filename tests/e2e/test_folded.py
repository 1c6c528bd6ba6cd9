"""Folded stacks from other tools."""

import pytest

from harness import Snapshot, run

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
    ("main;parse", "doesn't end in a number"), ("main 12x", "doesn't end in a number"), ("main 1e400", "doesn't end in a number"),
    ("main " + "9" * 19, "past 2^63"), ("a;" * 5000 + "b 1", "4096"), ("a" * (2 << 20) + " 1", "1 MiB"), ("a\0b 1", "zero byte")],
    ids=lambda value: value[:16])
def test_a_bad_line_is_named(dprof, folder, end, line, expected):
    (folder / "in").write_bytes(end.join(["main 1", "", line, "main 2"]).encode())
    done = run(dprof, "report", folder / "in", status=1)
    assert "line 3 " in done.stderr and expected in done.stderr.replace(",", "") and not done.stdout


def test_they_can_be_compared_and_replayed(dprof, folder, terminal):
    (folder / "old").write_text(PLAIN)
    (folder / "new").write_text(PLAIN + "main;parse 1000\n")
    done = run(dprof, "diff", folder / "old", folder / "new", "--format", "csv", "--fail-above", 10, status=3)
    assert done.stdout.splitlines()[1].startswith("parse,,12,1012,1000,false")
    screen = terminal([dprof, "replay", "new", "--view", "flame"])
    text = screen.until("parse")
    assert "Hz" not in text and "samples" not in text


def test_metric_says_what_the_weights_are(dprof, folder):
    (folder / "in").write_text("main;grow 2048\n")
    assert "2.00 KiB" in run(dprof, "report", folder / "in", "--metric", "alloc-bytes").stdout
    assert "not a dprof snapshot" in run(dprof, "merge", folder / "in", "-o", folder / "out", status=1).stderr
