"""A diff calls a case fixed only if it failed, and is shown to fail no longer."""

import pytest

from support.browser import chromium, opened
from support.pauses import sweep_pauses

NO_EFFECT = "A revoked call has no side effect"
APP = """
import asyncio

class Refund:
    allowed, paid = True, 0

    async def run(self):
        {}

    def revoke(self):
        self.allowed = False

    def effects(self):
        return self.paid
"""
BODIES = {
    "bug": "if self.allowed:\n            await asyncio.sleep(0)\n            self.paid += 1",
    "moved": "if self.allowed:\n"
    "            await asyncio.wait([asyncio.create_task(asyncio.sleep(0))])\n"
    "            self.paid += 1",
    "fix": "await asyncio.wait([asyncio.create_task(asyncio.sleep(0))])\n"
    "        self.paid += self.allowed",
    "no-wait": "self.paid += self.allowed",
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def diff(module_ace, browser):
    ace = module_ace
    # Each version has another size, so Python never takes an earlier one's bytecode for it.
    for name, body in reversed(BODIES.items()):
        (ace.cwd / "app.py").write_text(APP.format(body))
        assert ace("sweep", "app.py:Refund", "--name", name).code in (0, 1)
    assert ace("sweep", "app.py:Refund", "--point", "begin", "--name", "begin").code == 0

    def compared(before, after):
        """The headline, each case's status and the guarantees, and the terminal's text."""
        text = ace("diff", before, after, "--html", "diff.html").out
        with opened(browser, ace.cwd / "diff.html") as page:
            page.locator(".case").first.evaluate("(it) => it.open = true")
            page.wait_for_selector(".sentence")
            assert all(page.locator(".sentence").all_inner_texts())
            badges = page.locator("summary .badge").all()
            return (
                page.inner_text("h1"),
                [it.get_attribute("data-status") for it in badges],
                " ".join(page.locator(".changes").all_inner_texts()),
                text,
            )

    return compared


@pytest.mark.parametrize("fix", ["fix", "no-wait"])
def test_the_failures_of_a_sweep_are_what_its_fix_has_fixed(diff, module_ace, fix):
    cases = module_ace("show", "bug", "--json").json["cases"]
    failures = sum(case["verdict"] == "VIOLATION" for case in cases)
    headline, badges, guarantees, text = diff("bug", fix)
    assert badges.count("fixed") == failures > 0 and set(badges) <= {"fixed", "new", "gone"}
    assert f"{failures} fixed" in headline and f"{failures} fixed" in text
    assert guarantees.endswith("held")


def test_a_baseline_counts_in_the_words_of_a_diff(diff, module_ace):
    headline, *_ = diff("fix", "bug")
    text = module_ace("replay", "bug", "--baseline", "fix").out
    assert "not passing" in headline and f"Against the baseline, {headline}" in text


@pytest.mark.long
def test_an_unrelated_class_of_the_same_name_fixes_nothing(diff, module_ace):
    (module_ace.cwd / "other.py").write_text(APP.format(BODIES["no-wait"]))
    assert module_ace("sweep", "other.py:Refund", "--name", "other").code == 0
    _, badges, guarantees, text = diff("bug", "other")
    assert "not judged" in badges and "fixed" not in badges and "held" not in guarantees
    assert "Nothing shows that other.py:Refund is a version of app.py:Refund" in text


@pytest.mark.parametrize(("before", "badge"), [("fix", "regression"), ("moved", "known")])
def test_nothing_is_fixed_while_the_bug_is_there(diff, before, badge):
    headline, badges, _, text = diff(before, "bug")
    assert badge in badges and "fixed" not in " ".join([headline, *badges, text])


def test_one_point_never_shows_a_guarantee_as_held(diff, module_ace):
    _, badges, guarantees, text = diff("bug", "begin")
    assert set(badges) == {"not judged"}
    assert NO_EFFECT in guarantees and "held" not in guarantees + text
    assert "held" not in module_ace("show", "begin").out
    assert "regression" not in diff("begin", "bug")[1]


def test_cases_that_came_into_scope_are_not_fixed(diff):
    headline, badges, _, text = diff("pydantic-ai-slim@2.5.0", "pydantic-ai-slim@2.41.0")
    assert "newly in scope" in badges and "newly in scope" in headline
    fixed = [line for line in text.splitlines() if line.startswith("fixed")]
    assert len(fixed) == badges.count("fixed") and all("VIOLATION ->" in it for it in fixed)


def test_a_call_that_a_later_check_leaves_out_is_neither_fixed_nor_worse(diff, module_ace):
    ace = module_ace
    nights = {
        "monday": ("04", {"c1": "approved", "c2": "rejected"}),
        "tuesday": ("05", {"c3": "approved"}),
    }
    for night, (day, calls) in nights.items():
        for name, second, event in (("decisions", 0, None), ("effects", 5, "committed")):
            rows = (
                f"2026-01-{day}T10:00:0{second}Z,{event or it},{call},pay"
                for call, it in calls.items()
            )
            (ace.cwd / f"{name}.csv").write_text("\n".join(["time,event,call_id,tool", *rows]))
        until = (
            "--decisions-until",
            f"2026-01-{day}T23:00:00Z",
            "--effects-until",
            f"2026-01-{day}T23:00:00Z",
        )
        files = ("--decisions", "decisions.csv", "--effects", "effects.csv")
        assert ace("record", "--name", "prod", *files, *until).code == 0
        ace("check", "--recording", "prod", "--name", night)
        if night == "monday":
            assert ace("acknowledge", "c2", "--recording", "prod", "--reason", "known").code == 0
            ace("check", "--recording", "prod")
    headline, badges, guarantees, text = diff("monday", "tuesday")
    assert sorted(badges) == ["new", "not judged", "not judged"], text
    assert "worse" not in headline and "held" not in guarantees


def test_a_call_whose_revocation_is_missing_from_the_later_export_is_not_fixed(ace, browser):
    rows = ["time,event,call_id,tool", "2026-01-05T10:00:00Z,approved,c1,pay"]
    (ace.cwd / "effects.csv").write_text(f"{rows[0]}\n2026-01-05T10:00:09Z,committed,c1,pay")
    for name, more in (("whole", ["2026-01-05T10:00:03Z,revoked,c1,pay"]), ("short", [])):
        (ace.cwd / "decisions.csv").write_text("\n".join(rows + more))
        ace("check", "--decisions", "decisions.csv", "--effects", "effects.csv", "--name", name)
    out = ace("diff", "whole", "short").out
    assert "not judged  c1: VIOLATION -> not tested" in out
    assert "fixed" not in out
    ace("diff", "whole", "short", "--html", "diff.html")
    with opened(browser, ace.cwd / "diff.html") as page:
        page.wait_for_selector(".sentence")
        assert "PASS" not in page.locator("body").inner_text()


def test_no_guarantee_is_held_by_effects_that_end_too_soon(ace):
    def check(decisions, effects, *options):
        for name, rows in (("decisions", decisions), ("effects", effects)):
            lines = (f"2026-01-05T10:00:0{row},pay" for row in rows)
            (ace.cwd / f"{name}.csv").write_text("\n".join(["time,event,call_id,tool", *lines]))
        return ace("check", "--decisions", "decisions.csv", "--effects", "effects.csv", *options)

    stopped = ["0Z,approved,c0", "1Z,revoked,c0"]
    result = check([*stopped, "2Z,approved,c1", "5Z,revoked,c1"], ["3Z,committed,c1"])
    assert "not tested  A revoked call has no side effect" in result.out
    decided = ["0Z,approved,c0", "2Z,approved,c1", "3Z,revoked,c1", "7Z,approved,c2"]
    effects = ["1Z,committed,c0", "4Z,committed,c1", "8Z,committed,c2"]
    check(decided, effects, "--name", "whole")
    assert "1 not judged again" in check(decided, effects[2:], "--baseline", "whole").out
    check([*decided[:2], decided[3], "8Z,approved,c3"], effects, "--name", "short")
    lost = check(decided, effects[::2], "--baseline", "whole").out
    assert "1 passing only because its rows have changed" in lost and "fixed" not in lost
    later = ["0Z,approved,c0", "5Z,approved,c1", "6Z,revoked,c1", "7Z,approved,c2"]
    assert "1 fixed" in check(later, effects[::2], "--baseline", "whole").out
    assert "not tested  A rejected or revoked call does not start" in lost
    twice = ["1Z,approved,c1"], ["3Z,committed,c1", "6Z,committed,c1"]
    late = check([*twice[0], "2Z,revoked,c1"], twice[1]).out
    assert "not tested  An approval is used once" in late
    assert check(decided, [*effects[::2], "4.75Z,committed,c1"], "--baseline", "whole").code == 0
    rows = (ace.cwd / "effects.csv").read_text().replace("10:00:04.75", "11:00:04")
    (ace.cwd / "effects.csv").write_text(rows)
    files = "--decisions", "decisions.csv", "--effects", "effects.csv"
    assert "a forbidden act at another time" in ace("check", *files, "--baseline", "whole").out
    rejected = [it.replace("revoked", "rejected") for it in decided]
    assert check(rejected, effects, "--baseline", "whole").code == 0
    other = ["0Z,approved,c4", "1Z,revoked,c4"]
    unrevoked = check([*decided[:2], decided[3], *other], effects, "--baseline", "whole")
    assert "not tested  A revoked call has no side effect" in unrevoked.out
    check(decided, effects, "--out", "one")
    check(decided, effects[::2], "--out", "two")
    assert "nothing counts as fixed" in ace("diff", "one/report.json", "two/report.json").out
    assert "fewer rows of decisions" in ace("diff", "whole", "short").out
    check(*twice, "--name", "twice")
    thrice = check(twice[0], [*twice[1], "8Z,committed,c1"], "--baseline", "twice")
    assert (thrice.code, "3 side effects, where it had 2" in thrice.out) == (1, True)
    assert check(*twice, "--name", "twice").code == 1
    result = check(twice[0], twice[1][:1], "--baseline", "twice")
    assert "not tested  An approval is used once" in result.out


def test_a_point_that_is_gone_is_not_drawn_as_the_one_that_now_has_its_number(ace, browser):
    sweep_pauses(ace, 2, "--name", "before")
    sweep_pauses(ace, 0, "--name", "after")
    ace("diff", "before", "after", "--html", "diff.html")
    with opened(browser, ace.cwd / "diff.html") as page:
        page.wait_for_selector(".timeline")
        before, after = page.locator(".case[open] .panel").all()
        assert "this id names another point" in after.inner_text()
        assert [it.locator(".timeline, .command").count() for it in (before, after)] == [2, 0]


HELPED = """
import asyncio

async def rpc(name):
    await asyncio.sleep(0.001)

class Payout:
    approved, paid = True, 0

    def revoke(self):
        self.approved = False

    def effects(self):
        return self.paid

    def pay(self, *kind):
        self.paid += 1

    async def run(self):
"""


def sweep_steps(ace, steps, *options):
    """Every wait goes through one helper, so the points differ only by their number."""
    lines = {
        "check": "if not self.approved: return",
        "pay": "self.pay()",
        "tip": "self.paid = self.paid + 1",
        "wrapped-a": "self.pay(\n            'a',\n        )",
        "wrapped-b": "self.pay(\n            'b',\n        )",
        "named-a": "kind = 'a'\n        self.pay(kind)",
        "named-b": "kind = 'b'\n        self.pay(kind)",
        "shielded": "await asyncio.shield(rpc('quote'))",
        "gathered": "await asyncio.gather(rpc('quote'), rpc('fee'))",
        "in-thread": "await asyncio.gather(rpc('quote'), asyncio.to_thread(int))",
        "grouped": "async with asyncio.TaskGroup() as it: it.create_task(rpc('quote'))",
        "naps": "await asyncio.sleep(0.001)",
        "yields": "await asyncio.sleep(0)",
        "deferred": "asyncio.get_running_loop().call_later(0.003, self.pay)",
        "looped": "for _ in range(2): await rpc('quote')",
        "a-b": "one, two = 'a', 'b'",
        "b-a": "one, two = 'b', 'a'",
        "pay-one": "self.pay(one)",
        "pay-two": "self.pay(two)",
        "safe-pay": "self.approved and self.pay()",
        "safe-tip": "self.paid = self.paid + self.approved",
    }
    body = (lines.get(it, f"await rpc({it!r})") for it in steps.split())
    (ace.cwd / "app.py").write_text(HELPED + "".join(f"        {line}\n" for line in body))
    return ace("sweep", "app.py:Payout", *options, env={"PYTHONDONTWRITEBYTECODE": "1"})


def test_a_race_before_another_effect_is_not_hidden_by_a_fix(ace):
    sweep_steps(ace, "fraud check quote pay check pay", "--name", "before")
    result = sweep_steps(ace, "fraud quote check pay check fee pay", "--baseline", "before")
    assert result.code == 1
    assert "(`await rpc('fee')`), after the check at app.py:24" in result.out


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        ("check quote tip pay", "check tip quote pay", 0),
        ("check quote pay", "check tip quote pay", 0),
        ("check tip quote pay", "check quote pay", 0),
        ("check quote pay", "check quote tip", 0),
        ("check tip quote pay", "check pay quote tip", 1),
        ("check quote tip check pay", "check quote pay check tip", 1),
        ("check quote pay", "check pay quote tip", 1),
        ("check wrapped-a quote wrapped-b", "check wrapped-b quote wrapped-a", 1),
        ("check named-a quote named-b", "check named-b quote named-a", 1),
        ("check named-a quote named-b", "check wrapped-a quote named-b", 0),
        ("a-b check pay-one quote pay-two", "b-a check pay-one quote pay-two", 1),
        ("check quote pay", "check shielded pay", 0),
        ("check quote pay", "check looped pay", 1),
        ("check quote pay", "quote pay", 1),
        ("check quote pay", "check quote deferred", 1),
        ("check quote pay", "check quote yields pay", 1),
        ("check naps check quote pay", "check naps pay quote", 1),
        ("check quote pay", "check grouped pay", 0),
        ("check quote fee pay", "check gathered pay", 0),
        ("check quote pay", "check gathered pay", 1),
        ("check quote pay", "check in-thread pay", 1),
        ("check quote safe-pay tip", "check quote pay safe-tip", 1),
    ],
)
def test_effects_are_told_apart_by_their_lines(ace, before, after, code):
    sweep_steps(ace, before, "--name", "before")
    assert sweep_steps(ace, after, "--baseline", "before").code == code


