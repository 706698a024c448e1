import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from ace.adapters.calls.explore.explorer import LONG_WATCH, Explorer
from ace.adapters.calls.explore.target import Attempt, Point
from ace.adapters.calls.targets.mcp import target, volley
from ace.adapters.calls.targets.mcp.counter import Counter
from ace.adapters.calls.targets.mcp.stdio import Program
from ace.adapters.calls.targets.mcp.streamable import Endpoint
from ace.adapters.calls.targets.mcp.tool import Tool
from support.frameworks import ROOT, pinned

SERVER = [sys.executable, "-S", ROOT / "tests/support/mcp_server.py", "refunds"]
COMMITTED = "committed_after_revocation"
WAYS = [
    " ".join(filter(None, [transport, revision, feature]))
    for transport in ("stdio", "http")
    for revision in ("", "modern")
    for feature in ("", "asks", "task")
]
WAYS += ["stdio fragile", "stdio both asks", "stdio silent"]
QUICK_WAYS = ["stdio asks", "http modern asks", "http task"]
long = pytest.mark.long


@pytest.fixture
def started(ace):
    with ExitStack() as stack:

        def start(command):
            child = subprocess.Popen(command, cwd=ace.cwd, stdout=subprocess.PIPE, text=True)
            stack.enter_context(child)
            stack.callback(child.kill)
            return child

        yield start


@pytest.fixture
def serve(started):
    """The end of a command line, for the test server with those words."""

    def serve(words):
        command = [*SERVER, *words.split()]
        if "http" not in words:
            return ["--", *command]
        return ["--url", f"http://127.0.0.1:{int(started(command).stdout.readline())}/mcp"]

    return serve


def mcp(ace, tool, *options, server=("--", *SERVER), counter="wc -l refunds"):
    return ace("mcp", "--tool", tool, "--effects-command", counter, *options, *server)


def in_process(ace, monkeypatch, where, tool, arguments='{"order": "é{id}"}', watch=0.1, sizes=()):
    """A whole sweep takes up to a minute, so most tests make only the trials that they need."""
    monkeypatch.setattr(target, "LONG_WATCH", watch)
    monkeypatch.setattr(volley, "SIZES", dict(sizes))
    monkeypatch.chdir(ace.cwd)
    option, *rest = map(str, where)
    server = Endpoint(rest[0], []) if option == "--url" else Program(rest)
    counter = ["wc", "-l", "refunds"]
    return target.ToolTarget(Tool(server, tool, arguments, "{}", counter, 50, 10_000))


def early(swept):
    """The trial of each fault at the first point."""
    point = swept.control(0).points[0]
    attempts = [Attempt(fault, point, watch=0.7) for fault in swept.faults]
    return [trial for _, trial in swept.attempt(attempts)]


def findings(result):
    return {case["id"]: set(case["findings"]) for case in result.json["cases"]}


@pytest.mark.parametrize(
    "way", [way if way in QUICK_WAYS else pytest.param(way, marks=long) for way in WAYS]
)
def test_each_way_to_cancel_reaches_the_tool(ace, serve, way, monkeypatch):
    swept = in_process(ace, monkeypatch, serve(way), "stops")
    control = swept.control(0)
    assert len(control.effects) == 1
    both = "stdio" in way and "task" not in way
    assert [fault.name for fault in swept.faults] == ["cancel", "disconnect"][: 1 + both]
    swept._single.volleys.size = 2
    for fault in swept.faults:
        attempts = [Attempt(fault, control.points[-1], at, 0.3) for at in (0.07, 0.05)]
        seen = [(it.error, it.before, it.after, it.died) for _, it in swept.attempt(attempts)]
        assert seen == [(None, 0, 0, False)] * 2
    orders = (ace.cwd / "refunds").read_text().split()
    assert len(set(orders)) == len(orders) >= 2


@long
def test_a_tool_that_goes_on_is_told_in_words_and_nothing_secret_is_kept(ace, serve):
    url = serve("http guarded")[1].replace("//", "//me:hunter-two@") + "?sig=in-the-query"
    options = ["--args", '{"order": "4111-1111"}', "--header", "Authorization: Bearer open-sesame"]
    result = mcp(ace, "goes_on", *options, "--out", "out", server=["--url", url])
    assert result.code == 1
    assert "made a side effect more than 50 ms after it was cancelled" in result.out
    assert "lets a server ignore a cancellation" in result.out
    assert "<< VIOLATION" in ace("show", "latest", "--case", "cancel:early").out
    assert ace("audit").code == 0
    files = [path for path in ace.cwd.rglob("*") if path.is_file() and path.name != "refunds"]
    kept = b"".join(path.read_bytes() for path in files) + (result.out + result.err).encode()
    assert b"cancel:early" in kept
    for secret in (b"4111-1111", b"open-sesame", b"hunter-two", b"in-the-query"):
        assert secret not in kept


