"""What the explorer sees of a system: its controls, its points and its trials."""

import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Self

from ace.adapters.calls.explore.target import Attempt, Control, Point, Trial
from ace.adapters.calls.targets.system.batch import Batch, Known, Made, Stopped
from ace.adapters.calls.targets.system.company import cut_in_company, is_workers, revoke_in_backlog
from ace.adapters.calls.targets.system.crashes import Crashes
from ace.adapters.calls.targets.system.file import SystemFile
from ace.adapters.calls.targets.system.points import places
from ace.adapters.calls.targets.system.races import Races
from ace.adapters.calls.targets.system.recovery import Recoveries
from ace.adapters.calls.targets.system.second_faults import SecondFaults
from ace.adapters.calls.targets.system.services import START_SECONDS
from ace.adapters.calls.targets.system.stage import Stage
from ace.adapters.calls.targets.system.traffic import REPEATS, WORKERS, Run, Spot
from ace.adapters.process import require_posix
from ace.schemas.calls.sweep import FAULTS, Fault, FaultName, Subject, Unseen
from ace.schemas.canonical import JsonObject
from ace.schemas.errors import AceError

LATE = 0.03
"""No control ends sooner than this after its last message."""
CRASHES: frozenset[FaultName] = frozenset({"crash", "revoke_crash"})
PROMPT = 0.03
"""A run with no longer pause than this was not waiting for a worker's next poll."""


