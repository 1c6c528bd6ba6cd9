"""I/O by object, beside what the programs state, what strace sees and what clients count."""

import collections
import os
import re
import signal
import socket

import pytest

from harness import PATIENCE_S, SOURCE, expect_exit, free_port, is_listening, nginx_command, run, wait_for
from reruns import statistical
from sites import both_word_sizes, by_site, only_sites
from suites import extra

Traffic = collections.namedtuple("Traffic", "reads read_bytes writes write_bytes")
FORTIFIED = ("-D_FORTIFY_SOURCE=2", "-fbuiltin")
CALL = re.compile(r"(\w+)\((.*)\) += (-?\d+)")
DESCRIPTOR = re.compile(r"\b\d+<([^>]*)>")


def traffic(snapshot, folder):
    """Files in the folder go by their names within it."""
    return {row["name"].removeprefix(f"{folder}/"): Traffic(*(row[key] for key in Traffic._fields))
            for row in snapshot.rows("io")}


def stated(output):
    return {name: Traffic(*map(int, numbers)) for name, *numbers in (line.split("\t") for line in output.splitlines())}


def assert_as_stated(snapshot, folder):
    truth, seen = stated(snapshot.done.stdout), traffic(snapshot, folder)
    assert truth
    assert {name: seen.get(name) for name in truth} == truth
    assert snapshot.report("io")["exact"]


def trace(folder, *command, **options):
    """The traffic of the files in the folder, by strace."""
    log = folder.parent / "trace"
    run("strace", "-ff", "-y", "-s0", "-o", log, "-e",
        "trace=/^(p?(read|write)(v|v2|64)?|sendfile(64)?|splice|copy_file_range)$", *command, cwd=folder, **options)
    sums = collections.defaultdict(lambda: [0] * 4)
    for path in folder.parent.glob("trace.*"):
        for call, arguments, result in CALL.findall(path.read_text()):
            files = DESCRIPTOR.findall(arguments)
            places = [0] if "read" in call else [2] if "write" in call else [2, 0] if "sendfile" in call else [0, 2]
            for file, place in zip(files, places):
                if file.startswith(f"{folder}/"):
                    sums[file.removeprefix(f"{folder}/")][place] += 1
                    sums[file.removeprefix(f"{folder}/")][place + 1] += max(int(result), 0)
    return {name: Traffic(*numbers) for name, numbers in sums.items()}


def assert_as_traced(record, folder, *command, prepare=lambda place: None, rename=lambda files: files):
    traced, hooked = folder / "traced", folder / "hooked"
    for place in traced, hooked:
        place.mkdir()
        prepare(place)
    truth = trace(traced, *command)
    snapshot = record("--", *command, cwd=hooked)
    own = {row["name"].removeprefix(f"{hooked}/") for row in snapshot.rows("io")
           if row["name"].startswith(f"{hooked}/") and row["reads"] + row["writes"]}
    assert truth
    assert rename({name: traffic(snapshot, hooked)[name] for name in own}) == rename(truth)
    return snapshot


@both_word_sizes
@pytest.mark.parametrize("flags", [(), FORTIFIED, (*FORTIFIED, "-D_FILE_OFFSET_BITS=64")], ids=["plain", "fortified", "large"])
def test_every_form_of_reading_and_writing(record, build, folder, bits, flags):
    program = build("transfers", bits, *flags)
    assert ("_chk" in run("nm", "-Du", program).stdout.split("read")[1]) == bool(flags)
    snapshot = assert_as_traced(record, folder, program, "forms")
    assert_as_stated(snapshot, folder / "hooked")
    assert [row["syncs"] for row in snapshot.rows("io", "--object", "/copy")] == [2]


