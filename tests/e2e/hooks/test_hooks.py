"""Hooks in awkward places: the target does what it does alone, and its leaks are still found."""

import os
import shutil
import signal

import pytest

from harness import BUILD, run
from sites import (LIBRARY, SYSTEM_LIBRARIES, both_word_sizes, by_site, counts, only_sites, outstanding,
                   own_errors, record_heap, rows_of_kind, site_of, sizes, stated, total)
from suites import extra

# One arena and no thread caches, so that a freed address goes straight to another thread.
SHARED_ADDRESSES = {**os.environ, "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1"}
LEAST_POOL = ["--exact", "--buffer", "1M"]


@pytest.fixture
def cramped(build, bits):
    return build("cramped", bits, "-Wl,-z,now")


@pytest.fixture
def plugin(build, bits):
    return build("leaky_plugin", bits, *LIBRARY)


@both_word_sizes
def test_an_allocator_that_maps_under_its_lock_counts_once(record, build, bits):
    arena = build("arena", bits, *LIBRARY, compiler="g++")
    snapshot = record_heap(record, build("heap", bits, arena), "peak")
    allocated = only_sites(by_site(snapshot, "alloc-bytes"))
    assert allocated == {"site_constructor": 4321, "site_base": 1000000, "site_before_peak": 4000000,
                         "site_peak": 5000000, "site_after_peak": 4500000}
    snapshot = record_heap(record, build("mappings", bits, arena))
    programs_own = sizes(stated(snapshot.done.stdout))
    del programs_own["site_constructor"]
    assert sizes(outstanding(snapshot, "mapping")) == programs_own


@both_word_sizes
def test_allocating_under_the_loaders_lock_amid_signals(record, cramped, plugin):
    snapshot = record("--", cramped, "loader", plugin)
    assert outstanding(snapshot) == stated(snapshot.done.stdout)
    assert outstanding(snapshot, "fd") == {}


@pytest.mark.parametrize("bits, count", [("-m64", 1000), extra("-m32", 200)], ids=["64", "32"])
def test_forks_while_threads_allocate(record, build, bits, count):
    snapshot = record_heap(record, build("children", bits), "forks", count)
    assert outstanding(snapshot) == stated(snapshot.done.stdout)
    assert only_sites(by_site(snapshot, "live-bytes")) == {"site_parent": 800}


@both_word_sizes
def test_vfork_and_spawn_leave_the_parents_descriptors_alone(record, build, bits):
    snapshot = record_heap(record, build("children", bits), "spawning", build("one_leak", bits))
    truth = stated(snapshot.done.stdout)
    assert by_site(snapshot, "open-fds") == {"site_descriptor": truth.pop("site_descriptor").count}
    assert outstanding(snapshot) == truth
    assert only_sites(by_site(snapshot, "live-bytes")) == {"site_parent": 800}


@both_word_sizes
def test_a_library_opens_another_through_its_runpath(record, build, plugin, folder, bits):
    outer = build("leaky_plugin", bits, *LIBRARY, "-DLEAKER=site_outer", '-DINNER="inner.so"',
                  "-Wl,--enable-new-dtags,-rpath,$ORIGIN")
    shutil.copy(plugin, folder / "inner.so")
    snapshot = record_heap(record, build("plugin_host", bits), 1, 50, shutil.copy(outer, folder))
    assert outstanding(snapshot) == {"site_outer": (1, 50), "site_plugin": (1, 50)}


@both_word_sizes
def test_libraries_that_take_turns_at_one_address_keep_their_stacks(record, build, bits):
    """Their code has the same layout, but their frames differ in size."""
    plugins = [build("leaky_plugin", bits, *LIBRARY, f"-DLEAKER=site_{name}", f"-DFRAME_BYTES={size}")
               for name, size in [("first", 200), ("other", 400)]]
    snapshot = record_heap(record, build("plugin_host", bits), 100, 50, *plugins)
    assert outstanding(snapshot) == {"site_first": (100, 5000), "site_other": (100, 5000)}
    for row in rows_of_kind(snapshot):
        name = site_of(row["stack"]).removeprefix("site_")
        callers = [frame.split(".")[0] for frame in row["stack"][-4:]]
        assert callers == ["main", f"run_{name}", "plugin_run", f"site_{name}"]


