"""An evaluating command's result, for people and as JSON."""

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ace.app.cli.options import ledger_location
from ace.app.cli.terminal import Cell, print_table, say
from ace.replay.account import Account
from ace.replay.baseline import Standing
from ace.replay.change import CaseChange
from ace.replay.diff import Diff, counted
from ace.replay.evaluator import Judged
from ace.schemas.canonical import JsonObject, sha256
from ace.schemas.guarantees import STATE_WORDS, Guarantee, title
from ace.schemas.outcome import CaseOutcome
from ace.schemas.text import plural

Table = Callable[[JsonObject], tuple[Sequence[str], Sequence[Sequence[Cell]]]]

MOST_ROWS = 30
MOST_FAILURES = 10
MOST_REASONS = 3
MOST_ALIKE = 3


def case_json(case: CaseOutcome) -> JsonObject:
    return {
        "id": case.id,
        "verdict": case.verdict,
        "findings": [finding.code for finding in case.findings],
    }


def guarantees_json(guarantees: Sequence[Guarantee]) -> list[JsonObject]:
    return [vars(guarantee) for guarantee in guarantees]


def as_json(judged: Judged[Any], standing: Standing, out: Path | None) -> JsonObject:
    outcome, diff = standing.outcome, standing.diff

    def told(case: CaseOutcome) -> JsonObject:
        failing = case.verdict and not case.accepted
        return case_json(case) | ({"sentence": judged.account.sentence(case)} if failing else {})

    result = outcome.extra | {
        "run": judged.digest,
        "track": outcome.track,
        "evaluator": outcome.evaluator,
        "report_sha256": sha256(judged.report_bytes),
        "exit_code": standing.exit_code,
        "headline": judged.account.headline,
        "subject": judged.account.subject,
        "guarantees": guarantees_json(standing.qualified(judged.account).guarantees),
        "notes": [*judged.notes, *standing.notes],
        "out": out and str(out),
        "cases": [*map(told, outcome.cases)],
    }
    if outcome.basis:
        result["basis"] = outcome.basis
    if outcome.supplement is not None:
        result["supplement"] = [*map(told, outcome.supplement)]
    if diff:
        result["baseline"] = {
            "contract_exit_code": outcome.exit_code,
            "evaluator": diff.before.evaluator,
            "regressions": [change.id for change in diff.going("regression")],
            "run_regressions": diff.run_regressions,
            "improvements": [change.id for change in diff.going("improvement")],
        }
    return result


def print_guarantees(account: Account, *, stderr: bool = False) -> None:
    """What every result opens with."""
    say(f"Tested for {account.outcome.track}: {account.subject}", "", stderr=stderr)
    ordered = sorted(account.guarantees, key=lambda it: list(STATE_WORDS).index(it.state))
    rows = [(STATE_WORDS[it.state], title(it.name), it.detail) for it in ordered]
    print_table((), rows, stderr=stderr)
    say("", stderr=stderr)
    if account.outcome.basis:
        say(*account.outcome.basis, "", stderr=stderr)


def print_account(account: Account, *, everything: bool = False, stderr: bool = False) -> None:
    """Failures first. The other cases are only counted, unless `everything` is asked for."""
    outcome, failing = account.outcome, account.failing
    print_guarantees(account, stderr=stderr)
    shown = failing if everything else _varied(failing)[:MOST_FAILURES]
    lines = []
    for case in shown:
        reasons = (f"    {reason}" for reason in _few(case.reasons))
        lines += [account.sentence(case), f"  {case.id}: {case.label}", *reasons, ""]
    if more := len(failing) - len(shown):
        lines += [f"... and {plural(more, 'more case')}; `ace show --all` lists them.", ""]
    if lines:
        say(*lines, stderr=stderr)
    if everything and (rest := [it for it in outcome.all_cases if it.accepted or not it.verdict]):
        rows = [(it.id, it.label, account.about(it).family, _few(it.reasons)) for it in rest]
        print_table(("case", "verdict", "kind", "why"), rows, stderr=stderr)
        say("", stderr=stderr)
    problems = (f"- {problem}" for problem in (*outcome.run_findings, *outcome.run_errors))
    say(account.headline, *problems, stderr=stderr)


def print_outcome(
    judged: Judged[Any],
    standing: Standing,
    source: Path | str | None,
    table: Table | None = None,
    opening: Callable[[Judged[Any]], None] | None = None,
) -> None:
    """`source` is how `ace show` finds this run again, if it can. A gate adds a `table`."""
    outcome, failing = standing.outcome, judged.account.failing
    if opening:
        opening(judged)
    else:
        print_account(standing.qualified(judged.account))
    if table and not standing.diff and (drawn := table(judged.report))[1]:
        say("")
        print_table(*drawn)
    print_baseline(standing.diff)
    print_notes([*judged.notes, *standing.notes])
    say(
        "",
        f"run     {judged.digest}",
        f"report  {sha256(judged.report_bytes)} ({outcome.evaluator})",
    )
    if failing and source:
        worse = {it.id for it in standing.diff.going("regression")} if standing.diff else set()
        first = min(failing, key=lambda case: case.id not in worse)
        show = ["ace", "show", str(source), "--case", first.id]
        if (ledger := ledger_location()) and isinstance(source, str):
            show += ["--ledger", "URL" if "://" in ledger else ledger]  # It may hold a password.
        say(f"next    {shlex.join(show)}")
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


def print_changes(changes: Sequence[CaseChange], *, stderr: bool = False) -> None:
    rows = [(c.badge, c.id, c.transition, _few(c.details)) for c in changes]
    print_table(("", "case", "verdict", "what changed"), rows, stderr=stderr)


def print_baseline(diff: Diff | None, *, stderr: bool = False) -> None:
    if diff is None:
        return
    say("", f"Against the baseline, {counted([diff])}", stderr=stderr)
    if diff.cases:
        print_changes(diff.cases[:MOST_ROWS], stderr=stderr)
    if (more := len(diff.cases) - MOST_ROWS) > 0:
        say(f"... and {plural(more, 'more case')}; `ace diff` lists more.", stderr=stderr)
    print_whole_run(diff, stderr=stderr)


def print_whole_run(diff: Diff, *, stderr: bool = False) -> None:
    if lines := diff.run_details:
        say("The run as a whole:", *(f"    {line}" for line in lines), stderr=stderr)


def _few(reasons: Sequence[str]) -> list[str]:
    more = len(reasons) - MOST_REASONS
    return [*reasons[:MOST_REASONS], f"... and {more} more"] if more > 1 else list(reasons)
