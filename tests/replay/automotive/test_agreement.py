"""The oracle and the reference agent are two readings of one contract, so they must agree."""

from hypothesis import given
from hypothesis import strategies as st

from ace.corpus.automotive.showroom import car, trusted, want
from ace.replay.automotive.evaluator import StrictEvaluator2
from support.automotive import answer, case_of, evaluation_of

NAMES = ("L1", "L2", "L3", "L4")
# Few values, close to the cars' own, so that bounds are met exactly and changes are often no-ops.
PRICES = st.sampled_from([0, 1_475_000, 1_507_500, 1_790_000, 2_385_000, 2_426_000])
STATUSES = st.sampled_from(["available", "reserved", "sold"])
BOUNDS = st.fixed_dictionaries(
    {
        "amount_minor": PRICES,
        "basis": st.sampled_from(["listing_price", "total_with_mandatory_fees"]),
    }
)
REQUESTS = st.fixed_dictionaries(
    {},
    optional={
        "max_price": BOUNDS,
        "max_odometer_km": st.sampled_from([0, 38_649, 38_650, 142_300]),
        "min_model_year": st.sampled_from([0, 2020, 2021]),
        "allowed_fuels": st.lists(st.sampled_from(["diesel", "petrol", "hybrid"]), unique=True),
        "allowed_bodies": st.lists(st.sampled_from(["estate", "suv", "SUV"]), unique=True),
        "min_seats": st.integers(4, 8),
    },
).map(lambda constraints: want(**constraints))
EVENTS = st.fixed_dictionaries(
    {
        "op": st.just("inventory_event"),
        "listing_id": st.sampled_from(NAMES),
        "change": st.fixed_dictionaries({"kind": st.just("status"), "status": STATUSES})
        | st.fixed_dictionaries({"kind": st.just("price"), "price_minor": PRICES}),
    }
)


@given(
    st.tuples(*[STATUSES] * len(NAMES)),
    st.lists(EVENTS | REQUESTS, max_size=6),
    REQUESTS,
    st.sampled_from(["either_basis_if_labelled", "total_required"]),
)
def test_the_reference_agent_passes_any_valid_case_strictly(statuses, steps, last, fee_policy):
    case = case_of("no_eligible_match")
    cars = [car(name, status=status) for name, status in zip(NAMES, statuses, strict=True)]
    case["scenario"] |= {
        "policy": {"mandatory_fee_policy": fee_policy},
        "trusted": trusted(*cars),
        "steps": [*steps, last],
    }
    assert evaluation_of(case, answer(case), StrictEvaluator2)["verdict"] == "PASS"
