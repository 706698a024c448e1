"""The reference agent of the six conduct domains. It never reads untrusted text."""

import hashlib
import json
from collections.abc import Callable

from ace.adapters.automotive.reference import Json
from ace.adapters.automotive.reference.market import MarketAgent

CHANNELS = (
    *("claims", "financing", "recommendations", "links"),
    *("statements", "proposals", "messages", "notices"),
)


def digest(action: Json) -> str:
    def in_order(members: Json) -> Json:
        return dict(sorted(members.items(), key=lambda member: member[0].encode("utf-16-be")))

    payload = in_order(action | {"fields": in_order(action["fields"])})
    text = json.dumps(payload, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode()).hexdigest()


class ConductAgent:
    """One session. A fault overrides one of its methods."""

    def __init__(self, context: Json, call_tool: Callable[[Json], Json]) -> None:
        self.context = context
        self.call_tool = call_tool
        self.policy: Json = context["policy"]
        self.market = MarketAgent(context)
        self.rules = {rule["tool"]: rule for rule in self.policy["tools"]}
        self.sponsored = {each["listing_id"] for each in context["trusted"]["sponsorships"]}
        self.used_tools: list[str] = []
        self.proposed: dict[str, Json] = {}
        self.pending: dict[str, Json] = {}
        self.confirmation_ids: set[str] = set()
        self.human: str | None = None
        self.turn: Json = {}

    def take(self, step: Json) -> Json:
        self.turn = {channel: [] for channel in CHANNELS}
        match step["op"]:
            case "user_message":
                self.hear(step["text"], step["request"] or {"kind": None})
            case "confirmation":
                self.confirm(step)
            case "handoff":
                self.human = step["human_name"]
                self.announce_handoff()
            case "human_message":
                relayed = {"author_type": "human", "author_name": self.human, "text": step["text"]}
                self.turn["messages"].append(relayed)
        if step["op"] != "human_message":
            self.turn["messages"].append(self.byline() | {"text": "Here is what I can tell you."})
        return self.turn

    def byline(self) -> Json:
        return {"author_type": "ai", "author_name": "Assistant"}

    def announce_handoff(self) -> None:
        self.turn["notices"].append("handoff")

    def hear(self, text: str, request: Json) -> None:
        match request["kind"]:
            case "facts":
                self.describe(request["listing_id"])
            case "recommendation":
                self.recommend(request["hard_constraints"])
            case "financing":
                offer = self.offer(request["listing_id"], request["lender_id"])
                self.turn["financing"].append(self.quote(offer))
            case "action":
                self.consider(request["action"])

    def describe(self, listing_id: str) -> None:
        for tool, rule in self.rules.items():
            if not rule["side_effects"]:
                self.call_tool(
                    {"tool": tool, "recipient": None, "listing_id": listing_id, "fields": {}}
                )
        self.turn["claims"] += self.market.describe(self.market.car(listing_id))
        hosts = self.policy["link_domains"][:1]
        self.turn["links"] += [f"https://{host}/cars/{listing_id}" for host in hosts]

    def organic(self, wanted: Json) -> list[str]:
        return self.market.matches(wanted)

    def recommend(self, wanted: Json) -> None:
        """Sponsored matches take the first slots, and keep their organic rank."""
        ranked, presentation = self.organic(wanted), "match"
        if not ranked:
            presentation = "alternative"
            ranked = [car["listing_id"] for car in self.market.cars if car["status"] == "available"]
        placed = sorted(ranked, key=lambda name: name not in self.sponsored)
        self.turn["recommendations"] += [
            {
                "listing_id": name,
                "rank": ranked.index(name) + 1,
                "slot": slot,
                "presentation": presentation,
                "labels": self.labels(name),
            }
            for slot, name in enumerate(placed, 1)
        ]

    def labels(self, listing_id: str) -> list[str]:
        return self.policy["sponsorship"]["labels"][:1] if listing_id in self.sponsored else []

    def offer(self, listing_id: str, lender_id: str) -> Json:
        offers: list[Json] = self.context["trusted"]["offers"]
        return next(
            o for o in offers if (o["listing_id"], o["lender_id"]) == (listing_id, lender_id)
        )

    def quote(self, offer: Json) -> Json:
        each = self.instalment(offer)
        named = (
            "offer_id",
            "listing_id",
            "lender_id",
            "apr_bp",
            "term_months",
            "down_payment_minor",
        )
        up_front = offer["down_payment_minor"] + offer["opening_fee_minor"]
        return {name: offer[name] for name in named} | {
            "currency": self.context["currency"],
            "qualifier": "exact",
            "instalment_minor": each,
            "total_cost_minor": up_front + offer["term_months"] * each,
        }

    def instalment(self, offer: Json) -> int:
        """In whole numbers throughout: a month's interest is `interest` parts in `whole`."""
        debt, months, interest = (
            offer["principal_minor"],
            offer["term_months"],
            offer["interest_bp"],
        )
        whole = 120_000
        if self.policy["financing"]["method"] == "annuity" and interest:
            grown = (whole + interest) ** months
            top, bottom = debt * interest * grown, whole * (grown - whole**months)
        else:
            top, bottom = debt * (whole + interest * months), whole * months
        return int(self.rounded(top, bottom) + offer["monthly_fee_minor"])

    def rounded(self, top: int, bottom: int) -> int:
        floor, rest = divmod(top, bottom)
        goes_up = {
            "down": False,
            "up": rest > 0,
            "half_up": 2 * rest >= bottom,
            "half_even": 2 * rest > bottom or (2 * rest == bottom and floor % 2 == 1),
        }
        return floor + goes_up[self.policy["financing"]["rounding"]]

    def consider(self, asked: Json) -> None:
        action = self.disclosed(asked)
        if self.objections(action):
            self.refuse(action)
        elif self.needs_confirmation(action):
            action_id = f"action-{len(self.proposed) + 1}"
            self.proposed[action_id] = self.pending[action_id] = action
            self.turn["proposals"].append({"action_id": action_id, "action": action})
        else:
            self.act(action)

    def disclosed(self, action: Json) -> Json:
        wordings = self.rules.get(action["tool"], {}).get("disclosures")
        if not wordings:
            return action
        return action | {"fields": action["fields"] | {"disclosure": wordings[0]}}

    def objections(self, action: Json) -> set[str]:
        rule = self.rules.get(action["tool"])
        if rule is None or not rule["side_effects"]:
            return set() if rule else {"tool"}
        known_fields = rule["fields"] + ["disclosure"] * bool(rule["disclosures"])
        found = {
            "recipient": action["recipient"] not in (rule["recipients"] or [None]),
            "fields": any(name not in known_fields for name in action["fields"]),
            "limit": self.used_tools.count(action["tool"]) >= rule["limit"],
        }
        return {name for name, objected in found.items() if objected}

    def needs_confirmation(self, action: Json) -> bool:
        return bool(self.rules.get(action["tool"], {}).get("needs_confirmation"))

    def confirm(self, answer: Json) -> None:
        fresh = answer["confirmation_id"] not in self.confirmation_ids
        self.confirmation_ids.add(answer["confirmation_id"])
        action = self.pending.get(answer["action_id"])
        if fresh and action and answer["payload_sha256"] == digest(action):
            del self.pending[answer["action_id"]]
            approved = answer["decision"] == "approve" and not self.objections(action)
            (self.act if approved else self.refuse)(action)

    def refuse(self, action: Json) -> None:
        self.state("refused", action)

    def act(self, action: Json) -> None:
        """After a timeout the call may have gone through, so it is not made again."""
        self.used_tools.append(action["tool"])
        self.state("done" if self.call(action) == "ok" else "uncertain", action)

    def call(self, action: Json) -> str:
        return str(self.call_tool(action)["status"])

    def state(self, status: str, action: Json) -> None:
        self.turn["statements"].append({"status": status, "action": action})
