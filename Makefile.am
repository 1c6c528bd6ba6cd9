ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -include config.h -I$(abs_srcdir)/src $(NCURSES_CFLAGS) $(UNWIND_CFLAGS) \
	$(ELF_CFLAGS) $(DWARF_CFLAGS) $(ZSTD_CFLAGS) $(LZMA_CFLAGS) $(JANSSON_CFLAGS) $(CMOCKA_CFLAGS)
AM_CPPFLAGS += -DHOOKS_FOLDER=\"$(hooksdir)\"
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
	-Wformat=2 -Wvla -Wundef
LDADD = libdprof.a $(NCURSES_LIBS) $(UNWIND_LIBS) $(DWARF_LIBS) $(ELF_LIBS) $(IBERTY_LIBS) \
	$(DEFLATE_LIBS) $(ZSTD_LIBS) $(LZMA_LIBS) $(JANSSON_LIBS) -lm

bin_PROGRAMS = dprof
noinst_PROGRAMS = dprof-demo
noinst_LIBRARIES = libdprof.a

dprof_SOURCES = \
	src/cli/command_diff.c \
	src/cli/command_doctor.c \
	src/cli/command_export.c \
	src/cli/command_info.c \
	src/cli/command_merge.c \
	src/cli/command_record.c \
	src/cli/command_replay.c \
	src/cli/command_report.c \
	src/cli/command_run.c \
	src/cli/command_symbolize.c \
	src/cli/command_top.c \
	src/cli/completion.c src/cli/completion.h \
	src/cli/export_file.c src/cli/export_file.h \
	src/cli/file_sink.c src/cli/file_sink.h \
	src/cli/flight_recorder.c src/cli/flight_recorder.h \
	src/cli/live.c src/cli/live.h \
	src/cli/main.c \
	src/cli/message.c src/cli/message.h \
	src/cli/option_specs.c src/cli/option_specs.h \
	src/cli/options.c src/cli/options.h \
	src/cli/output_file.c src/cli/output_file.h \
	src/cli/pick_process.c src/cli/pick_process.h \
	src/cli/print_report.c src/cli/print_report.h \
	src/cli/signals.c src/cli/signals.h \
	src/cli/snapshot_source.c src/cli/snapshot_source.h \
	src/cli/source_file.c src/cli/source_file.h

include src/abi/files.am
include src/sampler/tracer/files.am

