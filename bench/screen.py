"""A program on a pseudo-terminal, and what it costs."""

import contextlib
import ctypes
import fcntl
import os
import pathlib
import re
import select
import struct
import subprocess
import termios
import time

import measure  # noqa: F401  (it puts the harness on the path)
from harness import words


def cpu_s(pid):
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value)


class Screen:
    """A program on an 80x24 pseudo-terminal whose output is read as fast as it comes."""

    def __init__(self, *command):
        self.master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self.start = time.monotonic()
        self.process = subprocess.Popen(
            words(["setsid", "--ctty", *command]), stdin=slave, stdout=slave, stderr=slave,
            env={**os.environ, "TERM": "xterm-256color", "LC_ALL": "C.UTF-8", "DEBUGINFOD_URLS": ""})
        os.close(slave)
        self.byte_count = 0

    def read(self):
        data = os.read(self.master, 1 << 16)
        self.byte_count += len(data)
        return data

    def age(self):
        return time.monotonic() - self.start

    def next_drawing(self):
        """Waits for a drawing and any that follows at once, and returns when the first came."""
        first, patience = None, 20
        while select.select([self.master], [], [], patience)[0]:
            self.read()
            first, patience = first or time.monotonic(), 0.15
        assert first, "nothing was drawn"
        return first

    def press(self, keys):
        """Returns the seconds until the screen has been drawn again. Ctrl-L makes sure that it is."""
        start = time.monotonic()
        os.write(self.master, keys.encode() + b"\x0c")
        return self.next_drawing() - start

    def shows(self, pattern):
        """Has the whole screen drawn again, and looks in that."""
        output, end = b"", time.monotonic() + 1
        os.write(self.master, b"\x0c")
        while select.select([self.master], [], [], max(end - time.monotonic(), 0))[0]:
            output += self.read()
        return re.search(pattern, output)

    def read_until(self, second, pattern=None):
        """Returns when the pattern appeared, in seconds from the start."""
        output = b""
        while (left := self.start + second - time.monotonic()) > 0:
            if select.select([self.master], [], [], left)[0]:
                output += self.read()
                if pattern and re.search(pattern, output):
                    return time.monotonic() - self.start
        assert not pattern, output[-2000:]
        return second

    def peak_mib(self):
        status = pathlib.Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024

    def quit(self):
        """Lets dprof finish its file."""
        self.process.terminate()
        while self.process.poll() is None:
            if select.select([self.master], [], [], 0.1)[0]:
                with contextlib.suppress(OSError):
                    self.read()
        os.close(self.master)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
