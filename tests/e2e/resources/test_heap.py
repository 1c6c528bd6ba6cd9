"""The heap's numbers, against valgrind and against programs that state their own."""

import json
import signal
from xml.etree import ElementTree

import pytest

from harness import has_in_order, run, wait_for
from reruns import statistical
from sites import (both_word_sizes, by_site, counts, outstanding, record_heap, rows_of_kind, site_of, sizes,
                   stated, summed, total)
from suites import extra


@pytest.fixture(scope="module")
def valgrinds_leaks(build, tools):
    """It stands for 32 bits too, where valgrind won't start without the loader's debug file."""
    run("valgrind", "--leak-check=full", "--show-leak-kinds=all", "--read-inline-info=no", "--xml=yes",
        f"--xml-file={tools}/valgrind.xml", build("leaks", "-m64", compiler="g++"))
    return summed((site_of([name.text for name in error.iter("fn")][::-1]),
                   error.findtext("xwhat/leakedblocks"), error.findtext("xwhat/leakedbytes"))
                  for error in ElementTree.parse(tools / "valgrind.xml").iter("error"))


@pytest.mark.extra
@both_word_sizes
def test_leaks_equal_valgrinds(record, build, valgrinds_leaks, bits):
    assert outstanding(record("--", build("leaks", bits, compiler="g++"))) == valgrinds_leaks


@both_word_sizes
@pytest.mark.parametrize("options", [["--exact"], []], ids=["exact", "default"])
def test_leaks_are_those_that_the_program_states(record, build, bits, options):
    snapshot = record(*options, "--", build("leaks", bits, compiler="g++"))
    assert outstanding(snapshot) == stated(snapshot.done.stdout)
    assert snapshot.report("outstanding")["exact"]


@both_word_sizes
def test_stacks_end_at_the_caller_and_runtime_blocks_are_apart(record, build, bits):
    snapshot = record_heap(record, build("leaks", bits, compiler="g++"))
    stacks = {site_of(row["stack"]): row["stack"] for row in rows_of_kind(snapshot)}
    for site, stack in stacks.items():
        assert stack[0] != "[truncated]", stack
        assert ("main" in stack) == (site != "site_in_thread"), stack
        if site.startswith(("site_new", "site_malloc", "site_calloc", "site_realloc_", "site_memalign")):
            assert stack[-1].startswith(site), stack
    assert "strdup" in stacks["site_strdup"][-1]
    assert any("_IO_file_doallocate" in row["stack"][-1] for row in rows_of_kind(snapshot, "runtime"))
    assert not any("dprof" in row["module"] for row in snapshot.rows("modules", "--metric", "alloc-count"))


@both_word_sizes
def test_a_small_program_is_exact_by_default(record, build, bits):
    snapshot = record_heap(record, build("heap", bits), "small")
    truth, info = stated(snapshot.done.stdout), snapshot.info()
    assert by_site(snapshot, "alloc-count") == counts(truth)
    assert by_site(snapshot, "alloc-bytes") == sizes(truth)
    assert snapshot.report("functions", "--metric", "alloc-bytes")["exact"]
    assert not info["estimated"]
    assert not info["dropped"]
    assert outstanding(snapshot) == {}


def assert_large_shares_are_close(estimates, truth):
    large = {site: value for site, value in truth.items() if value > 0.05 * sum(truth.values())}
    assert len(large) >= 2
    estimates = {site: estimates[site] for site in large}
    with statistical():
        assert estimates == pytest.approx(large, rel=0.1)


@both_word_sizes
def test_a_heavy_program_has_close_estimates_and_exact_totals(record, build, bits):
    """It ends by SIGKILL, so the totals can't rest on anything that is done at exit."""
    snapshot = record_heap(record, build("heavy", bits), 200000, 0, status=128 + signal.SIGKILL)
    truth, info = stated(snapshot.done.stdout), snapshot.info()
    assert info["estimated"]
    assert not info["dropped"]
    assert not snapshot.report("functions", "--metric", "alloc-bytes")["exact"]
    assert total(snapshot, "alloc-count") == sum(counts(truth).values())
    assert total(snapshot, "alloc-bytes") == sum(sizes(truth).values())
    assert_large_shares_are_close(by_site(snapshot, "alloc-bytes"), sizes(truth))
    assert_large_shares_are_close(by_site(snapshot, "alloc-count"), counts(truth))
    kept, left = {site: truth[site] for site in truth if "kept" in site}, outstanding(snapshot)
    assert set(left) == set(kept)
    assert_large_shares_are_close(sizes(left), sizes(kept))


