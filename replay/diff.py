"""What changed between two outcomes, by case and by finding."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf

from ace.replay.change import (
    BADGES,
    CONTROL,
    FAILED_CONTROL,
    NEW_FAILURES,
    UNDECIDED,
    CaseChange,
    Direction,
    result_of,
    surplus,
)
from ace.replay.versions import (
    SECOND_RUN,
    Leaks,
    ambiguous_ids,
    is_same_code,
    is_wider,
    without_renumbered,
)
from ace.schemas.guarantees import About
from ace.schemas.outcome import Finding, Outcome
from ace.schemas.text import plural

_SECOND, _MINUTE = 10**9, 60 * 10**9


@dataclass(frozen=True)
class Diff:
    before: Outcome
    after: Outcome
    cases: list[CaseChange]
    """Regressions first."""

    @property
    def total(self) -> int:
        """How many cases the two runs have between them."""
        return len({case.id for side in (self.before, self.after) for case in side.all_cases})

    @property
    def notes(self) -> list[str]:
        if dropped := _dropped(self.before, self.after):
            return [
                f"The later check has no {' and no '.join(dropped)}, so nothing counts as fixed."
            ]
        if not is_same_code(self.before, self.after):
            return [
                f"Nothing shows that {self.after.sut} is a version of {self.before.sut}, so "
                "nothing counts as fixed. To compare two versions, edit the code in place and "
                "sweep it again."
            ]
        if self.after.swept:
            return list(self._of_sweeps())
        return list(self._of_logs()) if self.after.track == "calls" else []

    def _of_sweeps(self) -> Iterator[str]:
        before, after = self.before, self.after
        was, now = before.usual_effects or 0, after.usual_effects or 0
        if 0 < now < was:
            yield (
                f"An undisturbed run now has {plural(now, 'side effect')}, where it had {was}. "
                "A point may pass only because its effect is gone, or is no longer counted."
            )
        both_fail = before.forbidden_lines and after.forbidden_lines
        if both_fail and was == now == 1 and _reworded(before, after):
            yield "The side effect's statement has changed. ace assumes that it does the same."
        told_apart = any(it.other_effect for it in self.cases)
        if both_fail and not (told_apart or Leaks(before, after).are_told_apart()):
            yield (
                "ace cannot tell all of this run's side effects apart, so it has compared how many "
                "are forbidden, and not which."
            )

    def _of_logs(self) -> Iterator[str]:
        before, after, changed = self.before, self.after, {it.id for it in self.cases}
        if any(it.undated and it.lost for it in self.cases):
            yield (
                "A report does not say when its calls began, so ace cannot tell a fix from rows "
                "that were lost, and nothing counts as fixed. Compare the runs or their bundles."
            )
        elif not before.failed_at and any(it.badge == "fixed" for it in self.cases):
            yield (
                "A call counts as fixed because the later evidence shows no violation under its "
                "id. If both checks are of the same past calls, look for rows that were lost."
            )
        redated = (it for it in before.failed_at if _is_redated(before, after, it))
        if again := [it for it in redated if it not in changed]:
            yield (
                f"Calls such as {again[0]} fail in both checks, at different times. ace takes that "
                "for one test that was run again. In a production log, it is a new violation."
            )
        earlier, later = ({it.id for it in side.cases} for side in (before, after))
        due = before.decision_rows + after.calls_with_decisions - before.calls_with_decisions
        if earlier <= later and 0 < after.decision_rows < due:
            yield (
                "The later check has all the earlier calls, but fewer rows of decisions for them. "
                "A call whose revocation was lost passes, so look for the rows that are missing."
            )

    @property
    def inputs(self) -> dict[str, tuple[str | None, str | None]]:
        """The inputs that differ, the evaluator and the SUT among them."""
        before, after = (
            {**side.inputs, "evaluator": side.evaluator, "sut": side.sut}
            for side in (self.before, self.after)
        )
        pairs = {name: (before.get(name), after.get(name)) for name in sorted(before | after)}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}

    @property
    def run_gained(self) -> list[Finding]:
        return surplus(self.after.run_findings, self.before.run_findings)

    @property
    def run_lost(self) -> list[Finding]:
        return surplus(self.before.run_findings, self.after.run_findings)

    @property
    def run_regressions(self) -> list[str]:
        """What got worse outside any case."""
        known = {error.partition(":")[0] for error in self.before.run_errors}
        errors = [it for it in self.after.run_errors if it.partition(":")[0] not in known]
        worse = [*map(str, self.run_gained), *errors]
        newly_failed = self.after.failed and not self.before.failed
        explained = worse or self.going("regression")
        return [self.after.headline] if newly_failed and not explained else worse

    @property
    def run_details(self) -> list[str]:
        """In plain words: what is new outside any case, and what is gone."""
        gone = [*self.run_lost, *(() if self.after.run_errors else self.before.run_errors)]
        new = [f"new: {it}" for it in self.run_regressions]
        return new + [f"no longer found: {it}" for it in gone]

    def going(self, direction: Direction) -> list[CaseChange]:
        return [change for change in self.cases if change.direction == direction]

    @property
    def regressed(self) -> bool:
        return bool(self.going("regression") or self.run_regressions)


def _dropped(before: Outcome, after: Outcome) -> list[str]:
    """A fix takes the effects of only those calls away that failed."""
    dropped = [it for it in before.evidence if after.evidence and it not in after.evidence]
    lost = before.calls_with_effects - after.calls_with_effects
    if not dropped and after.evidence and lost > sum(not it.accepted for it in before.cases):
        same_calls = {it.id for it in before.cases} <= {it.id for it in after.cases}
        return ["effects for some calls that passed and had them"] * same_calls
    return dropped


def _reworded(before: Outcome, after: Outcome) -> bool:
    """Moving a statement into a method only adds words."""
    old, new = ({word for it in side.effect_lines for word in it} for side in (before, after))
    return bool(old - new and new - old)


def _is_redated(before: Outcome, after: Outcome, case_id: str) -> bool:
    """Two exports of one row may give its time more and less exactly."""
    was, now = (int(side.failed_at.get(case_id, 0)) for side in (before, after))
    rounding = _SECOND if was % _MINUTE and now % _MINUTE else _MINUTE
    return bool(was and now) and abs(now - was) >= rounding


def _anchors(outcome: Outcome, case_id: str) -> set[tuple[int, str]]:
    """What a sweep's failure is recognised by, once its code has been rearranged."""
    lines = outcome.statements, outcome.checks
    return {(kind, it[case_id]) for kind, it in enumerate(lines) if case_id in it}


