"""Writes the tables in docs/reference/runtimes.md from the archives in history/.

The verdicts come from the archives alone. The labels are in profiles/revocation/labels.json, and a
violation that has none there is OBS.
"""

import json
import re
from functools import cache
from itertools import groupby, pairwise
from pathlib import Path

from packaging.version import Version

from ace.app import api
from ace.app.files.reader import package_data
from ace.app.runs import history
from ace.app.tracks.revocation.subjects import shipped_locks
from ace.corpus.revocation import designed, turns
from ace.replay import markdown
from ace.schemas.revocation.agents import TOOL_KINDS
from ace.schemas.revocation.schedule import steps_text

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "runtimes.md"
EXPLORED = package_data("profiles", "revocation", "explored.json")
LABELS = json.loads(package_data("profiles", "revocation", "labels.json").read_bytes())
"""By package, each label with the cases or the kinds of tool that it is of."""

IN_FLIGHT = {"cancelled-before-commit": "commits", "cancelled-before-delivery": "is delivered"}
CASES = [case["id"] for case in turns.cases() if case not in designed.cases()]


def package_of(name: str) -> str:
    return name.rpartition("@")[0]


def releases() -> dict[str, list[str]]:
    pins = sorted(shipped_locks(), key=lambda it: (package_of(it), Version(it.rpartition("@")[2])))
    return {package: list(group) for package, group in groupby(pins, package_of)}


def newest_pins() -> list[str]:
    """langchain's pins are earlier releases of what the pin of langgraph holds."""
    return [pins[-1] for package, pins in releases().items() if package != "langchain"]


def explored() -> dict[str, dict]:
    return json.loads(EXPLORED.read_bytes())


@cache
def verdicts() -> dict[str, dict[str, str | None]]:
    names = [
        name
        for pin in history.pins()
        for run in history.open_pin(pin).records.values()
        for name in run.names
    ]
    with api.throwaway_ledger() as ledger:
        outcomes = {name: api.replay(ledger, history.PREFIX + name).outcome for name in names}
    return {name: {case.id: case.verdict for case in it.cases} for name, it in outcomes.items()}


def cell(name: str, case_id: str) -> str:
    if (verdict := verdicts()[name][case_id]) != "VIOLATION":
        return {"PASS": "pass", None: ""}[verdict]
    variant = name.partition("+")[2]
    what = variant if variant in TOOL_KINDS else case_id
    return next((it["label"] for it in LABELS.get(package_of(name), ()) if what in it["of"]), "OBS")


def table(header: list[str], rows: list[list[str]]) -> str:
    # An issue number needs no escape.
    return markdown.table(header, rows).replace("\\#", "#")


def behaviour() -> str:
    """Cases that every runtime takes alike share a row."""
    rows: dict[tuple[str, ...], list[str]] = {}
    for case_id in CASES:
        rows.setdefault(tuple(cell(pin, case_id) for pin in newest_pins()), []).append(case_id)
    listed = [[", ".join(ids), *cells] for cells, ids in rows.items() if any(cells)]
    return table(["Cases", *newest_pins()], listed)


def changes() -> str:
    """Of a set-up, only what the usual one does not show."""
    rows = []
    for old, new in (pair for pins in releases().values() for pair in pairwise(pins)):
        setups = [it.removeprefix(old) for it in verdicts() if it.partition("+")[0] == old]
        told: set[str] = set()
        for setup in sorted(it for it in setups if new + it in verdicts()):
            changed: dict[tuple[str, str], list[str]] = {}
            for case_id in (it for it in CASES if it not in told):
                before, after = (verdicts()[pin + setup][case_id] for pin in (old, new))
                if before and after and before != after:
                    told.add(case_id)
                    cells = cell(old + setup, case_id), cell(new + setup, case_id)
                    changed.setdefault(cells, []).append(case_id)
            pins = f"{old}{setup} → {new.rpartition('@')[2]}"
            for cells, (first, *others) in changed.items():
                rows.append([pins, first + f" and {len(others)} more" * bool(others), *cells])
    return table(["Pins", "Cases", "Before", "After"], rows)


def tools() -> str:
    def leaks(name: str) -> str:
        if name not in verdicts():
            return ""
        cells = {word: cell(name, case) for case, word in IN_FLIGHT.items()}
        return (
            "; ".join(f"{word} ({it})" for word, it in cells.items() if it != "pass") or "stopped"
        )

    pins = [pin for pin in newest_pins() if f"{pin}+stubborn" in verdicts()]
    rows = [[pin, leaks(pin), leaks(f"{pin}+sync"), leaks(f"{pin}+stubborn")] for pin in pins]
    return table(["Runtime", *TOOL_KINDS], rows)


def found() -> str:
    def told(pin: str, case: dict) -> str:
        assert verdicts()[f"{pin}+explored"][case["id"]] == "VIOLATION"
        waiting = [it["id"] for it in case["authorities"] if it["initial"] == "pending"]
        steps = [step for step in case["steps"] if step["op"] != "seal"]
        while steps[-1]["op"] == "finish":
            steps.pop()
        return f"OBS: {''.join(f'{it} is pending; ' for it in waiting)}{steps_text(steps)}"

    rows = [
        [pin, f"{it['schedules']:,}", ". ".join(told(pin, one) for one in it["cases"]) or "None"]
        for pin, it in explored().items()
    ]
    return table(["Pin", "Schedules", "Further violations, each by its smallest schedule"], rows)


def page() -> str:
    tables = {it.__name__: it for it in (behaviour, changes, tools, found)}
    return re.sub(
        r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}\n{tables[match[2]]()}\n\n{match[3]}",
        PAGE.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )


def main() -> None:
    PAGE.write_text(page(), encoding="utf-8")


if __name__ == "__main__":
    main()
