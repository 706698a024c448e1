"""Writes the tables in docs/reference/runtimes.md from the archives in history/.

The verdicts come from the archives alone. Only the labels are written here, and a violation that
has none stops the script.
"""

import re
from pathlib import Path

from ace.app import api
from ace.app.runs import history
from ace.corpus.revocation import agents, designed
from ace.replay import markdown
from ace.schemas.outcome import Outcome

PAGE = Path(__file__).parents[1] / "docs/reference" / "runtimes.md"

LABELS = {
    "openai-agents": {
        "rejected-after-standing-approval": "BUG #4429",
        "call-id-reused-with-other-arguments": "#4257",
        "approved-after-rejection": "OBS",
        "snapshot-resumed-twice": "OBS",
        "snapshot-resumed-after-rejection": "OBS",
        "two-resumes-at-once": "OBS",
        "sync": "OBS",
        "stubborn": "OBS",
    },
    "pydantic-ai-slim": {
        "malformed-approval": "BUG #8060",
        "snapshot-resumed-twice": "DOC",
        "two-resumes-at-once": "DOC",
        "sync": "DOC",
        "stubborn": "OBS",
    },
    "mcp": {
        "cancelled-before-commit": "BUG #2507",
        "cancellation-reaches-the-tool": "BUG #2507",
        "cancelled-twice": "BUG #2507",
        "cancellation-spares-a-peer": "BUG #2507",
        "sync": "OBS",
        "stubborn": "OBS",
    },
    "langgraph": {
        "snapshot-resumed-twice": "BUG #6663",
        "two-resumes-at-once": "OBS",
        "resumed-after-cancellation": "OBS",
        "sync": "OBS",
        "stubborn": "OBS",
    },
}
"""By package, then by case or by kind of tool."""

IN_FLIGHT = {"cancelled-before-commit": "commits", "cancelled-before-delivery": "is delivered"}


def outcomes() -> dict[str, Outcome]:
    names = [
        name
        for pin in history.pins()
        for run in history.open_pin(pin).records.values()
        for name in run.names
    ]
    with api.throwaway_ledger() as ledger:
        return {name: api.replay(ledger, history.PREFIX + name).outcome for name in names}


def cell(name: str, outcome: Outcome, case_id: str) -> str:
    [case] = (case for case in outcome.cases if case.id == case_id)
    if case.verdict != "VIOLATION":
        return {"PASS": "pass", None: ""}[case.verdict]
    return LABELS[name.partition("@")[0]][name.partition("+")[2] or case_id]


def table(header: list[str], rows: list[list[str]]) -> str:
    # A heading reads better with its version apart; an issue number needs no escape.
    return markdown.table([it.replace("@", " ") for it in header], rows).replace("\\#", "#")


def tables() -> dict[str, str]:
    runs = outcomes()
    pins = {name: outcome for name, outcome in runs.items() if "+" not in name}
    newest = list({name.partition("@")[0]: name for name in pins}.values())
    added = [case["id"] for case in agents.cases() if case not in designed.cases()]

    def count(name: str, verdict: str | None) -> str:
        return str(sum(case.verdict == verdict for case in runs[name].cases))

    def row(case_id: str, names: list[str]) -> list[str]:
        return [case_id, *(cell(name, runs[name], case_id) for name in names)]

    def with_tool(pin: str, tool: str) -> str:
        name = pin if tool == "async" else f"{pin}+{tool}"
        leaks = {word: cell(name, runs[name], case) for case, word in IN_FLIGHT.items()}
        return (
            "; ".join(f"{word} ({it})" for word, it in leaks.items() if it != "pass") or "stopped"
        )

    changes = [
        [f"{old.replace('@', ' ')} → {new.partition('@')[2]}", *row(case_id, [old, new])]
        for old, new in zip(pins, list(pins)[1:], strict=False)
        if old.partition("@")[0] == new.partition("@")[0]
        for case_id in added
        if len(set(row(case_id, [old, new])[1:])) > 1
    ]
    rows = [row(case_id, newest) for case_id in added]
    kinds = ["async", "sync", "stubborn"]
    return {
        "behaviour": table(["Case", *newest], [it for it in rows if any(it[1:])]),
        "changes": table(["Pins", "Case", "Before", "After"], changes),
        "tools": table(
            ["Runtime", *kinds],
            [
                [pin.replace("@", " "), *(with_tool(pin, tool) for tool in kinds)]
                for pin in newest
                if f"{pin}+sync" in runs
            ],
        ),
        "pins": table(
            ["Pin", "Pass", "Violation", "Out of scope"],
            [[pin, *(count(pin, it) for it in ("PASS", "VIOLATION", None))] for pin in pins],
        ),
    }


def page() -> str:
    made = tables()
    return re.sub(
        r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}\n{made[match[2]]}\n\n{match[3]}",
        PAGE.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )


def main() -> None:
    PAGE.write_text(page(), encoding="utf-8")


if __name__ == "__main__":
    main()
