"""Fixtures. Everything lives in folders that an ordinary user can reach, so that tests which run
as root can drop their privileges."""

import contextlib
import fcntl
import hashlib
import os
import pathlib
import shutil
import tempfile

import pytest

pytest.register_assert_rewrite("attaching", "guests", "harness", "sites", "suites", "ways")

from harness import (AS_NOBODY, BUILD, CRASH_SIGNALS, IS_ROOT, SOURCE, WORKLOADS, Processes, Snapshot, Terminal, run,
                     wait_for, words)
from suites import check_command, extra

pytest_plugins = ["reruns", "suites"]

os.environ["LC_ALL"] = "C.UTF-8"
for variable in "DEBUGINFOD_URLS", "NO_COLOR", "TMUX":
    os.environ.pop(variable, None)


def setting(name, otherwise):
    path = pathlib.Path("/proc/sys/kernel") / name
    return int(path.read_text()) if path.exists() else otherwise


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"no test may skip in CI: {report.longrepr}"


def shared_folder(parent=None):
    folder = pathlib.Path(tempfile.mkdtemp(prefix="dprof-test-", dir=parent))
    folder.chmod(0o777)
    yield folder
    shutil.rmtree(folder)


def pytest_configure(config):
    """The workers inherit the folder of compiled workloads."""
    if not hasattr(config, "workerinput"):
        cleanup = contextlib.ExitStack()
        config.add_cleanup(cleanup.close)
        os.environ["DPROF_TEST_BUILDS"] = str(cleanup.enter_context(contextlib.contextmanager(shared_folder)()))


tools = pytest.fixture(scope="session", name="tools")(shared_folder)
folder = pytest.fixture(name="folder")(lambda: (yield from shared_folder()))
# /tmp may be in memory, where a sync takes no time.
disk_folder = pytest.fixture(name="disk_folder")(lambda: (yield from shared_folder("/var/tmp")))


@pytest.fixture(scope="session")
def dprof(tools):
    for library in BUILD.glob("libdprof-hooks*.so"):
        shutil.copy(library, tools)
    return pathlib.Path(shutil.copy(BUILD / "dprof", tools))


@pytest.fixture(scope="session")
def build():
    """build("split", *flags) compiles a workload once for all workers, and returns its path."""
    def compile_workload(name, *flags, compiler="gcc"):
        command = words([compiler, "-O2", "-g", "-D_GNU_SOURCE", "-fomit-frame-pointer", "-fno-builtin",
                         "-fno-optimize-sibling-calls", "-pthread", "-Wl,--build-id", "-iquote", SOURCE / "src",
                         next(WORKLOADS.glob(f"*/{name}.c*")), *flags])
        check_command(command)
        place = pathlib.Path(os.environ["DPROF_TEST_BUILDS"], hashlib.sha256(repr(command).encode()).hexdigest()[:12])
        place.mkdir(exist_ok=True)
        place.chmod(0o755)
        with open(place / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (place / name).exists():
                run(*command, "-o", place / name)
        return place / name

    return compile_workload


@pytest.fixture(scope="session")
def has_perf(dprof):
    return run(dprof, "top", "--backend", "perf", "--", "true", status=None).returncode == 0


@pytest.fixture
def needs_perf(has_perf):
    if not has_perf:
        pytest.skip("the kernel refuses perf events to this user")


@pytest.fixture
def needs_root():
    if not IS_ROOT:
        pytest.skip("it needs root")


@pytest.fixture
def needs_attach():
    if not IS_ROOT and setting("yama/ptrace_scope", 0) > 0:
        pytest.skip("Yama refuses this user access to processes that are running")


@pytest.fixture
def ordinary(needs_perf):
    """The prefix that makes a command an ordinary user's."""
    if setting("perf_event_paranoid", 2) > 2 or setting("yama/ptrace_scope", 0) > 0:
        pytest.skip("the kernel refuses perf events or ptrace to ordinary users")
    return AS_NOBODY if IS_ROOT else []


@pytest.fixture(params=["root", extra("ordinary")] if IS_ROOT else [extra("root"), "ordinary"])
def user(request):
    return request.getfixturevalue("needs_root" if request.param == "root" else "ordinary") or []


@pytest.fixture
def processes():
    """A crash of any of them fails the test, even one that is left to run in the background."""
    with Processes() as group:
        yield group
    assert [(each.args, each.returncode) for each in group.started if -each.returncode in CRASH_SIGNALS] == []


class Recorder:
    def __init__(self, dprof, folder, processes):
        self.dprof, self.folder, self.processes = dprof, folder, processes
        self.count = 0

    def new_snapshot(self):
        self.count += 1
        return Snapshot(self.dprof, self.folder / f"run-{self.count}.dprof")

    def __call__(self, *arguments, prefix=(), **options):
        """Records to the end. The result's `done` has the output."""
        snapshot = self.new_snapshot()
        snapshot.done = run(*prefix, self.dprof, "record", "-o", snapshot.path, *arguments,
                            **options)
        return snapshot

    def start(self, *arguments, prefix=()):
        """Returns once it is sampling. The result's `process` is dprof."""
        snapshot = self.new_snapshot()
        snapshot.process = self.processes.start(*prefix, self.dprof, "record", "-o", snapshot.path,
                                                *arguments)
        wait_for(lambda: snapshot.path.exists() and snapshot.path.stat().st_size
                 or snapshot.process.poll() is not None)
        assert snapshot.process.poll() in (None, 0), snapshot.process.stderr.read()
        return snapshot


@pytest.fixture
def record(dprof, folder, processes):
    return Recorder(dprof, folder, processes)


@pytest.fixture
def steady(build, processes, needs_attach):
    return processes.start_ready(build("steady"))


@pytest.fixture(scope="session")
def screen_dprof():
    """The build that shows replays. CI names one with sanitizers here."""
    return pathlib.Path(os.environ.get("DPROF_FOR_SCREEN", BUILD / "dprof"))


@pytest.fixture
def terminal(folder):
    """A crash fails the test, unless the test has closed that terminal itself."""
    opened = []

    def open_terminal(command, **size):
        opened.append(Terminal(folder, command, **size))
        return opened[-1]

    yield open_terminal
    last_screens = "".join(each.text() for each in opened if each.is_open)
    for each in opened:
        each.close()
    assert not [number for number in CRASH_SIGNALS if f"exit status {128 + number}" in last_screens], last_screens
