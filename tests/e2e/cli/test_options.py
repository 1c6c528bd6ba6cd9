"""Options are taken as people type them, and those that dprof names exist."""

import re

import pytest

from harness import SOURCE, Snapshot, run

WAITS = SOURCE / "tests/data/version-1-waits.dprof"


@pytest.mark.parametrize("command, typed, plain", [
    ("report", ["--format", "JSON", "--view", "Threads", "--metric", " WALL "], "--format json --view threads --metric wall"),
    ("report", ["--state", "Running, IO-wait,", "--limit", " 3"], "--state running,io-wait --limit 3"),
    ("report", ["--from", "0m0.1s", "--to", "0h 0s 300MS", "--max-memory", "64 mib"], "--from 100ms --to 0.3"),
    ("export", ["--format", "SVG"], "--format svg"),
    ("diff", ["--old", "0s .. 0m1s", "--new", "0m1s..", "--compare", "Totals", "--fail-above", "9999 %"],
     "--old ..1 --new 1.. --compare totals")])
def test_forms_of_a_value(dprof, command, typed, plain):
    assert run(dprof, command, WAITS, *typed).stdout == run(dprof, command, WAITS, *plain.split()).stdout != ""


@pytest.mark.parametrize("name, start", [("X.SVG", b"<?xml"), ("X.PB.GZ", b"\x1f\x8b"), ("X.Speedscope.JSON", b'{"$schema')])
def test_extensions_in_any_case(dprof, folder, name, start):
    run(dprof, "export", WAITS, "-o", folder / name)
    assert (folder / name).read_bytes().startswith(start)


def test_forms_of_a_recording(dprof, folder, processes, needs_attach):
    pids = [processes.start("sleep", 60).pid for _ in range(3)]
    run(dprof, "record", "-p", "{}, {}\r\n{}\n".format(*pids), "-d", "0m0s200ms", "-c", "CPU, Wall", "--backend", "AUTO",
        "--keep", "1m30s", "--when", "CPU > 90% FOR 1m30s", "-o", folder / "out")
    saved, = folder.glob("out*")
    assert sorted(row["pid"] for row in Snapshot(dprof, saved).rows("threads", "--metric", "wall")) == sorted(pids)


@pytest.mark.parametrize("option, value", [("-p", ""), ("-p", " , "), ("-c", ""), ("-d", "1m30"), ("--max-files", "1000001")])
def test_what_is_still_no_value(dprof, option, value):
    assert "can't be" in run(dprof, "record", option, value, "--", "true", status=2).stderr


def test_a_list_of_states_on_the_screen(dprof, terminal):
    screen = terminal([dprof, "replay", WAITS, "--metric", "wall"])
    screen.until("FUNCTION")
    screen.type("\\state:Running, SLEEPING main\n")
    assert re.search(r"stacks through main\b.*running.*sleeping", screen.until("stacks through"))


# Other programs' options, which messages and pages name as theirs.
FOREIGN = {"--cgroup-v1", "--memory", "--leak-check",
           "--perf-basic-prof", "--interpreted-frames-native-stack", "--cap-add", "--prefix", "--stdio", "--call-graph", "--tool",
           "--url", "--extra-labels", "--override-timestamp", "--labels", "--remote-store-address", "--remote-store-insecure",
           "--list", "--verify", "--audit", "--preload", "--argv0", "--library-path", "--inhibit-cache", "--inhibit-rpath",
           "--glibc-hwcaps-mask", "--glibc-hwcaps-prepend", "--all"}


def named_options():
    for path in (SOURCE / "src").rglob("*.[ch]"):
        yield path, " ".join(re.findall(r'"(?:[^"\\\n]|\\.)*"', path.read_text()))
    for path in [SOURCE / "README.md", SOURCE / "NEWS", *(SOURCE / "docs").rglob("*.md")]:
        yield path, path.read_text()
    yield SOURCE / "man/dprof.1", re.sub(r"\bFl -", "--", (SOURCE / "man/dprof.1").read_text())


@pytest.fixture(scope="module")
def options(dprof):
    """By command."""
    return {command: set(run(dprof, "--complete", command, "-").stdout.split())
            for command in run(dprof, "--complete").stdout.split()}


def test_every_option_that_is_named_exists(options):
    known = {"--version", "--complete"}.union(*options.values())
    named = {(path.name, name) for path, text in named_options() for name in re.findall(r"(?<![\w-])--[a-z][\w-]*", text)}
    assert len(named) > 100
    assert {(file, name) for file, name in named if name not in known and name not in FOREIGN} == set()


def test_every_command_line_has_its_own_options(options):
    lines = [(command, rest.split(" -- ")[0]) for _, text in named_options()
             for command, rest in re.findall(r"dprof (\w+)((?: [^\s`|&#\"]+)*)", text) if command in options]
    assert len(lines) > 50
    assert [(command, name) for command, rest in lines for name in re.findall(r" (--[a-z][a-z-]*)", rest)
            if name not in options[command]] == []


def test_options_that_filter_are_named_together(options):
    """--pid exists too, but picks a target, and so has no place beside --thread."""
    pairs = [pair for _, text in named_options() for pair in re.findall(r"(--[a-z-]+)`?(?:,| and| or) `?(--[a-z-]+)", text)]
    assert ("--thread", "--process") in pairs
    assert [pair for pair in pairs if "--pid" in pair and set(pair) & options["report"]] == []
