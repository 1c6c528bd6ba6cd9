# Only the header is needed: the library is loaded when DEBUGINFOD_URLS is set.
AC_DEFUN([DPROF_DEBUGINFOD], [
  AC_CHECK_HEADER([elfutils/debuginfod.h], [], [DPROF_MISSING([libdebuginfod], [libdebuginfod-dev])])
  AC_SEARCH_LIBS([dlopen], [dl])])
