# Only `make check` needs cmocka.
AC_DEFUN([DPROF_CMOCKA], [
  PKG_CHECK_MODULES([CMOCKA], [cmocka], [dprof_has_cmocka=yes],
    [AC_MSG_WARN([cmocka (package libcmocka-dev) is missing, and make check needs it])])
  AM_CONDITIONAL([HAS_CMOCKA], [test "$dprof_has_cmocka" = yes])])
