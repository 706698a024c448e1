"""The page of a diff: each changed case with its two timelines side by side."""

from ace.app.compare.diff import Comparison, Side
from ace.app.pages.render import CaseList, Drawn, draw_some, panel
from ace.replay.account import Account
from ace.replay.diff import counted
from ace.schemas.text import sentence


def diff_page(comparisons: list[Comparison]) -> bytes:
    cases = CaseList()
    for comparison in comparisons:
        changed = {change.id for change in comparison.diff.cases}
        before, after = comparison.before, comparison.after
        (was, old), (now, new) = _told(before, changed), _told(after, changed)
        for change in comparison.diff.cases:
            sides = (
                (f"Before: {before.label}", change.before, was, old.get(change.id)),
                (f"After: {after.label}", change.after, now, new.get(change.id)),
            )
            panels = [
                panel(*side, said, change.absence)
                for side, said in zip(sides, ((), change.remarks), strict=True)
            ]
            if change.passes_untested:
                why = sentence(change.remarks[-1])
                panels[1] |= {"status": change.badge, "label": "not tested", "sentence": why}
            tests = [
                it for _, case, told, _ in sides if case and told for it in told.guarantees_of(case)
            ]
            name = change.id if len(comparisons) == 1 else f"{(after.run or '')[:12]} {change.id}"
            label = f"{change.badge}: {change.transition.replace('->', '→')}"
            cases.add(name, change.badge, label, change.details, panels, guarantees=tests)
    badges = {change.badge for one in comparisons for change in one.diff.cases}
    different = [one for one in comparisons if one.different]
    if "regression" in badges or any(one.diff.run_regressions for one in comparisons):
        status = "regression"
    else:
        order = "fails", "not judged", "known", "still fails", "fixed"
        telling = (it for it in order if it in badges)
        status = next(telling, "change" if different else "PASS")
    is_known = status == "known"  # Its colour could be taken for a regression's.
    return cases.render(
        "diff.html",
        comparisons=comparisons if len(comparisons) == 1 else different,
        different=bool(different),
        status=status,
        counted=counted([one.diff for one in comparisons]) + " Nothing regressed." * is_known,
        total=sum(one.diff.total for one in comparisons),
    )


def _told(side: Side, case_ids: set[str]) -> tuple[Account | None, dict[str, Drawn]]:
    """A report alone holds no events, so it has nothing to draw."""
    judged = side.judged() if side.judged and case_ids else None
    return (judged.account, draw_some(judged, case_ids)) if judged else (None, {})
