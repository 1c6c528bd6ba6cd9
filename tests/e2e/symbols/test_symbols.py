"""Names, lines and inlined frames, however the program was built and whatever became of it."""

import collections
import os
import re
import shutil
import struct

import pytest

from harness import BUILD, PATIENCE_S, WORKLOADS, Snapshot, go, has_in_order, run
from reruns import statistical
from suites import extra

INLINED = WORKLOADS / "symbols/inlined.c"
HOT_LINE = next(number for number, line in enumerate(INLINED.read_text().splitlines(), 1)
                if "the hot line" in line)


def sampled_stacks(snapshot, *options):
    """On a busy machine, any share of the time may go unsampled."""
    return collections.Counter({stack: weight for stack, weight in snapshot.stacks(*options).items()
                                if stack != ("[unsampled]",)})


def sampled_share(snapshot, *path):
    stacks = sampled_stacks(snapshot)
    return 100 * sum(weight for stack, weight in stacks.items() if has_in_order(stack, path)) / stacks.total()


def build_go(tools, folder, name, *flags):
    """The first build may have to compile Go's library."""
    run("go", "build", *flags, "-o", folder / name, WORKLOADS / f"runtimes/{name}.go", cwd=folder,
        env={**os.environ, "GOCACHE": BUILD / "go-cache", "GOPATH": str(tools / "go"), "GOPROXY": "off"},
        timeout=5 * PATIENCE_S)
    return folder / name


def check_inlined(snapshot, *options):
    heaviest = sampled_stacks(snapshot, *options).most_common(1)[0][0]
    assert heaviest[0] == "_start"
    assert heaviest[-4:] == ("main", "hidden_work", "middle", "innermost")
    rows = [row for row in snapshot.rows("lines", *options) if row["function"] != "[unsampled]"]
    top = rows[0]
    assert (top["file"], top["line"], top["function"]) == (str(INLINED), HOT_LINE, "innermost")
    with statistical():
        assert top["self"] > 0.6 * sum(row["self"] for row in rows)


@pytest.mark.parametrize("layout", ["-pie", "-no-pie", "-static"])
@pytest.mark.parametrize("linker", ["bfd", *map(extra, ["gold", "lld", "mold"])])
@pytest.mark.parametrize("compiler, dwarf", [("gcc", 4), ("gcc", 5), extra("clang", 4), extra("clang", 5)])
def test_every_toolchain(record, build, compiler, dwarf, linker, layout):
    program = build("inlined", f"-gdwarf-{dwarf}", f"-fuse-ld={linker}", "-fPIE", layout,
                    compiler=compiler)
    check_inlined(record("-F", 999, "--", program, 150))


@pytest.mark.parametrize("method", ["zlib", "zstd"])
def test_compressed_debug_sections(record, build, folder, method):
    run("objcopy", f"--compress-debug-sections={method}", build("inlined"), folder / "inlined")
    assert method.upper() in run("readelf", "-t", folder / "inlined").stdout
    check_inlined(record("--", folder / "inlined"))


@pytest.mark.timed
def test_damaged_dwarf_gives_names_and_a_notice(record, build, folder):
    (folder / "junk").write_bytes(b"\xee" * 999)
    run("objcopy", f"--update-section=.debug_info={folder / 'junk'}", "--remove-section=.debug_aranges",
        build("inlined"), folder / "inlined")
    snapshot = record("--", folder / "inlined")
    assert snapshot.rows()[0]["function"] == "hidden_work"
    assert "inlined has no lines" in snapshot.done.stderr


def test_addresses_agree_with_addr2line(record, build):
    program = build("split")
    rows = [row for row in record("--", program, 600).rows("addresses")
            if row["module"] == "split" and not row["function"].endswith("@plt")]
    assert rows
    for row in rows:
        function, place = run("addr2line", "-f", "-e", program, row["address"]).stdout.splitlines()
        assert (row["function"], f"{row['file']}:{row['line']}") == (function, place.split(" (")[0])


