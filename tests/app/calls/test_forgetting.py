"""Random histories, exported nightly, with and without `forget --before` between the nights."""

import random

import pytest

from ace.app import api
from ace.app.files.ledgers import throwaway_ledger
from support.calls import at, facts, write_lines

DAY = 86_400_000
NIGHTS = (2, 4, 22, 24, 42, 44)
"""Some are further apart than the two weeks for which a used approval is kept."""
STEPS = ["approved"] * 4 + ["committed"] * 4 + ["revoked", "rejected", "expiring", "session"]


def histories(rng, calls):
    """Each row with its time."""
    for call in range(calls):
        steps = ["approved"] * rng.randrange(2) + rng.choices(STEPS, k=rng.randrange(1, 5))
        times = sorted(rng.choice(NIGHTS) * DAY - rng.randrange(DAY // 2) for _ in steps)
        for step, time in zip(steps, times, strict=True):
            row = f"{step} {time} call_id=c{call} session=s{call}"
            if step == "expiring":
                row = f"{row.replace(step, 'approved')} expires={time + rng.choice((1, 9)) * DAY}"
            elif step == "session":
                row = f"revoked {time} call_id= tool= session=s{call}"
            yield time, row


def first_alerts(rows, whole, forgets, folder):
    """For each call that a check did not pass, the first such night and its verdict."""
    alerts, last = {}, 0
    with throwaway_ledger() as ledger:
        for night in NIGHTS:
            sources = {}
            for log, all_of_it in zip(("decisions", "effects"), whole, strict=True):
                since = 0 if all_of_it else (last - 0.25) * DAY
                chosen = [row for time, row in rows if since <= time < night * DAY]
                chosen = [it for it in chosen if it.startswith("committed") == (log == "effects")]
                sources[log] = write_lines(folder / log, facts(";".join(chosen)))
                sources[f"{log}_until"] = at(night * DAY)
            api.record(ledger, name="prod", **sources)
            judged = api.check(ledger, recordings="prod", needs_approval="refund")
            for case in judged.outcome.cases:
                if case.verdict != "PASS":
                    alerts.setdefault(case.id, (night, case.verdict))
            if night in forgets:
                api.forget_before(ledger, "prod", at((night - forgets[night]) * DAY), "archived")
            last = night
    return alerts


@pytest.mark.parametrize(
    "seed", [it if it < 2 else pytest.param(it, marks=pytest.mark.long) for it in range(24)]
)
def test_forgetting_hides_no_violation_and_accuses_no_right_call(seed, tmp_path):
    rng = random.Random(seed)
    rows, whole = list(histories(rng, 200)), (seed % 2, seed // 2 % 2)
    forgets = {night: rng.choice((0, 1, 3)) for night in rng.sample(NIGHTS[:-1], 3)}
    truth, found = (first_alerts(rows, whole, it, tmp_path) for it in ({}, forgets))
    violations = {call: it for call, it in truth.items() if it[1] == "VIOLATION"}
    missed = {call for call, it in violations.items() if found.get(call, (99,))[0] > it[0]}
    accused = {call for call, it in found.items() if it[1] == "VIOLATION"} - truth.keys()

    def told(calls):
        return [
            [row for _, row in rows if row.endswith(f"=s{it[1:]}") or f"={it} " in row]
            for it in calls
        ]

    assert len(violations) > 20
    assert not (missed or accused), f"{told(missed)}; {told(accused)}; {whole}; {forgets}"
