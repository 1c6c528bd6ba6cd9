"""Asynchronous I/O, beside what a program states and what fio reports."""

import json
import signal
import time

import pytest

from harness import AS_NOBODY, IS_ROOT, expect_exit, expect_line, go, run, suspend, wait_for
from reruns import statistical
from sites import by_site, only_sites
from suites import extra

LIBRARIES = ("-DWITH_LIBRARIES", "-laio", "-luring")
ORDINARY = AS_NOBODY if IS_ROOT else []


def assert_all_were_seen(snapshot, suffix, is_upper_bound=False):
    rows = {row["operation"]: row for row in snapshot.rows("latency", "--object", "/data")}
    assert {name: (row["calls"], row["bytes"], row["errors"], row["upper_bound"]) for name, row in rows.items()} == {
        "async write": (101, 100000, 1, is_upper_bound), "async read": (50, 100000, 0, is_upper_bound)}
    assert only_sites(by_site(snapshot, "io-count")) == {f"site_write_{suffix}": 101, f"site_read_{suffix}": 50}
    assert not any(row["write_bytes"] for row in snapshot.rows("io", "--object", "[unattributed]"))


@pytest.mark.parametrize("mode, suffix, flags", [
    ("posix", "posix", ()), extra("posix", "posix", ("-m32",)), extra("posix", "posix", ("-m32", "-D_FILE_OFFSET_BITS=64")),
    ("numbered", "native", ()), extra("numbered", "native", ("-m32",)), extra("libaio", "native", LIBRARIES)])
def test_requests_are_charged_to_their_submitters(record, build, folder, mode, suffix, flags):
    assert_all_were_seen(record("--", build("requests", *flags), mode, cwd=folder), suffix)


@pytest.mark.extra
def test_io_uring_is_traced_for_root(record, build, folder, needs_root):
    snapshot = record("--exact", "--", build("requests", *LIBRARIES), "uring", cwd=folder)
    assert_all_were_seen(snapshot, "ring")
    assert not snapshot.info()["notices"]


@pytest.mark.extra
def test_a_request_straight_after_an_opening_goes_to_that_file(record, build, folder, needs_root):
    """The later dprof reads the tracepoints, the more an error in converting their times shows."""
    snapshot = record.start("--", "env", "-C", folder, build("requests", *LIBRARIES), "reopening")
    expect_line(snapshot.process, "ready")
    suspend(snapshot.process)
    go(snapshot.process)
    expect_line(snapshot.process, "done")
    time.sleep(1)
    snapshot.process.send_signal(signal.SIGCONT)
    expect_exit(snapshot.process, "\n")
    assert {row["name"]: (row["reads"], row["read_bytes"]) for row in snapshot.rows("io") if row["name"].endswith(("odd", "even"))} == {
        f"{folder}/odd": (20, 20), f"{folder}/even": (20, 40)}


@pytest.mark.extra
def test_liburing_gives_others_an_upper_bound(record, build, folder):
    snapshot = record("--", build("requests", *LIBRARIES), "uring", cwd=folder, prefix=ORDINARY)
    assert_all_were_seen(snapshot, "ring", is_upper_bound=True)
    assert "upper bounds" in snapshot.done.stderr
    lines = snapshot.output("report", "--view", "latency").splitlines()
    assert ["<" in line for line in lines if "/data" in line] == [True, True]


@pytest.mark.extra
def test_requests_that_share_a_tag_are_told_apart_or_said_not_to_be(record, build, folder, user):
    rows = record("--", build("requests", *LIBRARIES), "awkward", cwd=folder, prefix=user).rows("io")
    assert {row["kind"]: row["read_bytes"] for row in rows if row["reads"]} == ({"other": 507} if user else {"pipe": 7, "file": 500})


@pytest.mark.extra
def test_a_ring_that_no_hook_sees_is_found(record, build, folder, user):
    program = build("requests", "-DWITH_LIBRARIES", "-laio", "-l:liburing.a")
    snapshot = record.start("--", "env", "-C", folder, program, "persistent", prefix=user)
    wanted = "can't be seen" if user else "any requests until then are missing"
    wait_for(lambda: wanted in run(snapshot.dprof, "info", snapshot.path, status=None).stdout)
    wait_for(lambda: user or snapshot.rows("io", "--object", "/data"))
    expect_exit(snapshot.process)
    assert list(only_sites(by_site(snapshot, "io-count"))) == ([] if user else ["site_read_ring"])


@pytest.mark.extra
def test_an_idle_ring_is_not_said_to_have_had_requests(record, build, folder, user):
    snapshot = record.start("--exact", "--", "env", "-C", folder, build("requests", *LIBRARIES), "uring", "idle", prefix=user)
    wait_for(lambda: "io_uring" in run(snapshot.dprof, "info", snapshot.path, status=None).stdout)
    expect_exit(snapshot.process, "\n")
    (notice,) = [notice for notice in snapshot.info()["notices"] if "io_uring" in notice]
    assert ("any I/O that bypasses" if user else "any requests until then") in notice
    assert_all_were_seen(snapshot, "ring", is_upper_bound=bool(user))


def test_a_function_that_only_has_libaios_name_is_left_alone(record, folder):
    (folder / "own.c").write_text("int io_submit(int a, int b, int c) { return a + b + c; }")
    (folder / "main.c").write_text("int io_submit(int, int, int); int main(void) { return io_submit(1, 2, 4); }")
    run("gcc", "-shared", "-o", folder / "own.so", folder / "own.c")
    run("gcc", "-o", folder / "main", folder / "main.c", folder / "own.so")
    record("--", folder / "main", status=7)


@pytest.mark.extra
@pytest.mark.timed
@pytest.mark.parametrize("engine", ["psync", "posixaio", "libaio", "io_uring"])
def test_fio_agrees(request, record, disk_folder, engine):
    if engine == "io_uring":
        request.getfixturevalue("needs_root")
    (disk_folder / "data").write_bytes(bytes(8 << 20))
    snapshot = record("--", "fio", "--name=job", "--filename=data", "--rw=randrw", "--direct=1", "--iodepth=4",
                      f"--ioengine={engine}", "--output=out", "--output-format=json", cwd=disk_folder)
    text = (disk_folder / "out").read_text()
    (job,) = json.loads(text[text.index("{"):])["jobs"]
    report = snapshot.report("latency", "--object", "/data")
    rows = {row["operation"].split()[-1]: row for row in report["rows"] if row["calls"]}
    with statistical():
        assert sum(row["time_ns"] for row in rows.values()) > 0.95 * report["total"], "libc's own threads count too"
    for side in "read", "write":
        assert (rows[side]["calls"], rows[side]["bytes"]) == (job[side]["total_ios"], job[side]["io_bytes"])
        if engine != "io_uring":
            with statistical():
                assert rows[side]["mean_ns"] == pytest.approx(job[side]["lat_ns"]["mean"], rel=0.2)