@pytest.mark.timed
@pytest.mark.parametrize("compiler", ["g++", extra("clang++")])
def test_cpp_names(record, build, compiler):
    snapshot = record("--", build("shapes", compiler=compiler))
    with statistical():
        assert snapshot.share("main", "void shapes::draw<shapes::Circle>(shapes::Circle const&, int)",
                              "shapes::Circle::trace(long) const") > 85


@pytest.mark.timed
def test_installed_debug_files_are_used(record, build):
    """msort_with_tmp is private to libc, and named only by libc6-dbg."""
    snapshot = record("--", build("split"), 600)
    with statistical():
        assert snapshot.share("call_ten", "msort_with_tmp", "ten") > 5


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_program_is_gone_from_its_path(record, build, processes, folder, user, fate):
    program = shutil.copy(build("inlined"), folder)
    target = processes.start_ready(*user, program, 500)
    os.unlink(program)
    if fate == "replaced":
        shutil.copy(build("split"), program)
    snapshot = record.start("-p", target.pid, prefix=user)
    go(target)
    assert snapshot.process.wait(PATIENCE_S) == 0
    check_inlined(snapshot)


def plugin(build, name):
    return build("plugin", "-shared", "-fPIC", f"-DWORK={name}")


@pytest.mark.extra
@pytest.mark.timed
def test_library_was_replaced(record, build, processes, folder, user):
    library = shutil.copy(plugin(build, "old_work"), folder / "plugin.so")
    target = processes.start_ready(*user, build("plugin_host"), 1, 600, library)
    os.unlink(library)
    shutil.copy(plugin(build, "new_work"), library)
    snapshot = record.start("-p", target.pid, prefix=user)
    go(target)
    assert snapshot.process.wait(PATIENCE_S) == 0
    with statistical():
        assert snapshot.share("main", "plugin_run", "old_work") > 90
    assert snapshot.share("new_work") == 0


@pytest.mark.timed
def test_two_plugins_at_one_address(record, build, needs_perf):
    snapshot = record("-F", 999, "--", build("plugin_host"), 60, 5,
                      plugin(build, "alpha_work"), plugin(build, "omega_work"))
    assert len(set(snapshot.done.stdout.split())) == 1
    with statistical():
        assert snapshot.share("run_first", "alpha_work") == pytest.approx(50, abs=6)
        assert snapshot.share("run_other", "omega_work") == pytest.approx(50, abs=6)
    assert snapshot.share("run_first", "omega_work") == snapshot.share("run_other", "alpha_work") == 0


@pytest.mark.extra
@pytest.mark.timed
def test_plugin_overwritten_in_place_between_loads(record, build, folder, needs_perf):
    library, host = folder / "plugin.so", build("plugin_host")
    script = "; ".join(f"cp {plugin(build, name)} {library}; {host} 1 400 {library}; sleep 0.3"
                       for name in ["alpha_work", "omega_work"])
    snapshot = record("--", "sh", "-c", script)
    with statistical():
        assert snapshot.share("alpha_work") == pytest.approx(50, abs=6)
        assert snapshot.share("omega_work") == pytest.approx(50, abs=6)


@pytest.mark.extra
@pytest.mark.timed
def test_two_builds_without_build_ids_at_one_path(record, build, folder, needs_perf):
    library, host = folder / "plugin.so", build("plugin_host")
    builds = [build("plugin", "-shared", "-fPIC", f"-DWORK={name}", "-Wl,--build-id=none")
              for name in ["alpha_work", "omega_work"]]
    script = "; ".join(f"cp {each} {library}; {host} 1 400 {library}; rm {library}" for each in builds)
    snapshot = record("--", "sh", "-c", script)
    with statistical():
        assert snapshot.share("alpha_work") == pytest.approx(snapshot.share("omega_work"), abs=12)
        assert snapshot.share("alpha_work") + snapshot.share("omega_work") > 80