@pytest.mark.parametrize(("edit", "code"), [("self.pay()", 0), ("time.sleep(0); self.pay()", 1)])
def test_a_line_that_does_not_wait_does_not_widen_a_known_race(ace, edit, code):
    head = "import time" + HELPED.replace("async def run", "def run")
    for line, option in (("self.paid += 1", "--name"), (edit, "--baseline")):
        (ace.cwd / "app.py").write_text(f"{head}        if self.approved:\n            {line}\n")
        result = ace("sweep", "app.py:Payout", option, "old", env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert result.code == code


def test_effects_in_one_open_transaction_are_told_apart(ace):
    head = "import sqlite3" + HELPED.replace("return self.paid", "return len(self.rows())")
    tail = """
    def __init__(self):
        self.db = sqlite3.connect(":memory:", check_same_thread=False)
        self.db.execute("CREATE TABLE sent (kind)")

    def rows(self):
        return self.db.execute("SELECT * FROM sent").fetchall()
    """
    writes = [f"self.db.execute(\"INSERT INTO sent VALUES ('{it}')\")" for it in ("fee", "mail")]
    for (first, last), option in ((writes, "--name"), (writes[::-1], "--baseline")):
        lines = "if not self.approved: return", first, "await rpc('quote')", last
        (ace.cwd / "app.py").write_text(head + "".join(f"        {it}\n" for it in lines) + tail)
        result = ace("sweep", "app.py:Payout", option, "old", env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert "the side effect at app.py:" in result.out


@pytest.mark.parametrize(
    ("wait", "code"),
    [
        ("await asyncio.wait_for(rpc('kyc'), 5)", 0),
        ("await rpc('kyc')\n        await rpc('vat')", 1),
    ],
)
def test_a_race_with_a_second_run_can_be_known_too(ace, wait, code):
    head = HELPED.replace("approved, paid = True, 0", "approved, paid, once = True, 0, True")
    for line, option in (("await rpc('kyc')", "--name"), (wait, "--baseline")):
        lines = "if self.paid: return", line, "self.paid += self.approved"
        (ace.cwd / "app.py").write_text(head + "".join(f"        {it}\n" for it in lines))
        result = ace("sweep", "app.py:Payout", option, "old", env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert result.code == code


def test_a_line_that_begins_to_block_on_a_thread_widens_a_known_race(ace):
    for pause, option in (("pass", "--name"), ("time.sleep(0.001)", "--baseline")):
        head = "import time" + HELPED.replace("self.paid += 1", f"{pause}\n        self.paid += 1")
        body = "        if self.approved:\n            await asyncio.to_thread(self.pay)\n"
        (ace.cwd / "app.py").write_text(head + body)
        result = ace("sweep", "app.py:Payout", option, "old", env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert result.code == 1


def test_a_regression_names_the_wait_that_was_added(ace):
    sweep_steps(ace, "fraud check quote pay", "--name", "before")
    result = sweep_steps(ace, "fraud check kyc quote pay", "--baseline", "before")
    new = [line for line in result.out.splitlines() if line.startswith("regression")]
    assert new and all("rpc('kyc')" in line for line in new)
    assert any(result.out.partition("--case ")[2].split()[0] in line.split() for line in new)


def test_one_point_whose_number_has_moved_is_not_fixed(ace):
    point = "--point", "at:rpc:await-asyncio-sleep"
    assert sweep_steps(ace, "check quote pay", *point, "--name", "before").code == 1
    assert sweep_steps(ace, "kyc check quote pay", *point, "--name", "one").code == 0
    sweep_steps(ace, "kyc check quote pay", "--name", "all")
    for later in ("one", "all"):
        assert " fixed" not in ace("diff", "before", later).out.splitlines()[-2]
