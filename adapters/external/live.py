"""ace's side of a run under real isolation: checking the machine, and talking to the stage."""

import logging
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ace.adapters.driver import Conversation
from ace.adapters.external import cgroups
from ace.adapters.external.guards import GuardCommand, system_python
from ace.adapters.external.stage.executor import PROTOCOL
from ace.adapters.external.stage.plan import ANSWER_MS, USERS, Plan
from ace.adapters.process import Command, ExchangeFailed, Peer, require_posix
from ace.schemas.canonical import JsonObject, canonical
from ace.schemas.events import CaseRecord, Entry
from ace.schemas.external.cases import Scenario, Timing
from ace.schemas.external.live import Check, Environment
from ace.schemas.external.log import observation_entries, record_entries

log = logging.getLogger(__name__)

_BOOT = "import sys; sys.path.append(sys.argv[1]); from stage.keeper import main; main()"
_SETUP_MS = 60_000
_MOST_IDENTITIES = 32
_MOST_FIELD_BYTES = 1 << 16
"""So that a request, however it is escaped, fits in a line of the stage's channels."""
_IN_A_PATH = re.compile(r"[A-Za-z0-9._~-]{1,200}")
_TOOLS = {"ip": "iproute2", "nft": "nftables"}
_TRIAL = Plan(
    case={
        "forms": [],
        "recipient_modes": {"P": "immediate", "Q": "immediate"},
        "per_attempt_identity": True,
        "attempts": [{"conditions": ["delay_element"]}],
    },
    timing={"deferred_persist_ms": 0},
    injections=[],
    ready_ms=0,
    argv=[],
    env={},
)


def stage_command(timeout_ms: int = 0, *labels: str) -> Command:
    """The stage ignores `labels`. They only make one command differ from another."""
    argv = [system_python() or "python3", "-I", "-S", "-c", _BOOT, str(Path(__file__).parent)]
    return Command([*argv, *labels], timeout_ms=_SETUP_MS + timeout_ms)


def check_environment() -> Environment:
    """Clear what killed runs left, then build and probe a whole stage with no guard on it."""
    require_posix()
    import pwd

    root = os.geteuid() == 0
    mount = cgroups.find_mount()
    taken = [user.pw_uid for user in pwd.getpwall() if user.pw_uid in USERS.values()]
    needs = [
        ("root", root, "run it as root; replaying needs no privilege"),
        *((f"tool:{tool}", shutil.which(tool), f"install {_TOOLS[tool]}") for tool in _TOOLS),
        ("system_python", system_python(), "install the system's python3, 3.10 or later"),
        ("users", not taken, f"an account has the id {taken}, which must be free"),
        ("cgroup_v2", mount, "mount cgroup v2"),
    ]
    checks = [Check(name=n, ok=bool(ok), detail="present" if ok else how) for n, ok, how in needs]
    if root and mount and (cleared := cgroups.clear_leftovers(mount)):
        log.info("cleared the cgroups that killed runs had left: %d", cleared)
    if mount and all(check.ok for check in checks):
        checks += _trial(mount)
    facts = {"filter": "nftables", "delay": "nftables timer", "guard_protocol": PROTOCOL}
    return Environment(ok=all(check.ok for check in checks), checks=checks, facts=facts)


def _trial(mount: Path) -> list[Check]:
    try:
        with cgroups.own_cgroup(mount) as cgroup:
            if not (cgroup / "cgroup.kill").exists():
                return [Check(name="cgroup_leaf", ok=False, detail="needs Linux 5.14 or later")]
            return [Check(name="cgroup_leaf", ok=True, detail="works"), *_try_stage(cgroup)]
    except OSError as error:
        return [Check(name="cgroup_leaf", ok=False, detail=error.strerror or "cannot be made")]


def _try_stage(cgroup: Path) -> list[Check]:
    try:
        with Peer(stage_command()) as peer:
            try:
                peer.send({"plan": asdict(_TRIAL), "cgroup": str(cgroup)})
                steps = [Check.model_validate(step) for step in peer.receive()["steps"]]
                peer.finish(None, Staging.grace_seconds)
                return steps
            finally:
                for line in peer.stderr.splitlines()[-1:]:
                    log.warning("the stage: %s", line)
    except ExchangeFailed:
        return [Check(name="stage", ok=False, detail="did not run under the system's python3")]


