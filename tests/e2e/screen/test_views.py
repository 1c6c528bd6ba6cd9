"""Every view and key, in tmux, on a recording whose numbers are known."""

import json
import os
import random
import re

import pytest

import snapshot_format as fmt
from harness import SOURCE, WORKLOADS, Snapshot, run, wait_for
from suites import extra

MS = 10**6
LONG = ("std::vector<std::pair<int, long>, std::allocator<std::pair<int, long> > > company::product::"
        "storage::Table<std::pair<int, long>, 64ul>::scan_rows(std::pair<int, long> const&, unsigned long, "
        "std::function<bool (std::pair<int, long> const&)> const&) const")
TRUNK = ["libc.so.6!_start", "libc.so.6!boot", "main", "serve@src/serve.c:3"]
SIZES = pytest.mark.parametrize("size", [(80, 24), extra((200, 50))], ids=["80x24", "200x50"])


def write_server(path):
    """Four seconds. The main thread parses for two and then renders for two, at 50 and 90 ms a tick."""
    writer = fmt.Writer(name="server", command="server --flag", pids="10", host="example", kernel="6.1.0",
                        cpu="Example CPU", backend="perf", frequency_hz="499", collect="cpu,wall")
    for tick in range(40):
        if tick < 20:
            writer.add(TRUNK + ["parse@src/serve.c:5", "libc.so.6!memchr"], 30 * MS)
            writer.add(TRUNK + ["parse@src/serve.c:6"], 20 * MS)
        else:
            writer.add(TRUNK + ["render", "walk", "visit", "walk", "visit", "walk"], 60 * MS)
            writer.add(TRUNK + ["render", "walk", "libc.so.6!memchr"], 10 * MS)
            writer.add(TRUNK + ["render", "libdb.so.1!" + LONG], 20 * MS)
        writer.add(TRUNK + ["tidy", "deep", "speck"], MS // 10)
        writer.add(TRUNK + ["libc.so.6!epoll_wait"], (50 if tick < 20 else 10) * MS - MS // 10, state="sleeping", on="events")
        writer.add(["flush", "libc.so.6!fsync"], 100 * MS, "logger", 21, 20, "disk", "/var/log/app")
        writer.add(["pool", "libc.so.6!pthread_cond_wait"], 100 * MS, "pool", 12, 10, "sleeping", "futex")
        writer.tick()
    return writer.save(path)


@pytest.fixture
def replay(screen_dprof, terminal, folder):
    def open_replay(*options, size=(80, 24), path=None, environment=()):
        path = path or write_server(folder / "server.dprof")
        screen = terminal(["env", *environment, screen_dprof, "replay", path, *options], width=size[0], height=size[1])
        screen.until("REPLAY")
        return screen

    return open_replay


def pattern(text):
    return re.compile(text, re.S)


def selected(screen):
    """The text in reverse video."""
    return " ".join(re.sub(r"\x1b\[[\d;]*m", "", line) for line in screen.styled().splitlines()
                    if re.search(r"\x1b\[(\d+;)*7m", line))


def until_selected(screen, text):
    wait_for(lambda: text in selected(screen), screen.text)


def finish(screen):
    screen.press("F10")
    screen.until("exit status 0")


@SIZES
def test_tabs_and_resources(replay, size):
    screen = replay(size=size)
    for tab, expected in [("Threads", r"100.0% .* main"), ("Processes", r"100.0% .* 10  main"),
                          ("Modules", r"57.2% .* app\n.* libc.so.6\n.* libdb"),
                          ("Tree", r"100.0% .*\+3› serve"), ("Callers", r"42.8% .*▾ walk.*visit"),
                          ("Flame", r"▏serve *\n▏parse +▏render"), ("History", r"min 50%, mean 70%, max 90%"),
                          ("Lines", r"serve.c:6 +parse"), ("Addresses", r"0x\w+ +walk"), ("Functions", "42.8% .*walk")]:
        screen.press("Tab")
        screen.until(pattern(rf"\[{tab}\].*{expected}"))
    screen.press("2", "Tab", "Tab")
    screen.until(pattern(r"\[2 Wall\].*user 23%.*blocked 33%.*idle 43%.*\[Waits\].*33.3% .*disk +/var/log/app"))
    screen.press("/")
    screen.type("log/app")
    screen.press("Enter", "Enter", "Escape")
    screen.until(pattern(r"Only state disk; on /var/log/app.*100.0% .*fsync"))
    screen.press("Escape")
    screen.until("[Waits]")
    screen.press("BTab")
    screen.until(pattern(r"sleeping +pool"))
    screen.press("i")
    assert "pool" not in screen.until(pattern(r"not idle.*disk +logger"))
    screen.press("0")
    text = " ".join(screen.until("[0 Summary]").split())
    for fact in ["walk (app) takes 42.8% of the CPU time itself, mostly when called from visit", "server --flag",
                 "waiting for the disk on /var/log/app, in fsync called from flush", "example, Linux 6.1.0",
                 "Example CPU", "samples were lost", "stacks are truncated", "code without a name", "perf at 499 Hz"]:
        assert fact in text
    screen.press("1")
    screen.until("[1 CPU]")
    finish(screen)


@SIZES
def test_details_and_source(replay, folder, size):
    (folder / "moved/src").mkdir(parents=True)
    (folder / "moved/src/serve.c").write_text("\ufeffone\r\ntwo\n\tserve();\nfour\n\x1b[2Jmemchr();\nadd();\nseven")
    screen = replay("--source-dir", folder / "moved", size=size)
    screen.press("Enter")
    screen.until(pattern(r"Functions › walk.*49.9% .*called by.*49.9% .*render.*49.9% [^\n]*42.8% .*calls.*7.1% [^\n]*7.1% .*memchr"))
    screen.press("G", "Enter")
    screen.until(pattern(r"walk › memchr.*28.5% .*called by.*21.4% .*parse.*7.1% .*walk"))
    screen.press("Down", "s")
    screen.until(pattern(r" 1  one\n +2  two\n 100.0% +\S* +3      serve\(\);\n +4  four\n +21.4% [^\n]* 5  \\x1b\[2Jmemchr\(\);\n"
                         r" +14.3% [^\n]* 14.3% +6  add\(\);\n +7  seven"))
    until_selected(screen, "memchr();")
    screen.press("Escape")
    screen.until(pattern("memchr\n"))
    screen.press("Tab", "Tab", "Tab", "Down", "Enter")
    assert "walk" not in screen.until(pattern(r"Modules › libc.so.6.*28.5% .*memchr"))
    screen.press("s")
    screen.until("No lines for libc.so.6")
    finish(screen)


def test_a_source_file_that_is_missing_or_newer(record, replay, folder):
    source = folder / "steady.c"
    source.write_text((WORKLOADS / "sampling/steady.c").read_text())
    os.utime(source, (1e9, 1e9))
    run("gcc", "-O2", "-g", "-D_GNU_SOURCE", "-pthread", "-I", WORKLOADS / "sampling", source, "-o", folder / "steady")
    snapshot = record("--", "timeout", "0.7", folder / "steady", status=124)
    screen = replay("--view", "lines", path=snapshot.path)
    screen.press("Enter")
    assert "newer" not in screen.until(pattern(r"\d% +\d+ +BURN"))
    os.utime(source, (4e9, 4e9))
    screen.press("BSpace", "Enter")
    screen.until("This file is newer than steady")
    source.unlink()
    screen.press("BSpace", "Enter")
    screen.until(pattern(r"The file is missing; name its tree with --source-dir.*\d% +\d+ +(major|minor|chore)"))


@SIZES
def test_trees_fold(replay, size):
    screen = replay("--view", "tree", size=size)
    text = screen.until(pattern(r"over 0.5%.*\+3› serve.*49.9% [^\n]*42.8% .*↻ walk"))
    assert "tidy" not in text
    assert "visit" not in text
    assert "boot" not in text
    screen.press("f")
    screen.until(pattern(r"_start.*boot.*main.*serve"))
    screen.press("f", "r")
    screen.until(pattern(r"49.9% [^\n]*0.0% [^\n]*walk.*visit"))
    screen.press("+")
    screen.until(pattern(r"over 0.1%.*▸ tidy"))
    screen.press("/")
    screen.type("speck")
    until_selected(screen, "speck")
    screen.press("Escape")
    screen.until(lambda text: "speck" not in text)
    screen.press("-", "g", "Left")
    screen.until(lambda text: "render" not in text)
    screen.press("e")
    wait_for(lambda: re.search(r"42.8% .*42.8% .*walk", selected(screen)), screen.text)
    finish(screen)


def background_of(screen, name):
    before = screen.styled().rsplit("▏" + name, 1)[0]
    return re.findall(r"\[(4[0-7]|48;5;\d+)m", before)[-1]


@SIZES
def test_flame(replay, size):
    screen = replay("--view", "flame", size=size, environment=["TERM=tmux-256color"])
    line = next(line for line in screen.until("▏render").splitlines() if "▏render" in line)
    assert line.index("▏render") == round(size[0] * 1000 / 2804)
    assert background_of(screen, "parse") == background_of(screen, "render") != background_of(screen, "memchr")
    colour = background_of(screen, "walk")
    screen.press("/")
    screen.type("memchr")
    screen.until("matches 28.5%")
    screen.press("Enter", "n", "N", "BSpace", "Up", "Right", "Enter")
    text = screen.until(pattern(r"64.2% 1.80 s  render.*\n▏render"))
    assert "parse" not in text
    assert background_of(screen, "walk") == colour
    screen.press("Down", "d")
    screen.until("Flame › walk")
    screen.press("BSpace", "-")
    screen.until("▏parse")
    screen.press("I")
    screen.until(pattern(r"inverted.*\n[^\n]*▏memchr +▏parse +▏[^\n]*▏walk"))
    finish(screen)


@SIZES
def test_history_filters_every_view(replay, size):
    screen = replay(size=size)
    screen.press("v")
    screen.until(pattern(r"\[History\].*At 3.9 s: 90%.*logger \d+ +D{40}.*pool \d+ +·{40}"))
    screen.press("g", "v", *["Right"] * 19, "v")
    screen.until("Selected 0.0-2.0 s: min 50%, mean 50%, max 50%")
    screen.press("Tab", "Tab", "Tab")
    assert "render" not in screen.until(pattern(r"0.0-2.0 s.*\[Functions\].*59.9% .*memchr"))
    screen.press("t")
    assert "parse" not in screen.until(pattern(r"2.0-4.0 s.*66.6% .*walk"))
    screen.press("T")
    screen.until("0.0-2.0 s")
    screen.press("BSpace", "v", "+")
    screen.until(pattern(r"All 0.0-4.0 s.* 2.0 s ─"))
    screen.press("-", "g", "NPage", "PPage", "Right", "Enter")
    screen.until(pattern(r"0.1-0.2 s.*main 10, sleeping on events.*epoll_wait.*serve +serve.c:3.*logger 21, disk on /var/log/app"))
    screen.press("BSpace", "G", "Down", "Enter")
    assert "logger" not in screen.until(pattern(r"main 10, running\n +walk[^\n]*\n +visit"))
    screen.press("BSpace", "]")
    screen.until("There is no later mark")
    finish(screen)


def test_a_replay_plays_to_its_end(replay):
    screen = replay()
    screen.press("Space")
    screen.until("PLAYING")
    assert "parse" not in screen.until(pattern(r"REPLAY 00:04  3\.\d-4.0 s"))
    screen.press("c")
    screen.until(pattern("all time.*parse"))


@SIZES
def test_filters_search_and_names(replay, size):
    screen = replay(size=size)
    text = screen.until(pattern(r"42.8% [^\n]*    ▆▆▆▆ +walk.*14.3% [^\n]*▆▆▆▆     +parse"))
    assert re.search(r"Table<…>::scan_rows\(…\) const|Table::scan_rows", text)
    screen.press("/")
    screen.type("SCAN")
    screen.until("Nothing here matches")
    screen.press("C-u")
    screen.type("scan_r")
    screen.press("Enter", "=")
    assert LONG.replace(" ", "") in "".join(screen.until("Full name").split())
    screen.press("q", "I")
    screen.until("SELF▲")
    screen.press("I", "BSpace", "2")
    for typed, expected, absent in [("rend|pars", "stacks through rend|pars", "fsync"), ("thread:logger", "100.0% .*fsync", "walk"),
                                    ("pid:20", "process 20.*fsync", "pool"), ("module:libdb", "100.0% .*scan_rows", "memchr"),
                                    ("state:running walk", "85.7% .*walk", "parse")]:
        screen.press("\\", "C-u")
        screen.type(typed)
        screen.press("Enter")
        assert absent not in screen.until(pattern("Only .*" + expected.replace("|", r"\|") + ".*q quit"))
    screen.press("\\")
    screen.type("(")
    screen.press("Enter")
    screen.until("no regular expression")
    screen.press("Escape")
    screen.until("q quit")
    screen.press("BSpace")
    screen.until(lambda text: "Only" not in text and "fsync" in text)
    finish(screen)


def test_the_selection_stays_on_its_row(replay):
    screen = replay()
    screen.press("Down")
    until_selected(screen, "memchr")
    for key, shown in [("t", "0.0-1.0 s"), ("t", "1.0-2.0 s"), ("t", "2.0-3.0 s"), ("2", "[2 Wall]")]:
        screen.press(key)
        screen.until(shown)
        assert "memchr" in selected(screen)


def test_mouse(replay):
    screen = replay(environment=["TERM=xterm-256color"])
    screen.click("parse")
    until_selected(screen, "parse")
    screen.click("parse")
    screen.click("Esc back")
    screen.until("[Functions]")
    screen.mouse(64, 10, 10)
    until_selected(screen, "walk")
    screen.click("TOTAL")
    screen.until("TOTAL▼")
    screen.click("History")
    screen.until("[History]")
    screen.mouse(0, 17, 8)
    screen.until("At 0.0 s: 50%")
    screen.click("Flame")
    screen.click("parse")
    screen.until("35.7% 1.00 s  parse")
    screen.click("2 Wall")
    screen.until("[2 Wall]")


@pytest.mark.parametrize("environment, allowed", [
    (["TERM=xterm"], r"[0-7]|[34][0-79]"), (["TERM=xterm-256color", "NO_COLOR=1"], "[0-7]|39|49"), (["TERM=vt100"], "[0-7]|39|49")])
def test_colours_stay_within_the_terminal(replay, environment, allowed):
    screen = replay("--view", "flame", environment=environment)
    screen.until("render")
    codes = {code for codes in re.findall(r"\x1b\[([\d;]+)m", screen.styled()) for code in codes.split(";")}
    assert all(re.fullmatch(allowed, code) for code in codes), codes
    assert "44" in codes or "7" in codes, codes


def test_every_view_in_ascii(replay):
    screen = replay("--metric", "wall", environment=["LC_ALL=C"])
    for tab in "Threads Waits Processes Modules Tree Callers Flame History Lines Addresses".split():
        screen.press("Tab")
        text = screen.until(f"[{tab}]")
        assert text.isascii()
        assert "\\x" not in text


def test_hostile_names_stay_text_in_every_view(replay, folder):
    name, writer = "函\x1b[2J\n\udcff;<\"", fmt.Writer(name="x")
    writer.add([f"{name}!{name}@{name}:1"], 50 * MS, name)
    writer.add([f"{name}!{name}@{name}:1"], 50 * MS, name, state="io-wait", on=name + "/")
    writer.tick()
    screen = replay("--metric", "wall", path=writer.save(folder / "made"), size=(200, 50))
    for keys, title in [*((["Tab"], f"[{tab}]") for tab in "Threads Waits Modules Tree Callers Flame History".split()),
                        (["Enter"], "at the cursor"), (["Down", "s"], "missing"), (["0"], "[0 Summary]")]:
        screen.press(*keys)
        text = screen.until(title)
        assert "函\\x1b[2J\\x0a\\xff;<\"" in text
        assert "REPLAY" in text


def test_a_metric_in_bytes_works_in_every_view(replay, folder):
    writer = fmt.Writer(name="heap", collect="cpu")
    for tick in range(20):
        writer.add(["main", "leak"], 1024, metric=fmt.GROWTH_BYTES)
        writer.add(["main", "cache"], 2048 if tick < 10 else -2048, metric=fmt.GROWTH_BYTES)
        writer.tick()
    screen = replay(path=writer.save(folder / "heap"))
    screen.press("2")
    screen.until("to get them, collect with `-c cpu,wall`")
    screen.press("3")
    assert "cache" not in screen.until(pattern(r"\[3 Memory\].*Live heap 20.0 KiB.*20.0 KiB [^\n]*▂[^\n]*▆ +leak"))
    screen.press("v")
    screen.until("min 3.00 KiB, mean 20.5 KiB, max 30.0 KiB")
    screen.press("m")
    screen.until(pattern(r"Heap growth.*min -10.0 KiB/s, mean 10.0 KiB/s, max 30.0 KiB/s"))
    screen.press("BTab")
    screen.until("100.0% 20.0 KiB  leak")


def test_history_marks_an_estimate_as_other_views_do(replay):
    screen = replay("--metric", "live-bytes", "--view", "history", path=SOURCE / "tests/data/version-1-memory.dprof")
    screen.until(pattern(r"Live heap 905 B, estimated.*\[History\]"))


@pytest.mark.parametrize("name, metric", [("waits", "wall"), *(extra(*case) for case in [
    ("memory", "live-bytes"), ("io-locks", "io-time"), ("io-locks", "lock-wait"), ("calls", "call-time")])])
def test_each_view_exports_the_rows_of_its_report(dprof, replay, folder, name, metric):
    """A tree or an outline has the rows that show, and the screen may sort by another column."""
    snapshot = Snapshot(dprof, SOURCE / f"tests/data/version-1-{name}.dprof")
    screen = replay("--metric", metric, path=snapshot.path, size=(200, 50))
    titles = re.search(r"\[Functions\](.*)", screen.until("[Functions]"))[1].split()
    assert "History" in titles
    for title in titles:
        screen.press("Tab", "x", "C-u")
        screen.type(f"{title}.json\n")
        screen.until(f"Wrote {title}.json")
        shown = json.loads((folder / f"{title}.json").read_text())
        reported = snapshot.report(shown["view"], "--metric", shown["metric"])
        assert shown["total"] == reported["total"]
        if title not in ("Tree", "Callers", "Flame", "Deadlocks"):
            assert sorted(map(str, shown["rows"])) == sorted(map(str, reported["rows"])), title
    finish(screen)


def test_reports_of_the_new_views(dprof, folder):
    snapshot = Snapshot(dprof, write_server(folder / "server.dprof"))
    assert {(row["state"], row["waits_on"]): row["total"] for row in snapshot.rows("waits")} == {
        ("running", ""): 2804 * MS, ("sleeping", "events"): 1196 * MS, ("disk", "/var/log/app"): 4000 * MS,
        ("sleeping", "futex"): 4000 * MS}
    assert snapshot.report("functions", "--module", "libc")["total"] == 800 * MS
    assert snapshot.report("functions", "--metric", "wall", "--process", 20)["total"] == 4000 * MS
    assert [row["function"] for row in snapshot.rows("stacks", "--state", "disk")] == [
        "logger 21, disk on /var/log/app", "fsync", "flush"]


KEYS = ("Tab Tab Tab BTab Up Down Down Left Right PPage NPage g G Enter Enter Enter BSpace < > I Space c z ? ! C-l "
        "0 1 2 2 3 m d s = / n N \\ i e f r + - t T v M [ ] p o a : C-u").split()


@pytest.mark.extra
@pytest.mark.parametrize("seed", [1, 2])
def test_random_keys_clicks_and_sizes(replay, screen_dprof, terminal, build, seed):
    screen = replay() if seed == 1 else terminal([screen_dprof, "top", "--", build("waits"), "zoo"])
    screen.until("q quit")
    chance = random.Random(seed)
    for width, height in [(1, 1), (2, 40), (200, 50), (30, 3), (45, 9), (17, 5), (80, 24), (72, 11), (41, 14)] * 4:
        screen.resize(width, height)
        for _ in range(6):
            screen.press(*chance.choices(KEYS, k=8))
            screen.mouse(chance.choice([0, 0, 64, 65]), chance.randrange(width), chance.randrange(max(height - 1, 1)))
    screen.resize(120, 30)
    screen.press("C-u", "Enter", "1", "Tab")
    text = screen.until(lambda text: text.splitlines()[29:] and "q quit" in text.splitlines()[29])
    assert len(text.splitlines()[0]) == 119
    screen.press("q", "e")
    screen.until("exit status 0")
