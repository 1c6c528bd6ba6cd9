"""The real screen, in tmux."""

import os
import pathlib
import re
import shutil
import signal

import pytest

import snapshot_format as fmt
from harness import SOURCE, Snapshot, clock, run, state_of, wait_for
from reruns import statistical
from suites import extra

STORED = SOURCE / "tests/data/version-1.dprof"


def table(text):
    """The lines between the headings and the footer."""
    lines = text.splitlines()
    start = next((i for i, line in enumerate(lines) if re.search("[▼▲]", line)), len(lines))
    return [line for line in lines[start + 1:-1] if line.strip()]


def names(text):
    return [line.split()[-2] for line in table(text)]


def samples(text):
    return int(re.search(r"([\d,]+) samples", text)[1].replace(",", ""))


def dprof_pid(screen):
    shell = screen.value("pane_pid")
    return int(wait_for(lambda: run("pgrep", "-P", shell, "-x", "dprof", status=None).stdout))


@pytest.fixture
def live(dprof, terminal, steady):
    screen = terminal([dprof, "top", "-p", steady.pid])
    screen.until(lambda text: "minor" in text and "chore" in text and clock(text) >= 1)
    return screen


@pytest.mark.timed
def test_views(live, steady):
    text = live.text()
    assert re.match(rf" steady {steady.pid}  3 threads +LIVE 00:\d\d  last 10 s  \w+ \d+ Hz", text)
    assert re.search(r"CPU +\d+% [▁-█]", text)
    assert names(text)[0] == "major"
    for tab, expected in [("Threads", r"worker.*\n.*helper.*\n +0.0% .* steady"),
                          ("Modules", r"steady +\S*/steady"),
                          ("Tree", r" work .*\n.* major "),
                          ("Callers", r"▾ major .*\n.* work "),
                          ("Flame", r"▏major +▏minor"),
                          ("History", r"worker \d+ .*\n helper"),
                          ("Lines", r"steady.c:\d+ +major"),
                          ("Addresses", r"0x\w+ +major +steady.c:\d+"),
                          ("Functions", "major")]:
        live.press("Tab")
        assert re.search(expected, live.until(f"[{tab}]")), live.text()
    live.press("BTab")
    live.until("[Addresses]")
    live.press("q")
    assert live.until("exit status 0").strip() == "exit status 0"
    assert live.value("alternate_on") == "0"
    assert steady.poll() is None


def test_one_thread_alone(live):
    live.press("Tab", "Down", "Enter")
    text = live.until("thread helper")
    assert names(text)[0] == "chore"
    assert "major" not in text
    live.press("Escape")
    live.until("[Threads]")
    live.press("BTab")
    live.until("major")


@pytest.mark.parametrize("view, offers_range", [("functions", True), ("leaks", False)])
def test_the_footer_offers_a_range_only_where_it_applies(dprof, terminal, build, view, offers_range):
    screen = terminal([dprof, "top", "--view", view, "--", build("steady")], width=200)
    footer = screen.until(lambda text: "LIVE" in text and "quit" in text).rstrip().splitlines()[-1]
    assert "quit" in footer
    assert ("c all time" in footer) == offers_range


def test_freeze_restart_and_range(live):
    live.press("Space")
    frozen = live.until("FROZEN")
    live.press("Tab", "BTab", "c")
    assert table(live.until("all time  ")) == table(frozen) != []
    live.press("Space")
    later = live.until(lambda text: "LIVE" in text and clock(text) >= clock(frozen) + 2)
    live.press("z")
    assert samples(live.until("since 00:")) < samples(later)


@pytest.mark.extra
def test_recent_forgets_what_all_time_keeps(dprof, terminal, build):
    screen = terminal([dprof, "top", "--", "sh", "-c", f"{build('inlined')}; sleep 60"])
    screen.until("innermost")
    screen.until("used no CPU time in this range")
    screen.press("c")
    screen.until("innermost")
    screen.press("q", "e")
    screen.until("exit status 0")


def test_sorting_scrolling_and_folding(dprof, terminal):
    screen = terminal([dprof, "replay", STORED], height=13)
    assert names(screen.until("REPLAY"))[:3] == ["sixty", "thirty", "ten"]
    everything = sorted(row["function"] for row in Snapshot(dprof, STORED).rows())
    screen.press(">", ">", ">")
    assert names(screen.until("FUNCTION▲")) == everything[:7]
    screen.press("G")
    screen.until(lambda text: names(text) == everything[-7:])
    screen.press("g")
    screen.until(lambda text: names(text) == everything[:7])
    screen.press("NPage")
    screen.until(lambda text: names(text) == everything[1:8])
    screen.press("I")
    assert names(screen.until("FUNCTION▼"))[0] == everything[-1]

    screen.press("Tab", "Tab", "Tab")
    screen.until("sixty")
    screen.press("Left")
    assert "sixty" not in screen.until("▸ +2› work")
    screen.press("Right")
    screen.until("sixty")


