"""What is outstanding besides the heap: descriptors, mappings and threads."""

import pytest

from sites import both_word_sizes, by_site, counts, outstanding, record_heap, sizes, stated


@both_word_sizes
@pytest.mark.parametrize("mode", ["opening", "closing", "daemon"])
def test_descriptors(record, build, folder, bits, mode):
    snapshot = record_heap(record, build("descriptors", bits), mode, cwd=folder)
    truth = counts(stated(snapshot.done.stdout))
    assert counts(outstanding(snapshot, "fd")) == truth
    assert by_site(snapshot, "open-fds") == truth


@both_word_sizes
def test_profiling_goes_on_after_closefrom(record, build, folder, bits):
    """The first thread, a new thread and a child allocate 20,000 times each."""
    snapshot = record_heap(record, build("descriptors", bits), "daemon", cwd=folder)
    totals = {row["function"]: row["total"] for row in snapshot.rows("functions", "--metric", "alloc-count")}
    assert totals["allocate"] == 60000


@both_word_sizes
def test_mappings_agree_with_the_kernels(record, build, bits):
    snapshot = record_heap(record, build("mappings", bits))
    truth = sizes(stated(snapshot.done.stdout))
    assert len(truth) == 9
    assert sizes(outstanding(snapshot, "mapping")) == truth
    assert by_site(snapshot, "mapped-bytes") == truth


@both_word_sizes
def test_threads_are_outstanding_until_joined_or_detached(record, build, bits):
    snapshot = record_heap(record, build("threads", bits), "joining")
    assert counts(outstanding(snapshot, "thread")) == counts(stated(snapshot.done.stdout))
