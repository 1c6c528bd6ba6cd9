"""What becomes of a recording's properties in a merge."""

import pytest

import snapshot_format as fmt
from harness import Snapshot, run
from test_merge import merge


def write(folder, name, stack=("main",), **properties):
    writer = fmt.Writer(**properties)
    writer.add(stack, 10**6)
    writer.add_plain(fmt.OPEN_FDS, 0)
    writer.tick()
    return writer.save(folder / f"{name}.dprof")


@pytest.mark.parametrize("inputs, is_read", [
    ([{"user": "4001:4001"}, {"user": "4001:4001"}], True),
    ([{}, {"user": "4001:4001"}], True),
    ([{}, {}], True),
    ([{}, {"user": "4002:4002"}], False),
    ([{"user": "4001:4001"}, {"user": "4002:4002"}], False),
    ([{"user": "root"}], False),
    ([{"mode": "merged"}], False)])
def test_root_reads_sources_with_the_rights_of_every_input(dprof, folder, terminal, needs_root, inputs, is_read):
    source = folder / "private.c"
    source.write_text("the secret\n")
    source.chmod(0o600)
    run("chown", "4001:4001", source)
    paths = [write(folder, index, [f"main@{source}:1"], **properties) for index, properties in enumerate(inputs)]
    screen = terminal([dprof, "replay", merge(dprof, folder, [merge(dprof, folder, paths).path]).path])
    screen.until("main")
    screen.press("s")
    assert ("the secret" in screen.until("the secret" if is_read else "can't be read")) == is_read


def test_what_was_collected_is_joined(dprof, folder):
    paths = [write(folder, "a", collect="cpu,wall,heap"), write(folder, "b", collect="cpu,heap,locks", hooks_unseen="b is static")]
    merged = merge(dprof, folder, paths)
    info = merged.info()
    assert (info["collect"], info["collect_partly"]) == ("cpu,wall,heap,locks", "wall,locks")
    assert "b is static" in run(dprof, "report", merged.path, "--view", "locks", status=1).stderr
    assert merged.report("functions", "--metric", "open-fds")["unseen"] == []
    merged = merge(dprof, folder, [merged.path, write(folder, "c", collect="cpu,wall,locks")])
    assert merged.info()["collect_partly"] == "wall,heap,locks"
    assert "different -c" in merged.report("functions", "--metric", "open-fds")["unseen"][0]


def test_various_is_no_list_of_resources(dprof, folder, terminal):
    old = Snapshot(dprof, write(folder, "old", mode="merged", collect="various"))
    assert "different -c" in old.report("functions", "--metric", "open-fds")["unseen"][0]
    assert old.report()["unseen"] == []
    assert "none of the merged recordings has io-time" in run(dprof, "report", old.path, "--view", "io", status=1).stderr
    assert "I/O" not in terminal([dprof, "replay", old.path]).until("main")
