# Missing libraries are gathered, so that one run of configure names them all.

# DPROF_MISSING(LIBRARY, DEBIAN-PACKAGE)
AC_DEFUN([DPROF_MISSING], [
  dprof_missing_libraries="$dprof_missing_libraries
  $1 (package $2)"
  dprof_missing_packages="$dprof_missing_packages $2"])

AC_DEFUN([DPROF_REPORT_MISSING], [
  AS_IF([test -n "$dprof_missing_packages"], [AC_MSG_ERROR([these libraries are missing:$dprof_missing_libraries
On Debian or Ubuntu: apt-get install$dprof_missing_packages])])])

AC_DEFUN([DPROF_PKG_CONFIG], [
  m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg-config is missing (package pkg-config)])])
  PKG_PROG_PKG_CONFIG])

# DPROF_PACKAGE(PREFIX, PKG-CONFIG-MODULE, DEBIAN-PACKAGE)
AC_DEFUN([DPROF_PACKAGE], [PKG_CHECK_MODULES([$1], [$2], [], [DPROF_MISSING([$2], [$3])])])

# DPROF_LIBRARY(PREFIX, LIBRARY, FUNCTION, DEBIAN-PACKAGE), for one that may have no pkg-config file
AC_DEFUN([DPROF_LIBRARY], [
  AC_CHECK_LIB([$2], [$3], [AC_SUBST([$1_LIBS], [-l$2])], [DPROF_MISSING([lib$2], [$4])])])
