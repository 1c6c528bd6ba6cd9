ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -include config.h -I$(abs_srcdir)/src $(NCURSES_CFLAGS) $(UNWIND_CFLAGS) \
	$(ELF_CFLAGS) $(DWARF_CFLAGS) $(ZSTD_CFLAGS) $(LZMA_CFLAGS) $(JANSSON_CFLAGS) $(CMOCKA_CFLAGS)
AM_CPPFLAGS += $(PCRE2_CFLAGS) -DHOOKS_FOLDER=\"$(hooksdir)\"
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
	-Wformat=2 -Wvla -Wundef
LDADD = libdprof.a $(NCURSES_LIBS) $(DWARF_LIBS) $(ELF_LIBS) $(IBERTY_LIBS) \
	$(DEFLATE_LIBS) $(ZSTD_LIBS) $(LZMA_LIBS) $(JANSSON_LIBS) $(PCRE2_LIBS) -lm

bin_PROGRAMS = dprof
noinst_PROGRAMS = dprof-demo
noinst_LIBRARIES = libdprof.a

# Each folder adds its files to these. The shared ones are in both dprof and the hooks.
dprof_SOURCES =
libdprof_a_SOURCES = $(shared_sources)
hooks_sources =
shared_sources =

include src/abi/files.am
include src/arch/files.am
include src/base/files.am
include src/cfi/files.am
include src/cli/files.am
include src/collect/files.am
include src/doctor/files.am
include src/export/files.am
include src/heap/files.am
include src/hooks/files.am
include src/inject/files.am
include src/loading/files.am
include src/preflight/files.am
include src/procfs/files.am
include src/query/files.am
include src/sampler/files.am
include src/store/files.am
include src/symbols/files.am
include src/target/files.am
include src/tracer/files.am
include src/tui/files.am
include src/unwind/files.am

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
dist_doc_DATA = README.md NEWS
include docs/files.am
EXTRA_DIST = .ci .clang-format .clang-tidy scripts tests/data tests/e2e tests/workloads \
	bench/bench.py bench/measure.py bench/live_benchmarks.py bench/snapshot_benchmarks.py \
	bench/screen.py bench/screen_benchmarks.py bench/wall_benchmarks.py bench/stolen_time.c \
	bench/heap_benchmarks.py bench/allocations.c bench/call_benchmarks.py bench/calls.c \
	bench/attach_benchmarks.py bench/endurance_benchmarks.py bench/kernel_benchmarks.py bench/ping_pong.c \
	bench/redis_turns.c bench/memory_benchmarks.py bench/faults.c bench/rates.h \
	bench/instrumented_benchmarks.py bench/instrumented.c bench/scale_benchmarks.py bench/giant.c

EXTRA_PROGRAMS = tests/unit-tests tests/pool-stress tests/fuzz-parsers bench/unwind-bench bench/large-profile
EXTRA_DIST += $(hooks_sources) $(hooks_maps) src/hooks/.clang-tidy
CLEANFILES = $(bundle_name).tar.gz $(EXTRA_PROGRAMS) $(hooks_DATA)

include tests/files.am

bench_unwind_bench_SOURCES = bench/unwind_bench.c
bench_unwind_bench_LDADD = $(LDADD) $(UNWIND_LIBS)
bench_large_profile_SOURCES = bench/large_profile.c

PYTHON_COMMAND = DPROF_BUILD=$(abs_builddir) PYTHONDONTWRITEBYTECODE=1 $(PYTHON)
PYTEST = $(PYTHON_COMMAND) -m pytest -q -rfEs -p no:cacheprovider $(srcdir)/tests/e2e

.PHONY: bundle check-all check-unit check-e2e bench print-cppflags print-libraries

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

# `make check` is the core suite, and this adds the tests that are marked `extra`.
check-all:
	$(MAKE) $(AM_MAKEFLAGS) check E2E_FILTER=

E2E_FILTER = and not extra

# Status 5 means that none of the chosen tests was of that kind.
check-e2e: all
	$(PYTEST) -m 'not timed $(E2E_FILTER)' -n 3; first=$$?; $(PYTEST) -m 'timed $(E2E_FILTER)'; \
	case $$first$$? in 00 | 05 | 50) ;; *) false ;; esac

bench: all
	$(MAKE) $(AM_MAKEFLAGS) bench/unwind-bench bench/large-profile
	$(PYTHON_COMMAND) $(srcdir)/bench/bench.py $(ONLY)

print-cppflags:
	@echo -I$(abs_builddir) $(AM_CPPFLAGS) -Wall -Wextra

print-libraries:
	@echo $(LDADD) $(LIBS)
