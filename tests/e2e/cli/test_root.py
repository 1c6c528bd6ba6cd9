"""As root, dprof does nothing for a target that the target's user couldn't do."""

import os
import re
import shutil

import pytest

from harness import AS_NOBODY, SOURCE, Snapshot, run

pytestmark = pytest.mark.usefixtures("needs_root")


@pytest.fixture
def vault(folder):
    (folder / "vault").mkdir(mode=0o750)
    return folder / "vault"


@pytest.fixture
def linked(build, folder, vault):
    """A program whose debug link leads into the vault."""
    run("objcopy", "--only-keep-debug", build("split"), vault / "split.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={vault}/split.debug", build("split"), folder / "split")
    (folder / "split.debug").symlink_to(vault / "split.debug")
    return folder / "split"


def names(snapshot, *options):
    return {row["function"] for row in snapshot.rows("functions", *options)}


@pytest.mark.parametrize("backend", ["perf", "ptrace"])
def test_a_debug_link_leads_no_further_than_the_user_may_go(record, linked, vault, backend):
    command = [linked, 400]
    assert "sixty" in names(record("--backend", backend, "--", *command))
    snapshot = record("--backend", backend, "--", *AS_NOBODY, *command, prefix=["setpriv", "--groups=0"])
    assert "sixty" not in names(snapshot)
    assert "Permission denied" in snapshot.done.stderr
    assert "sixty" in names(record("--backend", backend, "--symbols", vault, "--", *AS_NOBODY, *command))


@pytest.mark.parametrize("prefix", [[], AS_NOBODY], ids=["root", "nobody"])
def test_nor_for_the_doctor(dprof, processes, linked, prefix):
    output = run(dprof, "doctor", "-p", processes.start_ready(*prefix, linked).pid).stdout
    assert ("every function has one" in output) == (not prefix)


def test_a_source_path_does_not_either(dprof, record, folder, vault, terminal):
    (vault / "secret.c").write_text("the secret\n" * 5)
    (folder / "sly.c").write_text(f'#line 1 "{vault}/secret.c"\nint main(void) {{ for (volatile int i = 0; i < 4e8; i++); }}')
    run("gcc", "-g", folder / "sly.c", "-o", folder / "sly")
    path = record("--", *AS_NOBODY, folder / "sly").path
    for options, expected in ([], "can't be read"), (["--source-dir", vault], "the secret"):
        screen = terminal([dprof, "replay", path, *options])
        screen.until("main")
        screen.press("s")
        assert ("the secret" in screen.until(expected)) == bool(options)


@pytest.mark.parametrize("mode, is_read", [(0o644, True), (0o600, False)])
def test_nor_does_a_jit_map(record, processes, mode, is_read):
    target = processes.start(*AS_NOBODY, "/usr/bin/python3", "-c", """if True:
        import ctypes, mmap
        code = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7)
        code.write(bytes([0xeb, 0xfe]))
        print(f"{(address := ctypes.addressof(ctypes.c_char.from_buffer(code))):x}", flush=True)
        ctypes.CFUNCTYPE(None)(address)()""")
    path = f"/tmp/perf-{target.pid}.map"
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(f"{target.stdout.readline().strip()} 2 root_s_words\n")
    try:
        assert ("root_s_words" in names(record("-p", target.pid, "-d", "500ms"))) == is_read
    finally:
        os.unlink(path)


def test_the_pool_can_name_no_file_or_process_of_another(record, build, processes, folder, vault):
    """The forger says that it is a process of root's, which reads its descriptor 9, in a module from the vault."""
    module = shutil.copy(build("split"), vault / "hidden")
    bystander = processes.start("sh", "-c", 'exec 9> "$0"; exec sleep 60', vault / "private-name")
    symbols = run("nm", module).stdout
    snapshot = record("--", *AS_NOBODY, build("forger", f"-I{SOURCE}/src"), bystander.pid, module,
                      re.search(r"Build ID: (\w+)", run("readelf", "-n", module).stdout)[1], re.search(r"(\w+) t sixty", symbols)[1])
    (forged,) = [row for row in snapshot.rows("io") if row["read_bytes"] == 777]
    assert "private-name" not in forged["name"]
    assert any(name.startswith("hidden+0x") for name in names(snapshot, "--metric", "io-bytes"))


@pytest.mark.parametrize("content", ["precious", ""])
def test_a_link_at_the_output_is_not_followed(dprof, folder, vault, content):
    (vault / "file").write_text(content)
    run(*AS_NOBODY, "ln", "-s", vault / "file", folder / "out")
    run(dprof, "record", "-o", folder / "out", "--", "true")
    assert [path.read_text() for path in vault.iterdir()] == [content]
    assert Snapshot(dprof, folder / "out").info()["complete"]
