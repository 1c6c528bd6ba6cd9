"""Exports, as their real consumers read them."""

import collections
import csv
import functools
import http.server
import io
import json
import re
import shutil
import threading
import xml.etree.ElementTree

import pytest

import snapshot_format as fmt
from harness import BUILD, IS_ROOT, Snapshot, run, wait_for

CSS = "css selector"
HOSTILE_NAMES = ["=1+1", "@cmd", "-2+3", 'a;b,"c"', "\x1b[31mred\nline\x9b", "函数\u202e", "bad\udcff", "\ufffe\uffff",
                 "]]></script><script>window.hacked=1</script>", "<img src=x onerror='window.hacked=1'>&amp;"]


@pytest.fixture(scope="module")
def browser():
    """The core suite reads this file without selenium."""
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ["headless", "disable-quic", "no-first-run", "disable-background-networking", "disable-component-update",
                 "disable-sync", "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "window-size=1200,800",
                 "enable-unsafe-swiftshader", *["no-sandbox"] * IS_ROOT]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(service=webdriver.chrome.service.Service(shutil.which("chromedriver")), options=options) as opened:
        yield opened


@pytest.fixture
def known(dprof, folder):
    """Its total is 1 s."""
    writer = fmt.Writer(name="shop", pids="10")
    writer.add(["main", "parse", "libz.so!inflate"], 300_000_000)
    writer.add(["main", "parse"], 100_000_000)
    writer.tick()
    writer.add(["main", "render", "render", "libz.so!deflate"], 350_000_000, thread="painter", tid=11)
    writer.add(["main", "commit"], 250_000_000)
    writer.tick()
    return Snapshot(dprof, writer.save(folder / "known.dprof"))


def export(snapshot, name, *options):
    snapshot.output("export", "-o", snapshot.path.with_name(name), *options)
    return snapshot.path.with_name(name)


def pprof(path, *options):
    return run("go", "tool", "pprof", "-symbolize=none", *options, path, timeout=300).stdout


