# Debian 12's libdwarf has no pkg-config file, and an older interface than later versions.
# Debian 13's has one that names the wrong folder for the headers.
AC_DEFUN([DPROF_LIBDWARF], [
  PKG_CHECK_MODULES([DWARF], [libdwarf], [], [DWARF_LIBS=-ldwarf])
  DWARF_CFLAGS="$DWARF_CFLAGS -I/usr/include/libdwarf"
  dprof_saved_cppflags=$CPPFLAGS
  CPPFLAGS="$CPPFLAGS $DWARF_CFLAGS"
  AC_CHECK_HEADER([libdwarf.h], [], [DPROF_MISSING([libdwarf], [libdwarf-dev])])
  AC_MSG_CHECKING([whether dwarf_init_b takes an access argument])
  AC_COMPILE_IFELSE(
    [AC_LANG_PROGRAM([[#include <libdwarf.h>]], [[dwarf_init_b(0, 0, 0, 0, 0, 0, 0);]])],
    [AC_MSG_RESULT([yes])
     AC_DEFINE([LIBDWARF_HAS_ACCESS_ARGUMENT], [1], [Define for libdwarf 20210528 and earlier.])],
    [AC_MSG_RESULT([no])])
  CPPFLAGS=$dprof_saved_cppflags])