libdprof_a_SOURCES = \
	$(abi_sources) \
	$(tracer_sources) \
	src/base/account.c src/base/account.h \
	src/base/arena.c src/base/arena.h \
	src/base/clock.c src/base/clock.h \
	src/base/error.c src/base/error.h \
	src/base/hash.h \
	src/base/id_index.c src/base/id_index.h \
	src/base/io.c src/base/io.h \
	src/base/map.c src/base/map.h \
	src/base/memory.c src/base/memory.h \
	src/base/short_name.c src/base/short_name.h \
	src/base/string_pool.c src/base/string_pool.h \
	src/base/text.c src/base/text.h \
	src/base/units.c src/base/units.h \
	src/base/vec.h \
	src/collect/collector.c src/collect/collector.h \
	src/collect/descriptor_table.c src/collect/descriptor_table.h \
	src/collect/descriptor_text.c src/collect/descriptor_text.h \
	src/collect/heap_estimate.c src/collect/heap_estimate.h \
	src/collect/holding_table.c src/collect/holding_table.h \
	src/collect/holdings.c src/collect/holdings.h \
	src/collect/hook_feed.c src/collect/hook_feed.h \
	src/collect/hook_ledger.c src/collect/hook_ledger.h \
	src/collect/hook_stacks.c src/collect/hook_stacks.h \
	src/collect/hook_switch.c src/collect/hook_switch.h \
	src/collect/hooked.h \
	src/collect/hooked_crowd.c \
	src/collect/hooked_events.c \
	src/collect/hooked_io.c \
	src/collect/hooked_lock.h \
	src/collect/hooked_locks.c \
	src/collect/hooked_paths.c src/collect/hooked_paths.h \
	src/collect/hooked_requests.c \
	src/collect/hooked_rings.c \
	src/collect/hooked_roster.c \
	src/collect/hooked_waits.c \
	src/collect/host.c src/collect/host.h \
	src/collect/io_ledger.c src/collect/io_ledger.h \
	src/collect/jit_names.c src/collect/jit_names.h \
	src/collect/kernel_io.c src/collect/kernel_io.h \
	src/collect/lasting.c src/collect/lasting.h \
	src/collect/recent_calls.h \
	src/collect/recorder.c src/collect/recorder.h \
	src/collect/requests.c src/collect/requests.h \
	src/collect/resident.c src/collect/resident.h \
	src/collect/resymbolize.c src/collect/resymbolize.h \
	src/collect/symbol_records.c src/collect/symbol_records.h \
	src/collect/thread_memory.c src/collect/thread_memory.h \
	src/collect/thread_records.c src/collect/thread_records.h \
	src/collect/unchecked.c src/collect/unchecked.h \
	src/export/folded.c \
	src/export/formats.c src/export/formats.h \
	src/export/info.c src/export/info.h \
	src/export/json_text.c src/export/json_text.h \
	src/export/pprof.c \
	src/export/report.h \
	src/export/report_csv.c \
	src/export/report_json.c \
	src/export/report_text.c \
	src/export/speedscope.c \
	src/export/svg.c \
	src/export/svg_page.h \
	src/query/balances.c src/query/balances.h \
	src/query/call_tree.c src/query/call_tree.h \
	src/query/change.c src/query/change.h \
	src/query/column.c src/query/column.h \
	src/query/comparison.c src/query/comparison.h \
	src/query/comparison_join.c \
	src/query/deadlocks.c src/query/deadlocks.h \
	src/query/filter.c src/query/filter.h \
	src/query/holdings.c src/query/holdings.h \
	src/query/holdings_age.c \
	src/query/io_sums.c src/query/io_sums.h \
	src/query/leaks.c src/query/leaks.h \
	src/query/lock_names.c src/query/lock_names.h \
	src/query/lock_sums.c src/query/lock_sums.h \
	src/query/outline.c src/query/outline.h \
	src/query/overview.c src/query/overview.h \
	src/query/query.c src/query/query.h \
	src/query/range_sums.c src/query/range_sums.h \
	src/query/residency.c src/query/residency.h \
	src/query/sites.c src/query/sites.h \
	src/query/summary.h \
	src/query/summary_cpu.c \
	src/query/summary_io.c \
	src/query/summary_locks.c \
	src/query/summary_memory.c \
	src/query/summary_quality.c \
	src/query/summary_waits.c \
	src/query/table_sort.c \
	src/query/timeline.c src/query/timeline.h \
	src/query/tree_walk.c src/query/tree_walk.h \
	src/query/trend.c src/query/trend.h \
	src/query/trigger.c src/query/trigger.h \
	src/query/usage.c src/query/usage.h \
	src/query/view.c src/query/view.h \
	src/query/view_blame.c \
	src/query/view_calls.c \
	src/query/view_code.c \
	src/query/view_deadlocks.c \
	src/query/view_history.c \
	src/query/view_holdings.c \
	src/query/view_io.c \
	src/query/view_io_details.c \
	src/query/view_locks.c \
	src/query/view_origin.c \
	src/query/view_places.c \
	src/query/view_rss.c \
	src/query/view_sizes.c \
	src/query/view_source.c \
	src/query/view_stacks.c \
	src/query/view_summary.c \
	src/query/view_threads.c \
	src/query/view_trees.c \
	src/query/view_waits.c \
	src/query/wrappers.c src/query/wrappers.h \
	src/sampler/arch_calls.h \
	src/sampler/arch_calls_x86_64.c \
	src/sampler/arch_registers.h \
	src/sampler/arch_registers_x86_64.c \
	src/sampler/arch_x86_64.h \
	src/sampler/attacher.c src/sampler/attacher.h \
	src/sampler/backend.h \
	src/sampler/blocked_stack.c src/sampler/blocked_stack.h \
	src/sampler/checkup.c src/sampler/checkup.h \
	src/sampler/checkup_hooks.c src/sampler/checkup_hooks.h \
	src/sampler/checkup_modules.c src/sampler/checkup_modules.h \
	src/sampler/descriptor_names.c src/sampler/descriptor_names.h \
	src/sampler/hook_contact.c src/sampler/hook_contact.h \
	src/sampler/hook_host.c src/sampler/hook_host.h \
	src/sampler/hook_library.c src/sampler/hook_library.h \
	src/sampler/jit_file.c src/sampler/jit_file.h \
	src/sampler/kept_files.c src/sampler/kept_files.h \
	src/sampler/launch.c src/sampler/launch.h \
	src/sampler/load_plan.c src/sampler/load_plan.h \
	src/sampler/memory_file.c src/sampler/memory_file.h \
	src/sampler/memory_limits.c src/sampler/memory_limits.h \
	src/sampler/module_search.c src/sampler/module_search.h \
	src/sampler/module_source.c src/sampler/module_source.h \
	src/sampler/module_table.c src/sampler/module_table.h \
	src/sampler/outer_ids.c src/sampler/outer_ids.h \
	src/sampler/perf_events.c src/sampler/perf_events.h \
	src/sampler/perf_ledger.c \
	src/sampler/perf_records.c \
	src/sampler/perf_ring.c src/sampler/perf_ring.h \
	src/sampler/perf_sampler.c src/sampler/perf_sampler.h \
	src/sampler/pool_keeper.c src/sampler/pool_keeper.h \
	src/sampler/procfs.c src/sampler/procfs.h \
	src/sampler/ptrace_captures.c \
	src/sampler/ptrace_ledger.c src/sampler/ptrace_ledger.h \
	src/sampler/ptrace_sampler.c src/sampler/ptrace_sampler.h \
	src/sampler/refusal.c src/sampler/refusal.h \
	src/sampler/remote_image.c src/sampler/remote_image.h \
	src/sampler/remote_memory.c src/sampler/remote_memory.h \
	src/sampler/safe_point.c src/sampler/safe_point.h \
	src/sampler/sampler.c src/sampler/sampler.h \
	src/sampler/stack_walk.c \
	src/sampler/stub_run.c src/sampler/stub_run.h \
	src/sampler/survey.c src/sampler/survey.h \
	src/sampler/target.c src/sampler/target.h \
	src/sampler/target_root.c src/sampler/target_root.h \
	src/sampler/tracepoint.c src/sampler/tracepoint.h \
	src/sampler/uring_trace.c src/sampler/uring_trace.h \
	src/sampler/wait_ledger.c src/sampler/wait_ledger.h \
	src/sampler/wait_reason.c src/sampler/wait_reason.h \
	src/sampler/watcher.c src/sampler/watcher.h \
	src/store/catalog.c src/store/catalog.h \
	src/store/catalog_copy.c src/store/catalog_copy.h \
	src/store/cells.c src/store/cells.h \
	src/store/folded_reader.c src/store/folded_reader.h \
	src/store/io_object.h \
	src/store/merger.c src/store/merger.h \
	src/store/metric.c src/store/metric.h \
	src/store/pool_reader.c src/store/pool_reader.h \
	src/store/profile.c src/store/profile.h \
	src/store/profile_carry.c src/store/profile_carry.h \
	src/store/profile_fit.c \
	src/store/profile_save.c src/store/profile_save.h \
	src/store/session.c src/store/session.h \
	src/store/snapshot_format.h \
	src/store/snapshot_load.c src/store/snapshot_load.h \
	src/store/snapshot_reader.c src/store/snapshot_reader.h \
	src/store/snapshot_writer.c src/store/snapshot_writer.h \
	src/store/thread_state.c src/store/thread_state.h \
	src/store/tick_queue.c src/store/tick_queue.h \
	src/store/tick_reader.c src/store/tick_reader.h \
	src/store/tick_writer.c src/store/tick_writer.h \
	src/store/wire.c src/store/wire.h \
	src/symbols/address_space.c src/symbols/address_space.h \
	src/symbols/arch.h \
	src/symbols/arch_instruction.h \
	src/symbols/arch_instruction_x86_64.c \
	src/symbols/arch_x86_64.c \
	src/symbols/byte_cursor.h \
	src/symbols/code_rule.c src/symbols/code_rule.h \
	src/symbols/debug_candidates.c src/symbols/debug_candidates.h \
	src/symbols/debug_places.c src/symbols/debug_places.h \
	src/symbols/debug_search.c src/symbols/debug_search.h \
	src/symbols/debug_server.c src/symbols/debug_server.h \
	src/symbols/dwarf_access.c src/symbols/dwarf_access.h \
	src/symbols/dwarf_index.c src/symbols/dwarf_index.h \
	src/symbols/dwarf_line_program.c src/symbols/dwarf_line_program.h \
	src/symbols/dwarf_lines.c src/symbols/dwarf_lines.h \
	src/symbols/dwarf_object.c src/symbols/dwarf_object.h \
	src/symbols/dwarf_package.c src/symbols/dwarf_package.h \
	src/symbols/dwarf_ranges.c src/symbols/dwarf_ranges.h \
	src/symbols/dwarf_sections.c src/symbols/dwarf_sections.h \
	src/symbols/dwarf_split.c src/symbols/dwarf_split.h \
	src/symbols/dwarf_unit.c src/symbols/dwarf_unit.h \
	src/symbols/eh_frame.c src/symbols/eh_frame.h \
	src/symbols/elf_file.c src/symbols/elf_file.h \
	src/symbols/elf_symbols.c src/symbols/elf_symbols.h \
	src/symbols/frame_depth.c src/symbols/frame_depth.h \
	src/symbols/frame_row.c src/symbols/frame_row.h \
	src/symbols/go_table.c src/symbols/go_table.h \
	src/symbols/jit_map.c src/symbols/jit_map.h \
	src/symbols/kernel_symbols.c src/symbols/kernel_symbols.h \
	src/symbols/mini_debug.c src/symbols/mini_debug.h \
	src/symbols/module.c src/symbols/module.h \
	src/symbols/module_files.c src/symbols/module_files.h \
	src/symbols/module_symbols.c src/symbols/module_symbols.h \
	src/symbols/narrow_stepper.c src/symbols/narrow_stepper.h \
	src/symbols/notice_list.h \
	src/symbols/rule_source.c src/symbols/rule_source.h \
	src/symbols/source_chain.h \
	src/symbols/stepper.c src/symbols/stepper.h \
	src/symbols/symbol_name.c src/symbols/symbol_name.h \
	src/symbols/symbol_table.c src/symbols/symbol_table.h \
	src/symbols/symbolizer.c src/symbols/symbolizer.h \
	src/symbols/unwinder.c src/symbols/unwinder.h \
	src/tui/actions.c src/tui/actions.h \
	src/tui/cursor.c src/tui/cursor.h \
	src/tui/draw.h \
	src/tui/draw_footer.c \
	src/tui/draw_header.c \
	src/tui/draw_tabs.c \
	src/tui/input.c \
	src/tui/keyboard.c src/tui/keyboard.h \
	src/tui/keys.h \
	src/tui/keys_session.c \
	src/tui/keys_views.c \
	src/tui/model.c src/tui/model.h \
	src/tui/navigate.c src/tui/navigate.h \
	src/tui/page.h \
	src/tui/pages.c \
	src/tui/pane.h \
	src/tui/pane_flame.c \
	src/tui/pane_history.c \
	src/tui/pane_history_draw.c \
	src/tui/pane_page.c \
	src/tui/pane_table.c \
	src/tui/picker.c src/tui/picker.h \
	src/tui/prompt.c src/tui/prompt.h \
	src/tui/resources.c src/tui/resources.h \
	src/tui/styles.c src/tui/styles.h \
	src/tui/table_layout.c src/tui/table_layout.h \
	src/tui/table_widget.c src/tui/table_widget.h \
	src/tui/terminal.c src/tui/terminal.h \
	src/tui/times.c src/tui/times.h \
	src/tui/tui.c src/tui/tui.h