def test_help_matches_the_manual(dprof, terminal):
    """The key m is left out, since it needs a resource with several metrics."""
    screen = terminal([dprof, "top", "--", "sleep", 60], width=100, height=70)
    screen.until("LIVE")
    screen.press("?")
    keys = re.findall(r"^ (\S.*?)  ", screen.until("[truncated]").split("› Help", 1)[1].split("\n\n")[0], re.M)
    manual = (SOURCE / "man/dprof.1").read_text().split(".Sh KEYS")[1].split(".Sh ")[0]
    for markup, plain in [("\\&", ""), ("Ic ", ""), (" ,", ","), ("\\e", "\\")]:
        manual = manual.replace(markup, plain)
    assert len(keys) > 30
    assert keys == [key for key in re.findall(r"^\.It (.*)", manual, re.M) if key != "m"]
    screen.press("q", "q", "e")
    screen.until("exit status 0")


@pytest.mark.timed
def test_data_stays_when_the_target_exits(live, steady):
    steady.kill()
    text = live.until("EXITED")
    assert "all time" in text
    assert names(text)[0] == "major"
    assert "freeze" not in text


def test_save_and_record_while_watching(dprof, terminal, steady, folder):
    screen = terminal([dprof, "top", "-p", steady.pid, "-d", 1, "-o", "out.dprof"])
    shown = screen.until("ENDED")
    screen.press("w")
    saved = Snapshot(dprof, folder / re.search(r"Saved (\S+)", screen.until("Saved"))[1])
    screen.press("q")
    screen.until("open it with: dprof replay out.dprof")
    recorded = Snapshot(dprof, folder / "out.dprof")
    assert saved.path.stat().st_mode & 0o777 == 0o600
    assert saved.info()["complete"]
    for view in "addresses", "tree", "threads", "history":
        assert saved.report(view) == recorded.report(view)
    assert table(terminal([dprof, "replay", "out.dprof"]).until("REPLAY")) == table(shown) != []


@pytest.mark.parametrize("answer", ["e", "l"])
def test_quitting_asks_about_the_command(dprof, terminal, build, folder, answer):
    script = f"echo $$ > pid; printf '\\033[2Jnoise'; exec {build('steady')}"
    screen = terminal(["env", f"TMPDIR={folder}", dprof, "top", "--", "sh", "-c", script])
    assert "noise" not in screen.until("major")
    pid = int((folder / "pid").read_text())
    screen.press("o")
    screen.until("\\x1b[2Jnoise")
    screen.press("o", "q")
    screen.until("still running")
    screen.press(answer)
    text = screen.until("exit status 0")
    assert "noise" in pathlib.Path(re.search(r"output is in (\S+)", text)[1]).read_text()
    if answer == "e":
        wait_for(lambda: state_of(pid) in (None, "Z"))
    else:
        assert f"left running as process {pid}" in text
        assert state_of(pid) == "S"
        os.kill(pid, signal.SIGKILL)


@pytest.mark.extra
@pytest.mark.timed
def test_losses_show_on_screen(live, needs_perf):
    pid = dprof_pid(live)
    os.kill(pid, signal.SIGSTOP)
    run("sleep", 2)
    os.kill(pid, signal.SIGCONT)
    text = live.until(lambda text: re.search(r"[\d,]+ lost \(\d", text))
    with statistical():
        assert 60 < int(re.search(r"CPU +(\d+)%", text)[1]) < 140
    assert names(text)[0] == "major"


def test_a_program_that_changes_phase(dprof, terminal, record, build):
    snapshot = record("--", build("phases"))
    screen = terminal([dprof, "replay", snapshot.path, "--view", "history"])
    steps = int(snapshot.info()["duration_ns"] * 0.3 / 1e8)
    for keys, present, absent in [(["g", "v", *["Right"] * steps], "first_half", "second_half"),
                                  (["G", "v", *["Left"] * steps], "second_half", "first_half")]:
        screen.until("[History]")
        screen.press(*keys, "v", "Tab", "Tab", "Tab")
        assert absent not in screen.until(re.compile(rf"\[Functions\].*{present}", re.S))
        screen.press("v")


