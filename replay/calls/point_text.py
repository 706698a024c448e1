"""A sweep's result for people: each failure once, with the user's line and how to repeat it."""

from collections.abc import Iterator
from typing import Any

from ace.replay.evaluator import Judged
from ace.replay.story_text import listing_text
from ace.schemas.text import plural, printable

MOST_SHOWN = 6


def point_text(judged: Judged[Any]) -> str:
    return "\n".join(map(printable, _lines(judged)))


def _lines(judged: Judged[Any]) -> Iterator[str]:
    outcome = judged.outcome
    yield f"{outcome.sut}: {outcome.headline}"
    yield from (f"- {error}" for error in outcome.run_errors)
    for tally in outcome.tallies:
        if tally.count:
            yield f"{tally.count:,} of {tally.of:,} {tally.label}."

    cases = {case.id: case for case in outcome.cases}
    failures = judged.report["details"].get("failures", [])
    shown = {failure["cases"][0]: failure for failure in failures[:MOST_SHOWN]}
    for case in judged.cases() if shown else ():
        if failure := shown.get(case.id):
            yield ""
            yield from (f"VIOLATION: {it.text} ({it.code})" for it in cases[case.id].findings)
            if listing := judged.evaluator.story(case).listing:
                yield from ("", *listing_text(listing), "")
            if failure["repeat"]:
                count = plural(len(failure["cases"]), "point")
                yield f"  It fails at {count}. To repeat the first: {failure['repeat']}"
    if more := len(failures) - len(shown):
        yield from ("", f"... and {plural(more, 'more failure')}.")

    alike: dict[tuple[object, str], list[str]] = {}
    for row in outcome.cases:
        for reason in (*row.errors, *row.gaps):
            alike.setdefault((row.verdict, reason), []).append(row.id)
    for (verdict, reason), ids in list(alike.items())[:MOST_SHOWN]:
        others = f" and {plural(len(ids) - 1, 'more point')}" if ids[1:] else ""
        yield from ("", f"{verdict} ({ids[0]}{others}): {reason}")
    if outcome.not_assessed:
        yield from ("", *(f"Not assessed: {limit}" for limit in outcome.not_assessed))
