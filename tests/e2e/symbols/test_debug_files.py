"""Symbols from other files than the program's own, and what is left when those are stale or gone."""

import collections
import functools
import http.server
import json
import lzma
import os
import pathlib
import re
import shutil
import signal
import threading

import pytest

import snapshot_format as fmt
from harness import PATIENCE_S, WORKLOADS, run, wait_for
from suites import extra
from test_symbols import HOT_LINE, INLINED, build_go, check_inlined, sampled_stacks

LIBC = "/lib/x86_64-linux-gnu/libc.so.6"
RANK_NAME, RANK_LINES = 2, 3
Place = collections.namedtuple("Place", "function file line")


def build_id(program):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", program, status=None).stdout)[1]


def compile_units(folder, compiler, *flags):
    """Two units, so that the second one's tables don't start where their sections do."""
    folder.mkdir(exist_ok=True)
    common = [compiler, "-O2", "-g", "-D_GNU_SOURCE", "-pthread", *flags]
    run(*common, "-c", WORKLOADS / "sampling/split.c", "-Dmain=other_main", "-ffunction-sections", cwd=folder)
    run(*common, "-c", INLINED, cwd=folder)
    run(*common, "split.o", "inlined.o", "-Wl,--build-id", "-o", "program", cwd=folder)
    return folder / "program"