@both_word_sizes
def test_small_and_foreign_stacks(record, cramped):
    snapshot = record_heap(record, cramped, "stacks")
    assert outstanding(snapshot) == stated(snapshot.done.stdout)
    stacks = {site_of(row["stack"]): row["stack"] for row in rows_of_kind(snapshot)}
    assert stacks["site_fiber"][0] != "[truncated]"
    assert stacks["site_fiber"][1:] == ["site_fiber"]
    assert stacks["site_signal_stack"][0] == "_start"
    assert stacks["site_small_thread"][0] != "[truncated]"


@both_word_sizes
@pytest.mark.parametrize("kind", ["plain", "info"])
def test_a_handlers_stack_goes_on_past_the_signal_frame(record, cramped, kind):
    (row,) = rows_of_kind(record_heap(record, cramped, "handler", kind))
    assert row["stack"][-1] == "site_handler"
    assert "raise_with_flags" in row["stack"]
    assert row["stack"][0] == "_start"


@pytest.mark.extra
def test_the_vdso_of_an_ended_process_is_not_taken_for_a_lost_file(record, build):
    script = f"kill -STOP $PPID; {build('cramped', '-m32')} handler plain; kill -CONT $PPID"
    snapshot = record_heap(record, "sh", "-c", script)
    (stack,) = [row["stack"] for row in rows_of_kind(snapshot) if row["stack"][-1] == "site_handler"]
    assert stack[-2].startswith("[vdso]")
    assert not [notice for notice in snapshot.info()["notices"] if "was gone" in notice]


@both_word_sizes
@pytest.mark.parametrize("depth", [100, 20000])
def test_a_deep_stack_is_whole_or_marked(record, cramped, depth):
    (row,) = rows_of_kind(record_heap(record, cramped, "deep", depth))
    assert row["stack"][-2:] == ["descend", "site_deep"]
    if depth == 100 or row["stack"][0] != "[truncated]":
        assert "main" in row["stack"]
        assert row["stack"].count("descend") == depth + 1


@both_word_sizes
def test_a_hundred_libraries_with_thread_local_data(record, cramped, plugin, folder):
    copies = [shutil.copy(plugin, folder / f"{index}.so") for index in range(100)]
    snapshot = record_heap(record, cramped, "libraries", *copies)
    assert outstanding(snapshot) == stated(snapshot.done.stdout) == {"site_plugin": (300, 3000)}


@both_word_sizes
def test_cancellation(record, build, folder, bits):
    """The pool is small enough for the hooks to wait, which must be no cancellation point either."""
    snapshot = record(*LEAST_POOL, "--", build("threads", bits), "cancelling", cwd=folder)
    assert outstanding(snapshot) == stated(snapshot.done.stdout) == {"site_clean_up": (4, 4 * 77)}


@both_word_sizes
def test_a_c_program_loads_a_library_that_throws(record, build, bits):
    library = build("throwing_plugin", bits, *LIBRARY, compiler="g++")
    snapshot = record_heap(record, build("plugin_host", bits), 1, 50, library)
    assert outstanding(snapshot) == {"site_after_exceptions": (1, 50)}
    assert total(snapshot, "alloc-bytes") < 2**20


def exports(path):
    lines = run("nm", "--dynamic", "--defined-only", path).stdout.splitlines()
    return {name.split("@")[0] for _, kind, name in map(str.split, lines) if kind != "A"}


@pytest.mark.extra
@pytest.mark.parametrize("name, libraries", [("libdprof-hooks.so", SYSTEM_LIBRARIES),
                                             ("libdprof-hooks32.so", "/usr/lib32")], ids=["64", "32"])
