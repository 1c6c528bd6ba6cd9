"""Programs that leave hooks by the back door, or go where they can't follow."""

import shutil

import pytest

from sites import both_word_sizes, only_sites, outstanding, own_errors, stated, total


def notices(snapshot):
    return " ".join(snapshot.info()["notices"])


@both_word_sizes
@pytest.mark.parametrize("mode", ["vanishing-ids", "confined-children", "forking-handler", "jumping-handler",
                                  "raw-close"])
def test_the_program_runs_and_has_only_its_own_leak(record, build, bits, mode):
    snapshot = record("--", build("abrupt", bits, "-Wl,-z,now"), mode)
    assert outstanding(snapshot) == stated(snapshot.done.stdout)
    assert outstanding(snapshot, "fd") == outstanding(snapshot, "thread") == {}


@pytest.fixture
def abrupt(build):
    return build("abrupt", "-m64", "-Wl,-z,now")


def disturbing_growth(how, log="/dev/null"):
    """A prefix that disturbs each call by which the hooks map more of the pool."""
    return ["strace", "-f", "-o", log, "-e", "trace=mremap", "-e", f"inject=mremap:{how}"]


def test_a_jump_while_the_pool_grows_loses_nothing(record, abrupt):
    snapshot = record("-c", "heap", "--", *disturbing_growth("signal=SIGALRM"), abrupt, "jumping-churn")
    assert "jumped" in snapshot.done.stdout
    assert only_sites(outstanding(snapshot)) == stated(snapshot.done.stdout)
    assert not snapshot.info()["dropped"]


def test_forks_and_other_threads_while_the_pool_grows_lose_nothing(record, build, folder):
    snapshot = record("-c", "heap", "--exact", "--", *disturbing_growth("delay_exit=50ms", folder / "log"),
                      build("children", "-m64"), "forks", 100)
    assert "(DELAYED)" in (folder / "log").read_text()
    assert only_sites(outstanding(snapshot)) == stated(snapshot.done.stdout)
    assert not snapshot.info()["dropped"]


def test_a_failed_exec_changes_nothing(record, build, abrupt, folder):
    snapshot = record("--", abrupt, "failed-exec", shutil.copy(build("one_leak", "-static"), folder))
    assert outstanding(snapshot) == stated(snapshot.done.stdout)
    assert "can't be seen" not in notices(snapshot)


@pytest.mark.extra
def test_a_spawn_that_changes_folder_is_not_given_the_wrong_library(record, build, abrupt):
    program = build("one_leak", "-m32")
    snapshot = record("--", abrupt, "spawn-elsewhere", program.parent, "./one_leak")
    assert own_errors(snapshot.done.stderr) == []
    assert "one_leak" in notices(snapshot)


def test_a_shell_without_an_environment_is_followed(record, build, abrupt):
    snapshot = record("--", abrupt, "bare-shell", build("one_leak", "-m64"))
    assert outstanding(snapshot)["site_only"] == (1, 1234)


def test_a_program_that_is_cut_off_is_reported(record, build, needs_root):
    snapshot = record("--", "unshare", "--net", "setpriv", "--reuid=65534", build("one_leak", "-m64"))
    assert "one_leak has hooks that never reported" in notices(snapshot)
    assert total(snapshot, "live-bytes") == 0


@pytest.mark.parametrize("thread_count", [0, 4])
def test_a_cut_off_program_is_reported_while_its_memory_is_still_being_freed(record, needs_root, thread_count):
    """The recording ends at that stage in about one run of five."""
    script = f"""import os, threading, time
memory = b"x" * 2**28
for _ in range({thread_count}):
    threading.Thread(target=time.sleep, args=[60]).start()
os._exit(0)"""
    for _ in range(10):
        snapshot = record("--", "unshare", "--net", "setpriv", "--reuid=65534", "/usr/bin/python3", "-c", script)
        assert "python3 has hooks that never reported" in notices(snapshot)


def test_a_slow_leak_is_seen_at_a_site_that_was_busy(record, abrupt):
    snapshot = record("--", abrupt, "calm")
    assert snapshot.info()["estimated"]
    assert outstanding(snapshot)["site_calm"].count >= 50
