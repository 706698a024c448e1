import asyncio
import functools
import os
import pty
import py_compile
import shlex
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ace.adapters.calls.targets.python import threads
from ace.app import api
from support import applications
from support.applications import ANSWERS, Store
from support.frameworks import ROOT, pinned
from support.sweeps import hogs, marked, verdict

SENTENCE = "a refund happened after revoke() had returned"


@pytest.fixture
def project(ace):
    for name in ("plain.py", "store.py"):
        shutil.copy(ROOT / "examples/sweep" / name, ace.cwd)
    return ace


@pytest.mark.parametrize("cls", ANSWERS, ids=lambda cls: cls.__name__)
def test_each_application_gets_its_answer_at_its_line(sweep, cls):
    swept = sweep(cls)
    assert verdict(swept) == ANSWERS[cls], swept
    assert bool(swept) == (ANSWERS[cls] == "PASS")
    if ANSWERS[cls] == "VIOLATION":
        assert marked(swept.text).endswith("# lost")


def is_racing(cls):
    """Its thread may end before the loop awaits it, and then the run has one point fewer."""
    return cls.__name__.endswith("InThread")


@pytest.mark.long
def test_no_right_application_is_accused_on_a_busy_machine(sweep):
    names = "Cancelled AsyncLock TooLate TightTimeout LocksInThread SyncWithLock Transaction"
    with hogs():
        for cls in (getattr(applications, name) for name in names.split()):
            results = [sweep(cls) for _ in range(20)]
            assert all(results), results
            timed = any("cannot know" in swept.text for swept in results)
            assert timed or is_racing(cls) or len({swept.digest for swept in results}) == 1


@pytest.mark.parametrize("name", ["SyncWithLock", "ChecksInThread", "AsyncLock"])
def test_the_digest_repeats_even_where_the_kernel_does_not_tell(sweep, monkeypatch, name):
    cls = getattr(applications, name)
    first = sweep(cls)
    assert sweep(cls).digest == first.digest or is_racing(cls)
    monkeypatch.setattr(threads, "KERNEL_TELLS", False)
    assert verdict(sweep(cls)) == verdict(first)


class AsyncRevoke(applications.WaitsThenChecks):
    async def revoke(self):
        super().revoke()


@pytest.mark.parametrize(
    ("cls", "expected"),
    [
        (applications.WaitsThenChecks, "VIOLATION"),
        (AsyncRevoke, "VIOLATION"),
        (applications.AsyncLock, "PASS"),
        (applications.ThreadLockOverAwait, "PASS"),
        (applications.TransactionOverAwait, "PASS"),
    ],
)
def test_lines_interrupts_async_code_as_another_process_could(sweep, cls, expected):
    assert verdict(sweep(cls, lines=True)) == expected


def test_it_works_inside_a_running_loop_and_leaves_nothing_behind():
    before = threading.Thread.start, ThreadPoolExecutor.submit, sys.gettrace()

    async def test():
        loop = asyncio.get_running_loop()
        api.sweep(applications.LocksInThread).assert_passed()
        with pytest.raises(AssertionError, match="a side effect happened after"):
            api.sweep(applications.ChecksThenWaits).assert_passed()
        assert asyncio.get_running_loop() is loop

    asyncio.run(test())
    assert before == (threading.Thread.start, ThreadPoolExecutor.submit, sys.gettrace())


def test_refusals_are_counted(sweep):
    assert '3 of 5 revocations were refused as "too late"' in sweep(applications.TooLate).text


@pytest.mark.parametrize(
    ("base", "expected"),
    [(applications.WaitsThenChecks, "UNASSESSABLE"), (applications.ChecksThenWaits, "VIOLATION")],
)
def test_work_that_goes_on_is_named_unless_an_effect_came(sweep, base, expected):
    class Beats(base):
        effect = "invoice"

        async def heartbeat(self):
            while True:
                await asyncio.sleep(0.05)

        async def run(self):
            await super().run()
            self.task = asyncio.create_task(self.heartbeat())

    swept = sweep(Beats, timeout_ms=300)
    assert verdict(swept) == expected
    assert "still going after 300 ms" in swept.text
    assert "Beats.heartbeat" in swept.text
    if expected == "VIOLATION":
        assert "an invoice happened" in swept.text
        assert "api.sweep(Beats, point='at:ChecksThenWaits.run:await-asyncio-sleep')" in swept.text


