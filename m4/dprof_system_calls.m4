# DPROF_SYSTEM_CALLS(MACRO, HEADER)
# Defines MACRO(X) as X(name, number) for each system call in that header of the kernel's.
AC_DEFUN([DPROF_SYSTEM_CALLS], [
  AC_MSG_CHECKING([for the system calls in $2])
  dprof_calls=`echo '@%:@include <$2>' | $CC $CPPFLAGS -E -dM - 2>&AS_MESSAGE_LOG_FD |
    sed -n 's/^@%:@define __NR_\([[a-z0-9_]]*\) \([[0-9]]*\)$/X(\1, \2)/p' | sort | tr '\n' ' '`
  AS_IF([test -n "$dprof_calls"], [AC_MSG_RESULT([yes])],
    [AC_MSG_ERROR([the kernel's headers (package linux-libc-dev) are missing])])
  AC_DEFINE_UNQUOTED([$1(X)], [$dprof_calls], [The system calls in $2.])
])