@functools.cache
def oracle(program):
    """llvm-symbolizer's chains, the outermost place first, for addresses throughout the code."""
    start, size = (int(field, 16) for field in re.search(
        r"\.text +\w+ +(\w+) \w+ (\w+)", run("readelf", "-SW", program).stdout).groups())
    addresses = "".join(f"{address:#x}\n" for address in range(start, start + size, size // 2000 + 1))
    lines = run("llvm-symbolizer", "--output-style=JSON", "-e", program, input=addresses).stdout
    chains = {int(found["Address"], 16): [
        Place(each["FunctionName"].removesuffix(".cold"), each["FileName"], each["Line"])
        for each in reversed(found["Symbol"])] for found in map(json.loads, lines.splitlines())}
    chains = {address: chain for address, chain in chains.items() if chain[0].function and chain[-1].line}
    assert sum(len(chain) > 1 for chain in chains.values()) > 20
    return chains


@pytest.fixture(scope="session")
def plain(tools):
    """plain(compiler, *flags) is a program that keeps all its DWARF, for the oracle to read."""
    return functools.cache(lambda *command: compile_units(tools / "".join(command), *command))


class PlaceReader(fmt.Reader):
    def __init__(self, data):
        self.chains, self.ranks = {}, set()
        super().__init__(data)

    def read_symbols(self, body):
        strings, frame, location = self.tables[fmt.STRINGS], 0, 0
        while body.has_more():
            frame, location = frame + body.signed(), location + body.signed()
            self.ranks.add(body.number())
            chain, caller = [], location
            while caller:
                caller, function, file, line = self.tables[fmt.LOCATIONS][caller][:4]
                chain.insert(0, Place(strings[function], strings[file] or "", line))
            self.chains[self.frame(frame)[-1]] = chain


@pytest.fixture
def look_up(dprof, folder):
    """Has `dprof symbolize` name the addresses, which reaches more of them than samples would."""
    def symbolize(program, addresses, *options, path=None, status=0, **run_options):
        frames = [field for address in addresses for field in (1, address)]
        (folder / "bare.dprof").write_bytes(fmt.snapshot(b"".join([
            fmt.record(fmt.KEYFRAME),
            fmt.record(fmt.STRINGS, fmt.counted(os.fsencode(path or program), build_id(program).encode())),
            fmt.record(fmt.MODULES, fmt.numbers(4, 1, 2, 0, 0)),
            fmt.record(fmt.FRAMES, fmt.numbers(2, *frames)),
            fmt.record(fmt.TICK, fmt.numbers(0, 10**8)),
            fmt.record(fmt.END)])))
        done = run(dprof, "symbolize", folder / "bare.dprof", "-o", "-", *options, text=False,
                   status=status, **run_options)
        found = PlaceReader(done.stdout if status == 0 else fmt.snapshot())
        found.notices = [line for line in done.stderr.decode().splitlines() if "improved" not in line]
        return found

    return symbolize


def heaviest(snapshot):
    return sampled_stacks(snapshot).most_common(1)[0][0]


def top_line(snapshot):
    return next(row for row in snapshot.rows("lines") if row["function"] != "[unsampled]")


def check_whole(found, expected):
    assert found.chains == expected
    assert found.ranks == {RANK_LINES}


def check_plain(found, expected):
    """Every address has its function and a true line, and no inlined call is made up."""
    assert found.chains.keys() == expected.keys()
    assert found.ranks == {RANK_NAME}
    for address, chain in found.chains.items():
        assert chain[0].function == expected[address][0].function
        assert {place.function for place in chain} <= {place.function for place in expected[address]}
        assert chain[-1][1:] in [place[1:] for place in expected[address]]


@pytest.mark.extra
def test_lines_of_libc_are_in_the_right_files(look_up):
    """Many of its units start with code from an included file."""
    def lines(chains):
        return {address: [(os.path.basename(place.file), place.line) for place in chain]
                for address, chain in chains.items()}

    found = look_up(LIBC, oracle(LIBC))
    assert lines(found.chains) == lines(oracle(LIBC))
    assert not found.notices


@pytest.mark.extra
def test_old_compressed_sections(look_up, plain, folder):
    run("objcopy", "--compress-debug-sections=zlib-gnu", plain("gcc"), folder / "program")
    assert ".zdebug_info" in run("readelf", "-SW", folder / "program").stdout
    check_whole(look_up(folder / "program", oracle(plain("gcc"))), oracle(plain("gcc")))


@pytest.mark.extra
def test_go(record, folder, tools):
    source = WORKLOADS / "runtimes/leaves.go"
    line = next(number for number, text in enumerate(source.read_text().splitlines(), 1)
                if "the hot line" in text)
    snapshot = record("--", build_go(tools, folder, "leaves"))
    assert heaviest(snapshot)[-3:] == ("main.work", "main.middle", "main.innermost")
    top = top_line(snapshot)
    assert (top["function"], top["file"], top["line"]) == ("main.innermost", str(source), line)


# Debug links


def detach_debug_file(original, program, debug_file):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", original, debug_file)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", original, program)
    return program


def is_unnamed(snapshot):
    return re.fullmatch(r"\w+\+0x\w+", heaviest(snapshot)[-1])


@pytest.mark.parametrize("style, reason", [("none", "its CRC is"), ("sha1", "its build-id starts")])
def test_debug_link_passes_over_a_stale_file(record, build, folder, style, reason):
    flag, good, stale = f"-Wl,--build-id={style}", folder / ".debug/inlined.dbg", folder / "inlined.dbg"
    program = detach_debug_file(build("inlined", flag), folder / "inlined", good)
    run("objcopy", "--only-keep-debug", build("inlined", flag, "-Dhidden_work=stale_work"), stale)
    snapshot = record("-F", 999, "--", program, 150)
    check_inlined(snapshot)
    assert f"found a debug file after passing over {stale} ({reason}" in snapshot.output("info")

    good.unlink()
    snapshot = record("-F", 999, "--", program, 150)
    assert is_unnamed(snapshot)
    assert f"found no matching debug file, and passed over {stale} ({reason}" in snapshot.done.stderr


def test_debug_link_in_the_users_places(record, build, folder):
    program = detach_debug_file(build("inlined", "-Wl,--build-id=none"), folder / "inlined",
                                folder / "places/right/inlined.dbg")
    for number in range(11):
        (folder / f"places/{number}").mkdir()
        shutil.copy(build("split"), folder / f"places/{number}/inlined.dbg")
    snapshot = record("-F", 999, "--symbols", folder / "places", "--", program, 150)
    check_inlined(snapshot)
    assert snapshot.done.stderr.count("its CRC is") == 8
    assert "and 3 more" in snapshot.done.stderr


@pytest.mark.extra
def test_symbolize_follows_a_debug_link_past_a_cut_file(look_up, plain, folder):
    expected = oracle(plain("gcc"))
    program = detach_debug_file(plain("gcc"), folder / "program", folder / ".debug/program.dbg")
    (folder / "program.dbg").write_bytes((folder / ".debug/program.dbg").read_bytes()[:-500])
    found = look_up(program, expected)
    check_whole(found, expected)
    assert f"{folder}/program.dbg (it is cut short or damaged)" in found.notices[0]


# dwz


def run_dwz(original, folder, *options):
    """Leaves `program` and its supplement `shared/common` in the folder."""
    (folder / "shared").mkdir(parents=True)
    for name in "program", "twin":
        shutil.copy(original, folder / name)
    run("dwz", *options, "-m", "shared/common", "-r", "program", "twin", cwd=folder)
    (folder / "twin").unlink()
    return folder / "program"


@pytest.mark.extra
@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
@pytest.mark.parametrize("options, section", [([], ".gnu_debugaltlink"), (["--dwarf-5"], ".debug_sup")])
def test_dwz(look_up, plain, folder, version, options, section):
    expected = oracle(plain("gcc", version))
    program = run_dwz(plain("gcc", version), folder / "here", *options)
    assert section in run("readelf", "-SW", program).stdout
    found = look_up(program, expected)
    check_whole(found, expected)
    assert not found.notices

    (folder / "here/shared/common").rename(folder / "moved")
    found = look_up(program, expected)
    check_plain(found, expected)
    assert "its dwz file shared/common: no matching file" in found.notices[0]
    check_whole(look_up(program, expected, "--symbols", folder / "moved"), expected)

    run_dwz(plain("gcc", version, "-Dmiddle=muddle"), folder / "other", *options)
    shutil.copy(folder / "other/shared/common", folder / "here/shared")
    found = look_up(program, expected)
    check_plain(found, expected)
    assert f"{folder}/here/shared/common (its build-id starts" in found.notices[0]


@pytest.mark.extra
def test_dwz_with_cpp_names_and_a_relative_source(record, folder):
    """The folder that the source's path counts from is in the supplement too."""
    shutil.copy(WORKLOADS / "symbols/shapes.cc", folder)
    run("g++", "-O2", "-gdwarf-4", "-I", WORKLOADS / "symbols", "shapes.cc", "-o", "shapes", cwd=folder)
    program = run_dwz(folder / "shapes", folder / "here")
    top = top_line(record("--", program))
    assert (top["function"], top["file"]) == ("shapes::Circle::trace(long) const", f"{folder}/shapes.cc")

    shutil.rmtree(folder / "here/shared")
    top = top_line(record("--", program))
    assert top["function"].startswith("void shapes::draw<")
    assert top["file"] == "shapes.cc"


# Split DWARF


@pytest.mark.extra
@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_dwo_files(look_up, plain, folder, compiler, version):
    expected = oracle(plain(compiler, version))
    program = compile_units(folder / "built", compiler, version, "-gsplit-dwarf").rename(folder / "program")
    found = look_up(program, expected)
    check_whole(found, expected)
    assert not found.notices

    (folder / "built").rename(folder / "moved")
    found = look_up(program, expected)
    check_plain(found, expected)
    assert len(found.notices) == 1
    assert "its split DWARF is missing" in found.notices[0]

    compile_units(folder / "built", compiler, version, "-gsplit-dwarf", "-O1", "-Dmiddle=muddle")
    found = look_up(program, expected)
    check_plain(found, expected)
    assert ".dwo (it has no unit with the id" in found.notices[0]
    check_whole(look_up(program, expected, "--symbols", folder / "moved"), expected)


# Neither packer can combine several of gcc's DWARF 5 units, and binutils' knows only DWARF 4.
@pytest.mark.extra
@pytest.mark.parametrize("compiler, version, packer, packed", [
    ("gcc", "-gdwarf-4", "dwp", ["split.dwo", "inlined.dwo"]),
    ("gcc", "-gdwarf-5", "llvm-dwp", ["inlined.dwo"]),
    ("clang", "-gdwarf-4", "llvm-dwp", ["split.dwo", "inlined.dwo"]),
    ("clang", "-gdwarf-5", "llvm-dwp", ["split.dwo", "inlined.dwo"])])
def test_dwp_package(look_up, plain, folder, compiler, version, packer, packed):
    expected = oracle(plain(compiler, version))
    program = compile_units(folder, compiler, version, "-gsplit-dwarf")
    run(packer, *packed, "-o", "program.dwp", cwd=folder)
    for name in packed:
        (folder / name).unlink()
    check_whole(look_up(program, expected), expected)

    run("objcopy", "--compress-debug-sections=zlib", "program.dwp", "anything", cwd=folder)
    (folder / "program.dwp").unlink()
    check_whole(look_up(program, expected, "--symbols", folder / "anything"), expected)


@pytest.mark.extra
def test_stale_dwp_package(look_up, plain, folder):
    expected = oracle(plain("clang", "-gdwarf-5"))
    program = compile_units(folder, "clang", "-gdwarf-5", "-gsplit-dwarf").rename(folder / "first")
    compile_units(folder, "clang", "-gdwarf-5", "-gsplit-dwarf", "-O1")
    run("llvm-dwp", "split.dwo", "inlined.dwo", "-o", "first.dwp", cwd=folder)
    found = look_up(program, expected)
    check_plain(found, expected)
    assert f"{folder}/first.dwp (it has no unit with the id" in found.notices[0]


def test_symbolize_adds_inlined_calls_once_the_dwo_files_are_back(record, folder):
    program = compile_units(folder / "built", "gcc", "-gsplit-dwarf", "-fno-ipa-cp")
    (folder / "built/inlined.dwo").rename(folder / "away")
    snapshot = record("-F", 999, "--", program, 150)
    top = top_line(snapshot)
    assert (top["function"], top["line"]) == ("hidden_work", HOT_LINE)
    assert "as inlined.dwo is" in snapshot.done.stderr

    (folder / "away").rename(folder / "built/inlined.dwo")
    snapshot.output("symbolize")
    check_inlined(snapshot)


# MiniDebugInfo


def with_mini_debug(original, folder, compressed):
    (folder / "mini.xz").write_bytes(compressed)
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={folder / 'mini.xz'}", original,
        folder / "inlined")
    return folder / "inlined"


