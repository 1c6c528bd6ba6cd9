# libiberty demangles C++ and Rust. It has no pkg-config file.
AC_DEFUN([DPROF_LIBIBERTY], [
  AC_CHECK_LIB([iberty], [cplus_demangle], [AC_SUBST([IBERTY_LIBS], [-liberty])],
    [DPROF_MISSING([libiberty], [libiberty-dev])])])
