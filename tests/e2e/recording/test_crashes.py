"""When dprof itself fails, the terminal is given back, and the message names the cause."""

import ctypes
import pathlib
import re
import signal

import pytest

from harness import AS_NOBODY, children_of, run
from suites import extra

MODES = ["alternate_on", "cursor_flag", "keypad_cursor_flag", "mouse_any_flag"]


@pytest.mark.parametrize("way, thread, number", [
    ("access", "dprof", signal.SIGSEGV), ("bus", "dprof-collect", signal.SIGBUS), ("abort", "dprof-names", signal.SIGABRT),
    *(extra("overflow", thread, signal.SIGSEGV) for thread in ["dprof", "dprof-collect", "dprof-lines", "dprof-write"])])
def test_a_crash_restores_the_terminal(dprof, build, steady, folder, terminal, way, thread, number):
    screen = terminal(f"ulimit -c 0; stty -g >before; CRASH={way} LD_PRELOAD={build('crasher', '-shared', '-fPIC')} "
                      f"{dprof} top -p {steady.pid} -o out; status=$?; stty -g >after; (exit $status)")
    screen.until("FUNCTION")
    assert list(map(screen.value, MODES)) == ["1", "0", "1", "1"]
    pid, = children_of(screen.session)
    tid, = (int(path.parent.name) for path in pathlib.Path(f"/proc/{pid}/task").glob("*/comm") if path.read_text() == thread + "\n")
    assert ctypes.CDLL(None).tgkill(pid, tid, signal.SIGRTMIN) == 0
    screen.until(f"exit status {128 + number}")
    assert list(map(screen.value, MODES)) == ["0", "1", "0", "0"]
    assert (folder / "after").read_text() == (folder / "before").read_text()
    screen.close()


def test_running_out_of_memory_is_said_where_it_stays(dprof, folder, terminal):
    stacks = "awk 'BEGIN { for (i = 0; i < 5000; i++) print i, 1; fflush(); while (system(\"test -e go\")) system(\"sleep 0.1\");" \
             " while (++i) print i, 1 }'"
    screen = terminal(f"{stacks} | (ulimit -c 0; ulimit -v 60000; {dprof} replay - --max-memory 8G)")
    screen.until("folded stacks")
    (folder / "go").touch()
    assert "out of memory under `ulimit -v`" in screen.until(f"exit status {128 + signal.SIGABRT}")
    assert screen.value("alternate_on") == "0"
    screen.close()


@pytest.mark.parametrize("limit, named", [("--as", "ulimit -v"), ("--data", "ulimit -d")])
@pytest.mark.parametrize("thread_count", range(4))
def test_a_thread_without_room_for_its_stack(dprof, folder, limit, named, thread_count):
    """Each thread's stack takes 1 GiB, so the limit chooses which of them fails."""
    done = run("prlimit", f"--stack={1 << 30}", f"{limit}={(2 * thread_count + 1) << 29}", dprof, "record", "-c", "cpu",
               "-o", folder / "out", "--", "true", status=1)
    assert re.findall(r"ulimit -\w", done.stderr) == [named]
    assert "can't start a thread" in done.stderr


def test_too_many_tasks(dprof, folder, needs_root):
    done = run(*AS_NOBODY, "prlimit", "--nproc=1", dprof, "record", "-o", folder / "out", "--", "true", status=1)
    assert re.findall(r"ulimit -\w", done.stderr) == ["ulimit -u"]