@both_word_sizes
def test_stdio_is_counted_by_system_call_at_the_callers_stack(record, build, folder, bits):
    snapshot = assert_as_traced(record, folder, build("transfers", bits), "streams")
    size = (folder / "hooked/stream").stat().st_size
    sites = only_sites(by_site(snapshot, "io-bytes"))
    assert sites == {"site_scan": size, "site_print": (size - 65536) // 4096 * 4096}


def test_raw_system_calls_show_as_unattributed(record, build, folder):
    seen = traffic(record("--", build("transfers"), "raw", cwd=folder), folder)
    assert seen["raw"] == (0, 0, 1, 1000)
    assert seen["[unattributed]"].write_bytes == 100 * 65536
    assert seen["[unattributed]"].writes is None


@both_word_sizes
def test_duplicated_reused_and_inherited_descriptors(record, build, folder, bits):
    (folder / "sub").mkdir()
    (folder / "inherited").write_text("abc")
    with (folder / "inherited").open() as inherited:
        assert_as_stated(record("--", build("transfers", bits), "numbers", cwd=folder, stdin=inherited), folder)


def test_names_follow_a_raw_dup_and_a_daemon(record, build, folder):
    assert_as_stated(record("--", build("transfers"), "redirected", cwd=folder), folder)


def test_files_that_libc_opens_for_itself_have_their_own_names(record, build, folder):
    snapshot = record("--", build("transfers"), "lookups", cwd=folder)
    assert_as_stated(snapshot, folder)
    assert all(traffic(snapshot, "/etc")[name].read_bytes for name in ("passwd", "group"))


@pytest.mark.parametrize("mode", ["pclose", "close_range", "failed_freopen"])
def test_libcs_own_file_is_named_after_any_kind_of_close(record, build, folder, mode):
    seen = traffic(record("--", build("reused_numbers"), mode, cwd=folder), folder)
    assert seen["after"] == (0, 0, 1, 1)
    assert seen["/etc/passwd"].read_bytes


def test_libcs_own_file_is_named_after_a_close_in_a_librarys_constructor(record):
    """libselinux reads /proc/filesystems before the hooks' constructor runs."""
    assert "libselinux" in run("ldd", "/usr/bin/id").stdout
    seen = traffic(record("--", "env", "LC_ALL=C", "/usr/bin/id", "root"), "/etc")
    assert seen["nsswitch.conf"].read_bytes
    assert not any(name.startswith("fd ") for name in seen)


def test_a_file_that_the_hooks_cannot_name_never_gets_its_successors_name(record, build, folder):
    seen = traffic(record("--", build("reused_numbers"), "confined", cwd=folder), folder)
    assert (seen["kept"], seen["after"]) == ((0, 0, 1, 2), (0, 0, 1, 1))
    assert sum(numbers.read_bytes for name, numbers in seen.items() if name.startswith("fd "))


@pytest.mark.parametrize("steps, name", [
    *((f"named {steps}", "fifo") for steps in ("close", "close open", "close open_unseen", "close connect", "dup2", "raw_dup2")),
    *((f"unnamed {steps}", r"fd \d+") for steps in ("close open", "close open_unseen", "closefrom open_unseen", "dup2", "raw_dup2")),
    ("named close open close open", r"fifo|fd \d+")])
def test_a_call_that_outlasts_its_descriptor_never_goes_to_a_later_file(record, build, folder, steps, name):
    seen = traffic(record("--", build("closed_in_use"), *steps.split(), cwd=folder), folder)
    (source,) = [source for source, numbers in seen.items() if numbers[:2] == (1, 7)]
    assert re.fullmatch(name, source)


@both_word_sizes
def test_connections_group_by_listener_and_peer(record, build, folder, bits):
    snapshot = record("--", build("transfers", bits, *FORTIFIED), "sockets", cwd=folder)
    assert_as_stated(snapshot, folder)
    rows = [row for row in snapshot.rows("io") if row["kind"] in ("tcp", "udp", "unix")]
    assert sorted((row["kind"], row["accepts"], row["connects"], row["errors"]) for row in rows) == [
        ("tcp", 0, 2000, 0), ("tcp", 2000, 0, 0), ("udp", 0, 0, 0), ("udp", 0, 0, 0), ("unix", 0, 3, 0), ("unix", 3, 0, 0)]


@pytest.mark.timed
def test_latencies_errors_and_the_slowest_call(record, build):
    snapshot = record("--", build("transfers"), "latency")
    mean, median, p99, longest = map(int, snapshot.done.stdout.split())
    (row,) = [row for row in snapshot.rows("latency") if row["calls"] == 200 and row["operation"] == "read"]
    assert (row["kind"], row["mean_bytes"]) == ("pipe", 1)
    with statistical():
        assert [row["mean_ns"], row["max_ns"]] == pytest.approx([mean, longest], rel=0.05)
        assert [row["p50_ns"], row["p99_ns"]] == pytest.approx([median, p99], rel=0.13)
    details = snapshot.rows("io-details", "--object", row["name"])
    slowest = [line for line in details if line["section"] == "slowest" and line["depth"]]
    assert (slowest[0]["time_ns"], slowest[0]["stack"][-1]) == (row["max_ns"], "site_wait_for_byte")
    assert sum(line["count"] for line in details if line["section"] == "latency" and line["depth"]) == 400
    (full,) = snapshot.rows("io", "--object", "/dev/full")
    assert full["kind"] == "device"
    assert full["errors"] == full["writes"] > 10
    assert not full["write_bytes"]


@pytest.mark.parametrize("options", [[], ["--exact"]], ids=["sampled", "exact"])
def test_a_busy_thread_has_exact_counts_and_fair_stacks(record, build, options):
    snapshot = record(*options, "--", build("transfers"), "busy")
    assert traffic(snapshot, "/dev")["null"] == (0, 0, 1000000, 64000000)
    assert snapshot.report("io")["exact"]
    assert snapshot.report("functions", "--metric", "io-count")["exact"] == bool(options)
    sites, truth = by_site(snapshot, "io-count"), {"site_often": 750000, "site_seldom": 250000}
    assert sites == truth if options else sites.keys() == truth.keys()
    with statistical():
        assert sites == pytest.approx(truth, rel=0.1)


def write_lines(place):
    (place / "tree/inner").mkdir(parents=True)
    for name, count in ("tree/a", 100), ("tree/inner/b", 40000), ("lines", 60000):
        (place / name).write_text("".join(f"{i * 7919 % 100003}\n" for i in range(count)))


def without_random_names(files):
    """sort's temporary files."""
    return sorted((re.sub(r"^sort.{6}$", "sort", name), numbers) for name, numbers in files.items())


@pytest.mark.parametrize("command", [
    extra(["sqlite3", "file.db", "create table t(a); insert into t select hex(value) from generate_series(1, 30000);"
           "create index i on t(a); pragma cache_size=5; update t set a = a || 'x'; select count(*) from t"]),
    ["sort", "--parallel=1", "-S", "200K", "-T", ".", "-o", "sorted", "lines"],
    ["sh", "-c", "tar cf all.tar tree && mkdir out && tar xf all.tar -C out"]], ids=["sqlite3", "sort", "tar"])
def test_real_programs_agree_with_strace(record, folder, command):
    assert_as_traced(record, folder, *command, prepare=write_lines, rename=without_random_names)


def converse(port, request, count):
    """Returns the bytes sent and received. The server closes each connection."""
    received = 0
    for _ in range(count):
        with socket.create_connection(("127.0.0.1", port), timeout=PATIENCE_S) as client:
            client.sendall(request)
            while block := client.recv(65536):
                received += len(block)
    return len(request) * count, received


@pytest.mark.extra
@pytest.mark.parametrize("name", ["nginx", "sendfile", "redis"])
def test_servers_count_what_their_client_does(record, processes, folder, name):
    port, snapshot = free_port(), record.new_snapshot()
    command = (["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--pidfile", folder / "server.pid"]
               if name == "redis" else nginx_command(folder, port, "sendfile on;" * (name == "sendfile")))
    server = processes.start(snapshot.dprof, "record", "-o", snapshot.path, "--", *command)
    wait_for(lambda: is_listening(port) and (folder / "server.pid").exists())
    request = b"set k " + b"v" * 5000 + b"\r\nget k\r\nquit\r\n" if name == "redis" else b"GET /page HTTP/1.0\r\n\r\n"
    sent, received = converse(port, request, 1000)
    os.kill(int((folder / "server.pid").read_text()), signal.SIGTERM)
    expect_exit(server)
    (row,) = [row for row in snapshot.rows("io") if row["kind"] == "tcp"]
    assert (row["name"], row["read_bytes"], row["write_bytes"]) == (f"tcp 127.0.0.1:{port}", sent, received)
    if name != "redis":
        assert traffic(snapshot, folder)["page"].read_bytes == 1000 * (folder / "page").stat().st_size


def test_names_stay_text_and_contents_stay_out(record, build, folder):
    names = ["=cmd", "a\x1b[31mb", "new\nline", "日本"]
    (folder / "secret").write_text("the secret contents")
    snapshot = record("--", "sh", "-c", 'cat secret > /dev/null; "$@"', "sh", build("transfers"), "named", *names, cwd=folder)
    assert set(names) < set(traffic(snapshot, folder))
    for view in "io", "latency", "io-details", "summary":
        for form in "text", "csv":
            assert "\x1b" not in snapshot.output("report", "--view", view, "--format", form)
    assert "a\\x1b[31mb" in snapshot.output("report", "--view", "io", "--limit", 0)
    assert traffic(snapshot, folder)["secret"].read_bytes == len("the secret contents")
    assert b"secret contents" not in run("zstd", "-dc", snapshot.path, text=False).stdout


def test_io_that_was_not_collected_or_seen_is_not_zero(record, build):
    snapshot = record("-c", "heap", "--", "true")
    assert "-c cpu,heap" in run(snapshot.dprof, "report", snapshot.path, "--view", "io", status=1).stderr
    snapshot = record("--", build("one_leak", "-static"))
    for view in "io", "locks":
        assert "static" in " ".join(snapshot.report(view)["unseen"])
    snapshot = record("-c", "io,locks", "--", build("one_leak", "-static"))
    for view in "io", "locks":
        assert "static" in run(snapshot.dprof, "report", snapshot.path, "--view", view, status=1).stderr


def test_the_kept_snapshot_of_io_and_locks_reads_the_same(dprof):
    path = SOURCE / "tests/data/version-1-io-locks"
    shown = [run(dprof, "report", f"{path}.dprof", "--view", view, "--format", "csv").stdout
             for view in ("latency", "locks", "blame")]
    assert "".join(shown) == path.with_suffix(".csv").read_text()


def test_one_call_that_sends_to_several_peers_is_charged_to_none_of_them(record, build):
    rows = record("--", build("scatter")).rows("io")
    assert {re.sub(r":\d+$", "", row["name"]): row["write_bytes"] for row in rows if row["kind"] == "udp"} == {
        "udp -> several peers": 30, "udp -> 127.0.0.1": 10}
