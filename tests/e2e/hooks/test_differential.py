"""Programs that others wrote, stress-ng and CPython's tests, give the same results under dprof as bare.
DPROF_LONG=1 runs the whole set."""

import collections
import os
import re
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from harness import PATIENCE_S, Snapshot
from sites import own_errors, total

pytestmark = pytest.mark.extra

IS_LONG = os.environ.get("DPROF_LONG") == "1"
PYTHON = "/usr/bin/python3"
STRESSOR_PATIENCE_S = 40
WAYS = {
    "perf": ["record", "-o", "../perf.dprof"],
    "ptrace": ["record", "--backend", "ptrace", "-F", 499, "-o", "../ptrace.dprof"],
    "asleep": ["run"],
}

# Each stressor has the number of operations that it must complete, and its options. Most counts take a quarter of
# a second, so that samples fall in the work. That of mutex is lower, since load makes it a hundred times slower.
# Each acts only on its own processes and files. These are left out:
# - mlockmany, which stress-ng refuses to run since it may hang the machine;
# - mmapfork, mmaphuge and vforkmany, which take all the memory or processes that they can;
# - dir, mknod and touch, which sync every file system;
# - rseq and userfaultfd, which stress-ng skips: glibc holds the one, and the other needs privileges;
# - zombie and sigio, which are unsteady when bare: one checks too early, and the other can miss its first signal.
STRESSORS = {
    "aio": "20000", "aiol": "1000 --aiol-requests 16", "clone": "40 --clone-max 4", "dynlib": "200", "env": "20",
    "exec": "70 --exec-max 2", "fork": "300", "getrandom": "10000", "io-uring": "2000",
    "malloc": "20000 --malloc-bytes 16K --malloc-max 1024 --malloc-pthreads 2", "mlock": "500",
    "mmap": "20 --mmap-bytes 1M", "mremap": "90 --mremap-bytes 1M", "munmap": "2000", "mutex": "1000",
    "pipe": "100000", "pthread": "800 --pthread-max 8", "rlimit": "1000", "seccomp": "30",
    "sendfile": "10000 --sendfile-size 1M", "signest": "40000", "sigq": "40000", "sigsegv": "40000", "spawn": "50",
    "splice": "20000", "urandom": "5000", "vfork": "4000", "zero": "2000",
}
MORE_STRESSORS = {
    "access": "700", "alarm": "4000", "atomic": "60", "bad-altstack": "400", "brk": "2000", "bsearch": "60",
    "chdir": "200 --chdir-dirs 64", "chmod": "400", "chown": "1000", "context": "300",
    "copy-file": "200 --copy-file-bytes 128M", "cpu": "300", "crypt": "300", "dirmany": "200", "dnotify": "500",
    "dup": "100", "eventfd": "9000", "exit-group": "200", "fallocate": "20 --fallocate-bytes 4M", "fault": "1000",
    "fcntl": "4000", "fifo": "200000 --fifo-readers 2", "filename": "500", "flock": "80000", "fp-error": "100000",
    "fsize": "70", "full": "9000", "funccall": "900", "funcret": "2000", "futex": "50000", "hash": "30000",
    "hdd": "3000 --hdd-bytes 4M", "heapsort": "200 --heapsort-size 4096", "hsearch": "1000", "inotify": "2",
    "itimer": "60", "judy": "300 --judy-size 4096", "lease": "10000", "list": "300 --list-size 1000",
    "locka": "200000", "lockf": "20000", "lockofd": "200000", "longjmp": "3000", "madvise": "3", "membarrier": "5",
    "memcpy": "30", "memfd": "80 --memfd-bytes 2M --memfd-fds 8", "mergesort": "400 --mergesort-size 4096",
    "mincore": "200", "mmapaddr": "5000", "mmapfixed": "3", "mmapmany": "2000", "mprotect": "50000",
    "msync": "600 --msync-bytes 1M", "msyncmany": "3", "nanosleep": "400 --nanosleep-threads 2", "null": "10000",
    "pagemove": "40 --pagemove-bytes 1M", "personality": "6000", "pidfd": "400", "pkey": "10000", "poll": "10000",
    "ptrace": "20000", "pty": "300 --pty-max 8", "qsort": "300 --qsort-size 4096",
    "readahead": "1000 --readahead-bytes 4M", "regs": "2000", "remap": "10", "rename": "3000",
    "revio": "30000 --revio-bytes 4M", "ring-pipe": "100000 --ring-pipe-num 8", "seal": "8000",
    "seek": "6000 --seek-size 4M", "session": "200", "sigabrt": "400", "sigchld": "500", "sigfd": "70000",
    "sigfpe": "30000", "signal": "30000", "sigpending": "30000", "sigpipe": "7000", "sigrt": "20000",
    "sigsuspend": "20000", "sigtrap": "60000", "skiplist": "1000", "sleep": "9000 --sleep-max 4", "sockpair": "8000",
    "sparsematrix": "90 --sparsematrix-items 500", "stackmmap": "40", "str": "20000", "switch": "30000",
    "sync-file": "300 --sync-file-bytes 4M", "tee": "7000", "timer": "1000 --timer-freq 5000",
    "timerfd": "40000 --timerfd-freq 5000 --timerfd-fds 8", "tree": "80 --tree-size 2000",
    "tsearch": "100 --tsearch-size 4096", "usersyscall": "20000", "utime": "6000", "vdso": "20000", "vecfp": "300",
    "vm": "5000 --vm-bytes 4M", "vm-rw": "700 --vm-rw-bytes 1M", "vm-segv": "100", "vm-splice": "40000", "wait": "700",
    "wcs": "20000", "xattr": "30", "zlib": "10",
}
# These go on until their time is up, whatever the count. A short time is unsteady on a loaded machine.
ENDLESS_STRESSORS = ["sem", "yield"]
# These listen on every address, so they get a network of their own that has only loopback.
NETWORK_STRESSORS = {"epoll": "1000 --epoll-domain ipv4 --epoll-sockets 64", "sock": "100"}
MORE_NETWORK_STRESSORS = {"kcmp": "3000", "udp": "30000"}
IN_OWN_NETWORK = ["unshare", "--net", PYTHON, "-c", """
import fcntl, os, signal, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
for number in signal.SIGPIPE, signal.SIGXFSZ:
    signal.signal(number, signal.SIG_DFL)
os.execvp(sys.argv[1], sys.argv[1:])
"""]

