"""An installed dprof and the bundle work away from the build. `scripts/check-release` starts from the tarball and a clone."""

import pathlib
import re
import shutil

import pytest

from harness import BUILD, Snapshot, run


def make(*arguments):
    """A make that runs the tests has nothing to say to this one."""
    run("env", "-u", "MAKEFLAGS", "make", "-s", "-C", BUILD, *arguments)


def libraries_of(program):
    return [pathlib.Path(path) for path in re.findall(r"(/\S+) \(0x", run("ldd", program).stdout)]


def test_installed_files(folder):
    make("install", f"DESTDIR={folder}", "prefix=/opt/dprof")
    prefix = folder / "opt/dprof"
    for name in ["share/man/man1/dprof.1", "share/doc/dprof/docs/guide/cpu.md", "share/bash-completion/completions/dprof",
                 "share/zsh/site-functions/_dprof", *(f"lib/dprof/{path.name}" for path in BUILD.glob("libdprof-hooks*.so"))]:
        assert (prefix / name).exists()
    maps = run(prefix / "bin/dprof", "record", "-o", folder / "out", "--", "cat", "/proc/self/maps").stdout
    assert f"{prefix}/lib/dprof/libdprof-hooks.so" in maps
    assert Snapshot(prefix / "bin/dprof", folder / "out").report("functions", "--metric", "alloc-count")["total"] > 0


@pytest.mark.extra
def test_bundle_in_a_root_that_has_only_libc(folder, needs_root, terminal):
    make("bundle")
    (folder / "anywhere").mkdir()
    run("tar", "-xzf", *BUILD.glob("dprof-*-bundle.tar.gz"), "--strip-components=1", "-C", folder / "anywhere")
    for path in map(pathlib.Path, ["/bin/dd", *libraries_of("/bin/dd"), "/lib/x86_64-linux-gnu/libm.so.6"]):
        (folder / path.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / path.relative_to("/"))
    shutil.copytree("/lib/terminfo", folder / "lib/terminfo")
    for name in "proc", "dev", "tmp":
        (folder / name).mkdir()
    inside = ["unshare", "-m", "sh", "-c", 'mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && exec chroot "$0" "$@"',
              folder, "/anywhere/bin/dprof"]
    run(*inside, "record", "-o", "/out", "--", "/bin/dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=5000")
    rows = Snapshot(BUILD / "dprof", folder / "out").rows("io")
    assert [row["read_bytes"] for row in rows if row["name"] == "/dev/zero"] == [5000 << 20]
    screen = terminal([*inside, "replay", "/out", "--view", "io"])
    screen.until("/dev/zero")
    screen.press("q")
    screen.until("exit status 0")
