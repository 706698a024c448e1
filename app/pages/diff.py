"""The page of a diff: each changed case with its two timelines side by side."""

from ace.app.compare.diff import Comparison, Side
from ace.app.pages.render import CaseList, Drawn, draw_some, panel
from ace.replay.account import Account


def diff_page(comparisons: list[Comparison]) -> bytes:
    cases = CaseList()
    for comparison in comparisons:
        changed = {change.id for change in comparison.diff.cases}
        before, after = comparison.before, comparison.after
        (was, old), (now, new) = _told(before, changed), _told(after, changed)
        for change in comparison.diff.cases:
            panels = [
                panel(f"Before: {before.label}", change.before, was, old.get(change.id)),
                panel(f"After: {after.label}", change.after, now, new.get(change.id)),
            ]
            name = change.id if len(comparisons) == 1 else f"{(after.run or '')[:12]} {change.id}"
            label = f"{change.badge}: {change.transition.replace('->', '→')}"
            cases.add(name, change.badge, label, change.details, panels)
    directions = [change.badge for one in comparisons for change in one.diff.cases]
    different = [one for one in comparisons if one.different]
    if any(one.diff.regressed for one in comparisons):
        status = "regression"
    else:
        status = "improvement" if "improvement" in directions else "change" if different else "PASS"
    return cases.render(
        "diff.html",
        comparisons=comparisons if len(comparisons) == 1 else different,
        different=bool(different),
        status=status,
        directions=directions,
        total=sum(
            len({case.id for side in (one.before, one.after) for case in side.outcome.all_cases})
            for one in comparisons
        ),
    )


def _told(side: Side, case_ids: set[str]) -> tuple[Account | None, dict[str, Drawn]]:
    """A report alone holds no events, so it has nothing to draw."""
    judged = side.judged() if side.judged and case_ids else None
    return (judged.account, draw_some(judged, case_ids)) if judged else (None, {})