def pprof_top(path, unit, *options):
    text = pprof(path, "-top", "-nodefraction=0", f"-unit={unit}", *options)
    rows = re.findall(r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(.*?)(?: \((?:partial-)?inline\))?$", text, re.M)
    return int(re.search(r"of (\d+)\w* total", text)[1]), {name: (int(own), int(total)) for own, total, name in rows}


@pytest.mark.extra
@pytest.mark.parametrize("metric, unit", [("cpu", "ns"), ("wall", "ns"), ("alloc-bytes", "B"), ("io-count", "count")])
def test_pprof_shows_what_the_report_does(record, metric, unit):
    snapshot = record("--", "sqlite3", ":memory:", "with recursive n(i) as (select 1 union all select i + 1 from n "
                      "where i < 700000) select count(distinct hex(randomblob(8))) from n")
    report = snapshot.report("functions", "--metric", metric)
    total, functions = pprof_top(export(snapshot, "out.pb.gz", "--metric", metric), unit)
    assert total == report["total"] > 0
    names = collections.Counter(row["function"] for row in report["rows"])
    assert set(functions) == set(names)
    for row in report["rows"]:
        assert names[row["function"]] > 1 or functions[row["function"]] == (row["self"], row["total"])


def test_a_sliver_leaves_the_flame_graph_well_formed(dprof):
    svg = run(dprof, "export", "-", "--format", "svg", input="main;a 10000\nmain;b 5\n").stdout
    assert "<0.1%, 5: b" in [title.text for title in xml.etree.ElementTree.fromstring(svg).findall(".//{*}title")]


@pytest.mark.extra
def test_pprof_has_mappings_lines_and_labels(record, build):
    program = build("inlined")
    snapshot = record("--", program)
    path = export(snapshot, "out.pprof", "--label", "service=shop", "--label", "zone=a=b")
    raw = pprof(path, "-raw")
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
    assert re.search(rf"Mappings\n1: \S+ {program} {build_id} \[FN\]\[FL\]\[LN\]\[IN\]", raw)
    assert "service:[shop]" in raw
    assert "zone:[a=b]" in raw
    assert "thread:[inlined]" in raw
    hottest = snapshot.rows("lines")[0]
    assert re.search(rf"{hottest['function']} \S*inlined.c:{hottest['line']} \(inline\)", pprof(path, "-top", "-lines"))


each_filter = pytest.mark.parametrize("options, total", [([], 1000), (["--thread", "painter"], 350), (["--to", "100ms"], 400),
                                                         (["--filter", "flate"], 650)])


@pytest.mark.extra
@each_filter
def test_pprof_is_filtered_too(known, options, total):
    assert pprof_top(export(known, "out.pprof", *options), "ms")[0] == total


@each_filter
def test_every_format_is_filtered_alike(known, options, total):
    assert known.report("functions", *options)["total"] == total * 10**6
    whole = json.loads(export(known, "out.speedscope.json", *options).read_text())["profiles"][0]
    assert sum(whole["weights"]) == whole["endValue"] == total * 10**6
    assert re.search(r'data-w="(\d+)"', export(known, "out.svg", *options).read_text())[1] == str(total * 10**6)
    assert Snapshot(known.dprof, export(known, "out.folded", *options)).report()["total"] == total * 10**6


@pytest.mark.extra
def test_speedscope_shows_the_same_totals(known, folder, browser):
    export(known, "out.speedscope.json")
    (folder / "page").symlink_to(BUILD / "node_modules/speedscope/dist/release")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser.get(f"http://127.0.0.1:{server.server_port}/page/index.html#view=sandwich&profileURL=/out.speedscope.json")
        text = wait_for(lambda: "commit" in (text := browser.find_element(CSS, "body").text) and text)
        server.shutdown()
    shown = {name: tuple(round(float(number) * {"s": 10**9, "ms": 10**6, "ns": 1}[unit]) for number, unit in ((own, own_unit), (total, unit)))
             for total, unit, own, own_unit, name in re.findall(r"([\d.]+)(\w+) \(\S+\)\s+([\d.]+)(\w+) \(\S+\)\s+(\w+)", text)}
    assert shown == {row["function"]: (row["self"], row["total"]) for row in known.rows()}
    assert "(1/3)" in text


def boxes(browser, name):
    return [box for box in browser.find_elements(CSS, "#boxes > svg")
            if box.find_element(CSS, "text").get_property("textContent") == name]


def click(browser, name):
    boxes(browser, name)[0].find_element(CSS, "rect").click()


def width_of(browser, name):
    """As a percentage of the page."""
    return round(browser.execute_script("return 100 * arguments[0].querySelector('rect').getBoundingClientRect().width"
                                        " / document.documentElement.getBoundingClientRect().width", boxes(browser, name)[0]))


@pytest.mark.extra
def test_the_flame_graph_zooms_and_searches(known, browser):
    from selenium.webdriver import ActionChains, Keys

    browser.get(export(known, "out.svg").as_uri())
    assert "shop 10: CPU time, 1.00 s" in browser.find_element(CSS, "#title").text
    assert [width_of(browser, name) for name in ("main", "parse", "inflate", "commit")] == [100, 40, 30, 25]
    click(browser, "parse")
    assert [width_of(browser, name) for name in ("main", "parse", "inflate", "commit")] == [100, 100, 75, 0]
    ActionChains(browser).send_keys(Keys.ESCAPE, "/", "render|flate").perform()
    assert width_of(browser, "commit") == 25
    assert browser.find_element(CSS, "#matched").text == "matches 65.0%"
    assert len(browser.find_elements(CSS, ".match")) == 4


@pytest.mark.extra
def test_hostile_names_stay_text(dprof, folder, browser):
    writer = fmt.Writer(name="<b>&")
    for index, name in enumerate(HOSTILE_NAMES):
        location = writer.define(fmt.LOCATIONS, 0, writer.string(name), writer.string(name), 1)
        writer.frame = lambda _: writer.define(fmt.FRAMES, writer.define(fmt.MODULES, writer.string(name), 0, 0, 0), 1)
        symbol = fmt.numbers(2 * writer.frame(0), 2 * location, 3)
        writer.body += fmt.record(fmt.SYMBOLS, symbol)
        writer.add([name], 10**6, thread=name, tid=10 + index)
    writer.tick()
    snapshot = Snapshot(dprof, writer.save(folder / "hostile.dprof"))

    svg = export(snapshot, "out.svg")
    assert len(xml.etree.ElementTree.parse(svg).findall(".//{*}script")) == 1
    browser.get(svg.as_uri())
    for name in HOSTILE_NAMES[-2:]:
        click(browser, name)
        assert width_of(browser, name) == 100
        click(browser, "all")
    assert browser.execute_script("return window.hacked") is None

    frames = json.loads(export(snapshot, "out.speedscope.json").read_bytes())["shared"]["frames"]
    assert {frame["name"] for frame in frames} == {name.replace("\udcff", "\\xff") for name in HOSTILE_NAMES}
    assert sorted(map(len, snapshot.stacks())) == [1] * len(HOSTILE_NAMES)
    assert "\x1b" not in pprof(export(snapshot, "out.pprof"), "-raw")
    for view in "functions", "threads", "modules", "lines", "tree":
        for command in ["report"], ["diff", snapshot.path]:
            _, *rows = csv.reader(io.StringIO(snapshot.output(*command, "--view", view, "--format", "csv")))
            assert len(rows) == len(HOSTILE_NAMES)
            assert not [cell for row in rows for cell in row if cell[:1] in list("=+-@")]
            assert "\\x1b[31mred" in snapshot.output(*command, "--view", view)
            assert "\x1b" not in snapshot.output(*command, "--view", view)


def test_losses_are_left_out_of_boxes_with_a_notice(dprof, folder):
    writer = fmt.HeapWriter()
    blocks = writer.malloc(["main", "early"], 500)
    writer.tick()
    writer.free(blocks)
    writer.malloc(["main", "late"], 200)
    writer.tick()
    done = run(dprof, "export", writer.save(folder / "heap.dprof"), "--format", "svg", "--metric", "growth-bytes", "--from", "100ms")
    assert "gains only, 200 B" in done.stdout
    assert "early" not in done.stdout
    assert "left out" in done.stderr


@pytest.mark.parametrize("options, status, expected", [
    (["--format", "svg", "--label", "a=b"], 2, "only pprof has labels"),
    (["--format", "pprof", "--label", "a"], 2, "KEY=VALUE"),
    (["-o", "/dev/null.png"], 2, "implies no format"),
    (["--format", "png"], 2, "folded, svg, pprof"),
    (["-o", "/dev/full", "--format", "svg"], 1, "No space left"),
    (["--metric", "io-time"], 1, "io")])
def test_refusals(known, options, status, expected):
    assert expected in run(known.dprof, "export", known.path, *options, status=status).stderr


def test_the_screen_exports_what_it_shows(known, folder, terminal):
    screen = terminal([known.dprof, "replay", known.path, "--thread", "painter"])
    screen.until("deflate")
    for name, expected in [("shown.png", "End it in"), ("shown.csv", "Wrote shown.csv"), ("shown.svg", "Wrote shown.svg")]:
        screen.press("x", "C-u")
        screen.type(name)
        screen.press("Enter")
        screen.until(expected)
    assert (folder / "shown.csv").read_text() == known.output("report", "--format", "csv", "--thread", "painter")
    assert (folder / "shown.svg").read_text() == known.output("export", "--format", "svg", "--thread", "painter")
