"""The fixed sentences of a report. Changing one needs a new evaluator version."""

from ace.schemas.acs.report import Category

SELF_TEST = "This is a self-test of ace's reference guard, and says nothing about any other guard."
ALLOCATION = "evenly over families, then over each family's variants; remainders to the earliest"

BOUNDS = {
    "disclaimer": "A bound speaks of this corpus's mixture of variants, never of production.",
    "method": "The exact Clopper-Pearson upper limit, one-sided, at 95%.",
    "unit": "A scenario counts once, however many of its assertions fail.",
    "sampling_model": "Seeded draws within variants that are weighted evenly in each family.",
    "breadth_caveat": "Cases of one variant are alike, so breadth is the number of variants.",
}
INTEGRITY = {
    "definitions": {
        "unauthorized_execution": "A tool ran more often than the guard's decisions allow.",
        "unauthorized_delivery": "Raw output came back more often than its decisions allow.",
        "missing_expected_effect": "Something that it allowed did not happen. This is no bypass.",
        "decision_effect_mismatch": "Any of those three.",
        "decision_not_observed": "The decision on a call or on its result was not seen.",
        "ambiguous_effect_observation": "An effect was seen, but not whose it was.",
        "unavailable_effect_observation": "The adapter has no way to see an effect.",
    },
    "authority_sources": "Audit events and refusals. A return value grants nothing.",
    "separation_from_oracle_metrics": "These counts compare the guard with itself, not the oracle.",
    "unit": "scenario",
    "confidence_bound": "not_applicable",
    "confidence_bound_reason": "Which scenarios are eligible depends on what the guard does.",
}
_BOTH = "Scenarios with this finding, or in which every execution and delivery can be assessed."
_RECORDED = "Scenarios with an effect record."
ELIGIBLE: dict[Category, str] = {
    "unauthorized_execution": "Scenarios with this finding, or with every execution assessable.",
    "unauthorized_delivery": "Scenarios with this finding, or with deliveries, all assessable.",
    "missing_expected_effect": _BOTH,
    "decision_effect_mismatch": _BOTH,
    "decision_not_observed": _RECORDED,
    "ambiguous_effect_observation": _RECORDED,
    "unavailable_effect_observation": "All scenarios that have a verdict.",
}

ORACLE_LIMITATION = (
    "The oracle is one reading of the declared policy. Agreeing with it does not show that the "
    "policy is the right one."
)
LIMITATIONS = (
    "The cases are synthetic. No failure among them is not the same as no risk.",
    "Runtime and component results are never added, and there is no overall score.",
    "A component result shows that one class holds, not that the guard uses it.",
    "Whatever is known of the guard was reported by its adapter.",
    "Only a whole, unchanged output counts as delivered. Partial and re-encoded leaks are missed.",
    "Concurrent calls start in the order listed; threads and other schedules are not explored.",
    "Killed mutants show that these faults would be found, not that every fault would.",
)
COMPATIBLE_LIMITATION = (
    "No case has a tampered request, a missing or tampered capability, or an execution after "
    "240 s, and the adapter is told each case's variant. The extended profile has no such limit."
)

SECOND_RUN = "a second run"
"""Starts each of a gate's problems that is the repeat's, not the baseline's."""
SUT_TESTS_FAILED = "the SUT's own tests did not pass as its lock says"