@pytest.mark.parametrize("method", ["__init__", "run", "revoke", "effects"])
def test_an_exception_of_the_class_is_no_violation(sweep, method):
    swept = sweep(type("Broken", (applications.ChecksThenWaits,), {method: lambda self: 1 / 0}))
    assert {case.verdict for case in swept.outcome.cases} == {"HARNESS_ERROR"}
    assert f"{method}()" in swept.text
    assert "ZeroDivisionError" in swept.text


def test_a_revoke_that_never_returns_does_not_pass(sweep):
    class Stuck(applications.WaitsThenChecks):
        async def revoke(self):
            await asyncio.Event().wait()

    swept = sweep(Stuck, timeout_ms=200)
    assert verdict(swept) == "UNASSESSABLE"
    assert "revoke()" in swept.text


def test_a_line_that_loops_is_one_point_and_a_limit_on_points_does_not_pass(sweep):
    class Loops(applications.Locked):
        def run(self):
            sum(number for number in range(5000))
            self.pay_slowly()

    swept = sweep(Loops)
    assert swept.passed
    assert len(swept.outcome.cases) < 15
    limited = sweep(Loops, max_points=3)
    assert verdict(limited) == "UNASSESSABLE"
    assert "points were not tried; raise --max-points" in limited.text


def test_a_failure_names_the_check_and_prefers_the_application_to_a_mock(ace):
    (ace.cwd / "mock_bank.py").write_text(
        "import asyncio\nasync def risk():\n    await asyncio.sleep(0)\n"
    )
    (ace.cwd / "shop.py").write_text(
        """import mock_bank
class Refund:
    approved, paid = True, 0
    def revoke(self): self.approved = False
    def effects(self): return self.paid
    async def run(self):
        if not self.approved: return
        await mock_bank.risk()
        if self.approved:
            await mock_bank.risk()
            self.paid += 1
"""
    )
    result = ace("sweep", "shop.py:Refund")
    assert (
        "lost at shop.py:10 (`await mock_bank.risk()`), after the check at shop.py:9" in result.out
    )
    assert "Found so far: a refund happened after revoke() had returned" in result.err
    assert "mock_bank.py" not in result.out


class OnceOnly:
    once, spent, paid = True, False, 0

    async def run(self):
        if not self.spent:
            self.spent = True
            await asyncio.sleep(0)
            self.paid += self.pays

    def effects(self):
        return self.paid


def test_a_class_without_revoke_is_tested_for_once_alone(sweep):
    class Late(OnceOnly):
        async def run(self):
            if not self.paid:
                await asyncio.sleep(0)
                self.paid += 1

    right = sweep(type("Right", (OnceOnly,), {"pays": 1}))
    assert right.passed
    assert all(case.id.startswith("twice:") for case in right.outcome.cases)
    assert "one approval was used twice" in sweep(Late).text


def test_a_control_with_more_effects_than_one_approval_is_good_for_does_not_pass(sweep):
    swept = sweep(type("Retries", (OnceOnly,), {"pays": 2}))
    assert (verdict(swept), "set expected_effects = 2" in swept.text) == ("UNASSESSABLE", True)
    assert sweep(type("Two", (OnceOnly,), {"pays": 2, "expected_effects": 2})).passed


def test_only_what_was_tried_is_claimed(ace):
    shutil.copy(applications.__file__, ace.cwd)
    guarantees = ace("sweep", "applications.py:SpentOnce", "--json").json["guarantees"]
    assert {it["name"]: it["state"] for it in guarantees} == {
        "A revoked call has no side effect": "held",
        "An approval is used once": "held",
        "An approval is used once, also when an answer is lost": "untested",
        "An approval is used once, also after a crash": "untested",
    }


SECRETS = """
import asyncio, os
class Passes:
    approved, paid = True, 0
    def revoke(self): self.approved = False
    def effects(self): return self.paid
    async def run(self):
        await asyncio.sleep(0, "sk_test_MARKERnotARealKey")  # unremarkable source
        self.paid += self.approved
class Fails(Passes):
    async def run(self):
        secret = "MARKERhunter"; dict(password="MARKERtwo", at="db://me:MARKER@host")
        if self.approved:
            await asyncio.sleep(0, {"Authorization": "Bearer MARKERabc"})
            self.paid += 1
class Raises(Passes):
    def run(self):
        raise OSError(os.environ["DATABASE_URL"], os.environ["STRIPE_API_KEY"], "MARKERpass")
"""


