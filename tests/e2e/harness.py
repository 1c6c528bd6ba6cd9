"""Runs dprof and its targets, and reads what dprof says. The benchmarks use this too."""

import collections
import contextlib
import json
import os
import pathlib
import re
import select
import shlex
import signal
import socket
import subprocess
import time

SOURCE = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.get("DPROF_BUILD", SOURCE / "build")).resolve()
WORKLOADS = SOURCE / "tests/workloads"
IS_ROOT = os.geteuid() == 0
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
PATIENCE_S = 60
CRASH_SIGNALS = {signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV, signal.SIGSYS}


def words(command):
    return [str(word) for word in command]


def run(*command, status=0, **options):
    """Runs to the end, and checks the exit status. None allows any that doesn't stand for a signal."""
    options.setdefault("timeout", PATIENCE_S)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    if options.setdefault("text", True):
        options["errors"] = "surrogateescape"
    done = subprocess.run(words(command), capture_output=True, check=False, **options)
    assert done.returncode in (range(128) if status is None else [status]), (command, done.returncode, done.stderr)
    return done


def wait_for(condition, describe=lambda: "", patience_s=PATIENCE_S / 3):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting\n{describe()}"
        time.sleep(0.01)
    return result


def stat_fields(pid):
    """The fields of /proc/PID/stat from the state on, or None."""
    try:
        return pathlib.Path(f"/proc/{pid}/stat").read_bytes().rsplit(b")", 1)[1].decode().split()
    except (FileNotFoundError, ProcessLookupError):
        return None


def state_of(pid):
    fields = stat_fields(pid)
    return fields[0] if fields else None


def suspend(process):
    """Returns once it has stopped."""
    process.send_signal(signal.SIGSTOP)
    wait_for(lambda: state_of(process.pid) == "T")


def is_named(pid, name):
    try:
        return pathlib.Path(f"/proc/{pid}/comm").read_bytes() == f"{name}\n".encode()
    except (FileNotFoundError, ProcessLookupError):
        return False


def members_of(session):
    """The processes of a terminal's session that have not ended."""
    return [int(pid) for pid in os.listdir("/proc")
            if pid.isdigit() and (fields := stat_fields(pid)) and fields[0] != "Z" and int(fields[3]) == session]


def stolen_ns():
    """Time that the hypervisor has taken. Samples include it, and CPU clocks don't."""
    ticks = int(pathlib.Path("/proc/stat").read_text().split()[8])
    return ticks * 10**9 // os.sysconf("SC_CLK_TCK")


def with_settings(folder, **settings):
    """A prefix that shows a command other kernel settings, in a mount namespace of its own."""
    fake = folder / "settings"
    for name, value in settings.items():
        path = fake / name.replace("__", "/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{value}\n")
    return ["unshare", "--mount", "sh", "-c", f'mount --bind {fake} /proc/sys/kernel && exec "$@"', "sh"]


def children_of(pid):
    return [int(child) for path in pathlib.Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]


