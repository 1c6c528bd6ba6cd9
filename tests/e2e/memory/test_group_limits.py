"""Memory limits and the OOM killer. One guest for each version of control groups records all the scenarios."""

import os
import re

import pytest

from guests import BOOT_PATIENCE_S, guest_command, levels, properties, run_once
from harness import WORKLOADS, Snapshot, children_of, is_named, run, state_of, wait_for
from snapshot_format import MEMORY_CHARGED, MEMORY_LIMIT

pytestmark = pytest.mark.extra

MIB = 1 << 20
EITHER = ["changing", "contained", "unprivileged", "launched"]
SCENARIOS = {1: EITHER,
             2: [*EITHER, "growing", "child", "machine", "deleted", "killed_beside", "exited_beside", "killed_elsewhere"]}
both_versions = pytest.mark.parametrize("version", SCENARIOS)


@pytest.fixture
def recorded(dprof, build):
    """recorded(version, scenario) is a snapshot from limit_scenarios.sh. Its `pid` is the target's."""
    def find(version, scenario):
        place = run_once("bash", WORKLOADS / "limit_scenarios.sh", build("leaky"), *SCENARIOS[version],
                         options=["--memory=512", *["--cgroup-v1"] * (version == 1)])
        snapshot = Snapshot(dprof, place / f"{scenario}.dprof")
        snapshot.pid = int((place / f"{scenario}.pid").read_text())
        return snapshot

    return find


def test_a_guest_passes_on_the_output_and_the_status(folder):
    script = 'echo "$1"; ls /sys/class/net; dprof --version >version; echo error >&2; touch "$0"; exit 3'
    outside = folder.with_name(folder.name + "-outside")
    done = run(*guest_command("sh", "-c", script, outside, "it's  one"), cwd=folder, status=3, timeout=600)
    assert done.stdout == "it's  one\nlo\n"
    assert done.stderr.endswith("error\n")
    assert (folder / "version").read_text().startswith("dprof ")
    assert not outside.exists()


def test_a_guest_ends_when_its_script_is_killed(processes, folder):
    script = processes.start(*guest_command("sh", "-c", "touch started; sleep 600"), cwd=folder,
                             env={**os.environ, "TMPDIR": str(folder)})
    wait_for((folder / "started").exists, patience_s=BOOT_PATIENCE_S)
    [emulator] = [pid for pid in children_of(script.pid) if is_named(pid, "qemu-system-x86")]
    script.kill()
    wait_for(lambda: state_of(emulator) in (None, "Z"))


def test_the_limit_is_the_one_with_the_least_room(recorded):
    assert levels(recorded(2, "growing"), MEMORY_LIMIT) == [160 * MIB]


def test_the_charge_follows_the_growth(recorded):
    charges = levels(recorded(2, "growing"), MEMORY_CHARGED)
    assert 32 * MIB <= charges[0] < 48 * MIB
    assert 76 * MIB < max(charges) < 104 * MIB
    assert len(charges) >= 5


@both_versions
def test_a_changed_limit_a_move_and_a_removed_limit_are_followed(recorded, version):
    assert levels(recorded(version, "changing"), MEMORY_LIMIT) == [64 * MIB, 96 * MIB, 80 * MIB, 0]


@both_versions
def test_tmpfs_is_charged_and_the_page_cache_is_not(recorded, version):
    assert 16 * MIB <= levels(recorded(version, "changing"), MEMORY_CHARGED)[0] < 20 * MIB


@both_versions
def test_the_charge_of_an_idle_group_stays_the_same(recorded, version):
    snapshot = recorded(version, "changing")
    assert len(levels(snapshot, MEMORY_CHARGED)) <= len(levels(snapshot, MEMORY_LIMIT)) + 1


def test_without_a_limit_there_are_no_levels(recorded):
    assert levels(recorded(2, "machine"), MEMORY_LIMIT) == []
    assert levels(recorded(2, "machine"), MEMORY_CHARGED) == []


@both_versions
def test_the_limit_is_seen_from_inside_a_container(recorded, version):
    assert levels(recorded(version, "contained"), MEMORY_LIMIT) == [128 * MIB]


KILLED = "killed for lack of memory, at its control group's limit of"


@pytest.mark.parametrize("version, scenario, clause", [
    *[(version, *case) for version in SCENARIOS for case in [
        ("launched", f"was {KILLED} 64.0 MiB"),
        ("contained", f"was probably {KILLED} 128 MiB"),
        ("unprivileged", f"was probably {KILLED} 64.0 MiB")]],
    (2, "child", f"was {KILLED} 64.0 MiB"),
    (2, "deleted", f"was probably {KILLED} 64.0 MiB"),
    (2, "machine", "was killed for lack of memory on the machine")], ids=lambda value: str(value).split()[0])
def test_a_kill_is_reported(recorded, version, scenario, clause):
    snapshot = recorded(version, scenario)
    assert properties(snapshot).get("oom_killed") == f"leaky ({snapshot.pid}) {clause}"
    assert f"leaky ({snapshot.pid}) {clause}" in snapshot.info()["notices"]


@pytest.mark.parametrize("scenario", ["growing", "killed_beside", "exited_beside", "killed_elsewhere"])
def test_another_end_is_not_taken_for_a_kill(recorded, scenario):
    recorded_properties = properties(recorded(2, scenario))
    assert recorded_properties["ended_by"] == "exit"
    assert "oom_killed" not in recorded_properties


def findings(snapshot):
    return " ".join(row["finding"] for row in snapshot.rows("summary"))


def test_the_summary_gives_the_time_left_under_steady_growth(recorded):
    used_mib, left_s = re.search(r"uses ([\d.]+) MiB of its limit of 160 MiB, and at this rate reaches it in about (\d+) s",
                                 findings(recorded(2, "growing"))).groups()
    assert int(left_s) == pytest.approx((160 - float(used_mib)) / 10, abs=2)


def test_the_summary_gives_no_time_left_without_growth(recorded):
    assert "reaches it" not in " ".join(row["finding"] for row in recorded(2, "changing").rows("summary", "--to", "2"))


def test_the_summary_reports_a_kill(recorded):
    [row] = [row for row in recorded(2, "launched").rows("summary") if row["topic"] == "killed"]
    assert KILLED in row["finding"]
