"""A filter's regular expression stays within its limits, and says so when it can't."""

import pytest

from harness import Snapshot, run

STACKS = f"main;{'a' * 60}cb 5\nmain;operator+ 7\nmain;parse 9\n"
ENDLESS = r"^(a|aa)*\1b"


@pytest.fixture
def stacks(dprof, folder):
    (folder / "in").write_text(STACKS)
    return Snapshot(dprof, folder / "in")


@pytest.mark.parametrize("pattern, total", [
    (r"(|)(\1\1)*", 21), ("a{1,32767}", 21), ("^(a|aa)*b", 0), (r"\<parse\>", 9), ("operator[+]$", 7), ("^px+?arse", 9)])
def test_hard_patterns_take_little_memory(stacks, pattern, total):
    done = run("prlimit", "--as=200000000", stacks.dprof, "export", stacks.path, "--filter", pattern)
    assert sum(int(line.split()[-1]) for line in done.stdout.splitlines()) == total


@pytest.mark.parametrize("command", ["report", "export", "diff"])
def test_a_limit_is_an_error(stacks, command):
    done = run(stacks.dprof, command, *[stacks.path] * (1 + (command == "diff")), "--filter", ENDLESS, status=1)
    assert "takes too long to match" in done.stderr
    assert not done.stdout


def test_a_pattern_can_be_too_large(stacks):
    assert "too large" in run(stacks.dprof, "report", stacks.path, "--filter", "((ab){999}){999}", status=2).stderr


def test_the_screen_drops_a_filter_that_hits_a_limit(stacks, terminal):
    screen = terminal([stacks.dprof, "replay", "in"])
    screen.until("parse")
    screen.type(f"\\{ENDLESS}\n")
    text = screen.until("takes too long to match")
    assert "parse" in text
    assert "stacks through" not in text
    screen.type("\\\x15(|)(\\1\\1)*\n")
    assert "parse" in screen.until("stacks through")