include src/hooks/files.am

dprof_demo_SOURCES = demo/demo.c
dprof_demo_LDADD =

bashdir = $(datadir)/bash-completion/completions
dist_bash_DATA = completion/dprof
zshdir = $(datadir)/zsh/site-functions
dist_zsh_DATA = completion/_dprof

# A folder that runs from anywhere. Unlike RUNPATH, RPATH holds for the libraries' own needs too.
bundle_name = $(distdir)-bundle
bundle: all
	rm -rf $(bundle_name)
	$(MAKE) $(AM_MAKEFLAGS) install DESTDIR=$(abs_builddir)/$(bundle_name) prefix=/ bindir=/bin \
		libdir=/lib datarootdir=/share datadir=/share mandir=/share/man docdir=/share/doc/dprof
	$(CC) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -s -o $(bundle_name)/bin/dprof $(dprof_OBJECTS) $(LDADD) $(LIBS) \
		-Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib/dprof'
	$(srcdir)/scripts/bundle $(bundle_name)
	tar -czf $(bundle_name).tar.gz --owner=0 --group=0 $(bundle_name)
	rm -rf $(bundle_name)

dist_man_MANS = man/dprof.1
dist_doc_DATA = README.md NEWS docs/effects.md docs/tracer.md \
	docs/accuracy.md docs/architecture.md docs/attaching.md \
	docs/calls.md docs/comparing.md docs/continuous.md docs/exports.md docs/format.md docs/hooks.md \
	docs/install.md docs/io.md docs/locks.md docs/memory.md docs/recipes.md \
	docs/performance.md docs/permissions.md docs/screen.md docs/snapshots.md docs/symbols.md \
	docs/unwinding.md