def mini_debug_of(original, folder):
    run("objcopy", "--only-keep-debug", original, folder / "mini")
    run("objcopy", "--strip-all", "--keep-symbol=hidden_work", folder / "mini")
    return lzma.compress((folder / "mini").read_bytes())


def test_mini_debug_info_adds_to_the_exported_names(record, build, folder):
    original = build("inlined", "-rdynamic", "-fno-ipa-cp")
    program = with_mini_debug(original, folder, mini_debug_of(original, folder))
    snapshot = record("-F", 999, "--", program, 150)
    assert heaviest(snapshot)[-2:] == ("main", "hidden_work")


@pytest.mark.parametrize("reason", ["it is damaged", "it is from another build", extra("it expands to more than")])
def test_unusable_mini_debug_info(record, build, folder, reason):
    original = build("inlined", "-rdynamic", "-fno-ipa-cp")
    compressed = (mini_debug_of(original, folder)[:-40] if "damaged" in reason else
                  mini_debug_of(build("inlined"), folder) if "another" in reason else
                  lzma.compress(bytes(129 << 20), preset=0))
    snapshot = record("-F", 999, "--", with_mini_debug(original, folder, compressed), 150)
    assert is_unnamed(snapshot)
    assert heaviest(snapshot)[-2] == "main"
    assert f"lacks the names in its MiniDebugInfo: {reason}" in snapshot.done.stderr