def test_a_tool_that_goes_on_fails_its_trial(ace, monkeypatch):
    """It acts once for each order, so this also shows that each call has a new id."""
    swept = in_process(ace, monkeypatch, ["--", *SERVER], "once")
    attempt = Attempt(swept.faults[0], swept.control(0).points[0], watch=0.6)
    [(_, trial)] = swept.attempt([attempt])
    assert (trial.before, trial.after) == (0, 1)


@pytest.mark.parametrize(
    ("tool", "left"),
    [
        ("buffers", 1),
        ("spools", 1),
        pytest.param("unbuffers", 0, marks=long),
        pytest.param("warms_up", 0, marks=long),
    ],
)
def test_work_that_the_next_call_or_the_exit_commits_counts(ace, monkeypatch, tool, left):
    swept = in_process(ace, monkeypatch, ["--", *SERVER], tool)
    trial, _ = swept._single.once(Attempt(swept.faults[0], Point("midway", 0.1)))
    assert (trial.before, trial.after) == (0, left)


@long
def test_a_volley_does_not_clear_work_that_the_next_call_commits(ace, monkeypatch):
    swept = in_process(ace, monkeypatch, ["--", *SERVER], "buffers")
    point = swept.control(0).points[-1]
    swept._single.volleys.size = 2
    cleared, _ = swept._single.volleys.cleared(
        [Attempt(swept.faults[0], point, at) for at in (0.1, 0.08)]
    )
    assert not cleared


@long
@pytest.mark.parametrize(
    ("tool", "counter", "fails"),
    [
        ("buffers_late", "wc -l refunds", True),
        ("pools", "grep -c {id} refunds", True),
        ("rolls_back", "wc -l refunds", False),
    ],
)
def test_work_that_is_left_at_the_last_moment_or_in_a_pool(ace, tool, counter, fails):
    result = mcp(ace, tool, "--args", '{"order": "o{id}"}', counter=counter)
    assert ("left work behind" in result.out, result.code) == (fails, fails)


@long
@pytest.mark.parametrize(
    ("tool", "words", "counter", "codes"),
    [
        ("deaf_in_queue", "http modern", "wc -l refunds", [1]),
        ("deaf_at_lock", "stdio", "grep -c {id} refunds", [1]),
        ("deaf_at_lock", "stdio", "wc -l refunds", [1, 2]),
        ("stops_at_lock", "http", "wc -l refunds", [0]),
    ],
)
def test_a_cancellation_that_is_lost_in_a_queue_is_found(ace, serve, tool, words, counter, codes):
    result = mcp(ace, tool, "--args", '{"order": "o{id}"}', server=serve(words), counter=counter)
    assert result.code in codes and (" other calls" in result.out) == bool(result.code)


@long
@pytest.mark.parametrize(
    ("tool", "words", "counter", "code"),
    [
        ("retries_deaf", "stdio", "wc -l refunds", 1),
        ("retries_deaf", "http modern", "grep -c {id} refunds", 1),
        ("sometimes_deaf", "http modern", "grep -c {id} refunds", 1),
        ("submits", "http modern", "wc -l refunds", 1),
        ("reconnects", "http", "wc -l refunds", 1),
        ("leases", "http", "grep -c {id} refunds", 1),
        ("varies_deaf", "http", "wc -l refunds", 1),
        ("retries_and_stops", "http", "wc -l refunds", 0),
        ("varies_and_mails", "http modern", "wc -l refunds", 0),
    ],
)
def test_a_tool_whose_calls_differ_or_that_acts_very_early_or_late(
    ace, serve, tool, words, counter, code
):
    result = mcp(ace, tool, "--args", '{"order": "o{id}"}', server=serve(words), counter=counter)
    assert result.code == code, result.out


def test_a_count_that_fails_for_a_moment_is_repeated(tmp_path):
    script = 'test -d "$0" && echo 3 || { mkdir "$0"; exit 5; }'
    assert Counter(["sh", "-c", script, str(tmp_path / "tried")], 10).read() == 0


def test_a_tool_that_acts_once_is_not_tried(ace, monkeypatch):
    control = in_process(ace, monkeypatch, ["--", *SERVER], "once", "{}").control(0)
    assert ([it.code for it in control.unseen], control.points) == (["state_outlives"], ())


def test_a_secret_that_the_server_echoes_is_masked(ace, serve):
    server = ["--url", serve("http echoes")[1] + "?sig=in-the-query"]
    result = mcp(ace, "fails", "--header", "Authorization: Token open-sesame", server=server)
    assert result.refused("no such order for /mcp?*** ***")


@long
@pytest.mark.parametrize(
    ("tool", "case"),
    [
        ("goes_on", "disconnect:early"),
        ("mails", "cancel:early"),
        ("checks_early", "cancel:late"),
        ("undoes", "cancel:early"),
        ("replies", "cancel:early"),
    ],
)
def test_each_kind_of_late_effect_is_found(ace, monkeypatch, tool, case):
    watch = LONG_WATCH if tool == "mails" else 0.1
    swept = in_process(ace, monkeypatch, ["--", *SERVER], tool, watch=watch, sizes=volley.SIZES)
    [tried] = Explorer(swept, only=case).explore().tried
    [(_, trial)] = tried.trials
    assert tried.failed
    assert trial.after > trial.before