@pytest.mark.extra
@pytest.mark.timed
@pytest.mark.parametrize("is_held_up", [False, True])
def test_a_new_file_with_the_old_inode_gives_no_names(record, build, folder, needs_perf, is_held_up):
    library = folder / "plugin.so"
    script = (f"cp {plugin(build, 'alpha_work')} {library}; {build('plugin_host')} 1 20 {library}; "
              f"cp {plugin(build, 'omega_work')} {library}; kill -CONT $PPID; sleep 0.3")
    snapshot = record("--", "sh", "-c", "sleep 0.1; kill -STOP $PPID; " * is_held_up + script)
    assert snapshot.share("omega_work") == 0
    assert "plugin.so" in snapshot.output("report", "--view", "modules")


@pytest.mark.timed
def test_vdso(record, build, needs_perf):
    snapshot = record("--", build("stacks"), "vdso")
    report = snapshot.report("modules")
    with statistical():
        assert next(row for row in report["rows"] if row["module"] == "[vdso]")["total"] > 0.3 * report["total"]
        assert snapshot.share("_start", "main", "in_vdso") > 60
        assert snapshot.share("[truncated]") < 1


@pytest.mark.timed
@pytest.mark.parametrize("flags", [["-fuse-ld=bfd"], ["-fuse-ld=bfd", "-Wl,-z,ibtplt"],
                                   *(extra([f"-fuse-ld={name}"]) for name in ("gold", "lld", "mold"))], ids=" ".join)
def test_plt_stub(record, build, needs_perf, flags):
    snapshot = record("-F", 1999, "--", build("stacks", *flags), "stub")
    assert snapshot.share("_start", "main", "in_stub", "labs@plt") == snapshot.share("labs@plt")
    with statistical():
        assert snapshot.share("labs@plt") > 0
        assert snapshot.share("[truncated]") < 1


@pytest.mark.timed
@pytest.mark.parametrize("backend", ["auto", "ptrace"])
def test_signal_handler(record, build, backend):
    snapshot = record("--backend", backend, "--", build("stacks"), "signal")
    path = ["_start", "main", "raise_signal", "__restore_rt", "on_signal", "awkward_work"]
    assert snapshot.share(*path) == snapshot.share("awkward_work")
    with statistical():
        assert snapshot.share("awkward_work") > 55


@pytest.fixture
def stripped(build, folder):
    """A stripped copy of a program; its debug file is in `folder/debug`, under another name."""
    original = build("inlined", "-rdynamic", "-fno-toplevel-reorder")
    (folder / "debug/deeper").mkdir(parents=True)
    run("objcopy", "--only-keep-debug", original, folder / "debug/deeper/anything")
    run("strip", original, "-o", folder / "inlined")
    symbols = {name: int(address, 16)
               for address, name in re.findall(r"(\w+) [tT] (\w+)", run("nm", original).stdout)}
    assert symbols["exported_before"] < symbols["hidden_work"] < symbols["exported_after"]
    return collections.namedtuple("Stripped", "program symbols")(folder / "inlined", symbols)


@pytest.mark.timed
def test_stripped_code_gets_one_row_per_function(record, stripped):
    snapshot = record("--", stripped.program)
    name = f"inlined+{stripped.symbols['hidden_work']:#x}"
    report = snapshot.report()
    assert report["rows"][0]["function"] == name
    with statistical():
        assert report["rows"][0]["self"] > 0.9 * report["total"]
    assert len([row for row in snapshot.rows("addresses") if row["function"] == name]) > 1
    with statistical():
        assert snapshot.share("exported_before") < 2
        assert snapshot.share("main", name) > 90


def test_symbols_while_recording_and_while_reading(record, stripped, folder):
    check_inlined(record("--symbols", folder / "debug", "--", stripped.program))
    snapshot = record("--", stripped.program)
    stripped.program.unlink()
    check_inlined(snapshot, "--symbols", folder / "debug")
    assert snapshot.share("hidden_work") == 0


def test_debug_link(record, stripped, folder):
    shutil.move(folder / "debug/deeper/anything", folder / "inlined.dbg")
    run("objcopy", f"--add-gnu-debuglink={folder / 'inlined.dbg'}", stripped.program)
    check_inlined(record("--", stripped.program))


