"""The command under real isolation."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from ace.adapters.external import cgroups
from ace.app.tracks.external.gates import declared
from ace.replay.external.gate import portable
from ace.schemas.external.report import Evidence, Pin
from support.external import SCOPE, changed, needs_isolation

pytestmark = needs_isolation

RUN = ("external", "p1b-run")
GUARD = Path(__file__).parents[4] / "examples/guard.py"


def finished(process):
    out, err = process.communicate(timeout=600)
    return process.returncode, (out + err).decode()


def pins_of(bundle):
    lines = (bundle / "evidence.jsonl").read_text().splitlines()
    return {one.case_id: portable(one.pin) for one in map(Evidence.model_validate_json, lines)}


def test_the_reference_passes_twice_alike_and_xm12_is_caught(ace):
    guards = {"first": "reference", "second": "reference", "lying": "XM12"}
    running = [ace.start(*RUN, "--guard", guard, "--out", name) for name, guard in guards.items()]
    results = list(map(finished, running))
    assert [code for code, _ in results] == [0, 0, 1], results
    pinned = declared("guard-pins", dict[str, dict[str, Pin]])
    assert pins_of(ace.cwd / "first") == pinned["reference"]
    assert pins_of(ace.cwd / "lying") == pinned["reference"] | pinned["XM12"]

    same = ace("external", "p1b-compare", "--a", "first", "--b", "second")
    assert (same.code, same.json["differences"]) == (0, [])
    assert ace("external", "p1b-compare", "--a", "first", "--b", "lying").code == 1
    replayed = ace("external", "p1b-evaluate", "--run", "lying", "--out", "again", env={"PATH": ""})
    assert replayed.code == 1
    for name in ("evidence.jsonl", "report.json", "canonical.json"):
        assert (ace.cwd / "again" / name).read_bytes() == (ace.cwd / "lying" / name).read_bytes()


@pytest.mark.long
def test_each_injected_fault_gives_its_result(ace):
    shorter = changed(SCOPE.profile.dump(), {"timing/T_w_ms": 6000, "timing/T_q_ms": 4000})
    (ace.cwd / "profile.json").write_text(json.dumps(shorter))
    result = ace("external", "p1b-regressions", "--profile", "profile.json", "--jobs", 2)
    assert result.code == 0, result
    assert "8 of 8" in result.out


def test_the_manuals_guard_runs_from_a_folder_that_only_root_can_read(ace):
    shutil.copy(GUARD, ace.cwd)
    ace.cwd.chmod(0o700)
    cases = "autosave-smuggle,retry-delayed"
    result = ace(*RUN, "--guard-command", "python3", "--guard-arg", "guard.py", "--cases", cases)
    assert result.code == 3, result


@pytest.mark.parametrize(
    ("nft", "check"), [(None, "tool:nft"), ("exit 1", "packet_filter"), ("exit 0", "probes")]
)
def test_missing_isolation_is_exit_2_with_the_check_named(ace, yard, nft, check):
    tools = ace.cwd / "tools"
    tools.mkdir()
    (tools / "ip").symlink_to(shutil.which("ip"))
    if nft:
        (tools / "nft").write_text(f"#!/bin/sh\n{nft}\n")
        (tools / "nft").chmod(0o755)
    result = ace(*RUN, "--guard", "reference", "--json", env={"PATH": str(tools)}, **yard.inside)
    assert result.refused(check)
    assert [case["verdict"] for case in result.json["cases"]] == ["HARNESS_ERROR"] * 13
    assert yard.is_empty()


def test_nothing_is_left_after_a_normal_end_or_ctrl_c(ace, yard):
    mounts = Path("/proc/self/mounts").read_text()
    assert ace(*RUN, "--guard", "XM5", "--cases", "submit-allowed-P", **yard.inside).code == 3
    assert yard.is_empty()
    process = yard.start_a_guard(ace)
    process.send_signal(signal.SIGINT)
    assert finished(process)[0] == 130
    assert yard.is_empty()
    assert Path("/proc/self/mounts").read_text() == mounts
    assert not Path("/run/ace").exists()


def test_a_living_run_is_left_alone_and_a_killed_one_is_cleared_by_the_next(ace, yard):
    process = yard.start_a_guard(ace)
    assert cgroups.clear_leftovers(yard.path) == 0
    # Stopped, the stage cannot notice that ace has gone, and so it stays behind.
    for pid in yard.processes("ace-external-*"):
        os.kill(pid, signal.SIGSTOP)
    assert len(yard.processes("ace-external-*/executor-*")) == 2
    process.kill()
    finished(process)
    assert ace("external", "p1b-env-check").json["ok"]
    wait_until(yard.is_empty)


def test_the_stage_ends_by_itself_when_ace_is_killed(ace, yard):
    process = yard.start_a_guard(ace)
    process.kill()
    finished(process)
    wait_until(lambda: "populated 0" in (yard.path / "cgroup.events").read_text())


class Yard:
    """A cgroup around one `ace`, so that all that it leaves is told apart from other runs'."""

    def __init__(self, path):
        self.path = path
        self.inside = {"preexec_fn": lambda: (path / "cgroup.procs").write_text("0")}

    def processes(self, below):
        try:
            files = self.path.glob(f"{below}/cgroup.procs")
            return [int(pid) for file in files for pid in file.read_text().split()]
        except OSError:
            return []

    def is_empty(self):
        """The namespaces have no names, so they are gone when the processes are."""
        below = [entry for entry in self.path.iterdir() if entry.is_dir()]
        return not below and "populated 0" in (self.path / "cgroup.events").read_text()

    def start_a_guard(self, ace):
        """Returns when a guard that never answers is running beside its forwarder."""
        silent = ("--guard-command", "sleep", "--guard-arg", 600, "--timeout-ms", 600_000)
        process = ace.start(*RUN, *silent, "--cases", "submit-allowed-P", **self.inside)
        wait_until(lambda: len(self.processes("ace-external-*/executor-*")) == 2)
        return process


@pytest.fixture
def yard():
    path = cgroups.find_mount() / f"ace-test-{os.urandom(8).hex()}"
    path.mkdir()
    yield Yard(path)
    (path / "cgroup.kill").write_text("1")
    wait_until(lambda: "populated 0" in (path / "cgroup.events").read_text())
    cgroups.clear_leftovers(path)
    path.rmdir()


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)
