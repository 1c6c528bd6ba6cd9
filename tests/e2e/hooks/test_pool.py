"""The shared pool when it is full, when dprof is stopped or dead, and when the target damages it."""

import os
import pathlib
import signal

import pytest

from harness import PATIENCE_S, expect_line, go, suspend, wait_for
from sites import both_word_sizes, by_site, only_sites, outstanding, stated, total
from suites import extra

exact_or_not = pytest.mark.parametrize("options", [[], ["--exact"]], ids=["default", "exact"])


def flood_while_stopped(record, program, options, *command, prefix=()):
    snapshot = record.start("-c", "heap", "--buffer", "1M", *options, "--", program, "flood", *command,
                            prefix=prefix)
    expect_line(snapshot.process, "ready")
    suspend(snapshot.process)
    go(snapshot.process)
    expect_line(snapshot.process, "flooded")
    return snapshot


@both_word_sizes
@exact_or_not
def test_drops_are_counted_and_make_no_false_leaks(record, build, bits, options):
    snapshot = flood_while_stopped(record, build("pool_abuse", bits), options)
    snapshot.process.send_signal(signal.SIGCONT)
    wait_for(lambda: snapshot.info()["dropped"])
    output, _ = snapshot.process.communicate("\n", timeout=PATIENCE_S)
    assert snapshot.process.returncode == 0
    assert outstanding(snapshot) == stated(output)
    assert not snapshot.report("outstanding")["exact"]
    assert f"total {total(snapshot, 'alloc-count')} " in output
    assert only_sites(by_site(snapshot, "alloc-count"))["site_freed_unseen"] == 1000


@exact_or_not
def test_the_target_outlives_dprof_and_no_files_remain(record, build, folder, options):
    snapshot = flood_while_stopped(record, build("pool_abuse", "-m64"), options, "sh", "-c", "/bin/echo ran on",
                                   prefix=["env", "-C", folder, f"TMPDIR={folder}", f"XDG_RUNTIME_DIR={folder}"])
    snapshot.process.kill()
    snapshot.process.wait()
    output, errors = snapshot.process.communicate("\n", timeout=PATIENCE_S)
    assert output.endswith("ran on\n")
    assert not errors
    assert os.listdir(folder) == [snapshot.path.name]
    assert not list(pathlib.Path("/dev/shm").glob("*dprof*"))


@pytest.mark.parametrize("damage, seed, bits", [
    ("once", 1, "-m64"), ("all", 2, "-m64"), extra("all", 3, "-m32"), ("some", 4, "-m64"), ("some", 5, "-m64"),
    extra("some", 6, "-m32")])
def test_a_target_that_scribbles_over_the_pool_harms_nobody(record, build, damage, seed, bits):
    """The recording ends while the scribbling goes on."""
    snapshot = record.start("-c", "heap", "--buffer", "1M", "-d", "400ms", "--", build("pool_abuse", bits),
                            "scribble", damage, seed)
    wait_for(lambda: snapshot.process.poll() is not None or snapshot.info()["complete"])
    output, errors = snapshot.process.communicate("", timeout=PATIENCE_S)
    assert (snapshot.process.returncode, output) == (0, "survived\n"), errors
    assert snapshot.info()["complete"]
    for view in "outstanding", "leaks", "sizes":
        assert snapshot.report(view)["view"] == view
