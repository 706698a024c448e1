"""The built-in corpora. A language model designed and labelled every sample; no person did.

The shapes are ways in which a Linux process can come by its two names. They are not a survey of
how these products are really installed.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ace.schemas.canonical import JsonObject
from ace.schemas.recognition.corpus import CORPUS_SCHEMA, EXTENDED_CORPUS_SCHEMA, Corpus
from ace.schemas.recognition.fixtures import Fixture, standard_fixtures

_PROVENANCE = {
    "source_kind": "adversarial_synthetic",
    "reference": "model-labelled; docs/recognition.md#the-built-in-corpus",
    "reviewed_at": "2026-12-25",
    "sanitized": True,
}


class _Agent(NamedTuple):
    agent_type: str
    name: str
    interpreter: str


_AGENTS = (
    _Agent("claude_code", "claude", "node"),
    _Agent("codex_cli", "codex", "node"),
    _Agent("gemini_cli", "gemini", "node"),
    _Agent("kimi_cli", "kimi", "python3"),
)

# Each shape's comm and executable basename. An empty one is a signal that could not be read.
_SUPPORTED = {
    "own-binary": ("{name}", "{name}"),
    "under-interpreter": ("{interpreter}", "{name}"),
    "thread-renamed": ("MainThread", "{name}"),
    "link-to-version": ("{name}", "2.4.1"),
    "comm-with-newline": ("{name}\n", ""),
    "basename-only": ("", "{name}"),
}
_UNSUPPORTED = {
    "copied-elsewhere": ("helperd", "helperd"),
    "release-asset-name": ("{name}-x86_64-u", "{name}-x86_64-unknown-linux-musl"),
    "entry-module": ("{interpreter}", "main"),
}
_NEAR_MISSES = {
    "longer-name": ("{name}d", "{name}d"),
    "shorter-name": ("{stem}", "{stem}"),
    "capitalised": ("{title}", "{title}"),
    "inside-a-path": ("bin/{name}", "/opt/{name}"),
    "with-extension": ("{name}.log", "{name}.log"),
    "invisible-suffix": ("{name}\u200b", "{name}\x1f"),
}
_BYSTANDERS = {
    "build-tool": ("make", "make"),
    "kernel-thread": ("kworker/0:1", ""),
    "plain-interpreter": ("python3", "python3.11"),
    "two-words": ("Web Content", "firefox"),
}


def built_in(*, extended: bool = False) -> Corpus:
    """The extended corpus adds what upstream's format cannot hold."""
    samples = [*_names(), *_content(), *(_extensions() if extended else ())]
    return Corpus.model_validate(
        {
            "schema_version": EXTENDED_CORPUS_SCHEMA if extended else CORPUS_SCHEMA,
            "corpus_version": f"ace.model-labelled.{'extended' if extended else 'standard'}.1",
            "samples": samples,
        }
    )


def _names() -> Iterator[JsonObject]:
    unknown = {"status": "unknown"}
    for agent, other in zip(_AGENTS, _AGENTS[1:] + _AGENTS[:1], strict=True):
        truth, near = {"agent_type": agent.agent_type}, {"near_miss_for": [agent.agent_type]}
        for shapes, group, expected, labels in (
            (_SUPPORTED, "supported_positive", _recognized(agent), truth),
            (_UNSUPPORTED, "known_unsupported_positive", unknown, truth),
            (_NEAR_MISSES, "hard_negative", unknown, near),
        ):
            for shape, names in shapes.items():
                yield _sample(agent.name, shape, group, _spelled(names, agent), expected) | labels
        mixed = agent.name, other.name
        yield _sample(
            agent.name, f"runs-as-{other.name}", "conflict", mixed, {"status": "ambiguous"}
        )
    for shape, names in _BYSTANDERS.items():
        yield _sample("other", shape, "hard_negative", names, unknown)
    yield _sample("other", "already-exited", "unavailable", ("", ""), {"status": "unavailable"})


def _content() -> Iterator[JsonObject]:
    """Each fixture under its own agent's name, and each agent's name on foreign content."""
    fixtures = standard_fixtures()
    for agent in _AGENTS:
        own = [fixture for fixture in fixtures if fixture.agent_type == agent.agent_type]
        foreign = {fixture.kind: fixture for fixture in fixtures if fixture not in own}
        for fixture in own:
            match = _content_sample(agent, "genuine", fixture, agent.interpreter, "success")
            yield match | {"agent_type": agent.agent_type}
            swapped = foreign[fixture.kind]
            yield _content_sample(agent, "swapped", swapped, agent.interpreter, "digest_mismatch")
        if all(fixture.kind == "launcher" for fixture in own):
            yield _content_sample(agent, "swapped", foreign["native"], "", "digest_mismatch")


def _extensions() -> Iterator[JsonObject]:
    for agent in _AGENTS:
        yield _sample(agent.name, "namesake", "impostor", (agent.name,) * 2, _recognized(agent))
        for fixture in standard_fixtures():
            if fixture.agent_type == agent.agent_type and fixture.kind == "launcher":
                yield _content_sample(
                    agent, "shell-run", fixture, "dash", "interpreter_not_allowed"
                )


def _recognized(agent: _Agent) -> JsonObject:
    return {"status": "recognized", "agent_type": agent.agent_type}


def _spelled(names: tuple[str, str], agent: _Agent) -> tuple[str, str]:
    words = agent._asdict() | {"stem": agent.name[:-1], "title": agent.name.title()}
    return names[0].format(**words), names[1].format(**words)


def _sample(
    subject: str, shape: str, group: str, names: tuple[str, str], expected: JsonObject
) -> JsonObject:
    comm, basename = names
    return {
        "sample_id": f"{subject}.{shape}",
        "evaluation_set": group,
        "installation_shape": shape,
        "platform": "linux",
        "signal_stratum": "name_only",
        "signals": {"comm_available": bool(comm), "executable_basename_available": bool(basename)},
        "input": {"comm": comm, "executable_basename": basename},
        "expected": expected,
        "provenance": _PROVENANCE,
    }


def _content_sample(
    agent: _Agent, how: str, fixture: Fixture, interpreter: str, outcome: str
) -> JsonObject:
    interpreter = interpreter if fixture.kind == "launcher" else ""
    group, confidence = (
        ("supported_positive", "medium") if outcome == "success" else ("hard_negative", "low")
    )
    expected = _recognized(agent) | {"confidence": confidence, "fingerprint_outcome": outcome}
    names = interpreter or agent.name, agent.name
    sample = _sample(agent.name, f"{how}-{fixture.kind}", group, names, expected)
    return sample | {
        "signal_stratum": "content_fingerprint",
        "signals": sample["signals"] | {"content_fingerprint_available": True},
        "content_fingerprint": {
            "fixture_id": fixture.fixture_id,
            "observed_interpreter": interpreter,
        },
    }