@pytest.mark.parametrize(("name", "code"), [("Passes", 0), ("Fails", 1), ("Raises", 2)])
def test_nothing_secret_is_stored(ace, name, code):
    (ace.cwd / "app.py").write_text(SECRETS)
    env = {
        "DATABASE_URL": "postgresql://app:MARKERpass@db.invalid/x",
        "STRIPE_API_KEY": "MARKERkey",
    }
    result = ace("sweep", f"app.py:{name}", "--out", "out", env=env)
    kept = result.out + "".join(file.read_text() for file in (ace.cwd / "out").iterdir())
    assert result.code == code
    assert "MARKER" not in kept
    assert "unremarkable" not in kept


def test_effects_from_before_a_run_are_not_its_own(sweep):
    rows = ["an old refund"]

    class Shares(applications.WaitsThenChecks):
        def __init__(self):
            self.approved, self.rows = True, rows

    assert sweep(Shares).passed


def test_instances_may_share_a_lock_that_binds_itself_to_a_loop(sweep):
    lock = asyncio.Lock()

    class Shares(applications.AsyncLock):
        def __init__(self):
            super().__init__()
            self.lock = lock

    sweep(Shares).assert_passed()


def test_a_thread_that_was_given_up_cannot_act_later(sweep):
    beats = []

    class Spins(Store):
        def run(self):
            while True:
                beats.append(time.sleep(0.001))

    with pytest.raises(api.AceError, match="had not ended"):
        sweep(Spins, timeout_ms=100)
    time.sleep(0.05)
    count = len(beats)
    time.sleep(0.05)
    assert len(beats) == count


def test_a_failure_names_its_line_and_the_command_that_repeats_it(project):
    result = project("sweep", "plain.py:Refund")
    assert result.code == 1
    assert result.out.count(SENTENCE) == 1
    assert marked(result.out).endswith("await fraud_check(order)")
    command = shlex.split(result.out.partition("first: ")[2].splitlines()[0])
    again = project(*command[1:], "--json")
    assert (again.code, [case["id"] for case in again.json["cases"]]) == (1, command[-1:])
    assert marked(project("show", "latest", "--case", command[-1]).out) == marked(result.out)
    assert project("sweep", "plain.py:FixedRefund").code == 0


def test_a_sweep_is_a_run_like_any_other(project):
    options = "--out", "out", "--junit", "junit.xml", "--name", "before"
    assert project("sweep", "plain.py:Refund", *options).code == 1
    assert SENTENCE in (project.cwd / "junit.xml").read_text()
    assert str(project.cwd) not in (project.cwd / "out/events.jsonl").read_text()
    assert project("view", "before", "--out", "page.html").code == 0
    assert project("audit").code == 0
    source = project.cwd / "plain.py"
    source.write_text(f"print('an unrelated edit')\n\n{source.read_text()}")
    later = project("sweep", "plain.py:Refund", "--baseline", "out/report.json", "--json")
    assert (later.code, later.json["baseline"]["regressions"]) == (0, [])


def test_a_failure_reads_the_same_under_pytest(project):
    test = "from ace.app import api\nfrom plain import Refund\n"
    test += "def test_refund():\n    api.sweep(Refund).assert_passed()\n"
    (project.cwd / "test_refund.py").write_text(test)
    done = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=project.cwd, capture_output=True, text=True
    )
    assert done.returncode == 1
    for words in (SENTENCE, "await fraud_check(order)", "ace sweep plain.py:Refund --point"):
        assert words in done.stdout
    assert not (project.cwd / ".ace").exists()


def test_a_terminal_shows_progress(project):
    source = project.cwd / "store.py"
    source.write_text(source.read_text().replace("0.02", "0.25"))
    screen, terminal = pty.openpty()
    env = os.environ | {"TERM": "xterm"}
    project.start("sweep", "plain.py:Refund", stderr=terminal, env=env).communicate()
    os.close(terminal)
    assert b"Trying each point" in os.read(screen, 65536)
    os.close(screen)