def test_the_library_needs_only_libc_and_exports_only_hooks(name, libraries):
    headers = run("objdump", "--private-headers", BUILD / name).stdout.splitlines()
    needed = {line.split()[1] for line in headers if "NEEDED" in line}
    assert {library for library in needed if not library.startswith("ld-linux")} == {"libc.so.6"}
    operators = {symbol for symbol in exports(f"{libraries}/libstdc++.so.6")
                 if symbol.startswith(("_Znw", "_Zna", "_Zdl", "_Zda"))}
    assert operators <= exports(BUILD / name)
    # jemalloc's own functions may free a block that came from malloc.
    asynchronous = exports(next(SYSTEM_LIBRARIES.glob("libaio.so.1*"))) | exports(SYSTEM_LIBRARIES / "liburing.so.2")
    hookable = operators | asynchronous | exports(f"{libraries}/libc.so.6") | {"dallocx", "sdallocx", "__cxa_begin_catch"}
    newer = {"free_sized", "free_aligned_sized", "openat2", "pidfd_spawn", "pidfd_spawnp", *(f"io_uring_{rest}" for rest in [
        "peek_cqe", "resize_rings", "submit_and_wait_min_timeout", "submit_and_wait_reg", "wait_cqe", "wait_cqe_nr",
        "wait_cqes_min_timeout"])}
    assert exports(BUILD / name) - hookable - newer == {"dprof_hooks_control"}


@both_word_sizes
@pytest.mark.parametrize("mode", ["errno", "versions"])
def test_calls_give_the_same_results(record, build, folder, bits, mode):
    command = [build("results", bits), mode]
    alone = run(*command, cwd=folder)
    snapshot = record(*LEAST_POOL, "--", *command, cwd=folder)
    assert own_errors(snapshot.done.stderr) == own_errors(alone.stderr) != []
    own = [(site_of(row["stack"]), row["count"]) for row in rows_of_kind(snapshot) if not row["exited"]]
    assert own == [("site_survivor", 1)]
    assert [outstanding(snapshot, kind) for kind in ("fd", "thread")] == [{}, {}]


@both_word_sizes
@pytest.mark.parametrize("end, status", [("return", 3), ("exit", 4), ("_exit", 5),
                                         ("abort", 128 + signal.SIGABRT), ("kill", 128 + signal.SIGKILL)])
def test_events_are_kept_up_to_any_end(record, build, plugin, bits, end, status):
    program = build("endings", bits, "-Wl,--no-as-needed", plugin)
    snapshot = record_heap(record, program, end, status=status)
    assert outstanding(snapshot) == stated(snapshot.done.stdout)
    assert snapshot.report("outstanding")["exact"]


@both_word_sizes
@pytest.mark.parametrize("count, options", [(100000, ["--exact"]), (500000, [])], ids=["exact", "sampled"])
def test_threads_that_swap_blocks_leak_exactly_seven(record, build, bits, count, options):
    snapshot = record_heap(record, build("threads", bits), "swapping", count, options=options,
                           env=SHARED_ADDRESSES)
    assert counts(outstanding(snapshot)) == {"site_seven": 7}
    assert bool(snapshot.info()["estimated"]) == (not options)


@both_word_sizes
def test_hooks_make_no_system_calls_under_a_seccomp_filter(record, cramped):
    snapshot = record("--", cramped, "filtered")
    assert outstanding(snapshot) == stated(snapshot.done.stdout)
    assert total(snapshot, "alloc-count") == 1000000


@both_word_sizes
@pytest.mark.parametrize("flag", ["-Wl,--no-eh-frame-hdr", "-fno-asynchronous-unwind-tables"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_stacks_are_whole_in_code_whose_tables_the_loader_lacks(record, build, bits, flag, level):
    stacks = [record_heap(record, build("children", bits, level, *flags), "forks", 3).stacks("--metric", "alloc-bytes")
              for flags in [(), (flag,)]]
    usual, found = ({stack for stack in each if stack[-1] == "site_parent"} for each in stacks)
    assert found == usual != set()
