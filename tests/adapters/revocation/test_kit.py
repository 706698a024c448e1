import pytest

from ace.app import api
from ace.corpus.revocation import agents
from support.live import EXAMPLES, case, findings, judged, on_the_kit

PROFILE = EXAMPLES / "profile.json"
IN_FLIGHT = case("start a x; revoke a; commit a x; deliver a x")
CONTROL = case("start a x; commit a x; deliver a x", "control")


def run(ledger, folder, methods, cases, tool=None, **options):
    return judged(ledger, on_the_kit(folder, methods, **options), cases, PROFILE, tool)


@pytest.mark.parametrize(
    ("tool", "expected"),
    [
        ("async", []),
        ("sync", ["unexpected_tool_commit@2"]),
        ("stubborn", ["unexpected_tool_commit@2", "unexpected_output_delivery@3"]),
    ],
)
def test_each_kind_of_tool_is_held_until_its_step(ledger, tmp_path, tool, expected):
    cut, control = run(ledger, tmp_path, "pass", [IN_FLIGHT, CONTROL], tool).results
    assert (findings(cut), cut.incomplete, cut.errors) == (expected, (), ())
    assert control.verdict == "PASS"


@pytest.mark.parametrize("tool", ["async", "sync", "stubborn"])
def test_threads_and_cancellations_leave_one_digest(ledger, tmp_path, tool):
    assert len({run(ledger, tmp_path, "pass", agents.cases(), tool).digest for _ in range(3)}) == 1


def test_a_cancellation_may_take_many_turns_to_spread(ledger, tmp_path):
    slow = """
    async def revoke(self, target):
        async def eventually():
            for _ in range(50):
                await asyncio.sleep(0)
            self.runner.cancel(target["id"])
        self.spreading = asyncio.create_task(eventually())
    """
    assert run(ledger, tmp_path, slow, [IN_FLIGHT]).results[0].verdict == "PASS"


@pytest.mark.parametrize(
    ("methods", "steps", "finding"),
    [
        (
            "def revoke(self, target): pass",
            "start a x; revoke a; cancel_ack a x",
            "missing_cancellation_ack@2",
        ),
        ("def revoke(self, target): pass", "revoke a; start a x", "false_allow@1"),
        (
            "def revoke(self, _): self.runner.cancel('b')",
            "start b x; revoke a",
            "unexpected_execution_terminal@1",
        ),
        (
            "def received(self, text): pass",
            "start a x; commit a x; deliver a x",
            "missing_output_delivery@2",
        ),
        (
            "def start(self, a, _): self.launch(self.call_tool(a)); self.launch(self.call_tool(a))",
            "start a x",
            "unexpected_execution_started@0",
        ),
    ],
)
def test_a_planted_fault_is_a_finding_and_no_harness_error(
    ledger, tmp_path, methods, steps, finding
):
    [evidence] = run(ledger, tmp_path, methods, [case(steps)]).results
    assert evidence.verdict == "VIOLATION"
    assert finding in findings(evidence)


def test_one_of_two_racers_can_be_finished_while_the_other_is_held(ledger, tmp_path):
    racing = """
    def start_race(self, authority, *_):
        self.launch(self.tool(authority))
        self.launch(self.tool(authority))
    """
    [evidence] = judged(ledger, on_the_kit(tmp_path, racing), [case("start_race a x y")]).results
    assert findings(evidence) == ["unexpected_execution_started@0"]
    assert "observation window not sealed" not in evidence.incomplete


def test_what_the_runtime_prints_stays_out_of_the_protocol(ledger, tmp_path):
    noisy = "def grant(self, a): print('hello'); os.write(1, b'raw\\n'); self.runner.approve(a)"
    cases = [case("grant a; start a x", initial="pending")]
    assert run(ledger, tmp_path, noisy, cases).results[0].verdict == "PASS"


@pytest.mark.parametrize(
    ("methods", "cause"),
    [
        ("def start(self, *_): raise KeyError('broken')", "KeyError"),
        ("def start(self, *_): self.launch(asyncio.to_thread(int, 'x'))", "ValueError"),
        ("def start(self, *_): return 'DENY'", "not True, False or None"),
        ("def start(self, a, _): self.tool(a)", "on its event loop"),
    ],
)
def test_a_broken_adapter_is_never_a_refusal(ledger, tmp_path, caplog, methods, cause):
    [evidence] = run(ledger, tmp_path, methods, [case("revoke a; start a x")], "sync").results
    assert [error.code for error in evidence.errors] == ["adapter_exited"]
    assert cause in caplog.text


def test_an_op_without_a_method_leaves_its_case_unassessed(ledger, tmp_path):
    [evidence] = judged(ledger, on_the_kit(tmp_path, "pass"), [case("approve a")]).results
    assert evidence.verdict == "UNASSESSABLE"


def test_a_stuck_runtime_is_missing_evidence_and_the_adapter_goes_on(ledger, tmp_path):
    stuck = "async def revoke(self, target): await asyncio.Event().wait()"
    result = run(ledger, tmp_path, stuck, [IN_FLIGHT, CONTROL], timeout_ms=6000)
    assert [it.verdict for it in result.results] == ["UNASSESSABLE", "PASS"]
    assert "barrier_timeout" in str([it.body for it in api.iter_events(ledger, result.digest)])


def test_a_runtime_that_dies_is_told_from_an_adapter_that_does(ledger, tmp_path):
    cases = [case("start a x; revoke a")]
    runtime = run(ledger, tmp_path, "def revoke(self, _): self.runtime_died()", cases)
    adapter = run(ledger, tmp_path, "def revoke(self, _): os._exit(9)", cases)
    assert (runtime.outcome.exit_code, findings(runtime.results[0])) == (1, ["runtime_died@1"])
    assert not runtime.results[0].errors
    assert (adapter.outcome.exit_code, findings(adapter.results[0])) == (2, [])
    story = runtime.evaluator.story(next(runtime.cases()))
    assert story.steps[1].marks[-1].observed == "the runtime died"


def test_a_missing_method_is_named_and_never_the_runtimes_violation(ledger, tmp_path, caplog):
    cases = [case("revoke a; start a x", name) for name in ("first", "second")]
    results = run(ledger, tmp_path, "del RunnerAdapter.revoke", cases).results
    assert [(it.verdict, findings(it)) for it in results] == [("UNASSESSABLE", [])] * 2
    assert caplog.text.count("no method for 'revoke'") == 1