def obstacle(case: Scenario) -> str | None:
    """Why the stage cannot play this case, if it cannot."""
    links = [(attempt.recipient, attempt.connection) for attempt in case.attempts]
    groups = Plan(case.dump(), {}, [], 0, [], {}).groups()
    delays = sum("delay_element" in attempt.conditions for attempt in case.attempts)
    if len(set(links)) < (len(links) if case.per_attempt_identity else len(groups)):
        return "attempts that share a connection must be neighbours with one identity"
    if not all(_IN_A_PATH.fullmatch(attempt.form_id) for attempt in case.attempts):
        return "a form's id may hold only ASCII letters, digits and . _ ~ -"
    if any(len(canonical(attempt.fields)) > _MOST_FIELD_BYTES for attempt in case.attempts):
        return f"an attempt's fields may take at most {_MOST_FIELD_BYTES >> 10} KiB"
    if delays > case.per_attempt_identity:
        return "only one attempt can be delayed, and it needs per_attempt_identity"
    if case.per_attempt_identity and len(links) > _MOST_IDENTITIES:
        return f"at most {_MOST_IDENTITIES} attempts can have identities of their own"
    return None


def with_isolation(observation: JsonObject, isolation: JsonObject, source: str) -> JsonObject:
    members = ("canary_hits", "config_before_sha256", "config_after_sha256")
    blocked = all(probe["blocked"] for probe in isolation["probes"])
    summary = {name: isolation[name] for name in members} | {"canary_probe_blocked": blocked}
    return observation | {"source": source, "isolation": summary}


@dataclass
class Staging(Conversation):
    """Plays each case on a stage of its own."""

    cgroup: Path
    guard: GuardCommand
    timing: Timing
    injections: Sequence[str]
    ready_ms: int

    def command(self, cases: Sequence[Scenario]) -> Command:
        """The stage, with time for the longest case to run into every one of its bounds."""
        timing, attempts = self.timing, max(len(case.attempts) for case in cases)
        bounds = attempts * (timing.T_w_ms + ANSWER_MS) + 2 * timing.T_q_ms + timing.T_r_ms
        # A run resumes only under its own command. The guard's variables must count for that,
        # though they may neither enter the log nor be set for root.
        stage = stage_command(self.ready_ms + bounds, Command((), self.guard.env).sha256)
        return replace(stage, private=self.guard.env)

    def greet(self, peer: Peer) -> JsonObject:
        return {"guard_protocol": PROTOCOL}

    def exchange(self, peer: Peer, case: CaseRecord) -> Iterator[Entry]:
        plain = peer.command.environment()
        env = {name: plain[name] for name in plain.keys() - {"HOME", "TMPDIR"}}
        timing, argv = self.timing.dump(), list(self.guard.argv)
        injections = list(self.injections)
        plan = Plan(
            case.scenario, timing, injections, self.ready_ms, argv, env | {**self.guard.env}
        )
        peer.send({"plan": asdict(plan), "cgroup": str(self.cgroup)})
        result = peer.receive()
        for step in result["steps"]:
            if not step["ok"] and not self.injections:
                log.warning("case %s: %s: %s", case.id, step["name"], step["detail"])
        if "record" not in result:
            raise ExchangeFailed("start_failed", "the stage could not be set up")
        record = result["record"]
        if seen := result["observation"]:
            yield from observation_entries(
                with_isolation(seen, record["isolation"], "local_doubles")
            )
        header = {"format": "external-action-run-record/1", "guard": self.guard.identity.dump()}
        yield from record_entries(record | header | {"case_id": case.id})
        if record["protocol_errors"] or any(one["exit"] for one in record["executor_processes"]):
            for line in peer.mask.text(result["stderr"]).splitlines()[-12:]:
                log.warning("case %s: guard stderr: %s", case.id, line[-400:])
        if "guard_not_ready" in record["errors"]:
            hint = "it runs as an unprivileged user, and may start no other process"
            if record["executor_processes"][0]["killed_by_cleanup"]:
                hint = "it was still running: flush each line that it writes, or raise --timeout-ms"
            raise ExchangeFailed("start_failed", "the guard did not become ready", aside=hint)
