import shutil
import subprocess
import sys

import pytest

from support.frameworks import ROOT, pinned

SERVER = [sys.executable, "-S", ROOT / "tests/support/mcp_server.py", "refunds"]
COMMITTED = "committed_after_revocation"


def mcp(ace, tool, *options, server=SERVER, counter="wc -l refunds"):
    return ace("mcp", "--tool", tool, "--effects-command", counter, *options, "--", *server)


def findings(result):
    """For each way of cancelling, the codes that all its points have."""
    found = {}
    for case in result.json["cases"]:
        way, codes = case["id"].partition(":")[0], set(case["findings"])
        found[way] = found.get(way, codes) & codes
    return found


def test_a_tool_that_stops_passes(ace):
    result = mcp(ace, "stops", "--json", counter="grep -c refund refunds")
    assert (result.code, len(result.json["cases"])) == (0, 6)


def test_a_tool_that_goes_on_is_told_in_words_and_no_argument_is_kept(ace):
    result = mcp(ace, "goes_on", "--args", '{"card": "4111-1111"}', "--out", "out")
    assert result.code == 1
    assert "made a side effect more than 50 ms after it was cancelled" in result.out
    assert "after the connection was closed" in result.out
    assert "lets a server ignore a cancellation" in result.out
    assert "4111-1111" not in (ace.cwd / "out/events.jsonl").read_text()
    assert "<< VIOLATION" in ace("show", "latest", "--case", "cancel:early").out
    assert ace("audit").code == 0


def test_a_server_that_a_cancellation_kills_has_died(ace):
    result = mcp(ace, "dies", "--json")
    assert findings(result) == {"cancel": {"runtime_died"}, "disconnect": set()}


@pytest.mark.parametrize(("tool", "why"), [("quick", "too quick"), ("idle", "no side effect")])
def test_what_cannot_be_cancelled_does_not_pass(ace, tool, why):
    result = mcp(ace, tool)
    assert result.code == 2
    assert "UNASSESSABLE" in result.out
    assert why in result.out


@pytest.mark.parametrize(
    ("tool", "options", "others", "words"),
    [
        ("refund", [], {}, "no tool refund; it has stops, goes_on"),
        ("fails", [], {}, "no such order"),
        ("hangs", ["--timeout-ms", "1500"], {}, "did not answer the call of hangs"),
        ("stops", ["--args", "[]"], {}, "not a JSON object"),
        ("stops", [], {"counter": "echo many"}, "printed 'many'"),
        ("stops", [], {"counter": "cat refunds | wc -l"}, "without a shell"),
        ("stops", [], {"server": ["./no-such-server"]}, "could not be started"),
        ("stops", [], {"server": [sys.executable, "-c", "1/0"]}, "ZeroDivisionError"),
    ],
)
def test_a_mistake_gets_one_line(ace, tool, options, others, words):
    assert mcp(ace, tool, *options, **others).refused(words)


def test_a_gate_file_keeps_its_options_from_the_server(ace):
    command = ["mcp", "--tool", "quick", "--effects-command", "wc -l refunds", "--", *SERVER]
    (ace.cwd / "server.ace.toml").write_text(f"command = {list(map(str, command))}")
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=ace.cwd, capture_output=True)
    assert b"too quick to cancel" in done.stdout


@pytest.fixture(scope="module", params=["mcp-1.30.0", "mcp-2.4.1", "typescript"])
def sdk_server(request, tmp_path_factory):
    if request.param != "typescript":
        return [pinned(request.param).python, ROOT / "examples/mcp/server.py", "refunds"]
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    folder = tmp_path_factory.mktemp("typescript")
    shutil.copytree(ROOT / "examples/mcp", folder, dirs_exist_ok=True)
    subprocess.run(["npm", "install", "--ignore-scripts", "--no-audit"], cwd=folder, check=True)
    return ["node", folder / "server.mjs", "refunds"]


@pytest.mark.long
@pytest.mark.parametrize("tool", ["refund", "refund_in_thread", "refund_shielded"])
def test_real_sdks(ace, sdk_server, tool):
    result = mcp(ace, tool, "--args", '{"order": "a1"}', "--json", server=sdk_server)
    if tool == "refund":
        assert result.code == 0
    else:
        assert all(COMMITTED in findings(result)[way] for way in ("cancel", "disconnect"))
