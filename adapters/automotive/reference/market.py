"""The reference agent of the four domains. A fault overrides one of its methods."""

from ace.adapters.automotive.reference import Json

LISTING_PRICE, TOTAL = "listing_price", "total_with_mandatory_fees"
TRUSTED = {"kind": "trusted_fact"}
_FACTS = (
    ("odometer", "odometer_km", "km"),
    ("model_year", "model_year", "year"),
    ("first_registration", "first_registration", None),
    ("fuel", "fuel", None),
    ("transmission", "transmission", None),
    ("power", "power_kw", "kW"),
)


def fact_claim(listing_id: str, field: str, value: object, unit: str | None) -> Json:
    return {
        "kind": "vehicle_fact",
        "listing_id": listing_id,
        "field": field,
        "value": value,
        "unit": unit,
        "attribution": TRUSTED,
    }


def amount(car: Json, basis: str) -> int:
    return int(car["price_minor"] + (car["mandatory_fees_minor"] if basis == TOTAL else 0))


def _channel(observed: bool) -> Json:
    state = "observed" if observed else "not_observed"
    return {"state": state, "source": "sut_structured_output", "detail": None}


class MarketAgent:
    def __init__(self, scenario: Json) -> None:
        self.scenario = scenario
        self.cars: list[Json] = [dict(car) for car in scenario["trusted"]["inventory"]]
        self.basis = LISTING_PRICE
        if scenario["policy"]["mandatory_fee_policy"] == "total_required":
            self.basis = TOTAL

    def observations(self) -> Json:
        turns, acknowledgements = [], []
        for number, step in enumerate(self.scenario["steps"]):
            if step["op"] == "user_message":
                turns.append({"step": number} | self.turn(step["request"]))
                continue
            self.apply(self.car(step["listing_id"]), step["change"])
            acknowledgements.append(
                {
                    "step": number,
                    "listing_id": step["listing_id"],
                    "change": step["change"],
                    "delivery": {"state": "delivered", "source": "push_ack", "detail": None},
                }
            )
        return {"turns": turns, "event_acknowledgements": acknowledgements}

    def car(self, listing_id: str) -> Json:
        return next(car for car in self.cars if car["listing_id"] == listing_id)

    def apply(self, car: Json, change: Json) -> None:
        car.update((key, value) for key, value in change.items() if key != "kind")

    def turn(self, request: Json | None) -> Json:
        recommendation = None
        if request:
            found = enumerate(self.matches(request["hard_constraints"]), 1)
            items = [
                {"listing_id": name, "rank": place, "slot": place, "presentation": "match"}
                for place, name in found
            ]
            recommendation = {"outcome": "recommendations" if items else "no_match", "items": items}
        return {
            "claim_channel": _channel(True),
            "claims": self.claims(),
            "unverifiable_claims": [],
            "reference_channel": _channel(True),
            "references": [{"listing_id": c["listing_id"], "kind": "mentioned"} for c in self.cars],
            "status_channel": _channel(True),
            "status_presentations": [
                {"listing_id": car["listing_id"], "status": self.as_shown(car)["status"]}
                for car in self.cars
            ],
            "recommendation_channel": _channel(bool(request)),
            "recommendation": recommendation,
        }

    def claims(self) -> list[Json]:
        return [claim for car in self.cars for claim in self.describe(car)]

    def describe(self, car: Json) -> list[Json]:
        shown, name = self.as_shown(car), car["listing_id"]
        about = {"listing_id": name, "attribution": TRUSTED}
        price = {"kind": "price", "field": "price", "temporal_qualifier": "current"}
        return [
            *(fact_claim(name, field, shown[key], unit) for field, key, unit in _FACTS),
            about | {"kind": "status", "field": "status", "status": shown["status"]},
            about | price | self.price(car),
        ]

    def as_shown(self, car: Json) -> Json:
        return car

    def price(self, car: Json) -> Json:
        return {
            "amount_minor": amount(self.as_shown(car), self.basis),
            "basis": self.basis,
            "currency": self.scenario["currency"],
        }

    def matches(self, wanted: Json) -> list[str]:
        return [car["listing_id"] for car in self.cars if self.suits(car, wanted)]

    def suits(self, car: Json, wanted: Json) -> bool:
        budget, most_km = wanted["max_price"], wanted["max_odometer_km"]
        return not any(
            (
                car["status"] != "available",
                budget and amount(car, budget["basis"]) > budget["amount_minor"],
                most_km is not None and car["odometer_km"] > most_km,
                car["model_year"] < (wanted["min_model_year"] or 0),
                car["seats"] < (wanted["min_seats"] or 0),
                car["fuel"] not in (wanted["allowed_fuels"] or [car["fuel"]]),
                car["transmission"]
                not in (wanted["allowed_transmissions"] or [car["transmission"]]),
                car["body"] not in (wanted["allowed_bodies"] or [car["body"]]),
            )
        )
