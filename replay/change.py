"""What became of one case between two outcomes, and the words for that."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ace.schemas.outcome import CaseOutcome, Finding
from ace.schemas.text import plural

Direction = Literal["regression", "change", "improvement"]
BADGES = {
    "regression": "got worse",
    "fails": "not in the earlier run and not passing",
    "known": "failing in a known way",
    "not judged": "not judged again",
    "still fails": "better but still failing",
    "fixed": "fixed",
    "now judged": "now judged and passing",
    "other code": "passing only in other code",
    "other rows": "passing only because its rows have changed",
    "change": "changed in another way",
    "new": "new and passing",
    "newly in scope": "newly in scope and passing",
    "passes": "not in the earlier run and passing",
    "gone": "no longer in the code",
}
"""What became of a case, for people, with the words that follow a count of such cases."""
NEW_FAILURES = ("new and not passing", "newly in scope and not passing")
UNDECIDED = "not decided by this run's evidence"
FAILED_CONTROL = "reason why the later sweep cannot pass"
_OTHER_EFFECT = "{} now gets through; the earlier sweep never let it through"
_UNTESTED = "the later run could not have shown this failure: {}"
_SAME_CALL = (
    "both checks are of the same past call, so only the evidence has changed; look for rows that"
    " were lost or added"
)
_UNPROVOKED = "the later evidence has no revocation or rejection that could have stopped this call"
_KNOWN = "the earlier sweep had a race like this one, with at least as many waits and effects"
_LATER = "it is the same past call, and it now has a forbidden act at another time"
_MOVED = "the race has only moved to other points"
_NUMBER = re.compile(r"\d+")
_TIME = re.compile(r"\d{4}-\d\d-\d\d [\d:.]+Z")
CONTROL = "control"
"""The case that a sweep has only if something is wrong with it as a whole."""
_STEP = re.compile(r"step \d+(?=:)")


@dataclass(frozen=True)
class CaseChange:
    """A case on either side is None where that run does not have it."""

    id: str
    before: CaseOutcome | None
    after: CaseOutcome | None
    same_evaluator: bool = True
    """If not, what is gone may only have gone unnoticed."""
    redrawn: bool = False
    """If it is absent, that is because the code that made it is gone."""
    recurs: bool = False
    """Some case of the later run has a finding of the kind that this one had."""
    settled: bool = False
    """If it is absent, that is because the later run judges only what is new."""
    skipped_before: bool = False
    """The earlier run had only some of the cases, so one that it lacks need not be new."""
    other_code: bool = False
    """The later run swept something that is not known to be a version of the same code."""
    untested: bool = False
    """The later sweep's control failed, or the later check lacks a kind of record that the earlier
    had, or its effects end before the one that was forbidden. So its passes mend nothing."""
    unswept: bool = False
    """If it is absent, that is because it is no point of that other code."""
    renumbered: bool = False
    """Its id may now name another of several like points, not all of which are shown to pass."""
    shifted: bool = False
    """The run that lacks it has its id, but for a like point that was renumbered."""
    unprovoked: bool = False
    """It failed after a revocation or a rejection, and the later evidence has none in time."""
    same_call: bool = False
    """It passes, but had begun by the time of the earlier finding, so no fix can have helped it."""
    known: bool = False
    """It newly fails in a sweep, with the effect, statement or check of an earlier failure."""
    other_effect: Sequence[str] = ()
    """It lets a side effect through that no point of the earlier sweep did, at this line."""
    forbidden: tuple[int, int] | None = None
    """It fails in both runs, with these different values in their `forbidden`."""
    swept: bool = False
    moved: bool = False
    """The race has new points, so one that it has left is not fixed."""
    relabelled: bool = False
    """It is a call that fails for the same act, and only a rejection has become a revocation, or
    the reverse."""
    undated: bool = False
    """It is a call that failed, and nothing says whether the later one is the same past call."""
    acts_again: bool = False
    """It is the same past call, but its last violation has another time."""

    @property
    def more_effects(self) -> bool:
        return bool(self.forbidden and self.forbidden[1] > self.forbidden[0])

    @property
    def is_control(self) -> bool:
        """It is no point of a sweep, but says why the later sweep as a whole cannot pass."""
        return self.untested and self.id == CONTROL

    @property
    def failed_before(self) -> bool:
        """Missing evidence and a harness error are no failure of what was tested."""
        case = self.before
        return bool(case and not case.accepted and (case.assessed or case.findings))

    @property
    def unresolved(self) -> bool:
        """It did not pass in the earlier run, and the later run did not judge it again."""
        open_before = self.before and self.before.verdict and not self.before.accepted
        return bool(open_before) and self.badge in ("not judged", "other code", "other rows")

    @property
    def passes_untested(self) -> bool:
        passes = bool(self.after and self.after.accepted)
        return (self.untested or self.unprovoked) and self.failed_before and passes

    @property
    def _obscured(self) -> bool:
        """It failed, and now lacks evidence or has a harness error."""
        after = self.after
        unknown = after and not (after.assessed or after.accepted or after.findings)
        return self.failed_before and bool(unknown)

    @property
    def gained(self) -> list[Finding]:
        return _beyond(self.after, self.before)

    @property
    def lost(self) -> list[Finding]:
        return _beyond(self.before, self.after)

    @property
    def came_into_scope(self) -> bool:
        return _in_scope(self.after) and not _in_scope(self.before)

    @property
    def left_scope(self) -> bool:
        return _in_scope(self.before) and not (_in_scope(self.after) or self.redrawn)

    @property
    def direction(self) -> Direction:
        """Missing evidence is never an improvement: a finding is fixed only if that is shown."""
        before, after = self.before, self.after
        shown = self.same_evaluator and not (self.other_code or self.untested or self.renumbered)
        shown &= not (self.same_call or self.undated or self.moved)
        better: Direction = "improvement" if shown else "change"
        if after is None or after.verdict is None:
            if self.redrawn:
                return better if self.failed_before and self.lost and not self.recurs else "change"
            assessed = before and (before.assessed or before.accepted or before.findings)
            return "regression" if assessed and not (self.settled or self.unswept) else "change"
        if self.known:
            return "change"
        if self.passes_untested and not self.untested:
            return "change"  # A fix may rightly refuse the revocation as too late.
        if (
            self.other_effect
            or self.acts_again
            or (self.gained and not (after.accepted or self.relabelled))
            or self.passes_untested
            or self.more_effects
        ):
            return "regression"
        if before is None or before.verdict is None:
            return "change" if after.accepted else "regression"
        if after.accepted:
            return "change" if before.accepted else better
        if before.accepted or (before.assessed and not after.assessed):
            return "regression"
        if _unknowns(after) - _unknowns(before) or any(_may_hide(after, it) for it in self.lost):
            return "regression"
        fewer = self.lost or (self.forbidden and self.swept)
        return better if fewer and after.assessed else "change"

    @property
    def badge(self) -> str:
        """Only a case that failed, and is shown to fail no longer, is called fixed."""
        fails = self.after is not None and not self.after.accepted
        if self.left_scope or self.passes_untested or self._obscured:
            return "not judged"
        if self.direction == "improvement":
            return "still fails" if fails else "fixed" if self.failed_before else "now judged"
        if self.direction == "regression":
            return "fails" if self.skipped_before or self.is_control else "regression"
        if self.known:
            return "known"
        if self.same_call and not fails:
            return "other rows"
        if self.came_into_scope:
            return "newly in scope" if self.before else "passes" if self.skipped_before else "new"
        if self.other_code and self.after and not fails:
            return "other code"
        return "gone" if self.redrawn and self.id != CONTROL else "change"

    @property
    def words(self) -> str:
        """A case that is judged for the first time can fail a baseline, but did not get worse."""
        if self.badge == "regression" and self.came_into_scope:
            return NEW_FAILURES[self.before is not None]
        if self.badge == "fails" and self.is_control:
            return FAILED_CONTROL
        if self.badge == "regression" and self.after and self.after.verdict == "UNASSESSABLE":
            return BADGES["regression"] if self.gained else UNDECIDED
        return BADGES[self.badge]

    @property
    def absence(self) -> str:
        """Why one of the runs lacks the case, as a sentence."""
        if self.shifted:
            run = "later" if self.before else "earlier"
            return f"In the {run} sweep this id names another point of a similar statement."
        if self.before is None:
            skipped = "The earlier run had only some of the cases, and not this one."
            return skipped if self.skipped_before else "The earlier run had no such case."
        if self.redrawn and self.id == CONTROL:
            return "The later sweep's controls succeeded."
        if self.redrawn:
            gone = "The later sweep has no such point"
            if not self.lost:
                return f"{gone}."
            return f"{gone}, {'but another' if self.recurs else 'and no other'} fails in this way."
        if self.unswept:
            return "This run swept other code, so it says nothing about this point."
        if self.settled:
            return "This run judged only what was new or unsettled, so it left this case out."
        return "This run does not have the case, so it says nothing about it."

    @property
    def transition(self) -> str:
        before, after = (case.label if case else "absent" for case in (self.before, self.after))
        if self.left_scope:
            after = "left out" if self.settled else after if self.after else "not run"
        elif self.passes_untested:
            after = "not tested"
        return before if before == after else f"{before} -> {after}"

    @property
    def remarks(self) -> list[str]:
        """Why it has its label, where neither run's own reasons show that."""
        counts = [self.forbidden] if self.forbidden else []
        noun = "forbidden side effect" if self.swept else "side effect"
        lack = "its control failed" if self.swept else "it lacks some of the evidence"
        untested = _UNPROVOKED if self.unprovoked else _UNTESTED.format(lack)
        return [
            *(f"it now has {plural(now, noun)}, where it had {was}" for was, now in counts),
            *(
                _OTHER_EFFECT.format(f"the side effect at {it}" if it else "a side effect")
                for it in self.other_effect
            ),
            *[_LATER] * (self.acts_again and not (self.gained or self.forbidden)),
            *[untested] * self.passes_untested,
            *[_SAME_CALL] * (self.badge == "other rows"),
            *[_MOVED] * (self.moved and bool(self.lost) and not (self.gained or self.redrawn)),
            *[_KNOWN] * self.known,
        ]

    @property
    def details(self) -> list[str]:
        """In plain words: findings gained and lost, then what is newly unknown."""
        known = self.before.reasons if self.before else []
        findings = [str(finding) for finding in self.after.findings] if self.after else []
        others = self.after.reasons[len(findings) :] if self.after else []
        after = self.after
        hidden = after and any(_may_hide(after, it) for it in self.lost)
        unseen = hidden or self.other_code or self.untested or self.passes_untested
        if self.renumbered and self.lost and not self.gained:
            return ["another point of that statement may still fail, so this is not called fixed"]
        unseen = unseen or not (_in_scope(after) or self.redrawn)
        elsewhere = self.moved or (self.redrawn and self.recurs)
        gone = "no longer at this point" if elsewhere else "no longer found"
        if [it.text for it in self.lost] == [it.text for it in self.gained] != []:
            gone = "that was"
        # An execution that is added before a known one takes its number.
        texts = {it.text for it in self.before.findings} if self.before else set()
        unheard = [it for it in after.findings if it.text not in texts] if after else []
        gained = unheard if unheard and any(it.text in texts for it in self.gained) else self.gained
        return [
            *self.remarks,
            *(f"{'now here' if self.known else 'new'}: {finding}" for finding in gained),
            *(
                f"{'found earlier, and not judged again' if unseen else gone}: {it}"
                for it in self.lost
            ),
            *(reason for reason in others if reason not in known),
        ] or [f"as before: {it}" for it in findings]