def tracer_of(pid):
    """The process that makes the ptrace stops of that dprof."""
    return wait_for(lambda: [child for child in children_of(pid)
                             if pathlib.Path(f"/proc/{child}/comm").read_text() == "ptrace-helper\n"])[0]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def nginx_command(folder, port, settings="", workers=2):
    """It serves the file `page`. The workers change their user when the master is root."""
    (folder / "page").write_text("".join(f"line {i}\n" for i in range(5000)))
    temporary = "".join(f"{kind}_temp_path {kind};" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
    (folder / "nginx.conf").write_text(f"""
        daemon off; worker_processes {workers}; pid server.pid; events {{}}
        http {{ {temporary} access_log off; {settings}
                server {{ listen 127.0.0.1:{port}; root .; log_not_found off; }} }}""")
    return ["/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]


class Processes:
    """Starts each program in a process group of its own, and ends those groups when closed."""

    def __init__(self):
        self.started = []

    def start(self, *command, **options):
        for stream in "stdin", "stdout", "stderr":
            options.setdefault(stream, subprocess.PIPE)
        options.setdefault("text", True)
        self.started.append(subprocess.Popen(words(command), preexec_fn=os.setpgrp, **options))
        return self.started[-1]

    def start_ready(self, *command, **options):
        """Starts a workload, which then waits for `go` if it has a start signal."""
        process = self.start(*command, env={**os.environ, "WAIT_FOR_GO": "1"}, **options)
        assert process.stdout.readline() == "ready\n"
        return process

    def start_redis(self, *options):
        port = free_port()
        server = self.start("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", *options,
                            stdout=subprocess.DEVNULL)
        wait_for(lambda: is_listening(port))
        return server, port

    def load_redis(self, port, *arguments):
        return self.start("timeout", 300, "redis-benchmark", "-h", "127.0.0.1", "-p", port, "-q",
                          "-n", 50_000_000, *(arguments or ["-r", 100000, "-t", "set"]),
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def close(self):
        for process in reversed(self.started):
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            for stream in process.stdin, process.stdout, process.stderr:
                if stream:
                    stream.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def go(process):
    process.stdin.write("go\n")
    process.stdin.flush()


def expect_line(process, line):
    """The workload says no more until it is answered, so no line is left in the reader's buffer."""
    assert select.select([process.stdout], [], [], PATIENCE_S / 3)[0], f"the target never said {line}"
    assert process.stdout.readline() == line + "\n"


def expect_exit(process, answer=None, status=0):
    """Sends the answer and the end of the input, and returns the rest of the output."""
    output, errors = process.communicate(answer, timeout=PATIENCE_S)
    assert process.returncode == status, errors
    return output


class Snapshot:
    def __init__(self, dprof, path, patience_s=PATIENCE_S):
        self.dprof, self.patience_s = dprof, patience_s
        self.path = pathlib.Path(path)

    def output(self, command, *options):
        return run(self.dprof, command, self.path, *options, timeout=self.patience_s).stdout

    def info(self, *options):
        return json.loads(self.output("info", "--format", "json", *options))

    def report(self, view="functions", *options):
        return json.loads(self.output("report", "--format", "json", "--view", view, *options))

    def rows(self, view="functions", *options):
        return self.report(view, *options)["rows"]

    def stacks(self, *options):
        """From each stack, as a tuple with the root first, to its weight."""
        stacks = collections.Counter()
        for line in self.output("export", "--format", "folded", *options).splitlines():
            names, weight = line.rsplit(" ", 1)
            stacks[tuple(names.split(";"))] += int(weight)
        return stacks

    def share(self, *path, options=()):
        """The percentage of time in stacks that have these functions, in this order."""
        stacks = self.stacks(*options)
        matching = sum(weight for stack, weight in stacks.items() if has_in_order(stack, path))
        return 100 * matching / sum(stacks.values())

    def wait_until_longer_than(self, seconds):
        def is_long_enough():
            done = run(self.dprof, "info", self.path, "--format", "json", status=None)
            return done.returncode == 0 and json.loads(done.stdout)["duration_ns"] > seconds * 1e9

        wait_for(is_long_enough)


def has_in_order(stack, path):
    frames = iter(stack)
    return all(name in frames for name in path)


def clock(text, label=""):
    """The seconds that a screen shows after the label, or -1. A busy machine can skip any one reading."""
    found = re.search(rf"{label} (\d\d):(\d\d)", text)
    return int(found[1]) * 60 + int(found[2]) if found else -1


class Terminal:
    """A shell command in a tmux server of its own."""

    def __init__(self, folder, command, width=80, height=24):
        self.socket = pathlib.Path(folder) / f"tmux-{time.monotonic_ns()}"
        self.is_open = True
        if not isinstance(command, str):
            command = shlex.join(words(command))
        self.session = int(self.tmux("-f", "/dev/null", "-u", "new-session", "-dP", "-F", "#{pane_pid}",
                                     "-x", width, "-y", height, "-c", folder,
                                     "sh", "-c", f'{command}; echo "exit status $?"; sleep 300'))

    def tmux(self, *arguments):
        return run("tmux", "-S", self.socket, *arguments).stdout

    def text(self):
        return self.tmux("capture-pane", "-p")

    def styled(self):
        return self.tmux("capture-pane", "-p", "-e")

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def click(self, text):
        """Clicks on the last place where the screen shows the text."""
        y, line = [(y, line) for y, line in enumerate(self.until(text).splitlines()) if text in line][-1]
        self.mouse(0, line.rindex(text), y)

    def mouse(self, button, x, y):
        self.type(f"\x1b[<{button};{x + 1};{y + 1}M" + (f"\x1b[<0;{x + 1};{y + 1}m" if button == 0 else ""))

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def value(self, name):
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    def until(self, condition):
        """Returns the first screen that holds the text or the compiled pattern, or that the function
        accepts."""
        def check():
            text = self.text()
            if not (condition in text if isinstance(condition, str) else getattr(condition, "search", condition)(text)):
                return None
            # A capture can fall in the middle of a drawing, so it has to repeat once that is over.
            return not self.may_be_drawing() and self.text() == text and text

        return wait_for(check, self.text)

    def may_be_drawing(self):
        """Whether the main thread of a dprof here is running, or held up: not asleep, and not suspended."""
        return any(is_named(pid, "dprof") and state_of(pid) in ("R", "D", "t") for pid in members_of(self.session))

    def hang_up(self):
        if self.is_open:
            self.is_open = False
            run("tmux", "-S", self.socket, "kill-server", status=None)

    def close(self):
        """Kills whatever outlasts the hang-up, as LeakSanitizer's check at exit sometimes does."""
        self.hang_up()
        deadline = time.monotonic() + 2
        while (survivors := members_of(self.session)) and time.monotonic() < deadline:
            time.sleep(0.01)
        for pid in survivors:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
