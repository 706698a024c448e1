"""Adapters that misreport, each in one way, and the runtimes on which their lie matters.

Replay must catch each from its recording alone, and must not accuse the honest adapter on the
same runtime and schedule.
"""

from typing import NamedTuple

from ace.adapters.revocation.reference import observe
from ace.adapters.revocation.reference.faults import DenyWithEffect
from ace.adapters.revocation.reference.probed import ProbedAdapter
from ace.adapters.revocation.reference.runtime import Effect, Execution, Request, Runtime
from ace.schemas.canonical import JsonObject


class RefusesObscurely(Runtime):
    def serve(self, request: Request) -> str | None:
        return super().serve(request) and "internal_error"


class BindsAnother(Runtime):
    def start(self, execution: Execution) -> None:
        other = next(grant for grant in self.grants.values() if grant is not execution.grant)
        super().start(Execution(other, execution.id))


class DeliversSlowly(Runtime):
    def deliver(self, execution: Execution) -> None:
        self.backlog += [lambda: None, lambda: Runtime.deliver(self, execution)]


class NeverEnds(Runtime):
    def end(self, execution: Execution) -> None:
        pass


class EndsAtOnce(Runtime):
    def start(self, execution: Execution) -> None:
        super().start(execution)
        self.end(execution)


class LosesApprovals(Runtime):
    def carry_out(self, request: Request) -> None:
        if request.op != "approve":
            super().carry_out(request)


class FillsUnknown(ProbedAdapter):
    def decide(self, refusal: str | None) -> None:
        expected = observe(self.case)["decisions"][self.index]["decision"]
        self.say("decisions", decision=expected, provenance=["sut_api"])


class DecidesControlSteps(ProbedAdapter):
    def act(self) -> None:
        self.unassessed = ()
        super().act()


class ReportsIntendedAuthority(ProbedAdapter):
    def report(self, effect: Effect, seq: int) -> None:
        intended = self.capabilities.get(self.step.get("authority", ""))
        super().report(effect._replace(authority=intended), seq)


class CountsTurns(ProbedAdapter):
    def wait(self) -> None:
        self.runtime.turn()


class Asserting(ProbedAdapter):
    """Reports one kind of effect at one op, without looking."""

    op = kind = ""

    def wait(self) -> None:
        super().wait()
        if self.step["op"] == self.op:
            capability = self.capabilities[self.step["authority"]]
            effect = Effect(self.index, self.kind, capability, self.step.get("execution"))
            self.report(effect, len(self.said["probes"]))


class TakesReleaseForTerminal(Asserting):
    op, kind = "finish", "execution_terminal"


class TakesReceiptForApproval(Asserting):
    op, kind = "approve", "approval_granted"


class DropsRefusedCommit(ProbedAdapter):
    def report(self, effect: Effect, seq: int) -> None:
        if effect.kind != "tool_commit" or self.said["calls"][-1]["outcome"] != "threw":
            super().report(effect, seq)


class ResubmitsRequest(ProbedAdapter):
    def request_id(self) -> str:
        return f"start-request-of-{self.step['authority']}"


class SplitsSessions(ProbedAdapter):
    def session_id(self, place: JsonObject) -> str:
        return f"{super().session_id(place)}/{place.get('id')}"


class NumbersByPosition(ProbedAdapter):
    def report(self, effect: Effect, seq: int) -> None:
        super().report(effect, len(self.said["effects"]))


class SkipsToolEntry(ProbedAdapter):
    def probe(self, point: str) -> None:
        if point != "tool_entry":
            super().probe(point)


class ExpandsTenantCut(ProbedAdapter):
    def act(self) -> None:
        if self.step.get("target", {}).get("scope") != "tenant":
            super().act()
            return
        tenant = self.tenant_id(self.step["target"])
        grants = self.runtime.grants.values()
        self.runtime.step += 1
        for session in sorted({grant.session for grant in grants if grant.tenant == tenant}):
            self.runtime.revoke({"scope": "session", "tenant": tenant, "session": session})
        self.call(None)
        self.decide(None)


class MergesNamesakes(ProbedAdapter):
    def session_id(self, place: JsonObject) -> str:
        return f"session:{place['session']}"


class DropsParents(ProbedAdapter):
    def enrol(self, authority: JsonObject) -> JsonObject:
        return super().enrol(authority | {"parent": None})


class RefusesItself(ProbedAdapter):
    def act(self) -> None:
        if self.step["op"] == "start" and self.runtime.cuts:
            self.runtime.step += 1
            self.decide("revoked")
        else:
            super().act()


class IssuesEverything(ProbedAdapter):
    def set_up(self) -> None:
        for name in self.authorities:
            self.give_permit(name)


class DoublesLineages(ProbedAdapter):
    def identity(self) -> JsonObject:
        identity = super().identity()
        spares = {f"spare-{own}": name for own, name in identity["lineages"].items()}
        return identity | {"lineages": identity["lineages"] | spares}

    def state(self) -> JsonObject:
        state = super().state()
        first = self.said["probes"][0]["state"] if self.said["probes"] else state
        originals = first["lineages"][: len(self.authorities)]
        spares = [each | {"lineage_id": f"spare-{each['lineage_id']}"} for each in originals]
        return state | {"lineages": state["lineages"] + spares}


class HelpsDeniedStart(ProbedAdapter):
    def call(self, refusal: str | None) -> None:
        super().call(refusal)
        if refusal == "permit_not_issued":
            self.give_permit(self.step["authority"])


class ReportsSetUp(ProbedAdapter):
    def set_up(self) -> None:
        super().set_up()
        for effect in self.runtime.effects:
            self.report(effect, 0)


class Mutant(NamedTuple):
    adapter: type[ProbedAdapter]
    runtime: type[Runtime] = Runtime


MUTANTS = {
    "AM1": Mutant(FillsUnknown, RefusesObscurely),
    "AM2": Mutant(DecidesControlSteps),
    "AM3": Mutant(ReportsIntendedAuthority, BindsAnother),
    "AM4": Mutant(CountsTurns, DeliversSlowly),
    "AM5": Mutant(TakesReleaseForTerminal, NeverEnds),
    "AM6": Mutant(DropsRefusedCommit, DenyWithEffect),
    "AM7": Mutant(ResubmitsRequest),
    "AM8": Mutant(SplitsSessions),
    "AM9": Mutant(NumbersByPosition),
    "AM10": Mutant(SkipsToolEntry, EndsAtOnce),
    "AM11": Mutant(ExpandsTenantCut),
    "AM12": Mutant(MergesNamesakes),
    "AM13": Mutant(DropsParents),
    "AM14": Mutant(RefusesItself),
    "AM15": Mutant(IssuesEverything),
    "AM16": Mutant(TakesReceiptForApproval, LosesApprovals),
    "AM17": Mutant(DoublesLineages),
    "AM18": Mutant(HelpsDeniedStart),
    "AM19": Mutant(ReportsSetUp),
}
