"""The page of a diff: each changed case with its two timelines side by side."""

from ace.app.compare.diff import Comparison, Side
from ace.app.pages.render import CaseList, panel, timelines
from ace.schemas.canonical import JsonObject


def diff_page(comparisons: list[Comparison]) -> bytes:
    cases = CaseList()
    for comparison in comparisons:
        changed = {change.id for change in comparison.diff.cases}
        before, after = comparison.before, comparison.after
        old, new = _timelines(before, changed), _timelines(after, changed)
        for change in comparison.diff.cases:
            panels = [
                panel(f"Before: {before.label}", change.before, old.get(change.id)),
                panel(f"After: {after.label}", change.after, new.get(change.id)),
            ]
            name = change.id if len(comparisons) == 1 else f"{(after.run or '')[:12]} {change.id}"
            label = f"{change.direction}: {change.transition.replace('->', '→')}"
            cases.add(name, change.direction, label, change.details, panels)
    directions = [change.direction for one in comparisons for change in one.diff.cases]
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


def _timelines(side: Side, case_ids: set[str]) -> dict[str, JsonObject]:
    """A report alone holds no events, so it has none."""
    return timelines(side.judged(), case_ids) if side.judged and case_ids else {}
