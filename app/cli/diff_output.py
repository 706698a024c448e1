"""A diff, for people and as JSON."""

import re
from collections import Counter
from dataclasses import asdict

from ace.app.cli.outcome_output import MOST_REASONS, case_json, print_whole_run
from ace.app.cli.terminal import print_table, say
from ace.app.compare.diff import Comparison, Side, Survey
from ace.replay.change import CaseChange
from ace.replay.diff import counted
from ace.replay.parting import Parting
from ace.schemas.canonical import JsonObject
from ace.schemas.guarantees import title
from ace.schemas.text import plural

MOST_CASES = 200

_EXITS = {
    0: "the verdicts and findings are the same.",
    1: "they differ.",
    2: "nothing was found to differ, but not every run could be compared.",
}


def comparison_json(comparison: Comparison) -> JsonObject:
    diff = comparison.diff
    return {
        "before": _side_json(comparison.before),
        "after": _side_json(comparison.after),
        "inputs": {name: {"before": old, "after": new} for name, (old, new) in diff.inputs.items()},
        "guarantees": [
            {"name": name, "before": old, "after": new} for name, old, new in comparison.guarantees
        ],
        "cases": [_change_json(one, comparison.partings.get(one.id)) for one in diff.cases],
        **{
            move.replace(" ", "_"): [one.id for one in diff.cases if _move(one) == move]
            for move in ("came into scope", "left scope", "added", "removed")
        },
        "run_findings": {
            "gained": list(map(asdict, diff.run_gained)),
            "lost": list(map(asdict, diff.run_lost)),
        },
        "totals": _totals([comparison]),
        "exit_code": int(comparison.different),
    }


def _move(change: CaseChange) -> str | None:
    """A case comes into scope or leaves it only if both sides know it."""
    if change.before is None or change.after is None:
        return "added" if change.after else "removed"
    if change.came_into_scope:
        return "came into scope"
    return "left scope" if change.left_scope else None


def _side_json(side: Side) -> JsonObject:
    return {
        "source": side.label,
        "run": side.run,
        "track": side.outcome.track,
        "evaluator": side.outcome.evaluator,
        "report_sha256": side.report_sha256,
        "exit_code": side.outcome.exit_code,
    }


def _change_json(change: CaseChange, parting: Parting | None) -> JsonObject:
    return {
        "id": change.id,
        "direction": change.direction,
        "before": change.before and case_json(change.before),
        "after": change.after and case_json(change.after),
        "gained": list(map(asdict, change.gained)),
        "lost": list(map(asdict, change.lost)),
        "parting": parting and asdict(parting),
    }


def survey_json(survey: Survey) -> JsonObject:
    runs = {"runs": len(survey.comparisons), "runs_changed": len(survey.changed)}
    return {
        "runs": [comparison_json(comparison) for comparison in survey.changed],
        "unchanged": [one.after.run for one in survey.comparisons if not one.different],
        "skipped": survey.skipped,
        "problems": survey.problems,
        "totals": _totals(survey.comparisons) | runs,
        "exit_code": survey.exit_code,
    }


def _totals(comparisons: list[Comparison]) -> dict[str, int]:
    ways = Counter(change.direction for one in comparisons for change in one.diff.cases)
    return {
        "cases": sum(one.diff.total for one in comparisons),
        "changed": ways.total(),
        "regressions": ways["regression"],
        "improvements": ways["improvement"],
    }


def print_comparison(comparison: Comparison) -> None:
    _print_changes(comparison)
    code = int(comparison.different)
    say(counted([comparison.diff]), f"Exit {code}: {_EXITS[code]}")


def print_survey(survey: Survey) -> None:
    for comparison in survey.changed:
        _print_changes(comparison)
    if survey.problems:
        say(*survey.problems, "")
    if survey.skipped:
        say(f"Left out {plural(len(survey.skipped), 'run')} that this evaluator cannot judge.")
    say(
        f"{len(survey.changed):,} of {plural(len(survey.comparisons), 'run')} changed.",
        counted([one.diff for one in survey.comparisons]),
        f"Exit {survey.exit_code}: {_EXITS[survey.exit_code]}",
    )


def _print_changes(comparison: Comparison) -> None:
    before, after, diff = comparison.before, comparison.after, comparison.diff
    rows = [("", _describe(before), _describe(after))]
    rows += [
        ("tested" if name == "sut" else name, _short(old), _short(new))
        for name, (old, new) in diff.inputs.items()
    ]
    if before.outcome.exit_code != after.outcome.exit_code:
        rows.append(("exit code", str(before.outcome.exit_code), str(after.outcome.exit_code)))
    print_table(("", "before", "after"), rows)
    say("")
    if changed := [(title(name), old, new) for name, old, new in comparison.guarantees]:
        print_table(("guarantee", "before", "after"), changed)
        say("")
    width = max((len(change.badge) for change in diff.cases[:MOST_CASES]), default=0)
    for change in diff.cases[:MOST_CASES]:
        _print_case(change, comparison.partings.get(change.id), width)
    if len(diff.cases) > MOST_CASES:
        say(f"... and {plural(len(diff.cases) - MOST_CASES, 'more case')}; --json lists them all.")
    print_whole_run(diff)
    if diff.cases or diff.run_details:
        say("")
    for note in diff.notes:
        say(f"Note: {note}", "")


def _print_case(change: CaseChange, parting: Parting | None, width: int) -> None:
    lines = change.details
    if len(lines) > MOST_REASONS + 1:
        lines = [*lines[:MOST_REASONS], f"... and {len(lines) - MOST_REASONS} more"]
    if change.shifted or (change.redrawn and change.lost):
        lines.append(change.absence)
    if parting:
        place = (
            f"in {parting.action}"
            if parting.step is None
            else f"at step {parting.step} ({parting.action})"
        )
        lines += [
            f"the recordings first differ {place}",
            f"  before: {'; '.join(parting.before) or 'nothing'}",
            f"  after:  {'; '.join(parting.after) or 'nothing'}",
        ]
    say(
        f"{change.badge:<{width}}  {change.id}: {change.transition}",
        *(f"    {line}" for line in lines),
    )


def _describe(side: Side) -> str:
    unnamed = side.run is None or side.run[:12] in side.label
    return side.label if unnamed else f"{side.label} (run {side.run and side.run[:12]})"


def _short(value: str | None) -> str:
    return re.sub(r"\b([0-9a-f]{12})[0-9a-f]{28,}\b", r"\1", value) if value else "-"