# debuginfod


def asking(port, folder):
    """The environment for a client of this port, which no proxy may stand in for."""
    kept = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    return {**kept, "DEBUGINFOD_URLS": f"http://127.0.0.1:{port}",
            "DEBUGINFOD_CACHE_PATH": str(folder / "cache"), "DEBUGINFOD_TIMEOUT": "600"}


class Server(http.server.ThreadingHTTPServer):
    """Serves `files` by build-id, but holds every answer back while `is_open` is clear."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.files, self.asked, self.is_open = {}, [], threading.Event()
        self.environment = asking(self.server_port, folder)
        self.prefix = ["env", "no_proxy=*", *(f"{name}={value}" for name, value in self.environment.items()
                                              if name.startswith("DEBUGINFOD_"))]

    def handle_error(self, *_):
        """A client may well have left."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            wanted = self.path.split("/")[2]
            self.server.asked.append(wanted)
            self.server.is_open.wait()
            body = self.server.files[wanted].read_bytes() if wanted in self.server.files else b""
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass


@pytest.fixture
def server(folder):
    with Server(folder) as started:
        threading.Thread(target=started.serve_forever, args=[0.02]).start()
        yield started
        started.is_open.set()
        started.shutdown()


@pytest.fixture
def bare(build, folder):
    run("strip", build("inlined"), "-o", folder / "inlined")
    return folder / "inlined"


