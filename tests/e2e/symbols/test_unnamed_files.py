"""Code keeps its names and callers when its pages, or its file, no longer say where it is from."""

import signal

import pytest

from harness import PATIENCE_S, expect_line, go, has_in_order, suspend
from reruns import statistical
from suites import extra


def check_moved(snapshot):
    stacks = [stack for stack in snapshot.stacks() if "work" in stack]
    assert stacks
    assert all(has_in_order(stack, ["_start", "main", "work"]) for stack in stacks)
    assert not [stack for stack in snapshot.stacks() if "[anonymous]" in stack]


LAYOUTS = [("anonymous", "-pie"), ("anonymous", "-Wl,-z,noseparate-code"), extra("anonymous", "-fuse-ld=lld"),
           ("file", "-no-pie"), ("file", "-Wl,-z,noseparate-code")]


@pytest.mark.parametrize("pages, flag", LAYOUTS)
def test_text_is_copied_after_the_start(record, build, ordinary, pages, flag):
    check_moved(record("--", build("moved_text", flag), pages, prefix=ordinary))


def test_text_is_copied_under_ptrace(record, build):
    check_moved(record("--backend", "ptrace", "--", build("moved_text", "-pie")))


def attach(record, processes, user, backend, *command):
    target = processes.start_ready(*user, *command)
    snapshot = record.start("--backend", backend, "-p", target.pid, prefix=user)
    go(target)
    assert snapshot.process.wait(PATIENCE_S) == 0
    return snapshot


@pytest.mark.extra
@pytest.mark.parametrize("backend", ["perf", "ptrace"])
@pytest.mark.parametrize("pages, flag", LAYOUTS)
def test_text_was_copied_before_attaching(record, build, processes, ordinary, backend, pages, flag):
    check_moved(attach(record, processes, ordinary, backend, build("moved_text", flag), pages))


def test_other_code_in_the_texts_place_gets_no_name(record, build, processes, ordinary):
    program = build("moved_text", "-pie")
    for snapshot in record("--", program, "other"), attach(record, processes, ordinary, "perf", program, "other"):
        names = {row["function"] for row in snapshot.rows()}
        assert "[anonymous]" in names
        assert "replaced" not in names


@pytest.fixture
def library(build, folder):
    path = folder / "library.so"
    path.write_bytes(build("unpacker", "-shared", "-fPIC", "-DLIBRARY").read_bytes())
    return path


@pytest.fixture
def unpack(record, build, folder, ordinary, library):
    def run_unpacker(*arguments, collected="cpu,heap", prefix=()):
        return record("-c", collected, "--", *prefix, build("unpacker"), library, *arguments, prefix=ordinary,
                      cwd=folder)

    return run_unpacker


def leak_of(snapshot, *options):
    return snapshot.stacks("--metric", "live-bytes", *options).most_common(1)[0][0][-3:]


@pytest.mark.parametrize("length_ms", [0, 300])
@pytest.mark.parametrize("way, kept", [("memfd", "copy"), ("memfd", "none"), ("deleted", "none")])
def test_library_without_a_name(unpack, way, kept, length_ms):
    snapshot = unpack(way, kept, length_ms)
    assert leak_of(snapshot) == ("main", "exported", "hidden")
    assert not length_ms or any(has_in_order(stack, ["main", "exported", "hidden"]) for stack in snapshot.stacks())


@pytest.mark.parametrize("way, kept", [("memfd", "copy"), ("deleted", "copy"), ("deleted", "source")])
def test_library_without_a_name_or_hooks_is_reached_through_a_descriptor(unpack, way, kept):
    assert any(has_in_order(stack, ["main", "exported", "hidden"]) for stack in unpack(way, kept, 300, collected="cpu").stacks())


def check_symbols_help(snapshot, errors, folder):
    assert "--symbols" in errors
    assert leak_of(snapshot, "--symbols", folder) == ("main", "exported", "hidden")


def test_library_that_is_out_of_reach_says_so(unpack, folder):
    snapshot = unpack("deleted", "none", 300, prefix=["env", "USE_DLMOPEN=1"])
    with statistical():
        assert "has only its exported names" in snapshot.done.stderr
    check_symbols_help(snapshot, snapshot.done.stderr, folder)


def test_library_that_came_and_went_unseen_says_so(record, build, folder, ordinary, library):
    """dprof is stopped for the whole life of the library."""
    snapshot = record.start("-c", "cpu,heap", "--", "env", "-C", folder, "USE_DLMOPEN=1", "WAIT_FOR_GO=1",
                            build("unpacker"), library, "deleted", "none", 0, prefix=ordinary)
    expect_line(snapshot.process, "ready")
    suspend(snapshot.process)
    go(snapshot.process)
    expect_line(snapshot.process, "ready")
    snapshot.process.send_signal(signal.SIGCONT)
    _, errors = snapshot.process.communicate("\n", timeout=PATIENCE_S)
    assert snapshot.process.returncode == 0
    assert "has no names" in errors
    check_symbols_help(snapshot, errors, folder)