def test_symbolize(dprof, record, stripped, folder):
    snapshot = record("--", stripped.program)
    stripped.program.unlink()
    original, total = snapshot.path.read_bytes(), snapshot.report()["total"]

    better = Snapshot(dprof, folder / "better.dprof")
    snapshot.output("symbolize", "--symbols", folder / "debug", "-o", better.path)
    assert snapshot.path.read_bytes() == original
    snapshot.output("symbolize", "--symbols", folder / "debug")
    assert (folder / f"{snapshot.path.name}.old").read_bytes() == original

    again = run(dprof, "symbolize", snapshot.path, "--symbols", folder / "debug")
    assert "has names throughout" in again.stderr
    assert "improved" not in again.stderr

    shutil.rmtree(folder / "debug")
    for result in better, snapshot:
        check_inlined(result)
        assert result.report()["total"] == total
        assert result.info()["complete"]
        assert result.path.stat().st_mode & 0o777 == 0o600
        run("zstd", "-t", result.path)


def test_symbolize_ignores_another_build(dprof, record, build, stripped, folder):
    snapshot = record("--", stripped.program)
    original = snapshot.path.read_bytes()
    shutil.rmtree(folder / "debug")
    (folder / "stale").mkdir()
    shutil.copy(build("inlined", "-O1"), folder / "stale")
    before = sorted(os.listdir(folder))
    done = run(dprof, "symbolize", snapshot.path, "--symbols", folder / "stale", status=1)
    assert "matching build-id" in done.stderr
    assert snapshot.path.read_bytes() == original
    assert sorted(os.listdir(folder)) == before


@pytest.mark.extra
def test_symbolize_keeps_a_cut_file_incomplete(dprof, record, stripped, folder):
    snapshot = record("--", stripped.program, 1500)
    snapshot.path.write_bytes(snapshot.path.read_bytes()[:-3])
    snapshot.output("symbolize", "--symbols", folder / "debug")
    check_inlined(snapshot)
    assert not snapshot.info()["complete"]


@pytest.mark.timed
def test_damaged_section_headers(record, build, folder):
    program = folder / "inlined"
    image = bytearray(build("inlined").read_bytes())
    del image[int.from_bytes(image[0x28:0x30], "little") + 100:]
    program.write_bytes(image)
    program.chmod(0o755)
    snapshot = record("--", program)
    assert re.fullmatch(r"inlined\+0x\w+", snapshot.rows()[0]["function"])
    with statistical():
        assert snapshot.share("[truncated]") < 2
    assert f"{program} is cut short or damaged" in snapshot.done.stderr


@pytest.mark.extra
@pytest.mark.timed
def test_names_that_have_lost_their_ends(record, folder):
    """Each then runs on to the end of the table, which makes for gigabytes if all are copied."""
    names = [f"f{number:0200}" for number in range(10_000)]
    (folder / "many.s").write_text("".join(f".type {name}, @function\n{name}: ret\n" for name in names))
    program = folder / "inlined"
    run("gcc", "-O2", "-D_GNU_SOURCE", "-Wl,-z,noexecstack", INLINED, folder / "many.s", "-o", program)
    program.write_bytes(re.sub(rb"(?<=\d{8})\0(?=f0{8})", b"_", program.read_bytes()))
    snapshot = record("--", program, prefix=["time", "-f", "%M", "-o", folder / "peak"])
    with statistical():
        assert snapshot.share("main") > 50
    assert int((folder / "peak").read_text()) < 512 * 1024


def enlarge(program, name, is_compressed=False):
    """Gives a section 3 GiB: as a hole in the file, or by the size that it claims to expand to."""
    index = re.search(rf"\[ *(\d+)\] {re.escape(name)} ", run("readelf", "-SW", program).stdout)[1]
    with open(program, "r+b") as file:
        def field_at(position):
            return int.from_bytes(os.pread(file.fileno(), 8, position), "little")

        header = field_at(0x28) + 64 * int(index)
        offset = field_at(header + 24)
        file.seek(offset + 8 if is_compressed else header + 32)
        file.write((3 << 30).to_bytes(8, "little"))
        if not is_compressed:
            file.truncate(offset + (3 << 30))