def folded(snapshot):
    """The stacks so far of a recording in progress."""
    return run(snapshot.dprof, "export", snapshot.path, "--format", "folded", status=None).stdout


def start_on(record, processes, program, **options):
    target = processes.start(program, 1000 * PATIENCE_S)
    wait_for(lambda: os.readlink(f"/proc/{target.pid}/exe") == str(program))
    return record.start("-p", target.pid, **options)


def has_debuginfod_loaded(snapshot):
    return "libdebuginfod" in pathlib.Path(f"/proc/{snapshot.process.pid}/maps").read_text()


def stop(snapshot):
    """The patience is less than the 30 seconds for which dprof would wait for unfinished names."""
    snapshot.process.send_signal(signal.SIGINT)
    assert snapshot.process.wait(20) == 0


def test_late_download_supersedes_offsets(record, processes, build, bare, server, needs_attach):
    server.files[build_id(bare)] = build("inlined")
    snapshot = start_on(record, processes, bare, prefix=server.prefix)
    wait_for(lambda: server.asked and re.search(r"__libc_start_call_main;inlined\+0x", folded(snapshot)))
    assert has_debuginfod_loaded(snapshot)
    assert server.asked.count(build_id(bare)) == 1
    server.is_open.set()
    wait_for(lambda: "innermost" in folded(snapshot))
    stop(snapshot)
    check_inlined(snapshot)
    assert "inlined+0x" not in snapshot.output("export", "--format", "folded")


@pytest.mark.extra
def test_silent_server_holds_up_nothing(record, bare, server):
    snapshot = record("--", bare, prefix=server.prefix, timeout=20)
    assert is_unnamed(snapshot)
    assert snapshot.info()["complete"]
    assert re.search(r"(?m)^(?=.*libc\.so).*\blines\b", snapshot.output("info"))
    assert "debuginfod is slow" in snapshot.done.stderr
    assert "still being read" not in snapshot.done.stderr


def test_library_is_not_loaded_without_the_variable(record, processes, bare, needs_attach):
    snapshot = start_on(record, processes, bare)
    wait_for(lambda: "__libc_start_call_main;inlined+0x" in folded(snapshot))
    assert not has_debuginfod_loaded(snapshot)
    stop(snapshot)


@pytest.mark.extra
def test_download_of_another_build_is_not_used(look_up, plain, server):
    server.files[build_id(plain("gcc"))] = plain("gcc", "-gdwarf-4")
    server.is_open.set()
    found = look_up(plain("gcc"), oracle(plain("gcc")), path="/gone/program", env=server.environment, status=1)
    assert re.search(r"passed over \S+/debuginfo \(its build-id starts", found.notices[0])


@pytest.mark.extra
def test_supplement_is_downloaded_too(look_up, plain, folder, server):
    expected = oracle(plain("gcc"))
    program = run_dwz(plain("gcc"), folder / "served")
    server.files = {build_id(each): each for each in (program, folder / "served/shared/common")}
    server.is_open.set()
    check_whole(look_up(program, expected, path="/gone/program", env=server.environment), expected)
    assert server.asked == list(server.files)


@pytest.mark.extra
def test_server_that_refuses(look_up, plain, folder):
    with http.server.HTTPServer(("127.0.0.1", 0), None, bind_and_activate=False) as deaf:
        deaf.server_bind()
        found = look_up(plain("gcc"), oracle(plain("gcc")), path="/gone/program", status=1,
                        env=asking(deaf.server_port, folder))
    assert "DEBUGINFOD_URLS failed: Connection refused" in found.notices[0]