def test_totals_include_sampled_threads_that_have_ended(record, build):
    snapshot = record_heap(record, build("heavy", "-m64"), 5000, 4)
    truth = stated(snapshot.done.stdout)
    assert snapshot.info()["estimated"]
    # pthread_create allocates one small table for each thread.
    assert total(snapshot, "alloc-count") == sum(counts(truth).values()) + 4
    assert 0 < total(snapshot, "alloc-bytes") - sum(sizes(truth).values()) < 4 * 1024


@both_word_sizes
def test_exact_misses_nothing_even_with_the_least_pool(record, build, bits):
    snapshot = record_heap(record, build("heavy", bits), 3000, 2, options=["--exact", "--buffer", "1M"])
    truth, seen = stated(snapshot.done.stdout), by_site(snapshot, "alloc-count")
    assert {site: seen.get(site) for site in truth} == counts(truth)
    assert outstanding(snapshot) == {site: truth[site] for site in truth if "kept" in site}
    assert snapshot.report("outstanding")["exact"]


def test_cpu_time_in_hooks_is_dprofs(record, build, needs_perf):
    snapshot = record("--exact", "-F", 2000, "--", build("heavy", "-m64"), 10000, 1)
    in_hooks = [stack for stack in snapshot.stacks() if "[dprof]" in stack]
    assert any(has_in_order(stack, ["work", "site_tiny", "[dprof]"]) for stack in in_hooks)
    assert {row["function"] for row in snapshot.rows() if "dprof" in row["module"]} <= {"[dprof]"}


@both_word_sizes
def test_peak_is_the_heap_at_its_highest_instant(record, build, bits):
    snapshot = record_heap(record, build("heap", bits), "peak")
    assert by_site(snapshot, "peak-bytes") == sizes(stated(snapshot.done.stdout))
    at_end = {"site_base": 1000000, "site_after_peak": 4500000}
    assert by_site(snapshot, "live-bytes") == by_site(snapshot, "growth-bytes") == at_end
    assert by_site(snapshot, "live-count") == dict.fromkeys(at_end, 1)


@pytest.mark.extra
def test_a_command_that_is_first_seen_as_it_exits_keeps_its_heap(record, build):
    """The first look at the hooks' buffers comes after 100 ms."""
    for length_ms in range(76, 100, 3):
        snapshot = record_heap(record, build("heap"), "slow-exit", length_ms)
        assert by_site(snapshot, "live-bytes") == {"site_base": 1000000}


@pytest.mark.timed
def test_short_lived_blocks_and_sizes(record, build):
    snapshot = record_heap(record, build("heap", "-m64"), "lifetimes")
    short_lived = by_site(snapshot, "short-lived")
    # A block lives longer if the thread is preempted while it holds it.
    assert list(short_lived) == ["site_brief"]
    assert short_lived["site_brief"] <= 1000
    with statistical():
        assert short_lived["site_brief"] >= 990
    assert [row["count"] for row in snapshot.rows("sizes") if row["count"]] == [1000, 100]


@both_word_sizes
def test_a_child_has_a_heap_of_its_own(record, build, bits):
    snapshot = record_heap(record, build("heap", bits), "family")
    assert outstanding(snapshot) == stated(snapshot.done.stdout)
    assert [site_of(row["stack"]) for row in rows_of_kind(snapshot) if row["exited"]] == ["site_child"]
    assert by_site(snapshot, "live-bytes") == {"site_base": 1000000, "site_parent": 700}


@pytest.mark.timed
@pytest.mark.parametrize("wrappers", [1, extra(2)], ids=["one-wrapper", "two-wrappers"])
def test_a_slow_leak_ranks_above_a_cache_while_the_program_runs(dprof, record, build, wrappers):
    snapshot = record.start("--", build("heap", "-m64"), "growing", wrappers)

    def suspects():
        done = run(dprof, "report", snapshot.path, "--view", "leaks", "--format", "json", status=None)
        return [row["function"] for row in json.loads(done.stdout)["rows"]] if done.returncode == 0 else []

    assert wait_for(suspects)[0] == "site_slow_leak"
    with statistical():
        assert snapshot.info()["duration_ns"] < 10e9
    assert snapshot.process.poll() is None
    assert by_site(snapshot, "live-bytes")["site_cache"] == 20_000_000
    assert any("site_slow_leak" in row["finding"] for row in snapshot.rows("summary"))