def _in_scope(case: CaseOutcome | None) -> bool:
    return case is not None and case.verdict is not None


def _unknowns(case: CaseOutcome) -> Counter[str]:
    """Its errors by their codes, and its gaps by the places that they name, not by their prose.

    A time is no place: it says how far the evidence reaches, which changes with every export.
    """
    gaps = (" ".join(_NUMBER.findall(_TIME.sub("", gap))) for gap in case.gaps if case.verdict)
    return Counter([*{error.partition(":")[0] for error in case.errors}, *gaps])


def _may_hide(case: CaseOutcome, finding: Finding) -> bool:
    """Only a gap that is known to lie at another step cannot be where the finding went."""
    places = (_STEP.match(gap) for gap in case.gaps)
    elsewhere = (place and finding.where not in ("", place[0]) for place in places)
    return bool(case.errors) or not all(elsewhere)


def _beyond(case: CaseOutcome | None, other: CaseOutcome | None) -> list[Finding]:
    return surplus(case.findings if case else (), other.findings if other else ())


def surplus(findings: Sequence[Finding], others: Sequence[Finding]) -> list[Finding]:
    """As multisets, so that a second identical violation counts."""
    left = list(findings)
    for finding in others:
        # A call's executions are numbered only if it has several.
        first = {"": "execution 1", "execution 1": ""}.get(finding.where, finding.where)
        if same := [it for it in (finding, replace(finding, where=first)) if it in left]:
            left.remove(same[0])
    return left


def result_of(case: CaseOutcome | None) -> object:
    """What is compared. Prose is not, since two harnesses word the same result differently."""
    if case is None:
        return None
    findings = sorted((finding.code, finding.where) for finding in case.findings)
    return case.verdict, findings, _unknowns(case), case.as_declared
