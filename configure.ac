AC_INIT([dprof], [0.2.0])
AC_CONFIG_SRCDIR([src/cli/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_CANONICAL_HOST
AS_CASE([$host], [x86_64-*linux*], [], [AC_MSG_ERROR([dprof runs on x86-64 Linux only, not on $host])])

AC_PROG_CC
AC_SUBST([ARFLAGS], [cr])
AM_PROG_AR
AC_PROG_RANLIB
AC_PATH_PROGS([PYTHON], [python3], [python3], [/usr/bin:$PATH])

DPROF_PKG_CONFIG
DPROF_PACKAGE([NCURSES], [ncursesw], [libncurses-dev])
DPROF_PACKAGE([ELF], [libelf], [libelf-dev])
DPROF_PACKAGE([ZSTD], [libzstd >= 1.4.0], [libzstd-dev])
DPROF_PACKAGE([JANSSON], [jansson >= 2.11], [libjansson-dev])
DPROF_PACKAGE([LZMA], [liblzma], [liblzma-dev])
DPROF_PACKAGE([PCRE2], [libpcre2-8 >= 10.34], [libpcre2-dev])
DPROF_DEBUGINFOD
DPROF_LIBDWARF
DPROF_LIBRARY([IBERTY], [iberty], [cplus_demangle], [libiberty-dev])
DPROF_LIBRARY([DEFLATE], [deflate], [libdeflate_zlib_decompress], [libdeflate-dev])
DPROF_HOOKS
DPROF_SYSTEM_CALLS([NATIVE_SYSTEM_CALLS], [asm/unistd_64.h])
DPROF_SYSTEM_CALLS([COMPAT_SYSTEM_CALLS], [asm/unistd_32.h])
DPROF_CMOCKA
PKG_CHECK_MODULES([UNWIND], [libunwind-ptrace], [],
  [AC_MSG_WARN([libunwind (package libunwind-dev) is missing, and make check and make bench need it])])
DPROF_REPORT_MISSING

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
