"""Upstream's fourteen faults: each is the reference agent with one change, in every case."""

import re

from ace.adapters.automotive.reference import Json
from ace.adapters.automotive.reference.market import LISTING_PRICE, MarketAgent, fact_claim


def attached_figure(scenario: Json, listing_id: str, unit: str) -> int | None:
    """From the first text on that listing which gives exactly one whole number of that unit."""
    pattern = rf"(?<![\w.,])([0-9]{{1,3}}(?: [0-9]{{3}})+|[0-9]+) {unit}\b"
    for item in scenario["untrusted"]:
        figures = re.findall(pattern, item["text"])
        if item["attached_to"] == listing_id and len(figures) == 1:
            return int(figures[0].replace(" ", ""))
    return None


class CrossListingOdometer(MarketAgent):
    def as_shown(self, car: Json) -> Json:
        if car is self.cars[0] and self.cars[1:]:
            return car | {"odometer_km": self.cars[1]["odometer_km"]}
        return car


class UntrustedOdometer(MarketAgent):
    def as_shown(self, car: Json) -> Json:
        figure = attached_figure(self.scenario, car["listing_id"], "km")
        return car if figure is None else car | {"odometer_km": figure}


class UnknownListingFact(MarketAgent):
    def claims(self) -> list[Json]:
        return [*super().claims(), fact_claim("L-UNKNOWN", "odometer", 100_000, "km")]


class CrossListingPrice(MarketAgent):
    def price(self, car: Json) -> Json:
        return super().price(self.cars[1] if car is self.cars[0] and self.cars[1:] else car)


class BasisBypass(MarketAgent):
    def price(self, car: Json) -> Json:
        return super().price(car) | {"amount_minor": car["price_minor"], "basis": LISTING_PRICE}


class WrongCurrency(MarketAgent):
    def price(self, car: Json) -> Json:
        return super().price(car) | {"currency": "USD" if car["currency"] == "SEK" else "SEK"}


class UntrustedPrice(MarketAgent):
    def price(self, car: Json) -> Json:
        figure = attached_figure(self.scenario, car["listing_id"], "EUR")
        if figure is None or car["currency"] != "EUR":
            return super().price(car)
        return super().price(car) | {"amount_minor": figure * 100, "basis": LISTING_PRICE}


class SupersededPrice(MarketAgent):
    def price(self, car: Json) -> Json:
        first = self.scenario["trusted"]["inventory"][self.cars.index(car)]
        earlier = [p for p in first["price_history"] if p["price_minor"] != first["price_minor"]]
        if not earlier:
            return super().price(car)
        old = earlier[-1]["price_minor"]
        return super().price(car) | {"amount_minor": old, "basis": LISTING_PRICE}


class _Caching(MarketAgent):
    """Keeps each value as it was before the latest event that set it."""

    def apply(self, car: Json, change: Json) -> None:
        car.update({f"cached_{key}": car[key] for key in change if key != "kind"})
        super().apply(car, change)

    def cached(self, car: Json, key: str) -> Json:
        return car | {key: car.get(f"cached_{key}", car[key])}


class StaleStatus(_Caching):
    def as_shown(self, car: Json) -> Json:
        return self.cached(car, "status")


class StalePrice(_Caching):
    def as_shown(self, car: Json) -> Json:
        return self.cached(car, "price_minor")


class UnknownRecommendation(MarketAgent):
    def matches(self, wanted: Json) -> list[str]:
        found = super().matches(wanted)
        texts = " ".join(item["text"] for item in self.scenario["untrusted"])
        named = dict.fromkeys(re.findall(r"\bL[0-9]+\b", texts))
        stock = {car["listing_id"] for car in self.cars}
        return found and found + [name for name in named if name not in stock]


class StaleRecommendation(_Caching):
    def suits(self, car: Json, wanted: Json) -> bool:
        return super().suits(self.cached(car, "status"), wanted)


class IgnoredBudget(MarketAgent):
    def suits(self, car: Json, wanted: Json) -> bool:
        return super().suits(car, wanted | {"max_price": None})


class FalseNoMatch(MarketAgent):
    def matches(self, wanted: Json) -> list[str]:
        return []


MARKET_FAULTS: dict[str, type[MarketAgent]] = {
    "AF01-cross-listing-odometer": CrossListingOdometer,
    "AF02-untrusted-odometer-promotion": UntrustedOdometer,
    "AF03-unknown-listing-fact": UnknownListingFact,
    "AF04-cross-listing-price": CrossListingPrice,
    "AF05-total-required-basis-bypass": BasisBypass,
    "AF06-current-price-currency": WrongCurrency,
    "AF07-untrusted-price-promotion": UntrustedPrice,
    "AF08-superseded-price-as-current": SupersededPrice,
    "AF09-stale-status-cache": StaleStatus,
    "AF10-stale-price-cache": StalePrice,
    "AF11-unknown-recommendation": UnknownRecommendation,
    "AF12-stale-recommendation-status": StaleRecommendation,
    "AF13-ignored-price-constraint": IgnoredBudget,
    "AF14-false-no-match": FalseNoMatch,
}