class SystemTarget:
    width = 10_000
    """All at once, so that one crash and one wait serve them all."""

    def __init__(self, file: SystemFile, allowed: Collection[str], timeout_ms: int) -> None:
        require_posix()
        self._stage, self._system = Stage(file, allowed, timeout_ms / 1000), file.system
        self.subject = Subject(
            name=file.name,
            effect=file.system.effect,
            timeout_ms=timeout_ms,
            details={"allowed_hosts": sorted(allowed)} if allowed else {},
        )
        self.expected_effects = file.system.expected_effects if file.system.once else None
        self._known: Known | None = None
        self._witness: Run | None = None
        self._was_watched = self._is_outdated = False
        """Whether a control was watched for longer, and whether that showed more than the first."""
        self._room: dict[str, int] = {}
        self._refusals: dict[Point, bool] = {}
        self._not_raced: set[str] = set()
        self._counted: dict[tuple[Fault, Point], tuple[int, float]] = {}
        """The highest count of each case, and how long after its fault that was read."""

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._stage.open(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def faults(self) -> Sequence[Fault]:
        system = self._system
        supported = {
            "revoke": system.steps.revoke,
            "revoke_crash": system.steps.revoke and system.services,
            "twice": system.once,
            "cut": system.once and system.wires,
            "crash": system.once and system.services,
            "stall": system.once and system.wires and system.stall_ms,
        }
        return [FAULTS[name] for name, applies in supported.items() if applies]

    def control(self, watch: float) -> Control:
        stage, known = self._stage, self._known
        if not known:
            warmed_at = self._warm_up()
            earlier = self._undisturbed(0, careful=True)
            # A poll may have come just in time, and a heartbeat after it looks like the run's own.
            unexplained = any(it.guessed and it.role == WORKERS for it in earlier.visits.copy())
            if unexplained or stage.silence > PROMPT:
                # Two effects in a row are at least one poll apart.
                self._idle(1.2 * ((earlier.began or 0) + earlier.effects[0] - warmed_at))
            if message := earlier.effect_message:
                stage.traffic.effect_message = message.wire, message.label
            stage.traffic.usual = dict(earlier.visits)
            run = self._undisturbed(watch)
            stage.revive()  # A service may have ended that the run does not need.
            self._check_wires()
            return self._learn(earlier, run)
        if self._is_outdated:
            self._is_outdated, self._known = False, None
            return self._learn(self._undisturbed(watch), self._undisturbed(watch))
        # The batch has watched a run for long already. A closing control has to be a new one.
        witness = None if self._was_watched else self._witness
        run = witness or self._undisturbed(watch, is_closing=self._was_watched)
        if not self._was_watched:
            self._was_watched = True
            late = any(_has_late_messages(it, known) for it in (known.run, run))
            self._is_outdated = late or len(run.effects) > known.effects
        points, limits = list(known.places), self._limits(known)
        return Control(points, run.effects[:], True, limits=limits, outdated=self._is_outdated)

    def attempt(self, attempts: Sequence[Attempt]) -> Iterator[tuple[Attempt, Trial]]:
        assert self._known
        batch, first = Batch(self._stage, self._known), attempts[0]
        recoveries, second_faults = Recoveries(batch), SecondFaults(batch)
        races, stopped = Races(batch, self._refusals), Trial(error=Unseen(code="stopped_working"))
        try:
            for made in self._inject(batch, attempts, second_faults):
                yield made.attempt, Trial(reached=made.reached)
            if attempts[1:] or (first.fault.name == "revoke" and not batch.has_failed()):
                races.run()
                recoveries.race_early()
            races.side_by_side()
            second_faults.inject_late()
        except Stopped:
            yield from ((it, stopped) for it in attempts)
            recoveries = Recoveries(batch)
        self._watch(batch, first)
        try:
            recoveries.race_late()
        except Stopped:
            yield from ((it, stopped) for it in attempts)
        self._not_raced |= recoveries.left()
        self._witness = None if first.alone else batch.witness or self._witness
        failed = set[Attempt]()
        evidence: JsonObject = (
            {"alone": True} if first.alone and "crash" in first.fault.name else {}
        )
        for made in sorted(batch.made, key=lambda it: (it.only_if_failed, it.run.jolted)):
            fails = made.exceeds(self._known.effects)
            if made.only_if_failed and (made.attempt in failed or not fails):
                continue
            failed |= {made.attempt} if fails else set()
            if not first.alone and made.before != len(made.run.effects):
                case = made.attempt.fault, made.attempt.point
                seen = len(made.run.effects), time.monotonic() - made.faulted_at
                self._counted[case] = max(seen, self._counted.get(case, seen))
            shared = frozenset() if first.alone else _other_causes(made)
            late = {"late_s": seconds} if (seconds := batch.lateness(made)) else {}
            yield made.attempt, replace(made.trial(), evidence=evidence | late, shared=shared)

    def _watch(self, batch: Batch, first: Attempt) -> None:
        """A repeat is watched as long as the failure took to show, or until it shows."""
        case = first.fault, first.point
        most, after = self._counted.get(case, (0, 0)) if first.alone else (0, 0)

        def has_repeated(made: Made) -> bool:
            return self._stage.count(made.run) >= most and made.exceeds(batch.known.effects)

        batch.watch(
            lambda: bool(most) and any(map(has_repeated, batch.made)),
            min(after, self._stage.timeout),
        )

    def _inject(
        self, batch: Batch, attempts: Sequence[Attempt], second_faults: SecondFaults
    ) -> Iterator[Made]:
        def of(*names: str) -> list[Attempt]:
            return [attempt for attempt in attempts if attempt.fault.name in names]

        def has_acted(attempt: Attempt) -> bool:
            return batch.known.acts(batch.known.places[attempt.point], "reply")

        for attempt in of("revoke"):
            place = batch.known.places[attempt.point]
            if is_workers(batch, attempt.point) and batch.known.acts(place):
                revoke_in_backlog(batch, attempt)
        # A retry that is stored, with a long back-off, has all the sweep's time to come.
        for attempt in filter(has_acted, of("cut")) if of("crash") else ():
            early = batch.make(attempt, batch.cut)
            early.only_if_failed = early.run.jolted = True
        crashes = Crashes(batch, self._room)
        for attempt in filter(has_acted, of("crash")):
            batch.make(attempt, crashes.gracefully).only_if_failed = True
        yield from crashes.inject(of("crash", "revoke_crash"))
        crashes.revoke_gracefully(always=len(attempts) == 1)
        for attempt in filter(has_acted, of("cut")):
            for status in (0, *batch.errors_at(attempt)[:1]):
                batch.make(attempt, partial(batch.outage, status=status)).only_if_failed = True
            for status in (0, *batch.errors_at(attempt)[:1]) * is_workers(batch, attempt.point):
                cut_in_company(batch, attempt, status)
        for attempt in of("cut"):
            for status in batch.errors_at(attempt):
                batch.make(attempt, partial(batch.sever, status=status)).only_if_failed = True
        yield from (batch.make(it, batch.cut) for it in of("cut"))
        yield from (batch.make(it, batch.stall) for it in of("stall"))
        second_faults.inject()
        if batch.made:
            batch.witness = batch.wake()
        yield from (batch.make(it, batch.revoke_for_good) for it in of("revoke"))
        yield from (batch.make(it, batch.twice) for it in of("twice"))
        if not batch.witness and any(it.once_more for it in batch.made):
            batch.witness = batch.wake()  # A record of the revocation or the claim may expire.

    def _warm_up(self) -> float:
        """Pools fill, scripts load and statements are prepared, so that later runs are alike.

        Returns a time shortly before the first effect, which was counted with some delay.
        """
        stage = self._stage
        declined = set(self._system.wires) - stage.relay.needs_tls
        try:
            stage.services.start(self._system.services)
            probes = self._first_runs()
        except AceError:
            if not declined & stage.relay.needs_tls:
                raise
            stage.restart(self._system.services)
            probes = self._first_runs()
        warmed_at = time.monotonic() - stage.quiet
        stage.until(lambda: stage.is_quiet(probes), stage.timeout)
        spare = stage.prepare()
        stage.traffic.idle = True
        if stage.count(spare):
            problem = "steps.effects counts an effect before the run has begun"
            raise stage.services.refusal(problem, "have it count only this trial's", [""])
        self._idle(stage.quiet)
        if self._system.steps.revoke:
            start = time.monotonic()
            stage.send_revoke(spare).result()
            stage.revoke_seconds = time.monotonic() - start
        return warmed_at

    def _idle(self, seconds: float) -> None:
        """Learn what the services send when they have nothing to do."""
        traffic = self._stage.traffic
        traffic.current, traffic.idle = None, True
        time.sleep(min(seconds, self._stage.timeout))
        traffic.idle = False

    def _first_runs(self) -> list[Run]:
        stage = self._stage
        probes = stage.wake(0.25, stage.timeout)
        if not any(run.effects for run in probes) and probes[0].sent[0].result().ok:
            silent = self._system.services.keys() - stage.speakers()
            if self._system.wires and silent - stage.services.listening:  # It may be starting yet.
                probes += stage.wake(1, START_SECONDS - stage.timeout)
        if not any(run.effects for run in probes):
            raise self._no_effect(probes[0])
        return probes

    def _no_effect(self, run: Run) -> AceError:
        stage = self._stage
        if not (answer := run.sent[0].result()).ok:
            return stage.client.refusal("run", answer, ", and had no effect", "it must succeed")
        problem = f"an undisturbed run had no effect within {stage.timeout:g} s"
        return stage.services.refusal(problem, "check steps.effects, or raise --timeout-ms")

    def _undisturbed(self, watch: float, *, careful: bool = False, is_closing: bool = False) -> Run:
        stage = self._stage
        run = stage.prepare()
        run.careful = careful
        stage.send_run(run)
        if not stage.until(lambda: stage.count(run), stage.timeout, 0.003) and not self._known:
            raise self._no_effect(run)
        if not self._known:
            named = [spot for spot in run.spots.copy() if not spot.key.guessed]
            stage.silence = max(stage.silence, _longest_gap(run, named))
        stage.until(lambda: stage.count(run) < 0 or stage.is_quiet([run]), stage.timeout, 0.01)
        watched = time.monotonic() - run.sent_at if is_closing else 0
        stage.until(lambda: stage.count(run) < 0, watch - watched, 0.01)
        run.careful = False
        return run

    def _check_wires(self) -> None:
        used = {wire for _, wire in self._stage.relay.heard.copy()}
        for wire in self._system.wires:
            if wire not in used:
                problem = f"{self.subject.name}: no service sent anything on the wire {wire}"
                remedy = "have them read their address from that variable, or take it out of wires"
                raise AceError(problem, remedy)

    def _learn(self, earlier: Run, run: Run) -> Control:
        if not run.effects:
            return Control()
        stage = self._stage
        stage.traffic.usual = {
            key: n for key, n in run.visits.copy().items() if earlier.visits[key]
        }
        effect_role = stage.role(cause.service) if (cause := run.effect_message) else None
        blind = effect_role is None or bool(stage.relay.encrypted)
        lasts = max(run.effects[-1], run.active_at - (run.began or 0))
        found = places(earlier, run, self._name_of, lasts * blind, bool(stage.cast(WORKERS)))
        spots = [it for it in found.values() if isinstance(it, Spot) and it.visit <= REPEATS]
        stage.silence = max(_longest_gap(it, spots) for it in (earlier, run))
        self._known = known = Known(found, run, len(run.effects), lasts, effect_role)
        return Control(list(found), run.effects[:], True, limits=self._limits(known))

    def _name_of(self, role: str) -> str:
        names = self._stage.cast(role)
        return names[0] if len(names) == 1 else "worker"

    def _limits(self, known: Known) -> list[Unseen]:
        read = {it.key.wire for it in known.places.values() if isinstance(it, Spot)}
        encrypted = self._stage.relay.encrypted
        limits = [
            Unseen(
                code="wire_encrypted" if wire in encrypted else "wire_idle", values={"wire": wire}
            )
            for wire in self._system.wires
            if wire in encrypted or wire not in read
        ]
        if "time" in known.places.values():
            limits.append(Unseen(code="by_time"))
        if self._system.once and self._system.wires and not self._system.stall_ms:
            limits.append(Unseen(code="no_stall"))
        limits.append(Unseen(code="much_later"))
        if (revoke := self._system.steps.revoke) and self._system.services:
            limits.append(Unseen(code="sent_before_crash"))
        if set(self._system.wires) - self._stage.relay.http:
            limits.append(Unseen(code="store_errors"))
        limits.append(Unseen(code="mixed_faults"))
        limits += [Unseen(code="not_raced", values={"label": it}) for it in sorted(self._not_raced)]
        if revoke and revoke.command:
            limits.append(Unseen(code="revoke_command"))
        return limits


def _other_causes(made: Made) -> frozenset[FaultName]:
    """The faults whose failure would explain that of this trial."""
    causes = CRASHES if made.run.jolted else frozenset()
    is_turned_away = made.status and made.attempt.fault.name == "revoke_crash"
    return causes | {"revoke"} if is_turned_away else causes


def _has_late_messages(run: Run, known: Known) -> bool:
    """As when a worker sleeps between paying and noting that it has paid."""
    tried = Counter(it.key for it in known.places.values() if isinstance(it, Spot))
    return any(
        tried[spot.key] < spot.visit <= run.visits[spot.key] < tried[spot.key] + REPEATS
        for spot, at in run.spots.copy().items()
        if at > known.lasts + LATE and not spot.key.guessed
    )


def _longest_gap(run: Run, spots: Collection[Spot]) -> float:
    times = sorted([0, *run.effects, *(run.spots[spot] for spot in spots if spot in run.spots)])
    return max((later - sooner for sooner, later in pairwise(times)), default=0)
