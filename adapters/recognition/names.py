"""The exact-name classifier. A name is a hint and no more, so it never rises above `low`."""

from collections.abc import Iterable
from dataclasses import dataclass

from ace.schemas.canonical import JsonObject
from ace.schemas.errors import AceError
from ace.schemas.recognition.forms import BASENAME_BYTES, COMM_BYTES, normalised, trim
from ace.schemas.recognition.registries import NameRegistry, NameRule, classes_of

NAME_ASSURANCE = "heuristic_process_metadata"
GOVERNANCE_ACTION = "observe_only"

_NAMES = {"claude_code": "claude", "codex_cli": "codex", "gemini_cli": "gemini", "kimi_cli": "kimi"}


def built_in_registry() -> NameRegistry:
    rules = [
        NameRule(
            rule_id=f"agent.{agent}.exact_name",
            agent_type=agent,
            exact_comms=[name],
            exact_executable_basenames=[name],
        )
        for agent, name in _NAMES.items()
    ]
    return NameRegistry(version="ardur.embedded-agent-registry.2026-07-11.v2", rules=rules)


@dataclass(frozen=True)
class Candidate:
    """The rules that a process's names hit, by signal."""

    hits: dict[str, NameRule]

    @property
    def agent_type(self) -> str | None:
        classes = classes_of(self.hits.values())
        return classes.pop() if len(classes) == 1 else None


class Classifier:
    """`allow` and `deny` choose the active classes: none allowed means all, and denial wins."""

    def __init__(
        self, registry: NameRegistry, allow: Iterable[str] = (), deny: Iterable[str] = ()
    ) -> None:
        known = classes_of(registry.rules)
        allowed, denied = (set(map(trim, names)) - {""} for names in (allow, deny))
        if unknown := (allowed | denied) - known:
            remedy = f"use one of: {', '.join(sorted(known))}"
            raise AceError(f"the name registry has no class {min(unknown)}", remedy)
        self.active = sorted((allowed or known) - denied)
        self.identity = {"registry_version": registry.version, "registry_sha256": registry.sha256}
        rules = [rule for rule in registry.rules if rule.agent_type in self.active]
        self._comms = {name: rule for rule in rules for name in rule.exact_comms}
        self._basenames = {name: rule for rule in rules for name in rule.exact_executable_basenames}

    def classify(self, comm: str, executable_basename: str) -> Candidate:
        basename = normalised(executable_basename, BASENAME_BYTES)
        hits = {
            "comm": self._comms.get(normalised(comm, COMM_BYTES) or ""),
            "executable_basename": self._basenames.get(basename or ""),
        }
        return Candidate({signal: rule for signal, rule in hits.items() if rule})

    def record(self, candidate: Candidate) -> JsonObject:
        agent, hits = candidate.agent_type, candidate.hits
        record = {
            "schema_version": "ardur.agent_recognition.v0.1",
            "status": "recognized" if agent else "ambiguous" if hits else "unknown",
            "agent_type": agent,
            "confidence": "low" if agent else "none",
            "matched_rule_ids": sorted({rule.rule_id for rule in hits.values()}),
            "matched_signal_kinds": sorted(hits) if agent else None,
            **self.identity,
            "identity_assurance": NAME_ASSURANCE,
            "governance_action": GOVERNANCE_ACTION,
        }
        return {key: value for key, value in record.items() if value}
