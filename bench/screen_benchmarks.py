"""The screen on a very large profile, on a slow link, and on a terminal that stalls."""

import os
import shlex
from statistics import mean

from measure import DPROF, at_most, estimate, running, show
from harness import BUILD, Processes, Snapshot
from screen import Screen, cpu_s

VIEWS = ["Functions", "Threads", "Modules", "Tree", "Callers", "Flame", "History", "Lines", "Addresses"]
# What is pressed in each view; each list ends where it began, and then goes on to the next view.
KEYS = {
    "Functions": ["j", "G", "g", ">", ">", ">", ">", ">", "I", "I", "\n", "j", "\x7f", "g", "/", "7", "\n", "n", "\x7f",
                  "s", "\x7f", "0", "1"],
    "Threads": ["j", "\n", "\x7f"],
    "Modules": ["\n", "\x7f"],
    "Tree": ["j", "e", "r", "r", "+", "-", "g"],
    "Callers": ["l", "h", "G", "g"],
    "Flame": ["j", "\n", "\x7f", "I", "I", "/", "7", "\n", "\x7f"],
    "History": ["h", "+", "-", "\n", "\x7f"],
    "Lines": ["G", "g"],
    "Addresses": ["G", "g"],
}


def large_profile(_folder):
    """It is replayed from a live pipe, over all time, so each refresh has all of it to sum."""
    screen = Screen("bash", "-c", f"exec {shlex.quote(str(DPROF))} replay - --max-memory 2G "
                                  f"< <({shlex.quote(str(BUILD / 'bench/large-profile'))})")
    presses, refreshes = {}, {}
    try:
        while not screen.shows(rb"LIVE 0(3:[2-5]|[4-9])"):
            assert screen.age() < 120
        screen.press("c")
        for view in VIEWS:
            screen.next_drawing()
            start_s = cpu_s(screen.process.pid)
            for _ in range(3):
                screen.next_drawing()
            refreshes[view] = (cpu_s(screen.process.pid) - start_s) / 3 * 1000
            screen.press("\t")
        screen.press(" ")
        for _ in range(5):
            for view in VIEWS:
                for index, key in enumerate(KEYS[view] + ["\t"]):
                    presses.setdefault((view, index, key), []).append(1000 * screen.press(key))
    finally:
        screen.close()
    ranked = sorted(presses, key=lambda press: -mean(presses[press]))
    if os.environ.get("VERBOSE"):
        print(*(f"{press}: {mean(presses[press]):.0f}" for press in ranked[:45]), refreshes, sep="\n")
    (view, _, key), slowest = ranked[0], estimate(presses[ranked[0]])
    show(f"Slowest of {len(ranked)} key presses, on a million stacks", f"{slowest.mean:.0f} ms", "",
         f"{slowest:.0f} ms, for {key!r} in {view}; the median is {mean(presses[ranked[len(ranked) // 2]]):.0f} ms",
         "50 ms", at_most(slowest, 50))
    view = max(refreshes, key=refreshes.get)
    show("Slowest refresh of any view, on a million stacks", f"{refreshes[view]:.0f} ms", "",
         f"{refreshes[view] / 10:.1f}% of its second, in {view}", "10%", at_most(estimate([refreshes[view]]), 100))


def traffic(_folder):
    with Processes() as processes:
        screen, rates = Screen(DPROF, "top", "-p", running("redis-server", processes).pid), {}
        try:
            screen.read_until(3)
            for view in VIEWS:
                before = screen.byte_count
                screen.read_until(screen.age() + 4)
                rates[view] = (screen.byte_count - before) / 4
                screen.press("\t")
        finally:
            screen.close()
    view = max(rates, key=rates.get)
    show("Traffic of a steady 80×24 screen, redis-server", f"{rates['Functions']:.0f} B/s", "",
         f"at most {rates[view]:.0f} B/s, in {view}", "4,000 B/s", at_most(estimate([rates[view]]), 4000))


def stalled_terminal(folder):
    """Ctrl-S holds the output back, so that dprof blocks in its next write."""
    with Processes() as processes:
        screen = Screen(DPROF, "top", "-d", 14, "-o", folder / "out", "-p", running("sqlite3", processes).pid)
        try:
            screen.read_until(2)
            os.write(screen.master, b"\x13")
            screen.read_until(2.5)
            before = screen.byte_count
            screen.read_until(12)
            assert screen.byte_count == before
            os.write(screen.master, b"\x11")
            screen.read_until(20, rb"ENDED")
            screen.read_until(screen.age() + 1)
        finally:
            screen.close()
    info = Snapshot(DPROF, folder / "out").info("--from", "3s", "--to", "12s")
    expected = info["frequency_hz"] * info["duration_ns"] / 1e9
    show("Samples while the terminal stalls for 10 s", f"{info['samples']:,}", "",
         f"{info['lost']} lost; {100 * info['samples'] / expected:.0f}% of a full core's", "none lost",
         "MISSED" if info["lost"] or info["samples"] < 0.9 * expected else "met")
