"""A stack is called whole when it reaches the start of its thread or fiber, and only then."""

import os
import re

import pytest

from harness import BUILD, PATIENCE_S, WORKLOADS, has_in_order, run
from suites import extra

pytestmark = pytest.mark.usefixtures("needs_perf")


def stacks_in(snapshot, function, *options):
    stacks = [stack for stack in snapshot.stacks(*options) if function in stack]
    assert stacks
    return stacks


def roots_of(snapshot, function, *options):
    return {stack[0] for stack in stacks_in(snapshot, function, *options)}


@pytest.mark.extra
@pytest.mark.parametrize("backend", ["auto", "ptrace"])
@pytest.mark.parametrize("layout", ["-pie", "-static"])
def test_musl(record, build, backend, layout):
    snapshot = record("--backend", backend, "--", build("entries", layout, compiler="musl-gcc"))
    assert "[truncated]" not in roots_of(snapshot, "work", "--metric", "wall")
    assert all(has_in_order(stack, ["_start", "main", "in_handler"])
               for stack in stacks_in(snapshot, "in_handler", "--metric", "wall"))
    assert {stack.index("in_thread") for stack in stacks_in(snapshot, "in_thread", "--metric", "wall")} == {2}


@pytest.mark.parametrize("compiler", ["gcc", extra("musl-gcc")])
def test_a_cut_stack_is_still_called_so(record, build, compiler):
    snapshot = record("--", build("entries", "-static", compiler=compiler), 1)
    assert roots_of(snapshot, "work", "--metric", "wall") == {"[truncated]"}


def test_callers_that_rest_on_a_frame_pointer_get_a_notice(record, build):
    program = build("entries", "-static", compiler="gcc")
    snapshot = record("--", program, 2)
    assert all(has_in_order(stack, ["_start", "main", "framed"]) for stack in stacks_in(snapshot, "work"))
    assert f"{program}, come from frame pointers alone" in snapshot.done.stderr


def test_summary_names_the_inner_end_of_a_cut_stack(record, build):
    summary = record("--", build("entries", "-static", compiler="gcc"), 1).output("report", "--view", "summary")
    assert re.search(r"sleeping, in \w*nanosleep", " ".join(summary.split()))


@pytest.mark.parametrize("way, flags, root", [
    ("makecontext", [], "__start_context"), ("makecontext", ["-static"], "__start_context"),
    extra("makecontext", ["-m32"], None), ("zero", [], "fiber_main"),
    extra("boost", ["-DBOOST", "-lboost_context"], "make_fcontext")])
def test_fibers(record, build, way, flags, root):
    roots = roots_of(record("--", build("fibers", *flags), way), "work")
    assert roots == {root} if root else "[truncated]" not in roots


def test_a_wiped_return_address_is_no_fiber(record, build):
    assert roots_of(record("--", build("fibers"), "damaged"), "work") == {"[truncated]"}


@pytest.mark.extra
@pytest.mark.parametrize("mode, linker", [("exe", "internal"), ("pie", "internal"), ("exe", "bfd"), ("pie", "bfd"),
                                          ("pie", "lld")])
def test_stripped_go_1_26(record, tools, folder, mode, linker):
    """A C linker puts code of its own before Go's, as it does for any program that uses cgo."""
    go = BUILD / "newer/bin/go"
    if not go.exists():
        pytest.skip("it needs Go 1.26, which scripts/test --all installs with micromamba")
    linking = "" if linker == "internal" else f"-linkmode=external -extldflags=-fuse-ld={linker}"
    run(go, "build", f"-buildmode={mode}", f"-ldflags=-s -w {linking}", "-o", folder / "shares",
        WORKLOADS / "runtimes/shares.go", cwd=folder, timeout=5 * PATIENCE_S,
        env={**os.environ, "GOCACHE": str(BUILD / "newer/cache"), "GOPATH": str(tools / "go"), "GOPROXY": "off",
             "CGO_ENABLED": "1", "CC": "gcc"})
    stacks = [stack for stack in record("--", folder / "shares").stacks() if stack[-1] == "main.leaf"]
    assert {stack[-2] for stack in stacks} == {"main.heavy", "main.light"}
    assert {stack[0] for stack in stacks} == {"runtime.goexit"}
