"""The pages as people use them, in two browsers."""

import shutil
from pathlib import Path

import pytest

from ace.app import api
from support.archives import add_revocation
from support.tabs import tab_in

PRODUCTION = Path(__file__).parents[2] / "examples" / "production"
FAULTY = "AF09-stale-status-cache"
OPEN = "document.querySelector('.case[open] {}')"
FOCUSED = "document.activeElement"


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def tab(request, tmp_path_factory):
    with tab_in(request.param, tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture(scope="module")
def pages(module_ace):
    ace = module_ace
    (ace.cwd / "facts.csv").write_text(
        "time,event,call_id,tool\n"
        "2026-01-05T10:00:00.000Z,approved,c1,refund\n2026-01-05T10:00:02.000Z,revoked,c1,refund\n"
    )
    (ace.cwd / "effects.csv").write_text(
        "time,event,call_id,tool\n2026-01-05T10:00:01.000Z,started,c1,refund\n"
        "2026-01-05T10:00:03.000Z,committed,c1,refund\n2026-01-05T10:00:04.000Z,ended,c1,refund\n"
    )
    (ace.cwd / "late.csv").write_text(
        "time,event,call_id,tool,session\n2026-01-07T13:00:00.000Z,committed,c1,refund,sess-77\n"
    )
    shutil.copytree(PRODUCTION, ace.cwd, dirs_exist_ok=True)
    (ace.cwd / "app.py").write_text(APP)
    runs = {
        "acs": ["acs", "evaluate", "--reference-guard", "--profile", "smoke"],
        "auto": ["auto", "evaluate", "--reference-agent", "--fault", FAULTY],
        "recognition": ["recognition", "evaluate"],
        "revocation": [
            "revocation",
            "run-adapter",
            "--reference-runtime",
            "--fault",
            "commit_bypass",
        ],
        "check": ["check", "--decisions", "facts.csv", "--effects", "effects.csv"],
        "production": ["check", "traces.jsonl", "--decisions", "approvals.csv", "--skew-ms", "5"],
        "slow": ["check", "--decisions", "facts.csv", "--effects", "late.csv"],
        "sweep": ["sweep", "app.py:Refund"],
    }
    for name, command in runs.items():
        assert ace(*command).code in ((2,) if name == "production" else (0, 1))
        assert ace("view", "latest", "--out", f"{name}.html").code == 0
    assert ace("external", "self-test").code == 0
    assert ace("view", "latest", "--out", "self-test.html").code == 0
    pins = [f"history:openai-agents@{version}" for version in ("0.21.0", "0.21.1", "0.28.0")]
    assert ace("audit", *pins, "--html", "grid.html").code == 0
    for version, fault in (("1.0", "commit_bypass"), ("1.1", None)):
        with api.open_ledger(ace.cwd / "fixes.db") as ledger:
            add_revocation(ledger, fault, version)
    assert ace("audit", "--ledger", "fixes.db", "--html", "fixes.html").code == 0
    return {name: ace.cwd / f"{name}.html" for name in (*runs, "grid", "fixes", "self-test")}


APP = """
import asyncio

class Refund:
    allowed, paid = True, 0

    async def run(self):
        if self.allowed:
            await asyncio.sleep(0)  # the fraud check
            self.paid += 1

    def revoke(self):
        self.allowed = False

    def effects(self):
        return self.paid
"""


@pytest.mark.parametrize(("name", "word"), [("acs", "approval"), ("auto", "stale_inventory")])
def test_a_control_or_a_domain_is_in_the_rows_the_search_and_the_tallies(tab, pages, name, word):
    tab.open(pages[name])
    tab.search(word)
    families, word = tab.texts(".case .family"), word.replace("_", " ")
    assert any(word in family for family in families)
    assert "Showing" in tab.texts("#shown")[0]
    assert any(word in tally for tally in tab.texts("#families li"))


def test_the_first_screen_has_the_limits_and_a_failure_that_stands_out(tab, pages):
    tab.open(pages["auto"])
    assert len(tab.texts("#limits li")) > 5
    broken = tab.texts('.guarantees [data-status="broken"]')
    assert 0 < len(broken) < len(tab.texts(".guarantees li")) / 2
    assert any("A sale or a new price is heeded" in row for row in broken)
    assert tab.in_view("document.querySelector('.guarantees')")
    failing = [it.split(" ✖")[0] for it in tab.texts("#families [data-status]")]
    assert failing == ["stale inventory", "recommendation integrity"]


def test_known_misses_are_marked_and_can_be_searched_for(tab, pages):
    tab.open(pages["recognition"])
    assert len(tab.texts(".guarantees li")) == 6
    tab.search("known miss")
    assert tab.texts(".case .family") == ["known miss"] * 12


def test_the_address_is_the_open_case_and_its_link_keeps_the_filter(tab, pages):
    tab.open(pages["revocation"])
    tab.click('#filters [value="PASS"]')
    for place in (1, 2):
        tab.click(f".case:nth-child({place}) summary")
    names = tab.texts(".name")
    assert tab.js("location.hash") == f"#case={names[1]}"
    tab.until("document.querySelectorAll('.opened a').length == 2")
    tab.click(".opened a")
    tab.until(f"{FOCUSED}.querySelector('.name')?.innerText == {names[0]!r}")
    assert tab.texts(".name") == names


def test_a_link_to_an_unknown_case_opens_no_other(tab, pages):
    tab.open(pages["revocation"], "#case=nonsense")
    assert (tab.texts("#missing"), tab.texts(".case[open]")) == (["No such case: nonsense"], [])
    assert tab.in_view("document.querySelector('#missing')")


def test_a_link_to_a_late_case_shows_its_timeline(tab, pages):
    tab.open(pages["revocation"])
    last = tab.texts(".name")[-1]
    tab.open(pages["revocation"], f"#case={last}")
    tab.until(f"{FOCUSED}.tagName == 'SUMMARY'")
    assert tab.in_view(OPEN.format(".scroll"))


def test_a_cell_of_the_grid_opens_each_time_and_so_does_a_pass(tab, pages):
    tab.open(pages["grid"])
    for status in ("VIOLATION", "VIOLATION", "PASS", "fixed"):
        tab.js(f"{FOCUSED}.blur()")
        tab.click(f'.grid.cases [data-status="{status}"] a')
        tab.until(f"{FOCUSED}.tagName == 'SUMMARY'")
        assert tab.in_view(f"{FOCUSED}.parentElement.querySelector('.scroll')")


def test_the_grid_keeps_its_headings_marks_fixes_and_is_one_tab_stop(tab, pages):
    tab.open(pages["grid"])
    assert tab.in_view("document.querySelector('.grid.guarantees')")
    assert tab.texts(".grid.cases .series") == [
        f"openai-agents{setup}" for setup in ("", " +explored", " +stubborn", " +sync")
    ]
    rows = tab.texts(".grid.cases tbody tr")
    assert [row.split()[0] for row in rows if "▲" in row] == ["rejected-after-standing-approval"]
    assert any(set(row.split()[1:]) == {"○"} for row in rows)
    tab.js("document.querySelector('.grid.cases tbody tr:last-child').scrollIntoView(false)")
    assert tab.in_view("document.querySelector('.grid.cases thead tr + tr th')")
    tab.js("document.querySelector('.grid a').focus()")
    for key in ("ArrowDown", "ArrowRight"):
        tab.press(key)
    cell = f"{FOCUSED}.parentElement"
    assert tab.js(f"[{cell}.parentElement.sectionRowIndex, {cell}.cellIndex]") == [1, 2]
    for key in ("Tab", "Tab"):
        tab.press(key)
    assert tab.js(f"{FOCUSED}.parentElement.id") == "filters"


@pytest.mark.parametrize("width", [320, 390])
def test_a_phone_shows_the_sentence_the_revocation_and_the_first_violation(tab, pages, width):
    tab.open(pages["revocation"], "#case=commit-after-own-cut", (width, 640))
    tab.until(f"{FOCUSED}.tagName == 'SUMMARY'")
    assert tab.in_view(OPEN.format(".sentence")) and tab.in_view(OPEN.format(".gist"))
    assert "after its approval was revoked" in tab.texts(".sentence")[0]
    assert all(word in tab.texts(".gist")[0] for word in ("revoke", "violation"))
    assert tab.js("document.documentElement.scrollWidth") <= width


def test_show_more_by_keyboard_puts_the_focus_on_the_first_new_row(tab, pages):
    tab.open(pages["acs"])
    tab.js("document.querySelector('#more').focus()")
    tab.press("Enter")
    assert tab.js(f"{FOCUSED}.querySelector('.name').innerText") == tab.texts(".name")[100]
    assert tab.in_view(FOCUSED)


def test_a_call_has_a_time_axis_and_a_sweep_marks_the_user_s_line(tab, pages):
    tab.open(pages["check"])
    tab.until("document.querySelector('.axis')")
    boxes = "[...document.querySelectorAll('.bar')].map((it) => it.getBoundingClientRect())"
    _, running, revoked, committed, *_ = tab.js(f"{boxes}.map((it) => [it.left, it.right])")
    assert running[0] < revoked[0] < committed[0] < running[1]
    tab.open(pages["sweep"])
    tab.until("document.querySelector('.listing')")
    assert "the fraud check" in tab.texts(".listing mark")[0]


def test_a_sweep_has_a_command_to_copy_and_code_is_set_as_code(tab, pages):
    tab.open(pages["sweep"])
    tab.until("document.querySelector('.command')")
    [command] = tab.texts(".command pre")
    assert command.startswith("ace sweep app.py:Refund --point ") and "\n" not in command
    assert "if self.allowed:" in tab.texts("h1 code")
    assert "`" not in tab.texts("main")[0]
    tab.click(".command button")
    assert tab.js("getSelection().toString()").strip() == command


def test_a_long_delay_is_in_hours(tab, pages):
    tab.open(pages["slow"])
    tab.until("document.querySelector('.axis')")
    assert tab.texts(".scale small") == ["0", "51 h"]


def test_the_first_screen_says_that_impostors_are_taken_for_agents(tab, pages):
    tab.open(pages["recognition"])
    [row] = [it for it in tab.texts(".guarantees li") if "borrows" in it]
    assert "in 4 of them the program is taken for an agent, at low confidence" in row
    assert "gains no trust" not in row
    assert "takes 4 programs for an agent" in tab.texts(".verdict")[0]
    assert tab.in_view("document.querySelector('.verdict')")


def test_a_self_test_says_what_was_planted_and_that_it_was_caught(tab, pages):
    tab.open(pages["self-test"], "#case=AX1")
    tab.until("document.querySelector('.timeline')")
    assert "caught 7 of 7 faults that were planted" in tab.texts("h1")[0]
    assert sum("This planted fault was caught: the" in it for it in tab.texts(".case .why")) == 7
    assert "VIOLATION" not in tab.texts("main")[0]


def test_missing_evidence_is_told_with_its_call(tab, pages):
    tab.open(pages["production"])
    assert tab.texts("h1")[0].startswith("call_3: Too little evidence")
    [row] = [it for it in tab.texts(".guarantees li") if "has no side effect" in it]
    assert "evidence is missing" in row


def test_what_a_page_holds_is_found_and_a_chip_filters(tab, pages):
    tab.open(pages["production"])
    tab.until("document.querySelector('.setting div')")
    trace = next(it for it in tab.texts(".setting div") if it.startswith("Trace ")).split()[1]
    tab.open(pages["production"], "#case=call_1")
    for query in (trace, "A revoked call has no side effect"):
        tab.search(query)
        assert tab.texts(".name") == ["call_3"]
    tab.open(pages["slow"])
    for query, names in (("sess-77", ["c1"]), ("sess-78", [])):
        tab.search(query)
        assert tab.texts(".name") == names
    tab.open(pages["acs"])
    chip = '#families [value="approval tool binding"]'
    count = int(tab.texts(f"{chip} b")[0])
    tab.click(chip)
    assert tab.texts(".case .family") == ["approval tool binding"] * count
    tab.click(chip)
    tab.search("approval tool binding")
    assert tab.texts(".case .family") == ["approval tool binding"] * count


def test_a_fixed_guarantee_opens_a_fixed_case_and_back_returns_to_its_cell(tab, pages):
    tab.open(pages["fixes"])
    cells = """document.querySelectorAll('.grid.{} [data-status="fixed"] a')"""
    links = f"[...{cells}].map((it) => it.hash)"
    fixes = tab.js(links.format("guarantees"))
    assert fixes and set(fixes) <= set(tab.js(links.format("cases")))
    tab.click('.grid.guarantees [data-status="fixed"] a')
    tab.until(f"{FOCUSED}.tagName == 'SUMMARY'")
    tab.js("history.back()")
    tab.until(f"{FOCUSED}.closest('.grid.guarantees') && {FOCUSED}.hash == {fixes[0]!r}")


def test_a_phone_cuts_no_step_and_a_filter_keeps_the_violation_in_sight(tab, pages):
    wrong = OPEN.format('{} [data-status="violation"]')
    tab.open(pages["revocation"], "#case=commit-after-own-cut", (390, 640))
    tab.until(f"{FOCUSED}.tagName == 'SUMMARY'")
    overflows = (
        "[...document.querySelectorAll('.steps *')].some((it) => it.offsetLeft + "
        "it.offsetWidth > 390)"
    )
    assert tab.js(OPEN.format(".steps") + ".offsetHeight") and not tab.js(overflows)
    tab.open(pages["revocation"], "#case=commit-after-tenant-cut", (620, 800))
    tab.until(OPEN.format(".scroll") + "?.scrollLeft")
    tab.click('#filters [value="VIOLATION"]')
    box = wrong.format(".timeline") + ".getBoundingClientRect()"
    assert tab.js(f"{box}.left > 0 && {box}.right < innerWidth")