# Each module has the cases that only the long form runs. Those sleep for seconds, or race against a clock and so are
# unsteady on a loaded machine.
MODULES = {
    "test_subprocess": ["*timeout*", "test_*_dead", "test_communicate_repeated_call_after_stdout_close",
                        "ProcessTestCaseNoPoll"],
    "test_io": ["*SignalsTest", "test_daemon_threads_shutdown_*", "Py*"],
    "test_signal": ["ItimerTest", "SiginterruptTest", "StressTest", "test_interprocess_signal", "test_sigtimedwait*",
                    "test_sigwait_thread", "test_sigwaitinfo", "test_wakeup_fd_during", "test_wakeup_fd_early"],
    "test_threading": ["*timeout*", "BarrierTests", "Condition*", "EventTests", "*SemaphoreTests", "TimerTests"],
    "test_thread": ["test_timeout"],
    "test_popen": [],
    "test_fileio": [],
    "test_os": ["test_utime_current*", "TimerfdTests"],
    "test_posix": [],
    "test_select": ["test_returned_list_identity", "*.SelectTestCase.test_select"],
    "test_epoll": ["test_control_and_wait"],
    "test_poll": ["test_poll2", "test_poll_blocks_with_negative_ms", "test_threaded_poll"],
    "test_resource": [],
}
MORE_MODULES = ["test_threadsignals", "test_eintr", "test_selectors", "test_threading_local", "test_threadedtempfile",
                "test_queue", "test_fork1", "test_wait3", "test_wait4", "test_file", "test_file_eintr", "test_bufio",
                "test_fcntl", "test_mmap", "test_pty", "test_faulthandler"]

Run = collections.namedtuple("Run", "status output errors place")