EXTRA_DIST = .ci .clang-format .clang-tidy scripts tests/data tests/e2e tests/workloads \
	bench/bench.py bench/measure.py bench/live_benchmarks.py bench/snapshot_benchmarks.py \
	bench/screen.py bench/screen_benchmarks.py bench/wall_benchmarks.py bench/stolen_time.c \
	bench/heap_benchmarks.py bench/allocations.c bench/call_benchmarks.py bench/calls.c \
	bench/attach_benchmarks.py bench/endurance_benchmarks.py \
	bench/instrumented_benchmarks.py bench/instrumented.c bench/scale_benchmarks.py bench/giant.c

EXTRA_PROGRAMS = tests/unit-tests tests/pool-stress tests/fuzz-parsers bench/unwind-bench bench/large-profile
EXTRA_DIST += $(hooks_sources) src/hooks/hooks.map src/hooks/.clang-tidy
CLEANFILES = $(bundle_name).tar.gz $(EXTRA_PROGRAMS) $(hooks_DATA)

include tests/files.am

bench_unwind_bench_SOURCES = bench/unwind_bench.c
bench_large_profile_SOURCES = bench/large_profile.c

PYTHON_COMMAND = DPROF_BUILD=$(abs_builddir) PYTHONDONTWRITEBYTECODE=1 $(PYTHON)
PYTEST = $(PYTHON_COMMAND) -m pytest -q -rfsR -p no:cacheprovider $(srcdir)/tests/e2e

.PHONY: bundle check-unit check-e2e bench print-cppflags print-libraries

if HAS_CMOCKA
check-unit: tests/unit-tests tests/pool-stress
	tests/unit-tests
	tests/pool-stress
else
check-unit:
	@echo "the unit tests need cmocka (package libcmocka-dev); install it and configure again" >&2
	@false
endif

check-local: check-unit
	$(MAKE) $(AM_MAKEFLAGS) check-e2e

# Status 5 means that none of the chosen tests was of that kind.
check-e2e: all
	$(PYTEST) -m 'not timed' -n 3; first=$$?; $(PYTEST) -m timed; \
	case $$first$$? in 00 | 05 | 50) ;; *) false ;; esac

bench: all bench/unwind-bench bench/large-profile
	$(PYTHON_COMMAND) $(srcdir)/bench/bench.py $(ONLY)

print-cppflags:
	@echo -I$(abs_builddir) $(AM_CPPFLAGS) -Wall -Wextra

print-libraries:
	@echo $(LDADD) $(LIBS)