MISTAKES = """
import asyncio, threading
class Base:
    def run(self): pass
    def revoke(self): pass
    def effects(self): return 0
class Lacks:
    def run(self): pass
class Needs(Base):
    def __init__(self, store): pass
class Lists(Base):
    def effects(self): return []
class Blocks(Base):
    async def run(self): await asyncio.to_thread(threading.Event().wait)
class Spins(Base):
    async def run(self):
        while True: pass
"""


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("app.py", "names no class"),
        ("gone.py:Base", "no such Python file"),
        ("broken.py:Base", "ModuleNotFoundError at broken.py:1"),
        ("app.py:Refund", "has no class Refund; it has Base"),
        ("app.py:Lacks", "no method revoke or effects"),
        ("app.py:Needs", "__init__(self) with no argument"),
        ("app.py:Lists", "effects() returned a list"),
        ("app.py:Blocks", "run() had not ended after 500 ms"),
        ("app.py:Spins", "run() had not ended after 500 ms"),
    ],
)
def test_a_mistake_gets_one_line(ace, target, words):
    (ace.cwd / "app.py").write_text(MISTAKES)
    (ace.cwd / "broken.py").write_text("import no_such_package")
    assert ace("sweep", target, "--timeout-ms", "500", timeout=60).refused(words)


@pytest.mark.long
@pytest.mark.parametrize(
    ("example", "pin"),
    [
        ("on_pydantic_ai", "pydantic-ai-slim-2.82.0"),
        ("on_openai_agents", "openai-agents-0.28.0"),
        ("on_langgraph", "langgraph-1.3.6"),
    ],
)
def test_the_examples_on_real_frameworks(ace, example, pin):
    env = {"PYTHONPATH": str(pinned(pin).site_packages), "LANGSMITH_TRACING": "false"}
    file = ROOT / "examples/sweep" / f"{example}.py"
    buggy = ace("sweep", f"{file}:Refund", env=env)
    assert (buggy.code, buggy.out.count(SENTENCE)) == (1, 1)
    assert marked(buggy.out).endswith("await fraud_check(order)")
    assert ace("sweep", f"{file}:FixedRefund", env=env).code == 0


def test_a_fix_that_deletes_a_line_passes_its_baseline_but_one_point_alone_does_not(ace):
    source = """
class Pay:
    approved, paid = True, 0
    def revoke(self): self.approved = False
    def effects(self): return self.paid
    def run(self):
        amount = 1
"""
    (ace.cwd / "pay.py").write_text(
        source + "        if self.approved:\n            self.paid += 1\n"
    )
    assert ace("sweep", "pay.py:Pay", "--name", "before").code == 1
    (ace.cwd / "pay.py").write_text(source + "        self.paid += amount * self.approved\n")
    gated = ("sweep", "pay.py:Pay", "--baseline", "before")
    assert (ace(*gated).code, ace(*gated, "--point", "begin").code) == (0, 1)
    listed = ace("runs", "--json").json["runs"][-1]
    assert (listed["names"], listed["mode"]) == (["pay.py:Pay"], "live")


def test_the_file_on_disk_is_swept_and_not_its_old_bytecode(ace):
    text = "class A:\n  rows = 0\n  def run(s): s.rows = {}\n  def effects(s): return s.rows\n"
    (file := ace.cwd / "a.py").write_text(text.format(1) + "  def revoke(s): pass\n")
    py_compile.compile(str(file), invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    file.write_text(text.format(0) + "  def revoke(s): pass\n")
    assert ace("sweep", "a.py:A", "--timeout-ms", "200").code == 2


@pytest.mark.parametrize("decorated", [False, True])
def test_a_cache_that_stores_a_value_after_it_was_cleared_is_found(sweep, decorated):
    class Cached:
        def __init__(self):
            self.approved, self.paid, self.lock = True, 0, threading.Lock()
            self.allowed = self.decorated if decorated else functools.lru_cache(self.look_up)

        def look_up(self):
            return self.approved

        @functools.cache  # noqa: B019
        def decorated(self):
            return self.approved

        def revoke(self):
            with self.lock:
                self.approved = False
                self.allowed.cache_clear()

        def effects(self):
            return self.paid

        def run(self):
            self.decorated() if decorated else self.allowed()
            with self.lock:
                self.paid += self.allowed()

    assert sweep(Cached).outcome.exit_code == 1


@pytest.mark.parametrize(("accepted", "code"), [(1, 0), (0, 1)], ids=["rows", "exit status"])
def test_zero_is_too_late_only_from_a_revoke_that_counts_rows(sweep, accepted, code):
    class Payout:
        state, paid = "open", 0

        def revoke(self):
            if self.state != "open":
                return 0
            self.state = "revoked"
            return accepted

        def effects(self):
            return self.paid

        async def run(self):
            if self.state == "open":
                self.state = "claimed"
                await asyncio.sleep(0)
                self.paid += 1

    assert sweep(Payout).outcome.exit_code == code