class Comparison:
    """Runs a command as an ordinary user, each time in a new folder."""

    def __init__(self, dprof, folder, processes, ordinary):
        self.dprof, self.folder, self.processes = dprof, folder, processes
        # An ordinary user needs this for a seccomp filter.
        self.user = [*ordinary, "setpriv", "--no-new-privs"]

    def run(self, way, command, prefix, patience_s):
        place = self.folder / way
        place.mkdir()
        place.chmod(0o777)
        variables = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "HOME": str(place), "TMPDIR": str(place),
                     "PYTHONHASHSEED": "0"}
        profiler = [self.dprof, *WAYS[way], "--"] if way in WAYS else []
        # A process that is left behind would keep a pipe open, so these are files.
        paths = [self.folder / f"{way}.{stream}" for stream in ("out", "err")]
        with paths[0].open("w") as output, paths[1].open("w") as errors:
            process = self.processes.start(*prefix, *self.user, *profiler, *command, cwd=place, env=variables,
                                           stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        try:
            status = process.wait(patience_s)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            status = "hung"
        done = Run(status, *(path.read_text(errors="replace") for path in paths), place)
        print(f"--- {way}: status {status}", done.output[-6000:], done.errors[-3000:], sep="\n")
        return done

    def check(self, command, results_of, did_work, prefix=(), patience_s=PATIENCE_S):
        """`results_of` gives a dictionary for a run, and `did_work` must accept the bare one."""
        def results(way):
            done = self.run(way, command, prefix, patience_s)
            return {"status": done.status, **results_of(done)}

        bare = results("bare")
        assert bare["status"] != "hung", bare
        assert did_work(bare), bare
        differences = [f"{way}: {line}" for way in WAYS for line in differences_between(bare, results(way))]
        assert not differences, "\n".join(differences)
        for backend in "perf", "ptrace":
            snapshot = Snapshot(self.dprof, self.folder / f"{backend}.dprof")
            assert snapshot.info()["backend"] == backend
            assert total(snapshot, "alloc-count") > 0


def differences_between(bare, other, most=20):
    lines = [f"{key} is {other.get(key)!r}, and bare {bare.get(key)!r}"
             for key in {**bare, **other} if other.get(key) != bare.get(key)]
    return lines if len(lines) <= most else [*lines[:most], f"and {len(lines) - most} more"]


@pytest.fixture
def comparison(dprof, folder, processes, ordinary):
    return Comparison(dprof, folder, processes, ordinary)


def verdicts(lines):
    """What stress-ng says, apart from its measurements. Numbers are masked, since they hold times and process ids."""
    return sorted({re.sub(r"0x[0-9a-f]+|\d[\d.]*", "N", re.sub(r"completed in .*", "completed", line)) for line in lines
                   if not re.match("stress-ng: (info|metrc):", line) or re.search("skip(ped|ping)|pass|fail|success", line)})


def check_stressor(comparison, name, settings, seconds=STRESSOR_PATIENCE_S, prefix=()):
    wanted, *options = settings.split()

    def results_of(done):
        lines = done.output.splitlines() + own_errors(done.errors)
        count = re.search(rf"\] {name} +(\d+) ", "\n".join(lines))
        # A stressor with several threads can go past its count.
        return {"operations": min(int(count[1]), int(wanted)) if count else 0, "messages": verdicts(lines)}

    comparison.check(["stress-ng", "--verify", "--metrics", "--seed", 1, "--timeout", seconds,
                      f"--{name}", 1, f"--{name}-ops", wanted, *options], results_of,
                     lambda bare: bare["status"] == 0 and bare["operations"] == int(wanted), prefix)


def cases_of(done):
    """From the name of each case to its results. There are none if Python died."""
    report, cases = done.place / "cases.xml", {}
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else []:
        result = next((tag for tag in ("error", "failure", "skipped") if case.find(tag) is not None), "passed")
        cases.setdefault(case.get("name"), []).append(result)
    return cases


@pytest.mark.parametrize("module", [*MODULES, *MORE_MODULES] if IS_LONG else MODULES)
def test_cpython(comparison, module):
    ignored = [] if IS_LONG else [f"--ignore={pattern}" for pattern in MODULES[module]]
    comparison.check([PYTHON, "-m", "test", "--verbose3", "--junit-xml", "cases.xml", *ignored, module], cases_of,
                     lambda bare: ["passed"] in bare.values(), patience_s=5 * PATIENCE_S)


if IS_LONG:
    STRESSORS |= MORE_STRESSORS | dict.fromkeys(ENDLESS_STRESSORS, "100")
    NETWORK_STRESSORS |= MORE_NETWORK_STRESSORS


@pytest.mark.parametrize("name", STRESSORS)
def test_stressors(comparison, name):
    check_stressor(comparison, name, STRESSORS[name], seconds=2 if name in ENDLESS_STRESSORS else STRESSOR_PATIENCE_S)


@pytest.mark.parametrize("name", NETWORK_STRESSORS)
def test_network_stressors(comparison, needs_root, name):
    check_stressor(comparison, name, NETWORK_STRESSORS[name], prefix=IN_OWN_NETWORK)