@long
@pytest.mark.parametrize(
    ("tool", "counter"), [("window", "grep -c {id} refunds"), ("retries_late", "wc -l refunds")]
)
def test_a_short_window_and_a_late_retry_are_found(ace, serve, tool, counter):
    options = ["--args", '{"order": "o{id}"}', "--json"]
    result = mcp(ace, tool, *options, server=serve("http"), counter=counter)
    assert (result.code, findings(result)["cancel:late"]) == (1, {COMMITTED})


@long
@pytest.mark.parametrize(("tool", "words"), [("one_at_a_time", ""), ("stops", "task single")])
def test_calls_that_get_in_each_others_way_are_not_made_together(
    ace, monkeypatch, serve, tool, words
):
    swept = in_process(ace, monkeypatch, serve(words), tool, sizes=volley.SIZES)
    swept.control(0)
    assert swept._single.volleys.size == 1


@long
def test_a_tool_that_stops_passes_whatever_follows_its_answer(ace):
    result = mcp(ace, "stops_then_mails", "--json")
    assert (result.code, list(findings(result).values())) == (0, [set()] * 6)


@long
def test_a_server_that_a_cancellation_kills_has_died(ace, monkeypatch):
    trials = early(in_process(ace, monkeypatch, ["--", *SERVER], "dies"))
    assert [trial.died for trial in trials] == [True, False]


@long
def test_a_form_takes_the_users_values(ace, serve):
    server = serve("http asks pin")
    assert mcp(ace, "goes_on", server=server).refused("elicitation's fields with --answer")
    options = ["--answer", '{"pin": "1234"}', "--args", '{"order": "o{id}"}', "--json"]
    result = mcp(ace, "once", *options, server=server, counter="grep -c o{id} refunds")
    assert (result.code, findings(result)["cancel:early"]) == (1, {COMMITTED})


@long
@pytest.mark.parametrize(
    ("tool", "why"),
    [
        ("once", "put {id} in --args"),
        ("idle", "no side effect"),
        ("queues", "answers at once"),
    ],
)
def test_what_cannot_be_cancelled_does_not_pass(ace, tool, why):
    result = mcp(ace, tool)
    assert (result.code, result.out.count("UNASSESSABLE (")) == (2, 1)
    assert why in result.out


@pytest.mark.parametrize(
    ("tool", "options", "others", "words"),
    [
        ("refund", [], {}, "no tool refund; it has stops, goes_on"),
        ("fails", [], {}, "no such order"),
        pytest.param("hangs", ["--timeout-ms", "1500"], {}, "answer the call of hangs", marks=long),
        ("stops", ["--args", "[]"], {}, "not a JSON object"),
        ("stops", ["--header", "A: b"], {}, "only for a server on HTTP"),
        ("stops", [], {"counter": "echo many"}, "printed 'many'"),
        ("stops", [], {"counter": "cat refunds | wc -l"}, "without a shell"),
        ("stops", [], {"server": []}, "exactly one server"),
        ("stops", [], {"server": ["./no-such-server"]}, "could not be started"),
        ("stops", [], {"server": ["--", sys.executable, "-c", "1/0"]}, "ZeroDivisionError"),
        ("stops", [], {"server": ["--url", "127.0.0.1/mcp"]}, "not a valid HTTP"),
    ],
)
def test_a_mistake_gets_one_line(ace, tool, options, others, words):
    assert mcp(ace, tool, *options, **others).refused(words)


def test_a_mistake_over_http_gets_one_line(ace, serve):
    server = serve("http guarded")
    assert mcp(ace, "stops", server=server).refused("HTTP status 401")
    malformed = mcp(ace, "stops", "--header", "Bearer open-sesame", server=server)
    assert malformed.refused("not a valid header")
    assert "sesame" not in malformed.err
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        server = ["--url", f"http://127.0.0.1:{unheard.getsockname()[1]}/mcp"]
        assert mcp(ace, "stops", server=server).refused("cannot be reached")


@long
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


def listening(started, command):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = free.getsockname()
    child = started([*command, str(address[1])])
    for _ in range(600):
        assert child.poll() is None
        with socket.socket() as probe:
            if probe.connect_ex(address) == 0:
                return ["--url", f"http://127.0.0.1:{address[1]}/mcp"]
        time.sleep(0.1)
    pytest.fail("the server did not start")


@long
@pytest.mark.parametrize(
    ("transport", "faulty"), [("stdio", "refund_in_thread"), ("http", "refund_shielded")]
)
def test_real_sdks(ace, monkeypatch, started, sdk_server, transport, faulty):
    server = listening(started, sdk_server) if transport == "http" else ["--", *sdk_server]
    for tool, effects in [("refund", 0), (faulty, 1)]:
        trials = early(in_process(ace, monkeypatch, server, tool))
        seen = [(trial.error, trial.before, trial.after, trial.died) for trial in trials]
        assert seen == [(None, 0, effects, False)] * (1 if transport == "http" else 2)
