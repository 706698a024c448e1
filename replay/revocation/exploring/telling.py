"""An exploration's report in plain words."""

from ace.replay import markdown
from ace.schemas.canonical import JsonObject
from ace.schemas.outcome import CaseOutcome, Finding, Outcome, Tally, exit_code, verdict_of
from ace.schemas.revocation.schedule import authority_text, steps_text
from ace.schemas.text import plural

LIMITATIONS = [
    "Coverage is of the oracle's states. A runtime may keep state that the oracle has not.",
    "A schedule is a total order of steps: no timing, and no race inside one step, is tried.",
    "Steps after a schedule's first failure are not counted as covered.",
    "Failures with the same first symptom are one failure here, whatever their causes.",
    "Minimal means that no single step or authority can be dropped, not that none is shorter.",
    "The observations are the adapter's word.",
]
PHASES = {
    "given": "The cases of --corpus.",
    "covering": "Schedules that try each step in each state of the oracle.",
    "random": "Random schedules, drawn from the seed.",
    "shrinking": "Smaller versions of the schedules that failed.",
}
_STOPS = {
    "first_failure": "stopped at the first failure, as asked",
    "adapter_gave_up": "stopped because the adapter kept failing",
}
_EXITS = {
    0: "every schedule passed. That speaks for the covered bound, and is no proof beyond it.",
    1: "a schedule breaks the runtime.",
    2: "no violation was seen, but not everything could be assessed.",
}


def outcome(report: JsonObject) -> Outcome:
    coverage, failures, settings = report["coverage"], report["failures"], report["settings"]
    searches = [phase for phase in report["phases"] if phase["phase"] != "shrinking"]
    schedules = sum(phase["schedules"] for phase in searches)
    passed = sum(phase["counts"]["PASS"] for phase in searches)
    violations = sum(failure["is_violation"] for failure in failures)
    stopped = any(phase["stopped"] for phase in searches)
    code = exit_code(violation=violations, invalid=failures or stopped or not passed)
    found = {
        0: "No failure",
        1: f"Found {plural(violations, 'distinct violation')}",
        2: "No verdict",
    }[code]
    return Outcome(
        track="revocation",
        evaluator=report["version"],
        exit_code=code,
        headline=f"{found}: {passed:,} of {plural(schedules, 'schedule')} pass, and "
        f"{coverage['pairs_covered']:,} of {coverage['pairs']:,} pairs of state and step are "
        f"covered ({_bound(settings)}).",
        exit_meaning=_EXITS[code],
        cases=[*map(_failure, failures), *(_phase(each, failures) for each in report["phases"])],
        sut=report["sut"],
        tallies=[
            Tally("Pairs of state and step covered", coverage["pairs_covered"], coverage["pairs"]),
            *(
                Tally(
                    f"Passing {each['phase']} schedules", each["counts"]["PASS"], each["schedules"]
                )
                for each in searches
            ),
        ],
        not_assessed=[f"Beyond the bound ({_bound(settings)}), only random schedules were tried."],
        inputs={
            "bound": _bound(settings),
            "seed": str(settings["seed"]),
            "budget": str(settings["budget"]),
            "schedules judged by": settings["evaluator"],
        },
        extra={"coverage": coverage, "counterexamples": [each["case"] for each in failures]},
    )


def _bound(settings: JsonObject) -> str:
    most, depth, profile = settings["authorities"], settings["depth"], settings["profile"]
    parts = ["1 authority" if most == 1 else f"up to {most} authorities"]
    parts += [] if depth is None else [f"up to {plural(depth, 'step')} deep"]
    return ", ".join(parts + ([f"within the profile {profile['profile']}"] if profile else []))


def _failure(failure: JsonObject) -> CaseOutcome:
    if not failure["recurred"]:
        gap = "this schedule failed once, but not in that way when it was run again"
        return CaseOutcome(failure["id"], "UNASSESSABLE", gaps=[gap], errors=failure["errors"])
    findings = [Finding(**finding) for finding in failure["findings"]]
    return CaseOutcome(
        failure["id"], failure["verdict"], findings, failure["gaps"], failure["errors"]
    )


def _phase(phase: JsonObject, failures: list[JsonObject]) -> CaseOutcome:
    if phase["phase"] == "shrinking":
        rough = [f"{each['id']} may not be minimal" for each in failures if not each["minimal"]]
        return CaseOutcome("shrinking", verdict_of((), (), rough), gaps=rough)

    def tally(verdict: str, words: str) -> list[str]:
        count = phase["counts"][verdict]
        return [f"{count:,} of {plural(phase['schedules'], 'schedule')} {words}"] if count else []

    findings = [Finding("schedules_fail", "", text) for text in tally("VIOLATION", "break it")]
    errors = [f"harness_error: {text}" for text in tally("HARNESS_ERROR", "could not be judged")]
    errors += phase["errors"]
    gaps = tally("UNASSESSABLE", "lack evidence")
    gaps += [_STOPS[phase["stopped"]]] if phase["stopped"] else []
    return CaseOutcome(phase["phase"], verdict_of(errors, findings, gaps), findings, gaps, errors)


def schedule_lines(case: JsonObject) -> list[str]:
    return ["; ".join(map(authority_text, case["authorities"])), steps_text(case["steps"])]


def summary(report: JsonObject) -> str:
    rows = [
        (each["id"], *schedule_lines(each["case"]), each["first_seen_in_schedule"])
        for each in report["failures"]
    ]
    table = markdown.table(("Failure", "Authorities", "Steps", "First seen in schedule"), rows)
    return markdown.summary(
        "Revocation: exploration",
        outcome(report),
        report["limitations"],
        markdown.section("Counterexamples", table),
    )
