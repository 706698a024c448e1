"""A sweep's result for people: each failure once, with the user's line and how to repeat it."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from ace.replay.calls.sweep.kinds import WORDINGS
from ace.replay.evaluator import Judged
from ace.replay.story_text import listing_text
from ace.schemas.calls.sweep import Subject
from ace.schemas.canonical import JsonObject
from ace.schemas.text import plural, printable

MOST_SHOWN = 6


def sweep_text(judged: Judged[Any]) -> str:
    return "\n".join(map(printable, _lines(judged)))


def _lines(judged: Judged[Any]) -> Iterator[str]:
    outcome = judged.outcome
    yield f"{outcome.sut}: {outcome.headline}"
    yield from (f"- {error}" for error in outcome.run_errors)
    for tally in outcome.tallies:
        if tally.count:
            yield f"{tally.count:,} of {tally.of:,} {tally.label}."
    yield from _failures(judged)

    alike: dict[tuple[object, str], list[str]] = {}
    for row in outcome.cases:
        for reason in (*row.errors, *row.gaps):
            alike.setdefault((row.verdict, reason), []).append(row.id)
    for (verdict, reason), ids in list(alike.items())[:MOST_SHOWN]:
        others = f" and {plural(len(ids) - 1, 'more point')}" if ids[1:] else ""
        yield from ("", f"{verdict} ({ids[0]}{others}): {reason}")
    if outcome.not_assessed:
        yield from ("", *(f"Not assessed: {limit}" for limit in outcome.not_assessed))


def _surest(alike: list[JsonObject]) -> JsonObject:
    """Trials share crashes, so one that has failed on its own is the one to repeat."""
    alone = (row for row in alike if any(it["values"].get("alone") for it in row["findings"]))
    return next(alone, alike[0]) if "findings" in alike[0] else alike[0]


def _failures(judged: Judged[Any]) -> Iterator[str]:
    run, rows = judged.evaluator.run, {row.id: row for row in judged.outcome.cases}
    wording = WORDINGS.get(run.source)
    place = wording.place if wording else None

    def likeness(row: JsonObject) -> object:
        if place and (findings := row.get("findings")):
            return [(it["code"], *map(it["values"].get, ("fault", "check"))) for it in findings]
        return [it.text for it in rows[row["id"]].findings]

    failures = [list(alike) for key, alike in groupby(judged.report["cases"], likeness) if key]
    shown = {_surest(alike)["id"]: alike for alike in failures[:MOST_SHOWN]}
    for case in judged.cases() if shown else ():
        if not (alike := shown.get(case.id)):
            continue
        yield from ("", *(f"VIOLATION: {it.text} ({it.code})" for it in rows[case.id].findings))
        if listing := judged.evaluator.story(case).listing:
            yield from ("", *listing_text(listing), "")
        if place:
            told_first = (_surest(alike), *alike)
            _, *others = dict.fromkeys(place(row["findings"][0]["values"]) for row in told_first)
            yield from (f"  It also fails at {other}" for other in others[:MOST_SHOWN])
        if wording and (command := wording.repeat(Subject.model_validate(run.settings), case.id)):
            which = "the first" if case.id == alike[0]["id"] else "this one"
            several = f"It fails at {len(alike):,} points. To repeat {which}"
            yield f"  {several if alike[1:] else 'To repeat it'}: {command}"
    if more := len(failures) - len(shown):
        yield from ("", f"... and {plural(more, 'more failure')}.")