@pytest.mark.extra
@pytest.mark.timed
@pytest.mark.parametrize("section, compression, function, notice", [
    (".debug_info", "none", "hidden_work", "of DWARF are over the limit"),
    (".debug_info", "zlib", "hidden_work", "of DWARF are over the limit"),
    (".symtab", "none", "innermost", "of symbols are over the limit")])
def test_gigabytes_are_not_read(record, build, folder, section, compression, function, notice):
    program = folder / "inlined"
    run("objcopy", f"--compress-debug-sections={compression}", build("inlined"), program)
    enlarge(program, section, is_compressed=compression != "none")
    snapshot = record("--", program, prefix=["time", "-f", "%M", "-o", folder / "peak"])
    assert snapshot.rows()[0]["function"] == function
    assert notice in snapshot.done.stderr
    assert int((folder / "peak").read_text()) < 512 * 1024


@pytest.mark.extra
@pytest.mark.timed
def test_screen_shows_offsets_and_a_notice_for_an_oversized_file(dprof, build, folder, terminal):
    program = folder / "inlined"
    shutil.copy(build("inlined"), program)
    enlarge(program, ".debug_info")
    enlarge(program, ".symtab")
    screen = terminal([dprof, "top", "--", program, 500], width=200)
    screen.until("inlined+0x")
    screen.press("!")
    screen.until(lambda text: "of symbols are over the limit" in text and "of DWARF are over" in text)


@pytest.mark.extra
@pytest.mark.timed
def test_damaged_line_table_gives_names_and_a_notice(record, build, folder):
    (folder / "junk").write_bytes(b"\xee" * 999)
    run("objcopy", f"--update-section=.debug_line={folder / 'junk'}", build("inlined"), folder / "inlined")
    snapshot = record("--", folder / "inlined")
    assert snapshot.rows()[0]["function"] == "hidden_work"
    assert "inlined lacks some lines or inlined calls" in snapshot.done.stderr


@pytest.mark.extra
@pytest.mark.timed
def test_a_file_in_a_folder_past_the_last_gives_names_and_a_notice(record, build, folder):
    program = build("inlined", "-gdwarf-5")
    listing = run("readelf", "--debug-dump=rawline", program).stdout
    folder_count = int(re.search(r"Directory Table \(offset \w+, lines (\d+)", listing)[1])
    first_file = int(re.search(r"File Name Table \(offset (\w+), lines \d+, columns 2", listing)[1], 16)
    run("objcopy", f"--dump-section=.debug_line={folder / 'table'}", program, folder / "inlined")
    table = bytearray((folder / "table").read_bytes())
    table[first_file + 4] = folder_count  # after the offset of its name
    (folder / "table").write_bytes(table)
    run("objcopy", f"--update-section=.debug_line={folder / 'table'}", folder / "inlined")
    snapshot = record("--", folder / "inlined")
    assert snapshot.rows()[0]["function"] == "hidden_work"
    assert "inlined lacks some lines or inlined calls" in snapshot.done.stderr


@pytest.mark.extra
@pytest.mark.timed
def test_entries_that_are_their_own_siblings_give_names_and_a_notice(record, build, folder):
    program = build("inlined")
    run("objcopy", f"--dump-section=.debug_info={folder / 'entries'}", program, folder / "inlined")
    entries = bytearray((folder / "entries").read_bytes())
    for line in run("readelf", "--debug-dump=info", program).stdout.splitlines():
        if start := re.match(r" <\d+><(\w+)>", line):
            entry = int(start[1], 16)
        elif link := re.match(r" +<(\w+)> +DW_AT_sibling", line):
            struct.pack_into("<I", entries, int(link[1], 16), entry)
    (folder / "entries").write_bytes(entries)
    run("objcopy", f"--update-section=.debug_info={folder / 'entries'}", folder / "inlined")
    snapshot = record("--", folder / "inlined")
    assert snapshot.rows()[0]["function"] == "hidden_work"
    assert "inlined lacks some lines or inlined calls" in snapshot.done.stderr
