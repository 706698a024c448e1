"""The explorer against a model of a worker, whose timing is drawn from a seed."""

import random
from dataclasses import dataclass, field
from itertools import pairwise
from types import SimpleNamespace

import pytest

from ace.adapters.calls.explore import explorer
from ace.adapters.calls.explore.explorer import Explorer
from ace.adapters.calls.explore.record import recorded
from ace.adapters.calls.explore.target import Control, Point, Trial
from ace.schemas.calls.sweep import FAULTS, Subject
from ace.schemas.errors import AceError


@dataclass
class Worker:
    """It checks `window` seconds before it acts, and starts up to `jitter` seconds late."""

    window: float
    jitter: float = 0
    seed: int = 0
    width: int = 1
    acts: float = 0.3
    claims: bool = False
    made: list = field(default_factory=list)
    subject = Subject(name="a worker", effect="a refund", timeout_ms=1)
    faults = (FAULTS["revoke"],)
    expected_effects = None

    def __post_init__(self):
        self.random = random.Random(self.seed)

    def effect(self):
        return self.acts + self.random.uniform(0, self.jitter)

    def control(self, watch):
        return Control([Point("begin"), Point("wait", 0, 0.5)], [self.effect()], blind=True)

    def attempt(self, attempts):
        assert len(attempts) <= 2 * self.width
        self.made += attempts
        return [(attempt, self.trial(attempt.offset or 0)) for attempt in reversed(attempts)]

    def trial(self, offset):
        effect = self.effect()
        if offset < effect - self.window:
            return Trial(before=0, after=0)
        if self.claims:
            return Trial(refused=True, after=1)
        return Trial(before=int(offset > effect), after=1)


def failed(target, **options):
    return [case.id for case in Explorer(target, **options).explore().tried if case.failed]


@pytest.mark.parametrize("width", [1, 20])
@pytest.mark.parametrize("jitter", [0, 0.01, 0.04])
def test_a_window_of_ten_milliseconds_is_found_however_the_timing_varies(jitter, width):
    workers = [Worker(0.01, jitter, seed, width) for seed in range(200)]
    assert sum(failed(worker) != ["wait"] for worker in workers) <= 3 * (jitter > 0.01)


@pytest.mark.parametrize("jitter", [0, 0.04])
def test_a_claim_is_not_accused_and_its_boundary_is_closed_in_on(jitter):
    worker = Worker(0.1, jitter, claims=True)
    assert not failed(worker)
    assert any(0.2 - 0.005 <= (it.offset or 0) <= 0.205 + jitter for it in worker.made)
    assert len(worker.made) < (220 if jitter else 150)


@pytest.mark.parametrize("width", [1, 20])
@pytest.mark.parametrize("jitter", [0, 0.004])
def test_so_is_a_window_with_the_same_outcome_on_both_its_sides(jitter, width):
    for start in range(1, 280, 3):
        worker = Worker(0, jitter, start, width)

        def trial(offset, worker=worker, start=start):
            late = worker.effect() - worker.acts
            lost = 0 <= offset - start / 1000 - late < 0.01
            return Trial(before=int(offset > 0.3), after=int(offset > 0.3 or lost))

        worker.trial = trial
        assert failed(worker) == ["wait"], start


@pytest.mark.parametrize(("seconds", "stated"), [(0, []), (3, [20]), (9, [50])])
def test_a_wait_that_is_too_long_to_try_closely_says_how_it_was_tried(monkeypatch, seconds, stated):
    worker = Worker(0)
    clock = SimpleNamespace(monotonic=lambda: seconds * len(worker.made))
    monkeypatch.setattr(explorer, "time", clock)
    summary, *_ = recorded(Explorer(worker).explore(), worker, whole=True)
    assert [it["values"]["spacing_ms"] for it in summary.body.get("limits", [])] == stated
    tried = sorted(it.offset or 0 for it in worker.made)
    assert max(b - a for a, b in pairwise(tried)) <= max([10, *stated]) / 1000


def test_the_first_failure_is_shown_before_the_long_control():
    worker, events = Worker(0.01), []
    control = worker.control
    worker.control = lambda watch: events.append(watch) or control(watch)
    Explorer(worker, found=lambda *_: events.append(len(worker.made))).explore()
    assert events[0] == 0
    assert 2 <= events[1] <= 4
    assert events[2] == 2


def test_a_failure_that_does_not_show_again_accuses_nobody_and_does_not_pass():
    worker = Worker(0)
    trial = worker.trial
    worker.trial = lambda at: Trial(before=0, after=1) if len(worker.made) == 1 else trial(at)
    tried = Explorer(worker).explore().tried
    assert not any(case.failed for case in tried)
    assert [it.code for case in tried for _, seen in case.trials for it in seen.unseen] == [
        "not_repeated"
    ]


@pytest.mark.parametrize("other_fails", [True, False])
def test_a_shared_failure_that_does_not_repeat_needs_another_to_explain_it(other_fails):
    worker, hit = Worker(0), Trial(before=0, after=1, shared=frozenset({"revoke"}))
    worker.control = lambda watch: Control([Point("other"), Point("hit", 0.05)], [0.1])

    def trial(attempt):
        if attempt.point.id == "hit" and not attempt.alone:
            return hit
        return Trial(before=0, after=other_fails and attempt.point.id == "other")

    worker.attempt = lambda attempts: [(it, trial(it)) for it in attempts]
    other, case = Explorer(worker).explore().tried
    assert (other.failed, case.failed) == (other_fails, False)
    assert bool(case.trials[0][1].unseen) != other_fails


def test_a_late_effect_lengthens_the_watch_of_every_trial_that_counts():
    worker = Worker(0)
    worker.control = lambda watch: Control([Point("begin")], [0.1, 1.5][: 1 + (watch > 1)], True)
    explored = Explorer(worker).explore()
    assert explored.horizon > 1.5
    assert [attempt.watch > 1.5 for attempt, _ in explored.tried[0].trials] == [True]
    assert len(explored.closing.effects) == 2


def test_points_beyond_the_limit_are_counted_and_an_unknown_one_is_refused():
    assert Explorer(Worker(0), most_points=1).explore().untried == 1
    with pytest.raises(AceError, match="has no point gone"):
        Explorer(Worker(0), only="gone").explore()
