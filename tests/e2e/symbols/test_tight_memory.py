"""dprof's own limit on memory is not taken for damage in the files that it reads."""

import re

import pytest

from harness import run


def limited(megabytes):
    return ["prlimit", f"--as={megabytes << 20}"]


@pytest.mark.parametrize("megabytes", [120, 200, 290])
def test_threads_reserve_no_heaps_of_their_own(record, build, needs_perf, megabytes):
    snapshot = record("-c", "cpu", "--", build("split"), 200, prefix=limited(megabytes))
    assert "damaged" not in snapshot.done.stderr
    assert "memory" not in snapshot.done.stderr
    assert any("start_thread" in stack for stack in snapshot.stacks())


@pytest.mark.parametrize("section, lacking", [(".debug_info", "lines and inlined calls"), (".strtab", "names")])
def test_a_section_that_does_not_fit(record, build, folder, needs_perf, section, lacking):
    """The section runs on into a hole at the end of the file."""
    program = folder / "inlined"
    image = bytearray(build("inlined").read_bytes())
    index = int(re.search(rf"\[ *(\d+)\] {re.escape(section)} ", run("readelf", "-SW", build("inlined")).stdout)[1])
    size_at = int.from_bytes(image[0x28:0x30], "little") + 64 * index + 32
    image[size_at:size_at + 8] = (400 << 20).to_bytes(8, "little")
    with open(program, "wb") as file:
        file.write(image)
        file.truncate(401 << 20)
    program.chmod(0o755)
    errors = record("-c", "cpu", "--", program, 100, prefix=limited(300)).done.stderr
    assert f"inlined may lack {lacking}: dprof ran out of memory" in errors
    assert "damaged" not in errors
