"""The suite's own rules: what is run again, what the core suite may use, and one claim to an assertion."""

import ast
import collections
import os
import re
import sys

import pytest

from harness import SOURCE, run

RERUN_CASES = """
import pytest
import reruns
from harness import run
from reruns import statistical

reruns.stolen_s = lambda: 0

@pytest.fixture
def is_first(request):
    with open("tries", "a+") as tries:
        tries.seek(0)
        was_tried = request.node.name in tries.read().split()
        print(request.node.name, file=tries)
    return not was_tried

def miss(is_first):
    with statistical():
        assert 50.0 + is_first < 50.5

@pytest.fixture
def broken_at_the_end(is_first):
    yield
    assert not is_first

@pytest.fixture
def missing_at_the_end():
    yield
    miss(True)

def test_one_miss(is_first): miss(is_first)
def test_two_misses(is_first): miss(True)
def test_two_misses_in_teardown(is_first, missing_at_the_end): pass
def test_unmarked_figure(is_first): assert 50.0 + is_first == pytest.approx(50)
def test_failure_after_a_miss(is_first): miss(is_first); assert not is_first
def test_failure_in_teardown(is_first, broken_at_the_end): miss(is_first)
def test_crash_in_the_block(is_first):
    with statistical():
        assert run("sh", "-c", "ulimit -c 0; kill -SEGV $$" if is_first else ":", status=None)
def test_exception_in_the_block(is_first):
    with statistical():
        assert 1 / (not is_first) > 0.5
def test_no_miss(is_first): miss(False)
"""


def run_cases(folder, text, *options):
    """Returns the names in each kind of line of pytest's summary."""
    (folder / "test_cases.py").write_text(text)
    output = run(sys.executable, "-m", "pytest", "-q", "-rfE", *options, cwd=folder, status=1,
                 env={"PATH": os.environ["PATH"], "PYTHONPATH": SOURCE / "tests/e2e", "PYTHONDONTWRITEBYTECODE": "1"}).stdout
    return [set(re.findall(rf"^(?:{kind}) test_cases.py::test_(\w+)", output, re.M)) for kind in ("FAILED|ERROR", "RERUN")]


@pytest.mark.parametrize("workers", [0, 1])
def test_only_a_statistical_miss_is_run_again(folder, workers):
    failed, listed = run_cases(folder, RERUN_CASES, "-p", "reruns", "-n", workers)
    tries = collections.Counter(name.removeprefix("test_") for name in (folder / "tries").read_text().split())
    assert listed == {"one_miss", "two_misses", "two_misses_in_teardown"}
    assert tries == {name: 1 + (name in listed) for name in re.findall(r"def test_(\w+)", RERUN_CASES)}
    assert tries.keys() - failed == {"one_miss", "no_miss"}


STOLEN_CASES = """
import time
import reruns

tries = []
reruns.stolen_s = lambda: len(tries)
reruns.MAX_SPOILED_S = 2

def miss(is_missed):
    tries.append(1)
    with reruns.statistical():
        assert not is_missed

def test_soon_over(): miss(len(tries) < 3)
def test_never_over(): miss(time.sleep(0.2) or True)
"""


def test_tries_that_steal_spoils_do_not_count_for_a_while(folder):
    assert run_cases(folder, STOLEN_CASES, "-p", "reruns") == [{"never_over"}, {"soon_over", "never_over"}]


SUITE_CASES = """
import pytest
from harness import run
from suites import extra

def test_core(): run("sh", "-c", ": read go; : gcc -m64 -fuse-ld=bfd /home/git/node.c")
def test_program(): run("true", "/usr/sbin/nginx")
def test_in_a_script(): run("sh", "-c", ":; : redis-cli ping")
def test_option(): run("true", "-m32")
@pytest.mark.extra
def test_marked(): run("true", "clang++")
@pytest.mark.parametrize("flag", ["-lm", extra("-luring")])
def test_marked_case(flag): run("true", flag)
"""


def test_a_core_test_cannot_use_the_extra_packages(folder):
    failed, _ = run_cases(folder, SUITE_CASES, "-p", "suites")
    assert failed == {"program", "in_a_script", "option"}


LITERAL = re.compile(r'"(\\.|[^"\\\n])*"' r"|'\\?.'")


def compound_in_python(text):
    return [ast.unparse(node.test) for node in ast.walk(ast.parse(text))
            if isinstance(node, ast.Assert) and isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.And)]


def compound_in_c(text):
    """Each pass takes out the innermost parentheses."""
    text, found, count = LITERAL.sub("", text), [], 1
    while count:
        found += re.findall(r"\b(?:assert_true|CHECK)\(([^()|?]*&&[^()|?]*)\)", text)
        text, count = re.subn(r"\([^()]*\)", "", text)
    return found


@pytest.mark.parametrize("pattern, find, example, expected", [
    ("*.py", compound_in_python, "assert a or b\nassert (a and\n b), c\nassert any(a and b for a in c)", "a and b"),
    ("*.[ch]*", compound_in_c, 'CHECK(a && b || c); assert_true(a(")") && b(c())); CHECK(a(b && c));', "a && b")], ids=["Python", "C"])
def test_each_assertion_makes_one_claim(pattern, find, example, expected):
    assert find(example) == [expected]
    paths = [path for path in (SOURCE / "tests").rglob(pattern) if path.suffix in (".py", ".c", ".cc", ".h")]
    assert len(paths) > 50
    assert [(path.name, claim) for path in paths for claim in find(path.read_text())] == []