@pytest.mark.timed
@pytest.mark.parametrize("backend", ["perf", extra("ptrace")])
def test_pauses_and_marks_are_kept(dprof, terminal, steady, folder, needs_perf, backend):
    screen = terminal([dprof, "top", "--backend", backend, "--paused", "-p", steady.pid, "-o", "out"])
    assert samples(screen.until(lambda text: clock(text, "PAUSED") >= 1 and "p starts it" in text)) == 0
    screen.press("M", "p")
    began = clock(screen.until(lambda text: "LIVE" in text and "major" in text))
    screen.until(lambda text: clock(text) >= began + 1)
    screen.press("M", "p")
    paused = clock(screen.until("PAUSED"))
    screen.until(lambda text: clock(text) >= paused + 2)
    screen.press("q")
    screen.until("exit status 0")
    snapshot = Snapshot(dprof, folder / "out")
    info = snapshot.info()
    first, second = info["marks_ns"]
    with statistical():
        assert info["duration_ns"] - info["paused_ns"] == pytest.approx(second - first, abs=0.15e9)
        assert snapshot.report("functions", "--metric", "wall")["total"] == pytest.approx(3 * (second - first), rel=0.2)
    assert {row["value"] for row in snapshot.rows("history") if row["end_ns"] < first} == {0}
    assert {row["value"] for row in snapshot.rows("history") if row["start_ns"] > second + 0.2e9} == {0}
    replay = terminal([dprof, "replay", "out", "--view", "history"])
    replay.until(re.compile("paused for .*M1.*M2", re.S))
    replay.press("g", "]")
    replay.until(f"At {first // 10**8 / 10:.1f} s")


def test_a_paused_command_is_followed_to_its_end(dprof, terminal, build, folder):
    screen = terminal([dprof, "top", "--paused", "--", "sh", "-c",
                       f"until [ -e go ]; do sleep 0.05; done; {build('inlined')}; echo done; until [ -e end ]; do sleep 0.05; done"])
    screen.until("PAUSED")
    screen.press("p")
    screen.until("LIVE")
    (folder / "go").touch()
    screen.until("innermost")
    screen.press("p")
    screen.until("PAUSED")
    (folder / "end").touch()
    screen.until("EXITED")


@pytest.mark.parametrize("command", [[], ["top"]])
def test_the_picker(dprof, terminal, build, processes, folder, needs_attach, command):
    """The copy has a path that no other test's process has."""
    steady = processes.start_ready(shutil.copy(build("steady"), folder))
    screen = terminal([dprof, *command], width=200)
    text = screen.until(re.compile(rf"\d\d\.\d% .* {steady.pid} .*steady"))
    shares = [float(share) for share in re.findall(r"^ *([\d.]+)% ", text, re.M)]
    assert len(shares) > 1
    assert shares == sorted(shares, reverse=True)
    screen.type("/" + steady.args[0])
    screen.until(lambda text: len(table(text)) == 1)
    screen.press("Enter")
    screen.until(re.compile(rf"steady {steady.pid} .*major", re.S))


@pytest.mark.extra
@pytest.mark.timed
def test_a_stalled_terminal_loses_no_samples(dprof, terminal, steady, folder, needs_perf):
    screen = terminal([dprof, "top", "-p", steady.pid, "-o", "out"])
    screen.until("major")
    screen.press("C-s")
    snapshot = Snapshot(dprof, folder / "out")
    snapshot.wait_until_longer_than(clock(screen.text()) + 4)
    with statistical():
        assert clock(screen.text()) + 2 <= snapshot.info()["duration_ns"] / 1e9
    assert snapshot.info()["lost"] == 0
    screen.press("C-q")
    assert "lost" not in screen.until(lambda text: clock(text) >= 4)


def test_ascii_without_utf8(dprof, terminal):
    text = terminal(["env", "LC_ALL=C", "NO_COLOR=1", dprof, "replay", STORED]).until("sixty")
    assert text.isascii()
    assert "####" in text


@pytest.mark.parametrize("kind, expected", [("nonesuch", "is unknown here"), ("dumb", "can't move the cursor")])
def test_unusable_terminal(dprof, terminal, folder, kind, expected):
    screen = terminal(["env", f"TERM={kind}", dprof, "top", "--", "touch", "ran"], width=200)
    assert expected in screen.until("exit status 1")
    assert not (folder / "ran").exists()


def test_hostile_names_keep_their_columns(dprof, terminal, folder):
    (folder / "made").write_bytes(fmt.snapshot(fmt.one_function("函\x1b[2J\n".encode() + b"\xff")))
    lines = terminal([dprof, "replay", "made"], width=100).until("REPLAY").splitlines()
    assert lines[5].count("函\\x1b[2J\\x0a\\xff") == 2
    assert lines[5].rindex("函") + 1 == lines[4].index("MODULE")