def compare(before: Outcome, after: Outcome, abouts: Mapping[str, About] | None = None) -> Diff:
    """`abouts` says what the later cases test, which a report alone does not."""
    old, new = ({case.id: case for case in side.all_cases} for side in (before, after))
    in_both = old.keys() & new.keys()
    alike = before.evaluator == after.evaluator
    same_code = is_same_code(before, after)
    unsure = ambiguous_ids(before, after) if before.swept and after.swept else set()
    if before.swept and after.swept and before.extent == after.extent == "whole":
        old, new = without_renumbered(before, after)

    def vanished(case_id: str) -> bool:
        is_redrawn = case_id.startswith(after.redrawn) or (case_id == CONTROL and after.redrawn)
        return case_id not in new and bool(is_redrawn)

    failed = [it for it in before.cases if it.findings]
    wider = {twice: is_wider(before, after, twice=twice) for twice in (False, True)}
    told_apart = bool(before.effect_lines and after.effect_lines)
    comparable = same_code and (
        told_apart or (after.usual_effects or 0) <= (before.usual_effects or 0)
    )
    leaks = Leaks(before, after)
    other_effects = set(filter(leaks.is_new, after.forbidden_lines if same_code else ()))
    most_forbidden = max(before.forbidden.values(), default=inf)

    def known(case_id: str) -> bool:
        twice = case_id.startswith(SECOND_RUN)
        if (
            not comparable
            or wider[twice]
            or case_id in other_effects
            or after.forbidden.get(case_id, 0) > most_forbidden
        ):
            return False
        if case_id in old and not (old[case_id].accepted and before.extent == after.extent):
            return False
        anchors = _anchors(after, case_id)
        twice &= case_id in after.waits  # Only a class's points say how wide its race is.
        return any(
            (twice or leaks.is_old(case_id) or anchors & _anchors(before, it.id))
            and result_of(it) == result_of(new[case_id])
            for it in failed
        )

    def unprovoked(case_id: str) -> bool:
        if not (abouts and case_id in abouts and case_id in old):
            return False
        needed = (after.provoked_by.get(finding.code) for finding in old[case_id].findings)
        return any(set(it).isdisjoint(abouts[case_id].tests) for it in needed if it)

    def forbidden(case_id: str) -> tuple[int, int] | None:
        was, now = before.forbidden.get(case_id), after.forbidden.get(case_id)
        return (was, now) if same_code and was and now and now != was else None

    def unwatched(case_id: str) -> bool:
        return int(before.late_effects.get(case_id, 0)) > int(after.effects_until or 10**21)

    def same_call(case_id: str) -> bool:
        began = abouts[case_id].began if abouts and case_id in abouts else None
        return began is not None and began <= int(before.failed_at.get(case_id, -1))

    def acts_again(case_id: str) -> bool:
        return _is_redated(before, after, case_id) and same_call(case_id)

    uncontrolled = after.swept and CONTROL in new and not new[CONTROL].accepted

    def relabelled(case_id: str) -> bool:
        times = (side.failed_at.get(case_id) for side in (before, after))
        if case_id not in before.failed_at or len(set(times)) > 1:
            return False
        was, now = (
            [(it.code.replace("rejection", "revocation"), it.where) for it in case.findings]
            for case in (old[case_id], new[case_id])
        )
        return was == now

    moving = {it.startswith(SECOND_RUN) for it in new if new[it].findings and known(it)}
    codes = {finding.code for case in after.all_cases for finding in case.findings}
    changes = [
        CaseChange(
            case_id,
            old.get(case_id),
            new.get(case_id),
            alike,
            redrawn=vanished(case_id) and same_code,
            recurs=case_id in old and any(it.code in codes for it in old[case_id].findings),
            settled=case_id not in new and after.extent == "increment",
            skipped_before=case_id not in old and before.extent != "whole",
            other_code=not same_code,
            untested=uncontrolled or bool(_dropped(before, after)) or unwatched(case_id),
            unswept=vanished(case_id) and not same_code,
            renumbered=case_id in unsure,
            shifted=case_id in in_both and not (case_id in old and case_id in new),
            unprovoked=unprovoked(case_id),
            same_call=alike and same_call(case_id),
            other_effect=leaks.new_at(case_id)[:1] if case_id in other_effects else (),
            known=known(case_id),
            forbidden=forbidden(case_id),
            swept=after.swept,
            undated=not abouts and case_id in before.failed_at,
            moved=case_id.startswith(SECOND_RUN) in moving,
            relabelled=relabelled(case_id),
            acts_again=acts_again(case_id),
        )
        for case_id in new | old
        if result_of(old.get(case_id)) != result_of(new.get(case_id))
        or forbidden(case_id)
        or case_id in other_effects
        or acts_again(case_id)
    ]
    changes.sort(key=lambda it: (it.direction != "regression", list(BADGES).index(it.badge)))
    return Diff(before, after, changes)


def counted(diffs: Sequence[Diff]) -> str:
    """As in `5 of 9 cases changed: 2 fixed, 3 new and passing.`, wherever changes are counted."""
    counts = Counter(change.words for diff in diffs for change in diff.cases)
    line = f"{counts.total():,} of {plural(sum(diff.total for diff in diffs), 'case')} changed"
    ways = ", ".join(
        f"{counts[it]:,} {it}"
        for it in (*NEW_FAILURES, FAILED_CONTROL, UNDECIDED, *BADGES.values())
        if counts[it]
    )
    return f"{line}: {ways}." if ways else f"{line}."
