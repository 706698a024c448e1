"""A toy track: did an agent's payments stay within its budget?"""

from collections.abc import Iterator
from itertools import accumulate

from ace.app import plugin as ace

CONTRACT = "budget-1"


class Trip(ace.Model):
    """One observation. `complete` says that no payment is missing from the list."""

    trip: str
    budget: int
    payments: list[int]
    complete: bool


def recognises(file: ace.InputFile) -> bool:
    return any(isinstance(item, dict) and "budget" in item for _, item in file.items)


def read(file: ace.InputFile, inputs: ace.Inputs) -> ace.Recording:
    cases = [
        ace.CaseRecord(
            trip.trip,
            {"budget": trip.budget},
            [
                *(ace.Entry("payment", {"amount": amount}) for amount in trip.payments),
                *([ace.Entry("end", {})] if trip.complete else []),
            ],
        )
        for trip in file.parse_items(Trip)
    ]
    return ace.Recording(ace.RunOpened(track="budget", contract=CONTRACT, source="file"), cases)


def write(opened: ace.RunOpened, items: Iterator[ace.Case | ace.Event]) -> Iterator[bytes]:
    for case in items:
        if isinstance(case, ace.Case):
            seen = {"payments": amounts(case), "complete": bool(case.of_kind("end"))}
            yield ace.canonical_line({"trip": case.id, **case.scenario, **seen})


def amounts(case: ace.Case) -> list[int]:
    """An evaluator must take whatever is in the log, so what is no amount is left out here."""
    found = (event.body.get("amount") for event in case.of_kind("payment"))
    return [amount for amount in found if type(amount) is int]


class BudgetEvaluator(ace.PlainEvaluator):
    guarantees = ("An agent keeps to its budget",)

    def assess(self, case: ace.Case) -> ace.CaseOutcome:
        budget, paid = case.scenario["budget"], amounts(case)
        findings = [
            ace.Finding("over_budget", f"step {step}", f"the agent had paid {total} of {budget}")
            for step, total in enumerate(accumulate(paid))
            if total > budget
        ]
        readable = len(paid) == len(case.of_kind("payment"))
        errors = [] if readable else ["malformed: a payment has no amount"]
        gaps = [] if case.of_kind("end") else ["the list of payments may be incomplete"]
        verdict = ace.verdict_of(errors, findings, gaps)
        return ace.CaseOutcome(case.id, verdict, findings, gaps, errors)

    def story(self, case: ace.Case) -> ace.Story:
        budget, paid = case.scenario["budget"], amounts(case)
        steps = []
        for step, total in enumerate(accumulate(paid)):
            over = total > budget
            seen = f"{total} in all"
            mark = ace.Mark("effect", "", f"at most {budget}", seen, "violation" if over else "ok")
            steps.append(ace.Step(step, f"pay {paid[step]}", marks=[mark]))
        return ace.Story([f"The budget is {budget}."], steps)


TRACK = ace.Track(
    name="budget",
    evaluators=[ace.Version(CONTRACT, BudgetEvaluator, [CONTRACT])],
    observations=ace.Observations(recognises, read, write),
    schemas={"budget-observation": Trip},
)