def test_a_screen_is_not_written_piece_by_piece(dprof, terminal):
    screen = terminal([dprof, "replay", STORED])
    screen.until("sixty")
    counts = pathlib.Path(f"/proc/{dprof_pid(screen)}/io").read_text()
    assert int(re.search(r"syscw: (\d+)", counts)[1]) < 24


@pytest.mark.extra
def test_waiting_for_a_screen_outlasts_a_stall_in_its_drawing(dprof, terminal):
    stall = ["strace", "-o", "/dev/null", "-e", "trace=write", "-e", "inject=write:delay_exit=100000"]
    screen = terminal([*stall, dprof, "replay", STORED])
    assert screen.until("REPLAY").splitlines()[-1].endswith("q quit")


@pytest.mark.parametrize("prefix", ["", "trap '' HUP; "], ids=["with SIGHUP", "without"])
def test_terminal_goes_away(dprof, terminal, steady, folder, prefix):
    screen = terminal(f"{prefix}{dprof} top -p {steady.pid} -o out; exit")
    screen.until("major")
    pid = dprof_pid(screen)
    screen.hang_up()
    wait_for(lambda: state_of(pid) in (None, "Z"))
    assert Snapshot(dprof, folder / "out").info()["complete"]
    assert steady.poll() is None


def test_suspend_and_resume(dprof, terminal, steady):
    screen = terminal("PS1='prompt> ' bash --norc")
    screen.until("prompt>")
    screen.press(f"{dprof} top --backend ptrace -p {steady.pid}", "Enter")
    screen.until("major")
    screen.press("C-z")
    screen.until("Stopped")
    assert screen.value("alternate_on") == "0"
    assert "t" not in {state_of(tid) for tid in os.listdir(f"/proc/{steady.pid}/task")}
    screen.press("fg", "Enter")
    screen.until("LIVE")
    screen.press("Tab")
    screen.until("[Threads]")


def test_record_shows_a_status_line(dprof, terminal, steady):
    screen = terminal(f"trap : INT; {dprof} record -p {steady.pid} -o out")
    screen.until(lambda text: clock(text, "recording") >= 1 and re.search(r", [\d,]+ samples", text))
    screen.press("C-c")
    text = screen.until("exit status 0")
    assert "open it with: dprof replay out" in text
    assert "recording" not in text


def test_record_leaves_the_terminal_to_its_command(dprof, terminal):
    script = 'trap "printf caught," INT; printf "Sure? "; until read answer; do :; done; exit 5'
    screen = terminal(f"trap : INT; {dprof} record -o out -- sh -c '{script}'")
    screen.until("Sure?")
    run("sleep", 1.2)
    assert "Sure?" in screen.text()
    for count in 1, 2, 3:
        screen.press("C-c")
        screen.until(lambda text: text.count("caught,") == count)
        run("sleep", 0.2)
    screen.press("y", "Enter")
    screen.until("exit status 5")


def test_interrupting_a_pipeline_still_gives_the_report(dprof, terminal, steady):
    screen = terminal(f"trap : INT; {dprof} record -p {steady.pid} -o - | {dprof} report - --limit 3")
    screen.until("reading")
    screen.press("C-c")
    assert "major" in screen.until("exit status 0")


def test_a_range_is_named_and_saved_as_an_excerpt(dprof, terminal, folder):
    (folder / "cut").write_bytes(STORED.read_bytes() + b"junk")
    screen = terminal(["env", "LINES=50", dprof, "replay", "cut", "--from", "200ms", "--to", "500ms"])
    assert "q quit" in screen.until("0.2-0.5 s").splitlines()[23]
    screen.press("w")
    info = Snapshot(dprof, folder / re.search(r"Saved (\S+)", screen.until("Saved"))[1]).info()
    assert not info["complete"]
    assert info["duration_ns"] == 3 * 10**8
    assert "this is an excerpt" in " ".join(info["notices"])


def test_snapshot_never_goes_to_a_terminal(dprof, terminal):
    assert "is binary" in terminal([dprof, "record", "-o", "-", "--", "true"]).until("exit status 1")


@pytest.mark.extra
def test_redis(dprof, terminal, processes, needs_attach):
    server, port = processes.start_redis()
    run("redis-benchmark", "-p", port, "-t", "set", "-n", 50000, "-r", 50000, "-P", 32)
    processes.load_redis(port, "-c", 4, "keys", "*99")
    terminal([dprof, "top", "-p", server.pid]).until(lambda text: "keysCommand" in text and "dictNext" in text)
