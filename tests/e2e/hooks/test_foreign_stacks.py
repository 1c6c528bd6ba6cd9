"""The hooks' stacks on fibers and alternate signal stacks: they reach the entry, and go no further."""

import pytest

from sites import both_word_sizes, record_heap, rows_of_kind

LEAK = ["fiber_main", "large_frame", "variable_frame", "site_leak", "xmalloc"]
TRUNCATED = "[truncated]"


@pytest.fixture
def program(build, bits):
    return build("foreign_stacks", bits, "-Wl,-z,now")


def leaks(record, *command):
    """The stack and the count of each leak from xmalloc."""
    snapshot = record_heap(record, *command, options=["--exact"])
    return [(row["stack"], row["count"]) for row in rows_of_kind(snapshot) if "xmalloc" in row["stack"]]


def only_leak(record, *command):
    ((stack, _),) = leaks(record, *command)
    return stack


def below_exit(stack):
    """libc may have no name for the code that a fiber returns to."""
    assert stack[0] != TRUNCATED
    return stack[1:]


@both_word_sizes
@pytest.mark.parametrize("place", ["malloc", "mmap", "static", "local"])
def test_a_fibers_stack_reaches_its_entry(record, program, place):
    (own, own_count), (fiber, fiber_count) = sorted(leaks(record, program, "place", place), key=lambda leak: leak[1])
    assert (below_exit(fiber), fiber_count) == (LEAK, 4)
    assert (own[0], own[-3:], own_count) == ("_start", ["run_place", "site_leak", "xmalloc"], 2)


@both_word_sizes
def test_threads_unmap_stacks_and_reuse_their_addresses(record, program):
    found = leaks(record, program, "reuse")
    assert {tuple(below_exit(stack)) for stack, _ in found} == {tuple(LEAK)}
    assert sum(count for _, count in found) == 6000


@both_word_sizes
@pytest.mark.parametrize("kind, callers", [
    ("zero", []), ("number", [TRUNCATED]), ("data", [TRUNCATED]), ("function", [TRUNCATED]),
    ("guard", [TRUNCATED, "realigning_fiber"]), ("call", [TRUNCATED, "switch_and_call"])])
def test_what_lies_above_the_entry_is_no_caller(record, program, kind, callers):
    assert only_leak(record, program, "top", kind) == [*callers, "last_fiber", *LEAK]


@both_word_sizes
def test_an_old_return_address_does_not_lead_into_the_guard_page(record, program):
    stack = only_leak(record, program, "top", "stale")
    assert (stack[0], stack[-6:]) == (TRUNCATED, ["last_fiber", *LEAK])


@both_word_sizes
@pytest.mark.parametrize("place", ["mmap", "local"])
def test_an_alternate_signal_stack_leads_to_the_interrupted_code(record, program, place):
    stack = only_leak(record, program, "signal", place, "thread")
    assert (stack[0], stack[-6:]) == ("_start", ["handler", *LEAK])
    assert "interrupted" in stack


@both_word_sizes
@pytest.mark.parametrize("place", ["none", "mmap", "local"])
def test_a_handler_leads_to_the_interrupted_fiber(record, program, place):
    stack = below_exit(only_leak(record, program, "signal", place, "fiber"))
    assert (stack[0], stack[-6:]) == ("interrupted", ["handler", *LEAK])


@both_word_sizes
def test_a_signal_frame_that_is_over_leads_nowhere(record, program):
    stack = only_leak(record, program, "old-signal")
    assert [stack[0], *stack[2:]] == [TRUNCATED, "lasting_handler", "last_fiber", *LEAK]


@both_word_sizes
def test_io_and_lock_waits_on_a_fiber(record, program, folder):
    snapshot = record("--", program, "calls", cwd=folder)
    for metric, site in ("io-count", "site_write"), ("lock-wait", "site_wait"):
        callers = {tuple(below_exit(stack)[:2]) for stack in snapshot.stacks("--metric", metric) if site in stack}
        assert callers == {("write_and_wait", site)}


@both_word_sizes
def test_a_filter_that_forbids_trying_a_page_truncates_the_stack(record, program):
    assert only_leak(record, program, "filtered") == [TRUNCATED, "xmalloc"]


@pytest.mark.extra
def test_boost_context(record, build):
    program = build("foreign_stacks", "-DBOOST", "-lboost_context")
    assert only_leak(record, program, "boost") == ["make_fcontext", "last_fiber", *LEAK]


@pytest.mark.extra
def test_ruby_fibers(record):
    script = "Array.new(20) { Fiber.new { $kept = [$kept, 'x' * 1234567] } }.each(&:resume); exit!(0)"
    stacks = [row["stack"] for row in rows_of_kind(record_heap(record, "ruby", "-e", script))
              if "rb_str_times" in row["stack"] and row["bytes"] > 1234567]
    assert stacks
    for stack in stacks:
        assert stack[0] != TRUNCATED
        assert "rb_vm_exec" in stack
        assert "ruby_run_node" not in stack


def test_a_misaligned_stack_does_no_harm(record, build):
    snapshot = record("--", build("misaligned"))
    assert snapshot.done.stdout == "." * 100
    assert snapshot.report("functions", "--metric", "alloc-bytes", "--filter", "^main$")["total"] == 100 * 1000
