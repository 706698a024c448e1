"""An evaluating command's result, for people and as JSON."""

import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ace.app.cli.terminal import print_table, say
from ace.replay.baseline import Standing
from ace.replay.diff import CaseChange, Diff
from ace.replay.evaluator import Judged
from ace.schemas.canonical import JsonObject, sha256
from ace.schemas.outcome import CaseOutcome
from ace.schemas.text import plural

MOST_ROWS = 30
MOST_REASONS = 5
MOST_ALIKE = 3


def case_json(case: CaseOutcome) -> JsonObject:
    return {
        "id": case.id,
        "verdict": case.verdict,
        "findings": [finding.code for finding in case.findings],
    }


def as_json(judged: Judged[Any], standing: Standing, out: Path | None) -> JsonObject:
    outcome, diff = standing.outcome, standing.diff
    result = outcome.extra | {
        "run": judged.digest,
        "track": outcome.track,
        "evaluator": outcome.evaluator,
        "report_sha256": sha256(judged.report_bytes),
        "exit_code": standing.exit_code,
        "headline": outcome.headline,
        "notes": [*judged.notes, *standing.notes],
        "out": out and str(out),
        "cases": [case_json(case) for case in outcome.cases],
    }
    if outcome.supplement is not None:
        result["supplement"] = [case_json(case) for case in outcome.supplement]
    if diff:
        result["baseline"] = {
            "contract_exit_code": outcome.exit_code,
            "evaluator": diff.before.evaluator,
            "regressions": [change.id for change in diff.going("regression")],
            "run_regressions": diff.run_regressions,
            "improvements": [change.id for change in diff.going("improvement")],
        }
    return result


def print_outcome(judged: Judged[Any], standing: Standing, source: Path | str | None) -> None:
    """`source` is how `ace show` finds this run again, if it can."""
    outcome = standing.outcome
    say(
        outcome.headline,
        *(f"- {problem}" for problem in (*outcome.run_findings, *outcome.run_errors)),
    )
    failing = [case for case in outcome.all_cases if case.verdict and case.label != "PASS"]
    failing += [case for case in outcome.all_cases if case.verdict == "PASS" and not case.accepted]
    failing.sort(key=lambda case: (case.accepted, not case.findings))
    if failing:
        say("")
        shown = _varied(failing)[:MOST_ROWS]
        print_cases(shown)
        if more := len(failing) - len(shown):
            say(f"... and {plural(more, 'more case')}; --json lists them all.")
    print_baseline(standing.diff)
    print_notes([*judged.notes, *standing.notes])
    say(
        "",
        f"run     {judged.digest}",
        f"report  {sha256(judged.report_bytes)} ({outcome.evaluator})",
    )
    if failing and source and not failing[0].accepted:
        say(f"next    {shlex.join(['ace', 'show', str(source), '--case', failing[0].id])}")
    say("", f"Exit {standing.exit_code}: {standing.exit_meaning}")


def print_notes(notes: Sequence[str], *, stderr: bool = False) -> None:
    for note in notes:
        say("", f"Note: {note}", stderr=stderr)


def _varied(cases: Sequence[CaseOutcome]) -> list[CaseOutcome]:
    """One failure of the harness can fail every case alike. A few of those say it all."""
    seen: Counter[object] = Counter()
    kept = []
    for case in cases:
        seen[alike := (case.label, *case.reasons)] += 1
        if case.verdict != "HARNESS_ERROR" or seen[alike] <= MOST_ALIKE:
            kept.append(case)
    return kept


def print_cases(cases: Sequence[CaseOutcome]) -> None:
    print_table(("case", "verdict", "why"), [(c.id, c.label, _few(c.reasons)) for c in cases])


def print_changes(changes: Sequence[CaseChange], *, stderr: bool = False) -> None:
    rows = [(c.direction, c.id, c.transition, _few(c.details)) for c in changes]
    print_table(("", "case", "verdict", "what changed"), rows, stderr=stderr)


def print_baseline(diff: Diff | None, *, stderr: bool = False) -> None:
    if diff is None:
        return
    counts = [plural(len(diff.going(way)), way) for way in ("regression", "improvement")]
    say("", f"Against the baseline: {' and '.join(counts)} among the cases.", stderr=stderr)
    if diff.cases:
        print_changes(diff.cases[:MOST_ROWS], stderr=stderr)
    for problem in diff.run_regressions:
        say(f"regression of the whole run: {problem}", stderr=stderr)
    for finding in diff.run_lost:
        say(f"gone: {finding}", stderr=stderr)


def _few(reasons: Sequence[str]) -> list[str]:
    more = len(reasons) - MOST_REASONS
    return [*reasons[:MOST_REASONS], f"... and {more} more"] if more > 1 else list(reasons)
