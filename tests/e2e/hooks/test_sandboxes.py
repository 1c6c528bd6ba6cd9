"""The hooks make no call that a program's seccomp filter forbids, and go on recording where they can."""

import shutil

import pytest

from harness import run
from sites import both_word_sizes, only_sites, outstanding, stated
from ways import every_way, notices_of, outcome_of, run_hooked

MODES = ["malloc", "io", "long", "thread", "fork", "exec", "vfork"]


def check(record, way, user, command, mode):
    outcome, snapshot = run_hooked(record, way, user, *command, options=["-d", "300ms"] if mode == "long" else [])
    assert outcome == outcome_of(run(*user, *command))
    assert "done\n" in outcome.output
    return outcome, snapshot


@every_way
@pytest.mark.parametrize("mode", MODES)
def test_a_program_lives_under_its_own_allow_list(record, build, needs_attach, user, way, mode):
    outcome, snapshot = check(record, way, user, [build("sandbox", "-m64"), "prctl", mode, "/bin/true"], mode)
    if snapshot and mode not in ("exec", "vfork"):
        assert only_sites(outstanding(snapshot)) == stated(outcome.output)
    elif snapshot:
        assert ("true starts under a seccomp filter" if mode == "exec" else "so they sleep") in notices_of(snapshot)


@pytest.mark.extra
@pytest.mark.parametrize("way", ["record-perf", "run"])
@pytest.mark.parametrize("bits, install", [("-m32", "prctl"), ("-m64", "all-threads"), ("-m32", "all-threads")])
@pytest.mark.parametrize("mode", MODES)
def test_other_ways_to_install_it(record, build, needs_perf, way, bits, install, mode):
    check(record, way, [], [build("sandbox", bits), install, mode, build("one_leak", bits)], mode)


@pytest.mark.extra
@pytest.mark.parametrize("way", ["record-perf", "run"])
@pytest.mark.parametrize("mode", MODES)
def test_a_filter_that_the_hooks_cannot_read(record, build, needs_perf, way, mode):
    check(record, way, [], [build("sandbox", "-m64"), "raw", mode, "/bin/true"], mode)


def test_a_program_that_traps_calls_from_outside_libc(record, build, needs_perf):
    check(record, "record-perf", [], [build("sandbox", "-m64"), "dispatch", "io"], "io")


@both_word_sizes
def test_a_filter_that_forbids_the_hooks_nothing_is_no_obstacle(record, build, bits):
    snapshot = record("--", build("sandbox", bits), "harmless", "vfork", build("one_leak", bits))
    assert only_sites(outstanding(snapshot)) == {"site_only": (1, 1234)}


def test_no_new_privileges_alone_is_no_obstacle(record, build):
    snapshot = record("--", "setpriv", "--no-new-privs", build("one_leak", "-m64"))
    assert only_sites(outstanding(snapshot)) == {"site_only": (1, 1234)}


def test_preloading_by_hand_under_an_inherited_allow_list(dprof, build):
    library = dprof.with_name("libdprof-hooks.so")
    done = run(build("sandbox", "-m64"), "prctl", "exec", shutil.which("env"), f"LD_PRELOAD={library}",
               build("one_leak", "-m64"))
    assert done.stdout == "done\nsite_only 1 1234\n"


@pytest.mark.extra
def test_a_real_program_that_sandboxes_itself(record, folder):
    """apt's methods confine themselves with libseccomp when they are told to."""
    (folder / "data").write_text("some data\n")
    request = (f"601 Configuration\nConfig-Item: APT::Sandbox::Seccomp=true\nConfig-Item: APT::Sandbox::User=root\n\n"
               f"600 URI Acquire\nURI: copy:{folder}/data\nFilename: {folder}/copy\n\n")
    script = ["sh", "-c", 'printf %s "$0" | /usr/lib/apt/methods/copy', request]
    alone = outcome_of(run(*script))
    assert "201 URI Done" in alone.output
    assert outcome_of(record("--", *script).done) == alone
