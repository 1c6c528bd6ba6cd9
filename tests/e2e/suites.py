"""The core suite is every test that is not marked `extra`. It needs only the core packages in scripts/prepare.sh, and
a core test that names anything from the other list fails, even where that is installed."""

import os
import re
import sys

import pytest

from harness import BUILD, SOURCE

NEEDS_EXTRA = re.compile(r"""
    (?<![\w.-]) ( busybox | chromedriver | chromium | clang | dwp | dwz | fio | git | go\ (build|tool) | javac? | llvm-\w+
                | musl-gcc | nginx | node | perf\ (record|report) | php | postgres | psql | redis-\w+ | ruby | rustc | sqlite3
                | ssh(d|-keygen)? | stress-ng | uftrace | valgrind | zsh ) (?![\w./-])
    | (-l|lib) (aio | boost | jemalloc | mimalloc | tcmalloc | uring)
    | -m32 | /lib32 | ld-linux\.so | hooks32    # 32-bit code
    | -fuse-ld=(?!bfd)
    | -m\ test\b                                # CPython's own tests
    | scripts/guest
    | /newer/                                   # what scripts/install-newer brings
    """, re.VERBOSE)

is_in_core_test = False


def extra(*values, **options):
    """A case of a parametrized test that the core suite leaves out."""
    return pytest.param(*values, marks=pytest.mark.extra, **options)


def check_command(command):
    __tracebackhide__ = True
    text = " ".join(map(os.fsdecode, command)).replace(str(BUILD), "").replace(str(SOURCE), "")
    if is_in_core_test and (found := NEEDS_EXTRA.search(text)):
        pytest.fail(f"the core packages don't cover `{found[0]}`; mark the test or the case `extra`")


def pytest_configure():
    sys.addaudithook(lambda event, arguments: event == "subprocess.Popen" and check_command(arguments[1]))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    global is_in_core_test
    is_in_core_test = not item.get_closest_marker("extra")
