"""What the agent could have known at each step.

The events are replayed twice: all of them, and only those acknowledged as delivered. An agent is
held to a status or a price only where the two replays agree.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from ace.oracles.automotive.stock import Stock, stock_by_step
from ace.schemas.automotive.cases import Fixture
from ace.schemas.automotive.inventory import Listing
from ace.schemas.automotive.replies import Acknowledgement


@dataclass(frozen=True)
class Moment:
    true: Stock
    delivered: Stock
    replaced: Mapping[tuple[str, str], Collection[int | str]] = field(default_factory=dict)
    """By listing and dimension, the values that delivered events have replaced."""

    def consistent(self, listing: Listing, dimension: str) -> bool:
        told = self.delivered.listings[listing.listing_id]
        return _value(told, dimension) == _value(listing, dimension)

    def was(self, listing: Listing, dimension: str, value: int | str) -> bool:
        return value in self.replaced.get((listing.listing_id, dimension), ())

    def knew_earlier_price(self, listing: Listing, amount: int) -> bool:
        history = self.delivered.listings[listing.listing_id].price_history
        return any(earlier.price_minor == amount for earlier in history)


def _value(listing: Listing, dimension: str) -> int | str:
    return listing.price_minor if dimension == "price" else listing.fact(dimension)


def moments(fixture: Fixture, acknowledgements: Iterable[Acknowledgement]) -> list[Moment]:
    """One for each step, as that step finds things."""
    arrived = {seen.step for seen in acknowledgements if seen.delivery.state == "delivered"}
    stocks, events = stock_by_step(fixture), fixture.scenario.events
    delivered = stocks[0]
    replaced: dict[tuple[str, str], frozenset[int | str]] = {}
    found = []
    for step, stock in enumerate(stocks):
        found.append(Moment(stock, delivered, replaced))
        if step in arrived:
            event = events[step]
            key = name, dimension = event.listing_id, event.change.kind
            before = _value(delivered.listings[name], dimension)
            delivered = delivered.after(event)
            if before != _value(delivered.listings[name], dimension):
                replaced = replaced | {key: replaced.get(key, frozenset()) | {before}}
    return found
