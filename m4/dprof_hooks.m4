# The hooks need glibc 2.35, and their 32-bit build a compiler that can make one.
AC_DEFUN([DPROF_HOOKS], [
AC_CHECK_FUNC([_dl_find_object], [has_hooks=yes],
    [has_hooks=no; AC_MSG_WARN([without glibc 2.35 there are no hooks, and so no heap data])])
AC_MSG_CHECKING([whether $CC can build 32-bit hooks (package gcc-multilib)])
old_cflags=$CFLAGS
CFLAGS=-m32
AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <errno.h>]])], [has_compat_hooks=$has_hooks], [has_compat_hooks=no])
CFLAGS=$old_cflags
AC_MSG_RESULT([$has_compat_hooks])
AM_CONDITIONAL([HAS_HOOKS], [test $has_hooks = yes])
AM_CONDITIONAL([HAS_COMPAT_HOOKS], [test $has_compat_hooks = yes])])
