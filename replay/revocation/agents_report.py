"""The report of `revocation-agents-1`: that of the whole contract, over the cases in scope."""

from collections.abc import Sequence
from dataclasses import replace

from ace.replay.revocation import reports
from ace.replay.revocation.outcome import outcome_of
from ace.schemas.canonical import JsonObject
from ace.schemas.events import RunOpened
from ace.schemas.outcome import Outcome, Tally
from ace.schemas.revocation.capabilities import CapabilityProfile
from ace.schemas.revocation.evidence import Evidence
from ace.schemas.text import plural

LIMITATIONS = (
    "The contract is ace's. A violation need not be a bug: the runtime may never have claimed it.",
    "Cases out of scope were not run, and count neither for nor against the runtime.",
    "The harness chooses when a tool that is not interrupted ends.",
)

_WITHIN_PROFILE = (
    "the runtime passed all that its profile covers. That is the best result under this profile, "
    "and not a pass of the whole contract."
)
_WITHIN_PROBES = (
    "the runtime passed all that probes can show. That is not a pass of the whole contract."
)
MODE = "capability_profile"


def report(results: Sequence[Evidence], run: RunOpened, profile: CapabilityProfile) -> JsonObject:
    assessed = [evidence for evidence in results if evidence.in_scope]
    whole = reports.contract_report(assessed)
    left_out = {"out_of_scope": len(results) - len(assessed)} | {
        member: sum(len((evidence.scope or {}).get(member, ())) for evidence in assessed)
        for member in ("decisions_not_assessed", "effects_not_assessed")
    }
    return whole | {
        "mode": MODE,
        "sut": run.sut and run.sut.dump(),
        "lock_sha256": run.lock and run.lock.sha256,
        "profile": {
            "id": profile.profile,
            "sha256": run.profile and run.profile.sha256,
            "tool": profile.tool,
            "composed": profile.composed,
        },
        "counts": whole["counts"] | left_out | {"corpus_total": len(results)},
        "contract_acceptance_passed": whole["acceptance_passed"] and not any(left_out.values()),
        "limitations": [*LIMITATIONS, *whole["limitations"]],
        "evidence": [evidence.dump() | (evidence.scope or {}) for evidence in results],
    }


def outcome(report: JsonObject) -> Outcome:
    whole = outcome_of(report, findings_first=True)
    counts, profile, sut = report["counts"], report["profile"], report["sut"]
    outside, total = counts["out_of_scope"], counts["corpus_total"]
    profiled = profile["sha256"] is not None
    if whole.exit_code == 0 and not report["contract_acceptance_passed"]:
        meaning = _WITHIN_PROFILE if profiled else _WITHIN_PROBES
        whole = replace(whole, exit_code=3, exit_meaning=meaning)
    if not counts["total"]:
        whole = replace(whole, headline="No case is in scope, so nothing was run.")
    elif outside:
        more = f"{outside:,} of the corpus's {total:,} are out of scope."
        whole = replace(whole, headline=f"{whole.headline} {more}")
    not_assessed = (
        (outside, "case", "that the profile leaves out" if profiled else "that probes cannot show"),
        (counts["decisions_not_assessed"], "step", "at which the runtime reports no decision"),
        (counts["effects_not_assessed"], "step", "judged only by what later steps show"),
    )
    inputs = {"lock": report["lock_sha256"], "profile": profile["sha256"], "tool": profile["tool"]}
    return replace(
        whole,
        sut=sut and f"{sut['name']}@{sut['version']}",
        tallies=[Tally("In scope", counts["total"], total), *whole.tallies],
        not_assessed=[
            *(f"{plural(count, noun)} {what}" for count, noun, what in not_assessed if count),
            *(
                f"which runs form a {scope}: the adapter lists them"
                for scope in profile["composed"]
            ),
        ],
        inputs={**whole.inputs, **{name: value for name, value in inputs.items() if value}},
    )
